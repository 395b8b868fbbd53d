"""Write docs/findings.md from the registry of codes."""

from pathlib import Path

from wheelfix.codes import Code, Topic

PAGE = Path(__file__).parents[1] / "docs" / "findings.md"

INTRODUCTION = """\
<!-- Made by scripts/findings_page.py from wheelfix/codes. -->

# Findings

An **error** means that something does not load. A **warning** means that it loads only by luck,
hides a failure, or is [optional](rules.md#when-a-fault-matters).
A **note** never affects the exit status. An error about a weak dependency is a
warning. `wheelfix explain CODE` also says how to put the build right.

A finding that a repair could fix is left, with the reason, if the file has a Developer ID, is
[unsafe to edit](loaders.md#editing-elf), or is
[not ours to change](installed.md#what-is-left-alone).
"""


def render() -> str:
    lines = [INTRODUCTION]
    for topic in Topic:
        lines += [f"## {topic.value}", ""]
        lines += ["| Code | Severity | Cause | Remedy |", "| --- | --- | --- | --- |"]
        for code in Code:
            about = code.value
            if about.topic is topic:
                lines.append(f"| `{code}` | {about.severity} | {about.cause} | {about.remedy} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")

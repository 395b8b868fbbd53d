"""The report for a person, in a terminal or a CI log."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TextIO

from wheelfix.findings import Finding
from wheelfix.report.model import Report, remaining

_STYLES = {"error": "1;31", "warning": "1;33", "note": "36", "good": "32", "title": "1", "dim": "2"}
# CI runners obey these, wherever the text came from.
_RUNNER_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso|teamcity)?\[)")


def printable(text: str) -> str:
    """Text from a wheel, with nothing left in it that a terminal or a CI runner would act on."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
    return _RUNNER_COMMAND.sub(lambda match: f"{match[0]}\\", text)


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (
        stream.isatty() and os.environ.get("TERM") != "dumb"
    )


def paint(text: str, style: str, colour: bool) -> str:
    return f"\033[{_STYLES[style]}m{printable(text)}\033[0m" if colour else printable(text)


def error_lines(message: str, tip: str, colour: bool) -> Iterator[str]:
    yield f"{paint('error:', 'error', colour)} {printable(message)}"
    if tip:
        yield f"{paint('tip:', 'note', colour)} {printable(tip)}"


def details(report: Report, colour: bool) -> Iterator[str]:
    """The findings by file. Files that have the same to say share one block."""
    by_file: dict[str, list[Finding]] = {}
    for each in report.findings:
        by_file.setdefault(each.file, []).append(replace(each, file=""))
    blocks: dict[tuple[Finding, ...], list[str]] = {}
    for file, findings in by_file.items():
        blocks.setdefault(tuple(findings), []).append(file)
    if blocks:
        yield paint(report.source, "title", colour)
    for shared, files in blocks.items():
        yield ""
        yield from (f"  {paint(file or '(the package)', 'title', colour)}" for file in files)
        for each in shared:
            yield from _finding_lines(each, report.outcome == "planned", colour)
    if blocks:
        yield ""


def _finding_lines(finding: Finding, with_diff: bool, colour: bool) -> Iterator[str]:
    label = paint(f"{finding.severity}[{finding.code}]", finding.severity, colour)
    yield f"    {label}: {printable(finding.message)}"
    verb = paint("fixed:", "good", colour) if finding.fixed else paint("fix:", "dim", colour)
    yield from (f"      {verb} {printable(change)}" for change in finding.fix)
    if finding.advice:
        yield f"      {paint('tip:', 'note', colour)} {printable(finding.advice)}"
    if with_diff and finding.diff:
        yield from (f"      {printable(line)}" for line in finding.diff.split("\n"))


def summary(report: Report) -> str:
    """One line, without the package's name."""
    if report.outcome == "unreadable":
        return report.error
    left = remaining(report.findings, report.outcome)
    mended = [each for each in report.findings if each.fix and each.severity != "note"]
    changed = {each.file for each in report.findings if each.fix}
    files = _count(len(changed), "file")
    rest = f"{_tally(left)} left" if left else "nothing left"
    if report.outcome == "checked":
        fixable = "all" if len(mended) == len(left) else len(mended) or "none"
        line = f"{_tally(left)}; wheelfix repair can fix {fixable}" if left else "ok"
    elif report.outcome == "planned" and not changed:
        line = f"would only run the bundler, which may retag it; {rest} (dry run, nothing written)"
    elif report.outcome == "planned":
        line = f"would fix {_tally(mended)} in {files}; {rest} (dry run, nothing written)"
    elif report.outcome == "repaired" and not changed:
        line = f"{_bundlers_part(report)}, with nothing to fix or copy; {rest}"
    elif report.outcome == "repaired" and not mended:
        line = f"repaired: changed {files}; {rest}"
    elif report.outcome == "repaired":
        line = f"repaired: fixed {_tally(mended)} in {files}; {rest}"
    elif report.outcome == "refused":
        line = f"not repaired: {_tally(left)}; nothing was written"
    else:
        line = f"unchanged; {rest}" if left else "ok, unchanged"
    if report.unjudged:
        first, *others = report.unjudged
        libraries = f"{first} and {len(others)} more" if others else first
        line += f"; symbols from {libraries} not judged (--with would settle it)"
    if report.load_test == "skipped":
        line += "; not load-tested"
    elif report.load_test:
        line += f"; load test {report.load_test}"
    if report.output and str(report.output) != report.source:
        line += f" -> {report.output}"
    return line


def _bundlers_part(report: Report) -> str:
    """What happened to a wheel that only the bundler changed."""
    if report.output and report.output.name != os.path.basename(report.source):
        return "retagged"
    return "rewritten by the bundler"


def summary_line(report: Report, colour: bool) -> str:
    style = "error" if report.exit_code else "good"
    return f"{printable(report.source)}: {paint(summary(report), style, colour)}"


def total(reports: Sequence[Report]) -> str:
    words = {"checked": "ok", "planned": "to repair", "refused": "not repaired"}
    counts = Counter(
        "failed" if report.exit_code == 1 else words.get(report.outcome, report.outcome)
        for report in reports
    )
    parts = ", ".join(f"{count} {word}" for word, count in sorted(counts.items()))
    return f"{_count(len(reports), 'package')}: {parts}"


def _tally(findings: Iterable[Finding]) -> str:
    counts = Counter(each.severity for each in findings)
    parts = [
        _count(counts[severity], severity) for severity in ("error", "warning") if counts[severity]
    ]
    return " and ".join(parts) or "no faults"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

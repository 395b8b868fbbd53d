"""The report for GitHub Actions: annotations on standard output, and a job summary."""

import re
from collections.abc import Iterator, Sequence

from wheelfix.findings import Finding
from wheelfix.report.model import Report, remaining
from wheelfix.report.text import printable, summary

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
# GitHub drops a summary of more than 1 MiB.
_MAX_ROWS = 100
_MAX_CELL = 600


def annotations(report: Report) -> Iterator[str]:
    """What is left gets its severity. What was fixed is only a notice."""
    if report.outcome == "unreadable":
        yield _command("error", "wheelfix", f"{report.source}: {report.error} {report.tip}")
    left = set(remaining(report.findings, report.outcome))
    for each in report.findings:
        level = _LEVELS[each.severity] if each in left else "notice"
        place = ": ".join(filter(None, [report.source, each.file]))
        yield _command(level, f"wheelfix {each.code}", f"{place}: {each.message} {_remedy(each)}")


def job_summary(reports: Sequence[Report]) -> str:
    lines = []
    for report in reports:
        lines += [f"### wheelfix: {_markdown(report.source)}", "", _markdown(summary(report)), ""]
        if report.findings:
            lines += ["| Severity | Code | File | Cause | Remedy |", "| --- " * 5 + "|"]
        for each in report.findings[:_MAX_ROWS]:
            texts = [
                _markdown(text[:_MAX_CELL]) for text in (each.file, each.message, _remedy(each))
            ]
            lines.append(f"| {' | '.join([each.severity, each.code, *texts])} |")
        if len(report.findings) > _MAX_ROWS:
            lines += ["", f"The log has {len(report.findings) - _MAX_ROWS} more."]
        lines.append("")
    return "\n".join(lines) + "\n"


def _remedy(finding: Finding) -> str:
    fix = finding.fix and f"{'Fixed' if finding.fixed else 'Fix'}: {'; '.join(finding.fix)}."
    return " ".join(filter(None, [fix or "", finding.advice]))


def _command(level: str, title: str, message: str) -> str:
    return f"::{level} title={title}::{printable(message.strip()).replace('%', '%25')}"


def _markdown(text: str) -> str:
    """Character references, which neither Markdown nor HTML reads as markup."""
    return re.sub(r"[\\`*\[\]<>|&~$@#!:]|\b_|_\b", lambda m: f"&#{ord(m[0])};", printable(text))

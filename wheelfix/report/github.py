"""The report for GitHub Actions: annotations on standard output, and a job summary."""

import re
from collections.abc import Iterator, Sequence

from wheelfix.findings import Finding
from wheelfix.report.model import Report, remaining
from wheelfix.report.summary import summary
from wheelfix.report.terminal import printable

MAX_SUMMARY_BYTES = 1 << 20  # for one step. GitHub drops the whole of a larger summary

_LEVELS = ("error", "warning", "notice")  # the worst first
_MAX_ANNOTATIONS = 10  # of each level. The runner shows no more
_MAX_ROWS = 100
_MAX_CELL = 600
_ROOM_FOR_COUNT = 200  # bytes


def annotations(reports: Sequence[Report]) -> Iterator[str]:
    """Yield as many workflow commands as the runner shows, the worst first. Count the rest."""
    by_level: dict[str, list[str]] = {level: [] for level in _LEVELS}
    for report in _worst_first(reports):
        if report.outcome == "unreadable":
            message = f"{report.source}: {report.error} {report.tip}"
            by_level["error"].append(_command("error", "wheelfix", message))
        for level, finding in _with_levels(report):
            place = ": ".join(filter(None, [report.source, finding.file]))
            message = f"{place}: {finding.message} {_remedy(finding)}"
            by_level[level].append(_command(level, f"wheelfix {finding.code}", message))

    for level, commands in by_level.items():
        if len(commands) <= _MAX_ANNOTATIONS:
            yield from commands
            continue
        shown = _MAX_ANNOTATIONS - 1
        yield from commands[:shown]
        yield _command(level, "wheelfix", f"The log has {len(commands) - shown} more {level}s.")


def job_summary(reports: Sequence[Report], room: int) -> bytes:
    """Write Markdown of at most `room` bytes, the worst packages first. Count the rest."""
    if room < _ROOM_FOR_COUNT:
        return b""
    content = bytearray()
    for index, report in enumerate(_worst_first(reports)):
        verdict = _markdown(summary(report, "verbose"))
        heading = f"### wheelfix: {_markdown(report.source)}\n\n{verdict}\n\n"
        tables = _findings_table(report) + _assumptions_table(report)
        section = (heading + tables).encode()
        # The last quarter is kept for naming the packages whose tables do not fit.
        if tables and len(content) + len(section) > room * 3 // 4:
            section = f"{heading}The log has the details.\n\n".encode()
        if len(content) + len(section) > room - _ROOM_FOR_COUNT:
            content += f"The log has {len(reports) - index} more packages.\n\n".encode()
            break
        content += section
    return bytes(content)


def _findings_table(report: Report) -> str:
    rows = []
    for _, finding in _with_levels(report):
        cells = [finding.severity, finding.code, finding.file, finding.message, _remedy(finding)]
        rows.append(cells)
    return _table(["Severity", "Code", "File", "Cause", "Remedy"], rows)


def _assumptions_table(report: Report) -> str:
    rows = [[each.kind, each.file, each.message] for each in report.assumptions]
    return _table(["Assumption", "File", "What is assumed"], rows)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    lines = [f"| {' | '.join(headings)} |", "| --- " * len(headings) + "|"]
    for row in rows[:_MAX_ROWS]:
        cells = [_markdown(text[:_MAX_CELL]) for text in row]
        lines.append(f"| {' | '.join(cells)} |")
    if len(rows) > _MAX_ROWS:
        lines += ["", f"The log has {len(rows) - _MAX_ROWS} more."]
    return "\n".join(lines) + "\n\n"


def _worst_first(reports: Sequence[Report]) -> list[Report]:
    def badness(report: Report) -> tuple[int, bool, bool]:
        left = remaining(report.findings, report.outcome)
        has_errors = any(finding.severity == "error" for finding in left)
        return report.exit_code, has_errors, bool(left)

    return sorted(reports, key=badness, reverse=True)


def _with_levels(report: Report) -> list[tuple[str, Finding]]:
    """Give each finding its level, the worst first. What is fixed is only a notice."""
    left = set(remaining(report.findings, report.outcome))
    levelled: list[tuple[str, Finding]] = []
    for finding in report.findings:
        if finding in left:
            levelled.append((finding.severity, finding))
        elif finding.fixed or not finding.accepted:
            levelled.append(("notice", finding))
    return sorted(levelled, key=lambda pair: _LEVELS.index(pair[0]))


def _remedy(finding: Finding) -> str:
    fix = finding.fix and f"{'Fixed' if finding.fixed else 'Fix'}: {'; '.join(finding.fix)}."
    return " ".join(filter(None, [fix or "", finding.advice]))


def _command(level: str, title: str, message: str) -> str:
    return f"::{level} title={title}::{printable(message.strip()).replace('%', '%25')}"


def _markdown(text: str) -> str:
    """Escape text with character references, which neither Markdown nor HTML reads as markup."""
    return re.sub(r"[\\`*\[\]<>|&~$@#!:]|\b_|_\b", lambda m: f"&#{ord(m[0])};", printable(text))

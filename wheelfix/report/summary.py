"""The line that sums up a package, and the lines that sum up a run."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from wheelfix.codes import Code
from wheelfix.findings import Finding, count, listing
from wheelfix.report.model import Report, remaining
from wheelfix.report.terminal import Terminal


def summary(report: Report) -> str:
    """One line, without the package's name."""
    if report.outcome == "unreadable":
        return report.error
    line = "; ".join([_what_happened(report), *_reservations(report)])
    if report.output and str(report.output) != report.source:
        line += f" -> {report.output}"
    return line


def _what_happened(report: Report) -> str:
    left = remaining(report.findings, report.outcome)
    mended = [each for each in report.findings if each.fix and each.severity != "note"]
    changed = {each.file for each in report.findings if each.fix}
    fixes = f"{_tally(mended)} in {count(len(changed), 'file')}"
    rest = f"{_tally(left)} left" if left else "nothing left"

    if report.outcome == "checked" and left:
        return f"{_tally(left)}; wheelfix repair can fix {_share_fixable(left)}"
    if report.outcome == "checked":
        return _clean_verdict(report)
    if report.outcome == "refused":
        return f"not repaired: {_tally(left)}; nothing was written"
    if report.outcome == "unchanged" and left:
        return f"unchanged; {rest}"
    if report.outcome == "unchanged":
        return f"{_clean_verdict(report)}, unchanged"
    if report.outcome == "planned":
        plan = f"would fix {fixes}" if changed else "would only run the bundler, which may retag it"
        return f"{plan}; {rest} (dry run, nothing written)"
    if not changed:
        return f"{_bundlers_part(report)}, with nothing to fix or copy; {rest}"
    if not mended:
        return f"repaired: changed {count(len(changed), 'file')}; {rest}"
    return f"repaired: fixed {fixes}; {rest}"


def _share_fixable(left: Sequence[Finding]) -> str:
    fixable = sum(1 for finding in left if finding.fix)
    if fixable == len(left):
        return "all"
    return str(fixable or "none")


def _clean_verdict(report: Report) -> str:
    """Only a package that was looked at in full, and has no fault, is ok."""
    unanalysed = _unanalysed(report)
    if "" in unanalysed:
        return "not analysed"
    if unanalysed:
        return f"{count(len(unanalysed), 'file')} not analysed"
    if any(finding.accepted == "baseline" for finding in report.findings):
        return "nothing new"
    return "ok"


def _unanalysed(report: Report) -> set[str]:
    code = str(Code.NOT_ANALYSED)
    return {each.file for each in report.findings if each.code == code and not each.accepted}


def _reservations(report: Report) -> Iterator[str]:
    accepted = Counter(each.accepted for each in report.findings if not each.fixed)
    if accepted["ignore"]:
        yield f"{accepted['ignore']:,} ignored"
    if accepted["baseline"]:
        yield f"{accepted['baseline']:,} known from the baseline"
    if report.gone:
        yield f"{len(report.gone):,} gone since the baseline"
    if report.unjudged:
        yield f"symbols from {listing(report.unjudged, most=1)} not judged (--with would settle it)"
    if report.load_test == "skipped":
        yield "not load-tested"
    elif report.load_test:
        yield f"load test {report.load_test}"


def _bundlers_part(report: Report) -> str:
    """What happened to a wheel that only the bundler changed."""
    if report.output and report.output.name != os.path.basename(report.source):
        return "retagged"
    return "rewritten by the bundler"


def summary_lines(report: Report, terminal: Terminal) -> list[str]:
    """The same with the package's name, for a terminal."""
    style = "error" if report.exit_code else "good"
    return terminal.paragraph(f"{report.source}:", summary(report), style)


def totals(reports: Sequence[Report], terminal: Terminal) -> Iterator[str]:
    """How many packages ended in each way, and then each that failed."""
    endings = Counter(map(_ending, reports))
    parts = ", ".join(f"{number} {ending}" for ending, number in sorted(endings.items()))
    yield from terminal.paragraph(f"{count(len(reports), 'package')}:", parts, "title")
    for report in reports:
        if report.exit_code:
            yield from terminal.paragraph(f"{_ending(report)}:", report.source, "error", indent=2)


def _ending(report: Report) -> str:
    if report.exit_code == 1:
        return "failed"
    if report.outcome in ("checked", "unchanged") and _unanalysed(report):
        return "not analysed in full"
    words = {"checked": "ok", "planned": "to repair", "refused": "not repaired"}
    return words.get(report.outcome, report.outcome)


def _tally(findings: Iterable[Finding]) -> str:
    numbers = Counter(finding.severity for finding in findings)
    parts = [count(numbers[each], each) for each in ("error", "warning") if numbers[each]]
    return " and ".join(parts) or "no faults"

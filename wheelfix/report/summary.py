"""The line that sums up a package, and the lines that sum up a run."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from packaging.version import Version

from wheelfix.codes import Code
from wheelfix.findings import Finding, count, listing
from wheelfix.report.model import Report, Run, is_advisory, remaining
from wheelfix.report.terminal import Terminal
from wheelfix.report.text import kind_of

Verbosity = Literal["quiet", "normal", "verbose"]


def summary(report: Report, verbosity: Verbosity) -> str:
    """Sum up a package in one line, without its name.

    Where it counts something that a report of this verbosity does not list, it says so.
    """
    if report.outcome == "unreadable":
        return report.error
    left = remaining(report.findings, report.outcome)
    assumptions = _count_assumptions(len(report.assumptions), verbosity)

    if report.outcome in ("checked", "unchanged") and not left:
        verdict = _clean_verdict(report)
        if report.outcome == "unchanged":
            verdict += ", unchanged"
        if report.assumptions:
            verdict += f", with {assumptions}"
        parts = [verdict]
    else:
        parts = [_what_happened(report, left)]
        if _is_unchecked(report):
            parts.append("binaries not checked")
        if report.assumptions:
            parts.append(assumptions)

    line = "; ".join([*parts, *_remarks(report, verbosity)])
    if report.output and str(report.output) != report.source:
        line += f" -> {report.output}"
    return line


def setting(run: Run, terminal: Terminal) -> Iterator[str]:
    """Name the environment and the target, and the oldest glibc that all the packages load with."""
    if run.environment:
        yield from terminal.paragraph("Environment:", run.environment, "dim")
    if not run.target:
        return
    by_glibc: defaultdict[str, list[str]] = defaultdict(list)
    for report, *_ in run.results:
        if report.oldest_glibc:
            by_glibc[report.oldest_glibc].append(os.path.basename(report.source))
    text = f"{run.target}."
    if by_glibc:
        oldest = max(by_glibc, key=Version)
        text += f" The oldest glibc that will do is {oldest}, because of"
        text += f" {listing(by_glibc[oldest], most=3)}."
    yield from terminal.paragraph("Target:", text, "dim")


def totals(reports: Sequence[Report], terminal: Terminal, verbosity: Verbosity) -> Iterator[str]:
    """Count the packages that ended in each way, and then name each that failed."""
    endings = Counter(map(_ending, reports))
    line = ", ".join(f"{number} {ending}" for ending, number in sorted(endings.items()))
    if assumptions := sum(len(report.assumptions) for report in reports):
        line += f"; {_count_assumptions(assumptions, verbosity)}"
    heading = f"{count(len(reports), 'package')}:"
    yield from terminal.paragraph(heading, line or "nothing to check", "title")
    for report in reports:
        if report.exit_code:
            yield from terminal.paragraph(f"{_ending(report)}:", report.source, "error", indent=2)


def _clean_verdict(report: Report) -> str:
    """Give the verdict on a package with no fault. It is ok only if all of it was analysed."""
    if _is_unchecked(report):
        return "not checked"
    if files := _unanalysed_files(report):
        return f"{count(len(files), 'file')} not analysed"
    if any(finding.accepted == "baseline" for finding in report.findings):
        return "nothing new"
    return "ok"


def _what_happened(report: Report, left: Sequence[Finding]) -> str:
    """Say what was found or changed, given the errors and warnings that are `left`."""
    rest = f"{_tally(left)} left" if left else "nothing left"
    if report.outcome == "checked":
        fixable = sum(1 for finding in left if finding.fix)
        share = "all" if fixable == len(left) else fixable or "none"
        return f"{_tally(left)}; wheelfix repair can fix {share}"
    if report.outcome == "refused":
        return f"not repaired: {_tally(left)}; nothing was written"
    if report.outcome == "unchanged":
        return f"unchanged; {rest}"

    changes = [finding for finding in report.findings if finding.fix]
    if report.outcome == "planned":
        plan = "would only run the bundler, which may retag it"
        if changes:
            plan = f"would fix {_tally(changes)}"
        return f"{plan}; {rest} (dry run, nothing written)"
    if not changes:
        is_retagged = report.output and report.output.name != os.path.basename(report.source)
        action = "retagged" if is_retagged else "rewritten by the bundler"
        return f"{action}, with nothing to fix or copy; {rest}"
    if fixed := sum(kind_of(finding) == "fixed" for finding in changes):
        return f"repaired: fixed {count(fixed, 'finding')}; {rest}"
    return f"repaired; {rest}"


def _remarks(report: Report, verbosity: Verbosity) -> Iterator[str]:
    """Count what does not fail the run, and say how the load test went."""
    unaccepted = [finding for finding in report.findings if not finding.accepted]
    if advisory := sum(map(is_advisory, unaccepted)):
        yield count(advisory, "advisory warning")
    accepted = Counter(each.accepted for each in report.findings if not each.fixed)
    if ignored := accepted["ignore"]:
        yield f"{ignored:,} ignored{_hint(ignored, verbosity)}"
    if known := accepted["baseline"]:
        yield f"{known:,} known from the baseline{_hint(known, verbosity)}"
    if verbosity == "quiet" and any(kind_of(each) in ("fixed", "warning") for each in unaccepted):
        yield "-q shows only errors"
    if report.gone:
        yield f"{len(report.gone):,} gone since the baseline"
    if not report.has_binaries:
        yield "no native files"
    if report.load_test == "skipped":
        yield "not load-tested"
    elif report.load_test:
        yield f"{'load' if report.has_binaries else 'import'} test {report.load_test}"


def _ending(report: Report) -> str:
    """Name the group in which the totals count a package."""
    if report.exit_code == 1:
        return "failed"
    if report.outcome in ("checked", "unchanged"):
        if _is_unchecked(report):
            return "not checked"
        if _unanalysed_files(report):
            return "not analysed in full"
    words = {"checked": "ok", "planned": "to repair", "refused": "not repaired"}
    ending = words.get(report.outcome, report.outcome)
    if ending == "ok" and report.assumptions:
        return "ok with assumptions"
    return ending


def _is_unchecked(report: Report) -> bool:
    """Tell whether the whole package went unanalysed. Ignoring the note does not change that."""
    return any(each.code == str(Code.NOT_ANALYSED) and not each.file for each in report.findings)


def _unanalysed_files(report: Report) -> set[str]:
    code = str(Code.NOT_ANALYSED)
    return {each.file for each in report.findings if each.code == code and not each.accepted}


def _count_assumptions(number: int, verbosity: Verbosity) -> str:
    return count(number, "assumption") + _hint(number, verbosity)


def _hint(number: int, verbosity: Verbosity) -> str:
    """Say how to see the things that are only counted."""
    return "" if verbosity == "verbose" else f" (-v lists {'it' if number == 1 else 'them'})"


def _tally(findings: Iterable[Finding]) -> str:
    numbers = Counter(finding.severity for finding in findings)
    parts = [count(numbers[each], each) for each in ("error", "warning") if numbers[each]]
    return " and ".join(parts) or "no faults"

"""A package's findings for a person: by cause, or in full by file."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import Finding, count, listing
from wheelfix.report import causes
from wheelfix.report.causes import Cause, Lack
from wheelfix.report.model import Report
from wheelfix.report.terminal import Terminal, printable

_FILES_NAMED = 3
_LIBRARIES_NAMED = 12
_CAUSES_OF_ONE_CODE = {"error": 6, "warning": 3, "note": 3}
_LACKS_LISTED = {"error": 8, "warning": 4, "note": 4}
_GONE_LISTED = 10
_PYTHON_TAG = re.compile(r"(?<=\.)(cpython-|cp\d|pypy\d)[\w-]+(?=\.(so|pyd)$)")


def by_cause(findings: Iterable[Finding], terminal: Terminal) -> Iterator[str]:
    """Each cause once, with a few of its files. What the user has accepted is left out."""
    seen: Counter[tuple[str, str]] = Counter()
    unlisted: Counter[tuple[str, str]] = Counter()
    for cause in causes.gather(finding for finding in findings if not finding.accepted):
        kind = cause.first.severity, cause.first.code
        seen[kind] += 1
        if seen[kind] <= _CAUSES_OF_ONE_CODE[cause.first.severity]:
            yield from _cause_lines(cause, terminal)
        else:
            unlisted[kind] += len(cause.findings)
    for (severity, code), number in unlisted.items():
        yield from terminal.paragraph(
            f"{severity}[{code}]:", f"{number:,} more, which -v lists.", severity
        )


def _cause_lines(cause: Cause, terminal: Terminal) -> Iterator[str]:
    first = cause.first
    if cause.lacks:
        yield from terminal.paragraph(_label(first), _about_lacks(first), first.severity)
        for lack in _at_most(cause.lacks, _LACKS_LISTED[first.severity]):
            libraries = listing(lack.libraries, most=_LIBRARIES_NAMED)
            yield from terminal.paragraph(f"{libraries}:", _some_of(lack.files), "title", indent=2)
    else:
        yield from terminal.paragraph(_label(first), cause.message, first.severity)
        if cause.files:
            yield from terminal.paragraph("in", _some_of(cause.files), "dim", indent=2)
    if first.severity == "error" and cause.has_one_fix:
        yield from _fix_lines(first, terminal, indent=2)
    if advice := cause.advice:
        yield from terminal.paragraph("tip:", advice, "note", indent=2)


def _about_lacks(first: Finding) -> str:
    if first.severity == "error" or first.fix:
        return "Nothing provides these libraries to the files that need them."
    return "Nothing provides these libraries, but the package can do without them."


def _at_most(lacks: Sequence[Lack], most: int) -> list[Lack]:
    """The same, with the rarest libraries put together."""
    if len(lacks) <= most:
        return list(lacks)
    rest = Lack([], [])
    for lack in lacks[most - 1 :]:
        rest.libraries.extend(lack.libraries)
        rest.files.extend(file for file in lack.files if file not in rest.files)
    return [*lacks[: most - 1], rest]


def _some_of(files: Sequence[str]) -> str:
    """One file by its path, and several by their names if those tell them apart."""
    names = [_PYTHON_TAG.sub("*", paths.basename(file)) for file in files]
    if len(files) == 1 or len(set(names[:_FILES_NAMED])) < len(names[:_FILES_NAMED]):
        names = list(files)
    if len(files) <= _FILES_NAMED:
        return listing(names)
    return f"{count(len(files), 'file')}: {listing(names, most=_FILES_NAMED)}"


def by_file(report: Report, terminal: Terminal) -> Iterator[str]:
    """Every finding in full. Files that have the same to say share one block."""
    of_file: dict[str, list[Finding]] = {}
    for finding in report.findings:
        of_file.setdefault(finding.file, []).append(replace(finding, file=""))
    blocks: dict[tuple[Finding, ...], list[str]] = {}
    for file, findings in of_file.items():
        findings.sort(key=_by_severity)
        blocks.setdefault(tuple(findings), []).append(file)

    for shared in sorted(blocks, key=lambda findings: _by_severity(findings[0])):
        for file in blocks[shared]:
            yield terminal.paint(file or "(the package)", "title")
        for finding in shared:
            yield from terminal.paragraph(_label(finding), finding.message, finding.severity, 2)
            yield from _fix_lines(finding, terminal, indent=4)
            if finding.advice:
                yield from terminal.paragraph("tip:", finding.advice, "note", indent=4)
            if report.outcome == "planned" and finding.diff:
                yield from (f"    {printable(line)}" for line in finding.diff.split("\n"))
        yield ""


def gone(findings: Sequence[Finding], terminal: Terminal, *, in_full: bool) -> Iterator[str]:
    """What the baseline had, and the package no longer has."""
    listed = findings if in_full else findings[:_GONE_LISTED]
    for finding in listed:
        text = f"{finding.code} in {finding.file or 'the package'}"
        if finding.subjects:
            text += f", for {listing(finding.subjects, most=_FILES_NAMED)}"
        yield from terminal.paragraph("gone:", text, "good")
    if unlisted := len(findings) - len(listed):
        yield from terminal.paragraph("gone:", f"{unlisted:,} more, which -v lists.", "good")


def _by_severity(finding: Finding) -> int:
    return causes.SEVERITIES.index(finding.severity)


def _label(finding: Finding) -> str:
    state = {"": "", "ignore": " (ignored)", "baseline": " (in the baseline)"}[finding.accepted]
    if finding.fixed and finding.code != str(Code.BUNDLED):
        state = " (fixed)"
    return f"{finding.severity}[{finding.code}]{state}:"


def _fix_lines(finding: Finding, terminal: Terminal, indent: int) -> Iterator[str]:
    label, style = ("fixed:", "good") if finding.fixed else ("fix:", "dim")
    for change in finding.fix:
        yield from terminal.paragraph(label, change, style, indent)

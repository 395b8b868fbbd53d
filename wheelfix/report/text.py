"""A package's findings for a person: each cause once, or in full by file."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import Assumption, Finding, count, listing
from wheelfix.report.model import Report
from wheelfix.report.terminal import Terminal, printable

_SEVERITIES = ("error", "warning", "note")
_FILES_NAMED = 3
_SUBJECTS_NAMED = 4
_LIBRARIES_NAMED = 12
_CAUSES_OF_ONE_CODE = {"error": 6, "warning": 3, "note": 3}
_MISSING_ROWS = {"error": 8, "warning": 4, "note": 4}
_GONE_LISTED = 10
_PYTHON_TAG = re.compile(r"(?<=\.)(cpython-|cp\d|pypy\d)[\w-]+(?=\.(so|pyd)$)")


class _Missing(NamedTuple):
    """Libraries that the same files miss."""

    libraries: list[str]
    files: list[str]


@dataclass
class _Cause:
    """Findings of one code and severity that a report tells as one."""

    findings: list[Finding]  # the report quotes the first
    similar: list[Finding] = field(default_factory=list)  # these have other messages
    missing: Sequence[_Missing] = ()  # rows that take the place of a message


def by_cause(findings: Iterable[Finding], terminal: Terminal) -> Iterator[str]:
    """Tell each cause once, with a few of its files. What the user has accepted is left out."""
    seen: Counter[tuple[str, str]] = Counter()
    unlisted: Counter[tuple[str, str]] = Counter()
    for cause in _causes(finding for finding in findings if not finding.accepted):
        first = cause.findings[0]
        kind = first.severity, first.code
        seen[kind] += 1
        if seen[kind] <= _CAUSES_OF_ONE_CODE[first.severity]:
            yield from _cause_lines(cause, terminal)
        else:
            unlisted[kind] += len(cause.findings) + len(cause.similar)
    for (severity, code), number in unlisted.items():
        yield from terminal.paragraph(
            f"{severity}[{code}]:", f"{number:,} more, which -v lists.", severity
        )


def _causes(findings: Iterable[Finding]) -> list[_Cause]:
    """Group the findings, errors first. Within a severity, what has no repair comes first."""
    missing: dict[bool, list[Finding]] = {}
    others = []
    for finding in sorted(findings, key=_rank):
        if finding.code == str(Code.MISSING_LIBRARY):
            missing.setdefault(bool(finding.fix), []).append(finding)
        else:
            others.append(finding)
    causes = _group(others)
    for group in missing.values():
        causes += _group_by_library(group)
    return sorted(causes, key=lambda cause: _rank(cause.findings[0]))


def _group(findings: Iterable[Finding]) -> list[_Cause]:
    """Put identical findings together, and then the similar ones behind the commonest."""
    identical: dict[object, list[Finding]] = {}
    for finding in findings:
        identical.setdefault((_rank(finding), finding.fixed, finding.message), []).append(finding)

    causes: dict[object, _Cause] = {}
    for group in sorted(identical.values(), key=len, reverse=True):
        key = _rank(group[0]), group[0].fixed, _distinction(group[0])
        if key in causes:
            causes[key].similar += group
        else:
            causes[key] = _Cause(group)
    return list(causes.values())


def _distinction(finding: Finding) -> tuple[str, ...]:
    """Return what sets a finding apart from the others of its code and severity."""
    if not finding.subjects:
        return (finding.message,)  # no other field says what it is about
    if finding.severity == "error":
        return finding.fix or finding.subjects
    return ()


def _group_by_library(findings: Sequence[Finding]) -> list[_Cause]:
    """Make a cause for each severity. A missing library goes with the worst finding about it."""
    by_library: dict[str, list[Finding]] = {}
    for finding in findings:
        for library in finding.subjects:
            by_library.setdefault(library, []).append(finding)

    causes = []
    for severity in _SEVERITIES:
        by_files: dict[tuple[str, ...], list[str]] = {}
        members: list[Finding] = []
        for library, group in by_library.items():
            if group[0].severity == severity:
                by_files.setdefault(tuple(_files(group)), []).append(library)
                members += group
        rows = [_Missing(libraries, list(files)) for files, libraries in by_files.items()]
        rows.sort(key=lambda row: -len(row.files))
        if len(rows) == 1 and set(rows[0].libraries) == set(members[0].subjects):
            quoted = [each for each in members if each.message == members[0].message]
            similar = [each for each in members if each.message != members[0].message]
            causes.append(_Cause(quoted, similar))
        elif rows:
            causes.append(_Cause(members, missing=rows))
    return causes


def _cause_lines(cause: _Cause, terminal: Terminal) -> Iterator[str]:
    first = cause.findings[0]
    if cause.missing:
        yield from _missing_lines(first, cause.missing, terminal)
    else:
        yield from terminal.paragraph(_label(first), first.message, first.severity)
        if files := _files(cause.findings):
            yield from terminal.paragraph("in", _some_of(files), "dim", indent=2)
    if cause.similar:
        yield from terminal.paragraph("likewise", _about_similar(cause), "dim", indent=2)

    has_one_fix = all(each.fix == first.fix for each in cause.findings + cause.similar)
    if first.severity == "error" and has_one_fix:
        yield from _fix_lines(first, terminal, indent=2)
    if tips := Counter(each.advice for each in cause.findings if each.advice):
        commonest = max(tips, key=lambda tip: (tips[tip], -len(tip)))
        yield from terminal.paragraph("tip:", commonest, "note", indent=2)
        if cause.missing and len(tips) > 1:
            yield from terminal.paragraph("", "-v has the tips for the other libraries.", indent=2)


def _about_similar(cause: _Cause) -> str:
    """Name the subjects that the similar findings add, and their files."""
    subjects: dict[str, None] = {}
    for finding in cause.similar:
        subjects |= dict.fromkeys(finding.subjects)
    added = [name for name in subjects if name not in cause.findings[0].subjects]
    files = _files(cause.similar)
    parts = []
    if added and cause.findings[0].code == str(Code.BUILD_PATH):
        parts.append(f"for {count(len(added), 'other rpath')}")  # each would take a line
    elif added or not files:
        parts.append(f"for {listing(added or list(subjects), most=_SUBJECTS_NAMED)}")
    if files:
        parts.append(f"in {_some_of(files)}")
    return ", ".join(parts)


def _missing_lines(first: Finding, rows: Sequence[_Missing], terminal: Terminal) -> Iterator[str]:
    """List missing libraries with the files that need them. The rarest share the last row."""
    message = "Nothing provides these libraries, but the package can do without them."
    if first.severity == "error" or first.fix:
        message = "Nothing provides these libraries to the files that need them."
    yield from terminal.paragraph(_label(first), message, first.severity)

    most = _MISSING_ROWS[first.severity]
    if len(rows) > most:
        rest = _Missing([], [])
        for row in rows[most - 1 :]:
            rest.libraries.extend(row.libraries)
            rest.files.extend(file for file in row.files if file not in rest.files)
        rows = [*rows[: most - 1], rest]
    for row in rows:
        libraries = listing(row.libraries, most=_LIBRARIES_NAMED)
        yield from terminal.paragraph(f"{libraries}:", _some_of(row.files), "title", indent=2)


def _files(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.file for finding in findings if finding.file))


def _some_of(files: Sequence[str]) -> str:
    """Name one file by its path, and several by their names if those tell them apart."""
    names = [_PYTHON_TAG.sub("*", paths.basename(file)) for file in files]
    if len(files) == 1 or len(set(names[:_FILES_NAMED])) < len(names[:_FILES_NAMED]):
        names = list(files)
    if len(files) <= _FILES_NAMED:
        return listing(names)
    return f"{count(len(files), 'file')}: {listing(names, most=_FILES_NAMED)}"


def by_file(report: Report, terminal: Terminal) -> Iterator[str]:
    """List every finding in full. Files that have the same findings share one block."""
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
    """List what the baseline had, and the package no longer has."""
    listed = findings if in_full else findings[:_GONE_LISTED]
    for finding in listed:
        text = f"{finding.code} in {finding.file or 'the package'}"
        if finding.subjects:
            text += f", for {listing(finding.subjects, most=_FILES_NAMED)}"
        yield from terminal.paragraph("gone:", text, "good")
    if unlisted := len(findings) - len(listed):
        yield from terminal.paragraph("gone:", f"{unlisted:,} more, which -v lists.", "good")


def assumed(assumptions: Iterable[Assumption], terminal: Terminal) -> Iterator[str]:
    """List every assumption, each with its file if it is about one."""
    for assumption in assumptions:
        yield from terminal.paragraph(f"assumption[{assumption.kind}]:", assumption.message, "note")
        if assumption.file:
            yield from terminal.paragraph("in", assumption.file, "dim", indent=2)


def _by_severity(finding: Finding) -> int:
    return _SEVERITIES.index(finding.severity)


def _rank(finding: Finding) -> tuple[int, bool, str]:
    return _by_severity(finding), bool(finding.fix), finding.code


def _label(finding: Finding) -> str:
    state = {"": "", "ignore": " (ignored)", "baseline": " (in the baseline)"}[finding.accepted]
    if finding.fixed and finding.code != str(Code.BUNDLED):
        state = " (fixed)"
    return f"{finding.severity}[{finding.code}]{state}:"


def _fix_lines(finding: Finding, terminal: Terminal, indent: int) -> Iterator[str]:
    label, style = ("fixed:", "good") if finding.fixed else ("fix:", "dim")
    for change in finding.fix:
        yield from terminal.paragraph(label, change, style, indent)

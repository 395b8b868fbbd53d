"""A package's findings, for a person: the file first, then what is wrong and what changes.

    pkg/_ext.so
      error[unreachable-library]: It needs libcore.so, which the package ships in pkg/lib, ...
        fix: add the rpath $ORIGIN/lib

Findings that differ only in their file are one *cause*, which is printed once. Causes come in
sections: first what was fixed, and last the errors that the user has to deal with.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import Assumption, Finding, count, listing
from wheelfix.report.model import Report
from wheelfix.report.terminal import Terminal, printable

_Cause = list[Finding]

# How many causes a brief report shows in a section, or for each code if they have no fix.
_CAUSES_SHOWN = {"fixed": 4, "note": 3, "warning": 2, "error": 3}
_NAMES_SHOWN = 3
_LIBRARIES_SHOWN = 16
_GONE_SHOWN = 10
_PYTHON_TAG = re.compile(r"(?<=\.)(cpython-|cp\d|pypy\d)[\w-]+(?=\.(so|pyd)$)")

# Once a fault is fixed, a brief report says only this of it. `{}` stands for its subjects.
_WHAT_WAS_WRONG = {
    str(Code.UNREACHABLE_LIBRARY): "It could not load {}.",
    str(Code.MISNAMED_NEED): "It could not load {}.",
    str(Code.MISSING_LIBRARY): "It could not load {}.",
    str(Code.LINKS_LIBPYTHON): "It could not load {} on a static Python.",
    str(Code.SIBLING_WITHOUT_ROUTE): "It had no path to {}.",
    str(Code.SWALLOWED_LOAD_ERROR): "It hid any failure to load {}.",
    str(Code.BUILD_PATH): "It searched the folders of the build machine.",
}
# A file usually loads despite these, so a brief report shows their fixes only if it has no others.
_MINOR = {str(Code.SIBLING_WITHOUT_ROUTE), str(Code.BUILD_PATH), str(Code.WORKING_DIRECTORY_PATH)}


def kind_of(finding: Finding) -> str:
    """Return the word that starts a finding: `fixed`, or else its severity.

    How severe a fault was no longer matters once it is fixed, and a text report never says.
    """
    if finding.fixed and finding.severity != "note":
        return "fixed"
    return finding.severity


def brief(findings: Iterable[Finding], terminal: Terminal) -> Iterator[str]:
    """List the main causes, and count the other findings. Accepted findings are left out."""
    findings = [_shortened(each) for each in findings if each.fixed or not each.accepted]
    named: list[str] = []  # the files of the last heading, which the next cause may share
    for _, section in groupby(_causes(findings), key=_section):
        shown, left_out = _choose(section)
        for cause in shown:
            if _files(cause) != named:
                named = _files(cause)
                yield from terminal.paragraph(_some_of(named), style="title")
            yield from _cause_lines(cause, terminal)
        if left_out:
            named = []
            yield from terminal.paragraph(_about_left_out(left_out, shown), style="dim")


def in_full(report: Report, terminal: Terminal) -> Iterator[str]:
    """List every finding with all its files. A dry run also shows its diffs of Python files."""
    for files, causes in groupby(_causes(report.findings), key=_files):
        yield from (terminal.paint(file, "title") for file in files)
        for cause in causes:
            yield from _cause_lines(cause, terminal)
            if report.outcome == "planned":
                diff = "\n".join(finding.diff for finding in cause if finding.diff)
                yield from (f"    {printable(line)}" for line in diff.split("\n") if diff)


def gone(findings: Sequence[Finding], terminal: Terminal, *, verbose: bool) -> Iterator[str]:
    """List what the baseline had, and the package no longer has."""
    shown = findings if verbose else findings[:_GONE_SHOWN]
    for finding in shown:
        text = f"{finding.code} in {finding.file or 'the package'}"
        if finding.subjects:
            text += f", for {listing(finding.subjects, most=_NAMES_SHOWN)}"
        yield from terminal.paragraph("gone:", text, "good")
    if left_out := len(findings) - len(shown):
        yield from terminal.paragraph("gone:", f"{left_out:,} more, which -v lists.", "good")


def assumed(assumptions: Iterable[Assumption], terminal: Terminal) -> Iterator[str]:
    """List every assumption under its file."""
    for file, group in groupby(assumptions, key=_file):
        yield terminal.paint(file, "title")
        for each in group:
            yield from terminal.paragraph(f"assumption[{each.kind}]:", each.message, "note", 2)


def _causes(findings: Iterable[Finding]) -> list[_Cause]:
    """Group the findings that read the same, and put the groups in the order of a report."""
    causes: dict[object, _Cause] = {}
    for finding in findings:
        words = _label(finding), finding.message, finding.fix, finding.advice
        causes.setdefault(words, []).append(finding)

    def order(cause: _Cause) -> tuple[object, ...]:
        is_minor = cause[0].code in _MINOR
        return _section(cause), is_minor, _changes_python(cause), -len(cause), _files(cause)

    return sorted(causes.values(), key=order)


def _section(cause: _Cause) -> tuple[bool, bool, bool, bool]:
    """Order causes: what was fixed, notes, what a repair can fix, and last what it cannot."""
    kind = kind_of(cause[0])
    return kind != "fixed", kind != "note", not cause[0].fix, kind == "error"


def _choose(section: Iterable[_Cause]) -> tuple[list[_Cause], list[Finding]]:
    """Split a section into the causes that a brief report shows, and the findings left out."""
    shown: list[_Cause] = []
    left_out: list[Finding] = []
    codes_shown: Counter[str] = Counter()
    for cause in section:
        if _is_worth_showing(cause, codes_shown):
            shown.append(cause)
            codes_shown[cause[0].code] += 1
        else:
            left_out += cause
    return shown, left_out


def _is_worth_showing(cause: _Cause, shown: Counter[str]) -> bool:
    """Decide on a cause, given how many of each code its section shows already."""
    first = cause[0]
    most = _CAUSES_SHOWN[kind_of(first)]
    if not first.fix:
        return shown[first.code] < most  # the user needs the advice for every code
    if first.fixed and (first.advice or _changes_python(cause)):
        return True
    if first.code in _MINOR and not _MINOR.issuperset(shown):
        return False
    return shown.total() < most


def _about_left_out(left_out: Sequence[Finding], shown: Sequence[_Cause]) -> str:
    """Count the findings left out, and name their codes and any further missing libraries."""
    first = left_out[0]
    number = count(len(left_out), f"more {kind_of(first)}")
    if kind_of(first) == "fixed":
        number = f"{len(left_out):,} more fixed"
    elif first.fix and not first.fixed:
        number += " with a fix"
    text = f"and {number}, which -v lists: {listing(sorted({each.code for each in left_out}))}"

    missing: dict[str, None] = {}
    for finding in left_out:
        if finding.code == str(Code.MISSING_LIBRARY) and not finding.fix:
            missing |= dict.fromkeys(finding.subjects)
    named = {name for cause in shown for name in cause[0].subjects}
    if others := [name for name in missing if name not in named]:
        text += f". Also missing: {listing(others, most=_LIBRARIES_SHOWN)}"
    return text


def _cause_lines(cause: _Cause, terminal: Terminal) -> Iterator[str]:
    first = cause[0]
    style = "good" if first.fixed else first.severity
    yield from terminal.paragraph(_label(first), first.message, style, indent=2)
    label = "fix:"
    if first.fixed:
        label = "changed Python source:" if _changes_python(cause) else "changed:"
    for change in first.fix:
        yield from terminal.paragraph(label, change, "dim", indent=4)
    if first.advice:
        yield from terminal.paragraph("tip:", first.advice, "note", indent=4)


def _label(finding: Finding) -> str:
    state = {"": "", "ignore": " (ignored)", "baseline": " (in the baseline)"}[finding.accepted]
    return f"{kind_of(finding)}[{finding.code}]{'' if finding.fixed else state}:"


def _shortened(finding: Finding) -> Finding:
    """Give a fixed finding a short message, if its code has one."""
    if not (finding.fixed and finding.subjects and finding.code in _WHAT_WAS_WRONG):
        return finding
    subjects = listing([_without_python_tag(name) for name in finding.subjects], _NAMES_SHOWN)
    return replace(finding, message=_WHAT_WAS_WRONG[finding.code].format(subjects))


def _changes_python(cause: _Cause) -> bool:
    return any(finding.diff for finding in cause)


def _file(about: Finding | Assumption) -> str:
    return about.file or "(the package)"


def _files(cause: _Cause) -> list[str]:
    return [_file(finding) for finding in cause]


def _some_of(files: Sequence[str]) -> str:
    """Name one file by its path. Count several, and name a few as briefly as tells them apart."""
    if len(files) == 1:
        return files[0]
    names = [_without_python_tag(paths.basename(file)) for file in files]
    if len(set(names[:_NAMES_SHOWN])) < len(names[:_NAMES_SHOWN]):
        names = list(files)
    return f"{count(len(files), 'file')}: {listing(names, most=_NAMES_SHOWN)}"


def _without_python_tag(name: str) -> str:
    """Shorten `_ext.cpython-311-x86_64-linux-gnu.so` to `_ext.*.so`."""
    return _PYTHON_TAG.sub("*", name)

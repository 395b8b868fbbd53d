"""Gathering the findings that have one cause, so that a report says each thing once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wheelfix.codes import Code
from wheelfix.findings import Finding, listing

SEVERITIES = ("error", "warning", "note")
# For these, each library is a cause of its own, whichever files miss it.
_ONE_CAUSE_A_LIBRARY = (str(Code.MISSING_LIBRARY),)


class Lack(NamedTuple):
    """Libraries that the same files miss."""

    libraries: list[str]
    files: list[str]


@dataclass(frozen=True)
class Cause:
    """Findings of one code and severity that differ at most in their files and subjects."""

    findings: Sequence[Finding]
    lacks: Sequence[Lack] = ()  # where they are about several libraries

    @property
    def first(self) -> Finding:
        """The finding that speaks for them all."""
        return self.findings[0]

    @property
    def files(self) -> list[str]:
        """The files that have it."""
        return _unique(finding.file for finding in self.findings if finding.file)

    @property
    def message(self) -> str:
        """The first finding's message, with the subjects of them all."""
        subjects = _unique(name for finding in self.findings for name in finding.subjects)
        if not self.first.subjects or subjects == list(self.first.subjects):
            return self.first.message
        return self.first.message.replace(listing(self.first.subjects), listing(subjects, most=6))

    @property
    def advice(self) -> str:
        """The advice that most of them give."""
        tally = Counter(finding.advice for finding in self.findings if finding.advice)
        return max(tally, key=lambda advice: (tally[advice], -len(advice)), default="")

    @property
    def has_one_fix(self) -> bool:
        """Whether a repair does the very same to each file."""
        return all(finding.fix == self.first.fix for finding in self.findings)


def gather(findings: Iterable[Finding]) -> list[Cause]:
    """The causes, errors first. Within a severity, what a repair cannot mend comes first."""
    groups: dict[tuple[object, ...], list[Finding]] = {}
    missing: dict[tuple[str, bool], list[Finding]] = {}
    for finding in sorted(findings, key=_rank):
        if finding.code in _ONE_CAUSE_A_LIBRARY:
            missing.setdefault((finding.code, bool(finding.fix)), []).append(finding)
        else:
            key = (*_rank(finding), finding.fixed, _without_subjects(finding))
            groups.setdefault(key, []).append(finding)
    causes = [Cause(group) for group in groups.values()]
    for group in missing.values():
        causes += _by_library(group)
    return sorted(causes, key=lambda cause: _rank(cause.first))


def _rank(finding: Finding) -> tuple[int, bool, str]:
    return SEVERITIES.index(finding.severity), bool(finding.fix), finding.code


def _without_subjects(finding: Finding) -> str:
    return finding.message.replace(listing(finding.subjects), "")


def _by_library(findings: Sequence[Finding]) -> list[Cause]:
    """A cause for each severity. A library goes with the worst finding that is about it."""
    by_library: dict[str, list[Finding]] = {}
    for finding in findings:
        for library in finding.subjects:
            by_library.setdefault(library, []).append(finding)

    causes = []
    for severity in SEVERITIES:
        by_files: dict[tuple[str, ...], list[str]] = {}
        members: list[Finding] = []
        for library, group in by_library.items():
            if group[0].severity == severity:
                files = tuple(_unique(finding.file for finding in group))
                by_files.setdefault(files, []).append(library)
                members += group
        lacks = [Lack(libraries, list(files)) for files, libraries in by_files.items()]
        lacks.sort(key=lambda lack: -len(lack.files))
        if len(lacks) == 1 and {*lacks[0].libraries} == {*members[0].subjects}:
            causes.append(Cause(members))
        elif lacks:
            causes.append(Cause(members, lacks))
    return causes


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))

"""The result for one package."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from wheelfix.codes import Code
from wheelfix.findings import Assumption, Finding

if TYPE_CHECKING:
    from wheelfix.faults import Fault
    from wheelfix.package.atomic import Stamp
    from wheelfix.resolve.graph import Load

Outcome = Literal[
    "checked",  # nothing was to be written
    "planned",  # a dry run found changes to make
    "unchanged",  # a repair found nothing to change
    "repaired",
    "refused",  # errors remain, so nothing was written
    "unreadable",
]
LoadTest = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """What happened to one package."""

    source: str  # the wheel's path, or the distribution's name
    outcome: Outcome
    findings: tuple[Finding, ...] = ()
    output: Path | None = None
    load_test: LoadTest | None = None
    error: str = ""  # why it is unreadable
    tip: str = ""
    exit_code: int = 0
    unjudged: tuple[str, ...] = ()  # the unseen libraries that it takes symbols from
    gone: tuple[Finding, ...] = ()  # what the baseline has, and the package no longer
    assumptions: tuple[Assumption, ...] = ()
    has_binaries: bool = False
    oldest_glibc: str | None = None  # that its required files load with, given a `plat`


class Result(NamedTuple):
    """A report, and what the program itself needs to know besides."""

    report: Report
    loads: Sequence["Load"] = ()  # how each root resolves, where nothing was to be written
    repaired_loads: Sequence["Load"] = ()  # the same after a repair
    superseded: "Stamp | None" = None  # a wheel that was repaired in place, under a new name
    faults: Sequence["Fault"] = ()  # what the findings were made from


class Run(NamedTuple):
    """The results of one command, and what they are about."""

    results: list[Result]
    environment: str = ""  # the prefix that was looked at or tested in, or the folders of --path
    target: str = ""  # as --plat and --python-version name it


def is_advisory(finding: Finding) -> bool:
    """Say whether a warning is about a pair of packages, and so fails no run on one of them."""
    return finding.code == str(Code.TWO_OPENMP_RUNTIMES)


def remaining(findings: Iterable[Finding], outcome: Outcome) -> list[Finding]:
    """Return the unaccepted errors and warnings that the run leaves, or that a dry run would."""
    left = []
    for finding in findings:
        would_be_fixed = outcome == "planned" and finding.fix
        is_settled = finding.fixed or would_be_fixed or finding.accepted
        if finding.severity != "note" and not is_settled and not is_advisory(finding):
            left.append(finding)
    return left

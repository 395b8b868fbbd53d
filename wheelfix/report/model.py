"""The result for one package."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from wheelfix.findings import Finding
from wheelfix.loader.graph import Load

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
    source: str  # the wheel's path, or the distribution's name
    outcome: Outcome
    findings: tuple[Finding, ...] = ()
    output: Path | None = None
    load_test: LoadTest | None = None
    error: str = ""  # why it is unreadable
    tip: str = ""
    exit_code: int = 0
    _loads: tuple[Load, ...] = field(default=(), repr=False, compare=False)


def remaining(findings: Iterable[Finding], outcome: Outcome) -> list[Finding]:
    """The errors and warnings that the run leaves behind, or that a dry run would."""
    return [
        each
        for each in findings
        if each.severity != "note" and not each.fixed and not (outcome == "planned" and each.fix)
    ]

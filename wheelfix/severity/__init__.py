"""The one place that sets a severity, from "does it load?" and "does a user reach it?".

A file that does not load is an error unless there is evidence that users get by. Where that
evidence falls short of proof, the lowered finding comes with an assumption.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, Mitigation
from wheelfix.findings import Assumption, Finding, Severity, listing

if TYPE_CHECKING:
    from wheelfix.resolve.resolution import Resolution

_IF_REACHED: dict[Effect, Severity] = {
    Effect.FAILS: "error",
    Effect.MAY_FAIL: "warning",
    Effect.LOADS: "warning",
    Effect.BLOCKS_RUN: "error",
    Effect.NONE: "note",
}
_OBSTACLES = (Code.NO_HEADER_ROOM, Code.ROUTE_CONFLICT)


def severity_of(fault: Fault) -> Severity:
    """Return how much a fault matters. One that has not been rated is taken to reach users."""
    return "warning" if fault.mitigation else _IF_REACHED[fault.effect]


def finding_of(fault: Fault) -> Finding:
    """Return a fault as reports and the public API show it."""
    sentences = [fault.message, fault.mitigation and fault.mitigation.reason, fault.hidden_by]
    return Finding(
        code=str(fault.code),
        severity=severity_of(fault),
        file=fault.file,
        message=" ".join(filter(None, sentences)),
        subjects=tuple(fault.subjects),
        fix=fault.fix,
        advice=fault.advice,
        diff=fault.diff,
    )


def rate(
    faults: Sequence[Fault],
    before: "Resolution | None",
    after: "Resolution | None",
    *,
    only_unfixable: bool = False,
) -> list[Fault]:
    """Return the same faults, each with what the package's Python shows of how much it matters.

    `before` and `after` are how the package resolves now, and after a repair. Reading its Python is
    slow, so a repair that will not show the severity of what it fixes asks for `only_unfixable`.
    """
    rated = {fault: fault for fault in faults}
    failures = [fault for fault in rated if before and _is_about_loading(fault, before)]
    wanted = [fault for fault in failures if not (only_unfixable and fault.fix)]
    if before and after and wanted:
        from wheelfix.severity.mitigations import Mitigations  # a healthy package needs none

        mitigations = Mitigations(failures, before, after)
        for fault in wanted:
            mitigation = mitigations.for_fault(fault) if fault.effect is Effect.FAILS else None
            hidden_by = mitigations.where_hidden(fault)
            rated[fault] = replace(fault, mitigation=mitigation, hidden_by=hidden_by)

    # An obstacle matters only as much as the faults whose repair it blocks.
    blocked = [each for each in rated.values() if each.code not in _OBSTACLES and not each.fix]
    stuck = {fault.file for fault in blocked if severity_of(fault) == "error"}
    for fault in rated:
        if fault.code in _OBSTACLES and not fault.fix and fault.file not in stuck:
            rated[fault] = replace(fault, mitigation=Mitigation(""))
    return list(rated.values())


def assumptions(faults: Iterable[Fault]) -> Iterator[Assumption]:
    """Yield what was assumed in lowering any of these faults to a warning."""
    by_template: defaultdict[str, set[str]] = defaultdict(set)
    for fault in faults:
        if fault.mitigation and fault.mitigation.assumption:
            by_template[fault.mitigation.assumption].add(fault.file)
    for template, files in by_template.items():
        subjects = tuple(sorted(files))
        message = template.format(listing(subjects, most=3))
        yield Assumption(kind="usage", file="", message=message, subjects=subjects)


def _is_about_loading(fault: Fault, resolution: "Resolution") -> bool:
    contents = resolution.contents
    is_binary = fault.file in contents.binaries or fault.file in contents.malformed
    return is_binary and fault.effect in (Effect.FAILS, Effect.MAY_FAIL)

"""The one place that sets a severity, from "does it load?" and "does a user reach it?".

A file that does not load is an error unless there is evidence that users get by. Where that
evidence falls short of proof, the lowered finding comes with an assumption.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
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


class Rated(NamedTuple):
    """The findings of a package, each with its fault, and what was assumed in lowering any."""

    findings: dict[Finding, Fault]
    assumptions: list[Assumption]


def finding_of(fault: Fault) -> Finding:
    """The finding for a fault that users are taken to reach."""
    return Finding(
        code=str(fault.code),
        severity=_IF_REACHED[fault.effect],
        file=fault.file,
        message=fault.message,
        subjects=tuple(fault.subjects),
        fix=fault.fix,
        advice=fault.advice,
        diff=fault.diff,
    )


def as_blocking(finding: Finding) -> Finding:
    """The finding of a fault that turns out to stop the run, whoever reaches its file."""
    return replace(finding, severity=_IF_REACHED[Effect.BLOCKS_RUN])


def rate(faults: Sequence[Fault], before: "Resolution | None", after: "Resolution | None") -> Rated:
    """The findings for a package's faults, given how it resolves before and after a repair."""
    findings = {fault: finding_of(fault) for fault in faults}
    assumed: defaultdict[str, list[str]] = defaultdict(list)
    hidden: dict[Fault, Fault] = {}

    failures = [fault for fault in findings if before and _is_about_loading(fault, before)]
    if before and after and failures:
        from wheelfix.severity.excuses import Excuses  # a healthy package never comes here

        excuses = Excuses(failures, before, after)
        for fault in failures:
            finding, remarks = findings[fault], []
            if fault.effect is Effect.FAILS and (excuse := excuses.for_fault(fault)):
                finding = replace(finding, severity="warning")
                remarks.append(excuse.reason)
                if excuse.assumption:
                    assumed[excuse.assumption].append(fault.file)
            if remark := excuses.where_hidden(fault):
                remarks.append(remark)
                hidden[fault] = replace(fault, is_hidden=True)
            findings[fault] = replace(finding, message=" ".join([fault.message, *remarks]))

    # An obstacle matters only as much as the faults whose repair it blocks.
    blocked = [each for each in findings if each.code not in _OBSTACLES and not each.fix]
    stuck = {fault.file for fault in blocked if findings[fault].severity == "error"}
    for fault in findings:
        if fault.code in _OBSTACLES and not fault.fix and fault.file not in stuck:
            findings[fault] = replace(findings[fault], severity="warning")

    assumptions = [_assumption(template, files) for template, files in assumed.items()]
    rated = {finding: hidden.get(fault, fault) for fault, finding in findings.items()}
    return Rated(rated, assumptions)


def _is_about_loading(fault: Fault, resolution: "Resolution") -> bool:
    contents = resolution.contents
    is_binary = fault.file in contents.binaries or fault.file in contents.malformed
    return is_binary and fault.effect in (Effect.FAILS, Effect.MAY_FAIL)


def _assumption(template: str, files: Sequence[str]) -> Assumption:
    files = sorted(set(files))
    message = template.format(listing(files, most=3))
    return Assumption(kind="usage", file="", message=message, subjects=tuple(files))

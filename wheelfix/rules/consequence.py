"""Weighing faults by what a user will meet: an error that nobody need hit is a warning."""

from collections.abc import Sequence
from dataclasses import replace

from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault

# Any other error or warning about a binary means that it does not load, or not everywhere.
_ABOUT_THE_REPAIR = {str(Code.REQUESTED_PATH), str(Code.ROUTE_CONFLICT), str(Code.NO_HEADER_ROOM)}
_WARNINGS_OF_FILES_THAT_LOAD = {
    str(Code.BUILD_PATH),
    str(Code.WORKING_DIRECTORY_PATH),
    str(Code.FOREIGN_TOKEN),
    str(Code.DUPLICATE_PATH),
    str(Code.TWO_COPIES),
    str(Code.NOT_IN_RECORD),
    str(Code.MISSING_COMPANION),
}


def weigh(faults: Sequence[Fault], before: Resolution, after: Resolution) -> list[Fault]:
    """The same faults with the same repairs, each with the severity of its consequence."""
    findings = [fault.finding for fault in faults if _is_about_loading(fault.finding, before)]
    if not findings:
        return list(faults)
    # Imported late, since a healthy package never comes here.
    from wheelfix.rules.scales import Scales

    open_ended = {fault.finding for fault in faults if fault.is_open_ended}
    scales = Scales(findings, open_ended, before, after)
    weighed = {finding: scales.weigh(finding) for finding in dict.fromkeys(findings)}
    faults = [replace(each, finding=weighed.get(each.finding, each.finding)) for each in faults]
    return [_following_what_it_blocks(fault, faults) for fault in faults]


def _is_about_loading(finding: Finding, resolution: Resolution) -> bool:
    contents = resolution.contents
    if finding.file not in contents.binaries and finding.file not in contents.malformed:
        return False
    if finding.code in _ABOUT_THE_REPAIR:
        return False
    if finding.severity == "warning":
        return finding.code not in _WARNINGS_OF_FILES_THAT_LOAD
    return finding.severity == "error"


def _following_what_it_blocks(fault: Fault, faults: Sequence[Fault]) -> Fault:
    finding = fault.finding
    if finding.code != str(Code.NO_HEADER_ROOM):
        return fault
    for other in (each.finding for each in faults):
        is_left = other.severity == "error" and not other.fix
        if is_left and other.file == finding.file and other.code != finding.code:
            return fault
    return replace(fault, finding=replace(finding, severity="warning"))

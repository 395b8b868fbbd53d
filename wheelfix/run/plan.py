"""The plan step: every finding about a package, and every change that a repair would make."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from wheelfix import rules
from wheelfix.binary.model import BinaryId, Edit
from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.options import Options
from wheelfix.package.base import Package, bytecode_owner
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules import consequence, foreign, ignores
from wheelfix.rules.fault import Fault
from wheelfix.run.planner import Planner


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A whole repair, as data. Files are given by name."""

    contents: Contents
    options: Options
    before: Resolution | None  # None where there is no model of the package's loader
    after: Resolution | None  # with the binary edits made
    findings: Sequence[Finding]
    external: Collection[Finding]  # those of them that only a bundler can settle
    commands: Mapping[Finding, tuple[str, ...]]  # for those that an installation would
    # The code and file of each error that stays, even if its consequence makes it a warning.
    unmended: Collection[tuple[str, str]]

    binary_edits: Mapping[BinaryId, Edit]
    source_edits: Mapping[str, bytes]  # the new content
    new_files: Mapping[str, bytes]
    new_executables: Collection[str]
    removals: Collection[str]
    is_bundled: bool = False  # a bundler changes the wheel too

    @property
    def has_changes(self) -> bool:
        """Whether a repair would write anything."""
        changes = [self.binary_edits, self.source_edits, self.new_files, self.new_executables]
        return any(changes) or self.is_bundled


def make_plan(contents: Contents, resolution: Resolution | None, options: Options) -> Plan:
    """Run every rule, and gather the changes that can be made."""
    package = contents.package
    if resolution is None:
        binary_edits: Mapping[BinaryId, Edit] = {}
        faults, mended = list(foreign.without_platform(contents)), None
    else:
        binary_edits, faults, mended = Planner(resolution).run()
    faults += map(Fault, package.findings())
    for rule in rules.FILE_RULES:
        faults += rule(contents)
    faults = [_unless_forbidden(fault, package, options) for fault in faults]
    unmended = _unmended_errors(faults)
    if resolution is not None and mended is not None:
        faults = consequence.weigh(faults, resolution, mended)

    written, new_executables = {}, set()
    for change in filter(None, (fault.file_change for fault in faults)):
        if change.make_executable:
            new_executables.add(change.name)
        if change.content is not None:
            written[change.name] = change.content
    if binary_edits and mended and (routes := mended.search.dll_routes):
        from wheelfix.run import blocks

        written |= blocks.new_sources(routes, mended.python, written)
        faults = blocks.described(faults, routes, mended.python)
        binary_edits = {}
    source_edits = {name: data for name, data in written.items() if name in contents.by_name}
    new_files = {name: data for name, data in written.items() if name not in contents.by_name}

    findings = [fault.finding for fault in faults]
    removals = _stale_bytecode(contents, source_edits)
    if binary_edits or source_edits or new_files or new_executables:
        removals.update(package.record_signatures())
        findings += map(_voided_signature, package.record_signatures())

    return Plan(
        contents=contents,
        options=options,
        before=resolution,
        after=mended,
        findings=in_report_order(findings),
        external={fault.finding for fault in faults if fault.is_external},
        commands={fault.finding: fault.command for fault in faults if fault.command},
        unmended=unmended,
        binary_edits=binary_edits,
        source_edits=source_edits,
        new_files=new_files,
        new_executables=new_executables,
        removals=removals,
    )


def in_report_order(findings: Iterable[Finding]) -> list[Finding]:
    """By file, and each only once: the slices of a fat file usually have the same to say."""
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.file)


def _unless_forbidden(fault: Fault, package: Package, options: Options) -> Fault:
    if fault.file_change and ignores.matching(fault.finding, options.ignore):
        return fault.left_alone("")
    if fault.file_change and (reason := package.why_not_editable(fault.file_change.name)):
        return fault.left_alone(reason)
    return fault


def _unmended_errors(faults: Iterable[Fault]) -> set[tuple[str, str]]:
    findings = (fault.finding for fault in faults)
    return {
        (each.code, each.file) for each in findings if each.severity == "error" and not each.fix
    }


def _stale_bytecode(contents: Contents, edited_sources: Collection[str]) -> set[str]:
    names = set()
    for name in contents.by_name:
        if name.endswith(".pyc") and bytecode_owner(name) in edited_sources:
            names.add(name)
    return names


def _voided_signature(name: str) -> Finding:
    message = "It signs RECORD, so the repair voids it."
    finding = Code.RECORD_SIGNATURE.finding(
        "warning", name, message, "Sign the repaired wheel again."
    )
    return replace(finding, fix=("remove the void signature",))

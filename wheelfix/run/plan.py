"""The plan step: every fault of a package, and every change that a repair would make."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from wheelfix import paths, severity
from wheelfix.binary.model import BinaryId, Edit, Kind
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption
from wheelfix.options import Options
from wheelfix.package.base import Package
from wheelfix.package.bytecode import bytecode_owner
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules import files, publishing, purity, swallowed
from wheelfix.run import ignores
from wheelfix.run.planner import Planner


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A whole repair, as data. Files are given by name."""

    contents: Contents
    options: Options
    before: Resolution | None  # None where there is no model of the package's loader
    after: Resolution | None  # with the binary edits made
    faults: Sequence[Fault]  # in the order of a report
    assumed_by_rules: Sequence[Assumption]

    binary_edits: Mapping[BinaryId, Edit]
    source_edits: Mapping[str, bytes]  # the new content
    new_files: Mapping[str, bytes]
    new_executables: Collection[str]
    removals: Collection[str]
    is_bundled: bool = False  # a bundler changes the wheel too

    @property
    def assumptions(self) -> list[Assumption]:
        """All that the faults, and the lack of others, rest on."""
        assumed = [*severity.assumptions(self.faults), *files.assumptions(self.faults)]
        return list(dict.fromkeys([*self.assumed_by_rules, *assumed]))

    @property
    def external(self) -> list[Fault]:
        """The faults that only a bundler can settle."""
        return [fault for fault in self.faults if fault.is_external]

    @property
    def has_native_code(self) -> bool:
        """Whether the package has binaries for the platform of its tag, analysed or not."""
        if self.before:
            return bool(self.before.native)
        return any(files.without_platform(self.contents))

    @property
    def has_changes(self) -> bool:
        """Whether a repair would write anything."""
        changes = [self.binary_edits, self.source_edits, self.new_files, self.new_executables]
        return any(changes) or self.is_bundled


def make_plan(
    contents: Contents,
    resolution: Resolution | None,
    options: Options,
    *,
    is_about_import: bool = False,
    rates_fixable: bool = True,
) -> Plan:
    """Run every rule, and gather the changes that can be made. `Job` explains the parameters."""
    package = contents.package
    binary_edits: Mapping[BinaryId, Edit] = {}
    assumptions: list[Assumption] = []
    if resolution is None:
        faults, repaired = list(files.without_platform(contents)), None
    else:
        binary_edits, faults, repaired, assumptions = Planner(resolution).run()
    faults += purity.check(contents)
    faults += package.faults()
    of_installation = _faults_of_the_installation(contents, resolution) if options.installed else []
    # Where every library loads, a handler has no failure to hide, and need not be looked for.
    may_fail = (_can_stop_a_library(each, contents) for each in [*faults, *of_installation])
    results: list[Fault | Assumption] = []
    if not is_about_import or any(may_fail):
        results += swallowed.check(contents, repaired)
    # `why` has not read all the Python yet, and the rule reads less than this test would.
    if repaired and (is_about_import or contents.sources_with_a_loader):
        from wheelfix.rules import opened  # it needs the reader of Python

        results += opened.check(repaired)
    faults += (each for each in results if isinstance(each, Fault))
    assumptions += (each for each in results if isinstance(each, Assumption))
    faults += publishing.check(contents, repaired)
    faults += of_installation
    faults = [_unless_forbidden(fault, package, options) for fault in faults]

    written, new_executables = {}, set()
    for change in filter(None, (fault.file_change for fault in faults)):
        if change.make_executable:
            new_executables.add(change.name)
        if change.content is not None:
            written[change.name] = change.content
    if binary_edits and repaired and (directories := repaired.search.dll_directories):
        written |= directories.new_sources(written)
        faults = directories.described(faults)
        binary_edits = {}
    source_edits = {name: data for name, data in written.items() if name in contents.by_name}
    new_files = {name: data for name, data in written.items() if name not in contents.by_name}

    removals = _stale_bytecode(contents, source_edits)
    if binary_edits or source_edits or new_files or new_executables:
        removals.update(package.record_signatures())
        faults += map(_voided_signature, package.record_signatures())

    faults = severity.rate(faults, resolution, repaired, only_unfixable=not rates_fixable)
    return Plan(
        contents=contents,
        options=options,
        before=resolution,
        after=repaired,
        faults=in_report_order(faults),
        assumed_by_rules=assumptions,
        binary_edits=binary_edits,
        source_edits=source_edits,
        new_files=new_files,
        new_executables=new_executables,
        removals=removals,
    )


def _can_stop_a_library(fault: Fault, contents: Contents) -> bool:
    """Say whether a fault may keep a file from loading, other than a program."""
    kinds = {binary.kind for binary in contents.binaries.get(fault.file, ())}
    is_a_program = kinds == {Kind.EXECUTABLE} and not paths.looks_like_library(fault.file)
    return fault.effect in (Effect.FAILS, Effect.MAY_FAIL) and not is_a_program


def in_report_order(faults: Iterable[Fault]) -> list[Fault]:
    """Sort faults by file, without those that read the same, as a fat file's slices often do."""
    distinct = {severity.finding_of(fault): fault for fault in faults}
    return sorted(distinct.values(), key=lambda fault: fault.file)


def _faults_of_the_installation(contents: Contents, resolution: Resolution | None) -> list[Fault]:
    """Return what is wrong with how a distribution is installed, which no edit repairs."""
    from wheelfix.package.installed import Installed  # a run on wheels needs none of these
    from wheelfix.rules import compatibility, record

    package = contents.package
    if not isinstance(package, Installed):
        return []
    runs_here = bool(resolution and resolution.surroundings.machine)
    misfits = compatibility.check(contents, package, package.interpreter, runs_here=runs_here)
    return [*record.check(contents, package), *misfits]


def _unless_forbidden(fault: Fault, package: Package, options: Options) -> Fault:
    if fault.file_change and ignores.matching(fault, options.ignore):
        return fault.left_alone("")
    if fault.file_change and (reason := package.why_not_editable(fault.file_change.name)):
        return fault.left_alone(reason)
    return fault


def _stale_bytecode(contents: Contents, edited_sources: Collection[str]) -> set[str]:
    names = set()
    for name in contents.by_name:
        if name.endswith(".pyc") and bytecode_owner(name) in edited_sources:
            names.add(name)
    return names


def _voided_signature(name: str) -> Fault:
    message = "It signs RECORD, which the repair changes."
    fault = Fault(
        Code.RECORD_SIGNATURE, Effect.LOADS, name, message, "Sign the repaired wheel again."
    )
    return replace(fault, fix=("remove the invalid signature",))

"""Libraries that are always at hand already, so that a missing route goes unnoticed."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.resolve.graph import Load
from wheelfix.resolve.layouts import LAUNCHED_WITH
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.roles import Roles
from wheelfix.source.startup import Startup
from wheelfix.source.steps import Step

_NOT_FOUND = {
    str(Code.UNREACHABLE_LIBRARY),
    str(Code.MISNAMED_NEED),
    str(Code.MISSING_LIBRARY),
    str(Code.AMBIGUOUS_LIBRARY),
    str(Code.CROSS_SCHEME),
}
_UNDERLINKED = str(Code.UNDERLINKED)


@dataclass(frozen=True)
class Preloads:
    """Holds faults against what start-up has loaded."""

    resolution: Resolution
    roles: Roles
    startup: Startup

    def hiding(self, finding: Finding, path: str) -> Step | None:
        """A step that loads what the file lacks, if every way to the file comes after one."""
        if finding.code not in _NOT_FOUND and finding.code != _UNDERLINKED:
            return None
        entries = self.roles.required_by(path)
        if any(map(self.roles.is_program, entries)):
            return None
        step = None
        for steps in self._first_loads(entries):
            for binary in self.resolution.tree.nodes[path].binaries:
                if finding.code == _UNDERLINKED:
                    step = self._sharing_symbols(steps, binary.arch, finding)
                else:
                    needs = {need.name for need in binary.needs}
                    lacking = {each for each in needs if paths.basename(each) in finding.subjects}
                    step = self._answering(steps, binary.arch, set(map(paths.name_key, lacking)))
                if step is None:
                    return None
        return step

    def may_supply_symbols(self, path: str) -> str:
        """What else could define the symbols that a file lacks, as a clause, if anything could."""
        entries = self.roles.required_by(path)
        if all(map(self.startup.may_share_symbols, entries)):
            return "start-up first loads other libraries for all to use"
        is_named_only = all(map(self._is_only_named, entries))
        if is_named_only and not self.startup.loads_libraries:
            return "the package's Python never loads it, so it is another program's plugin"
        return ""

    def folder_from_launcher(self, finding: Finding, path: str) -> str | None:
        """The folder with what a program lacks, if the command that starts it supplies that."""
        folder = LAUNCHED_WITH.get(paths.folder_of(path))
        if folder is None or finding.code != str(Code.UNREACHABLE_LIBRARY):
            return None
        if not self.roles.has_launcher(path):
            return None
        if all(f"{folder}/{name}" in self.resolution.tree.nodes for name in finding.subjects):
            return folder
        return None

    def _is_only_named(self, path: str) -> bool:
        return not self.roles.is_module(path) and any(self.roles.uses(path))

    def _first_loads(self, entries: list[str]) -> Iterator[Sequence[Step]]:
        """For each way to one of the entry points, the loads that always come first."""
        for entry in entries:
            if self.roles.is_module(entry):
                yield self.startup.always_loaded_before(entry)
                continue
            if not any(self.roles.uses(entry)):
                yield ()  # other packages link to it, and need not import this one
            for script, _ in itertools.groupby(use.script for use in self.roles.uses(entry)):
                yield self.startup.always_loaded_before(entry, script=script)

    def _answering(self, steps: Sequence[Step], arch: str, needs: set[str]) -> Step | None:
        """The step after which a loaded library answers to each of the needs."""
        for step, _, names in self._loads(steps, arch):
            if needs and needs <= names:
                return step
        return None

    def _sharing_symbols(self, steps: Sequence[Step], arch: str, finding: Finding) -> Step | None:
        """The step after which any file can use the symbols of the finding's libraries."""
        lacking = {name for name in finding.subjects if self.resolution.tree.by_filename[name]}
        for step, load, _ in self._loads(steps, arch):
            if lacking and step.is_global:
                lacking.difference_update(node.filename for node in load.nodes)
                if not lacking:
                    return step
        return None

    def _loads(self, steps: Sequence[Step], arch: str) -> Iterator[tuple[Step, Load, set[str]]]:
        """Each load that succeeds in its turn, with all the names that are answered to by then."""
        answers_to = self.resolution.platform.loader.answers_to
        names: set[str] = set()
        for step in steps:
            node = self.resolution.tree.nodes.get(step.path or "")
            if node is None or node.binary(arch) is None:
                continue
            load = self.resolution.load(node, arch)
            lacking = (each.need.name for each in load.bindings if each.is_fatal)
            if not names.issuperset(map(paths.name_key, lacking)):
                return
            names.update(answers_to(load.binary.soname, None))
            for binding in load.bindings:
                if binding.provider:
                    provider = binding.provider.binary(arch)
                    names.update(answers_to(provider.soname if provider else "", binding.need))
            yield step, load, names

"""What a set of edits would break. Planning and verifying both ask this, for every kind of package.

The model's "it did not load" is no proof that there is nothing to break. A module without an rpath
works if its package loads the library first, and an optional one may have a fallback. So an edit
does harm wherever it changes what a user may be running today.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from wheelfix import paths, rules
from wheelfix.binary.model import Binary, BinaryId, Dependency, Edit, Kind
from wheelfix.codes import Code
from wheelfix.errors import MalformedBinaryError
from wheelfix.faults import Effect, Fault
from wheelfix.resolve import providers, siblings
from wheelfix.resolve.graph import Binding, Load
from wheelfix.resolve.layouts import WELL_KNOWN
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import library_in
from wheelfix.resolve.tree import Node, Origin
from wheelfix.rules import stability
from wheelfix.rules.stability import Move
from wheelfix.source.calls import Action

if TYPE_CHECKING:
    from wheelfix.severity.usage import Usage


class Harm(NamedTuple):
    """One thing that would break, and what is known of the edit behind it."""

    reason: str  # a clause
    files: Collection[str]  # the edit is to one of these
    move: Move | None = None  # the dependency that it draws to another file
    renamed: str = ""  # the dependency that it rewrites
    is_template: bool = False  # the file may be meant to load elsewhere than where it lies


class Comparison:
    """A package before and after some edits."""

    def __init__(
        self,
        before: Resolution,
        after: Resolution,
        faults_after: Iterable[Fault],
    ) -> None:
        self._before = before
        self._after = after
        self._platform = before.platform
        self._failures: list[Fault] = []
        for fault in faults_after:
            if fault.effect is Effect.FAILS and not fault.fix:
                self._failures.append(fault)

    def harms(self) -> list[Harm]:
        """List what the edits would break, or nothing if they are safe."""
        if self._after is self._before:
            return []
        # A failure is often the result of a move, which tells better what edit is to blame.
        return [*self._moves(), *self._renames()] or list(self._new_failures())

    def culprits(self, harm: Harm, repairs: Sequence[Fault]) -> list[Fault]:
        """Return those of the repairs that are likeliest to be behind a harm, and at least one."""
        nearby = [fault for fault in repairs if fault.file in harm.files]
        # A DLL directory is added for the whole process.
        suspects = repairs if self._platform.routes_in_python else nearby
        if certain := [fault for fault in suspects if self._is_behind(harm, fault)]:
            return certain
        return list(filter(_connects, nearby)) or nearby or list(repairs)

    def _is_behind(self, harm: Harm, fault: Fault) -> bool:
        edit = fault.edit or Edit()
        if harm.move and harm.move.new.provider:
            start = paths.folder_of(self._before.contents.by_name[fault.file].path)
            added = _folders(self._before, start, edit.pin + edit.add)
            return harm.move.new.provider.folder in added
        return fault.file in harm.files and harm.renamed in dict(edit.rename)

    # A dependency is bound to another file.

    def _moves(self) -> Iterator[Harm]:
        for move in stability.moves(self._before, self._after):
            if not self._is_harmless(move):
                yield Harm(str(move), _files(move.load, self._later(move.load)), move)

    def _is_harmless(self, move: Move) -> bool:
        """Say whether a dependency may go from the system's library to one in a package."""
        copy = move.new.provider
        if move.old.provider or copy is None:
            return False
        if self._platform.is_runtime(copy.filename):
            # A folder that has a compiler's runtime means its DLLs to use that one.
            return self._can_stand_in(move, copy)
        if move.load.succeeds:
            return False
        if self._comes_with_a_preload(move.load, copy):
            return True
        if self._may_be_in_use(move.load) and not self._is_requested(move, copy):
            return False
        return self._can_stand_in(move, copy)

    def _comes_with_a_preload(self, load: Load, copy: Node) -> bool:
        """Say whether whoever gets the load to work has loaded this copy by then anyway.

        A torch extension without an rpath needs `import torch` first, which loads torch's libgomp.
        """
        layout = WELL_KNOWN.get(copy.folder)
        is_listed = layout and layout.project and paths.matches_any(copy.filename, layout.sometimes)
        for miss in _misses(load):
            for node in self._before.tree.by_filename[miss.filename]:
                if is_listed and node.folder == copy.folder:
                    return True
                library = library_in(self._before, node, load.arch)
                if library and self._loads(node, library.binary, copy):
                    return True
        return False

    def _loads(self, node: Node, binary: Binary, other: Node) -> bool:
        """Say whether a library needs another, and has an rpath of its own to it."""
        names = (paths.basename(dependency.name) for dependency in binary.dependencies)
        folders = self._before.rpath_folders(node, binary).values()
        return other.filename in names and other.folder in folders

    def _may_be_in_use(self, load: Load) -> bool:
        """Say whether users may get by today, although the load fails in the model."""
        if load.binary.kind is Kind.EXECUTABLE:
            return False  # it has a process of its own
        if all(map(self._may_be_served, _misses(load))):
            return True
        return bool(self._usage.why_optional(load.root.path))

    def _may_be_served(self, miss: Binding) -> bool:
        if self._platform.is_libpython(miss.filename):
            return True
        if providers.system_places(self._before, miss):
            return True
        return any(map(self._may_be_preloaded, self._answering_to(miss.filename)))

    def _answering_to(self, filename: str) -> list[Node]:
        return [*self._before.tree.by_filename[filename], *self._before.tree.by_soname[filename]]

    def _may_be_preloaded(self, node: Node) -> bool:
        if node.origin is not Origin.PACKAGE:
            return node.scheme == "site"  # by an import of that package
        for load in self._before.loads_of[node]:
            if load.root is not node and load.binary.kind is not Kind.EXECUTABLE:
                return True
        facts = self._before.contents.python.find(Action.LOAD, near=node.path)
        return any(fact.may_mean(node.path) for fact in facts)

    def _is_requested(self, move: Move, copy: Node) -> bool:
        """Say whether the user has asked for an rpath to the copy's folder."""
        for node in move.load.nodes:
            if copy.folder in _folders(
                self._before, node.folder, self._before.requested_rpaths(node)
            ):
                return True
        return False

    def _can_stand_in(self, move: Move, copy: Node) -> bool:
        """Say whether a copy has all that any of the package's binaries wants of that name."""
        library = library_in(self._after, copy, move.load.arch)
        if library is None:
            return copy.folder in WELL_KNOWN
        name = paths.name_key(move.old.dependency.name)
        loader = self._platform.loader
        for node, binary in self._before.binaries():
            needs = {paths.name_key(dependency.name) for dependency in binary.dependencies}
            user = library_in(self._before, node, move.load.arch)
            if user is None or name not in needs:
                continue
            if binary.toolset > library.binary.toolset:
                return False
            with suppress(MalformedBinaryError):
                for symbol in loader.imports_of(user.symbols):
                    is_its_own = paths.name_key(symbol.library) == name
                    if is_its_own and not loader.find_definer(
                        symbol, [library.symbols], [library.symbols]
                    ):
                        return False
        # Many symbols name no library, and only the whole load shows that one is lost.
        failures = self._failures_in(self._later(move.load))
        return all(fault.code is not Code.UNDEFINED_SYMBOL for fault in failures)

    # A dependency gets another name.

    def _renames(self) -> Iterator[Harm]:
        for binary_id, edit in self._after.edits.items():
            for old_name, new_name in edit.rename:
                if harm := self._harm_of_renaming(binary_id, old_name, new_name):
                    yield harm

    def _harm_of_renaming(self, binary_id: BinaryId, old_name: str, new_name: str) -> Harm | None:
        old = _binding(self._before, binary_id, old_name)
        new = _binding(self._after, binary_id, new_name)
        if old is None or new is None or new.provider is None:
            return None
        harm = Harm("", [binary_id.file], renamed=old_name)

        if self._may_be_template(old):
            reason = "the file may be meant to be copied to where that path is right"
            return harm._replace(reason=reason, is_template=True)
        for rival in self._answering_to(old.filename):
            is_other = rival.origin is Origin.PACKAGE and not rival.is_same_as(new.provider)
            if is_other and self._answers(rival, old) and self._may_be_preloaded(rival):
                reason = f"{paths.display(rival.path)} may be loaded first, and serve that name"
                return harm._replace(reason=reason)
        if places := providers.system_places(self._before, old):
            for load in self._after.loads_of[new.requester]:
                for fault in self._failures_in(load):
                    reason = f"it may load from {places[0]} now, and {_fails(fault)}"
                    return harm._replace(reason=reason)
        return None

    def _may_be_template(self, miss: Binding) -> bool:
        """Say whether the dependency is a path from a program that nothing runs where it lies.

        panda3d copies such a program into each app that it builds, with libpython beside it.
        """
        name = miss.dependency.name
        is_relative = siblings.names_its_folder(self._platform, miss.dependency) and name[0] != "/"
        is_from_program = miss.binary.kind is Kind.EXECUTABLE
        is_from_program |= self._platform.loader.depends_on_machine(name)
        if not (is_relative and is_from_program):
            return False
        return not any(map(self._usage.runs_in_place, self._usage.leading_to(miss.requester.path)))

    def _answers(self, node: Node, miss: Binding) -> bool:
        """Say whether the loader would take a file for the dependency, once that file is loaded."""
        binary = node.binary(miss.binary.arch)
        if binary is None:
            return False
        names = self._platform.loader.answers_to(binary.soname, Dependency(node.filename))
        return miss.dependency.name in names

    # A file stops loading.

    def _new_failures(self) -> Iterator[Harm]:
        if not self._failures:
            return
        in_failing_loads = set()
        for load in self._after.loads:
            if self._failures_in(load):
                in_failing_loads.update(_files(load))
        for load in self._before.loads:
            if not load.succeeds or load.root.name not in in_failing_loads:
                continue
            later = self._later(load)
            if _shape(later) == _shape(load):
                continue
            files = _files(load)
            for fault in self._failures_in(later):
                if fault.file not in files or (fault.code, fault.file) not in self._old_failures:
                    reason = f"{load.root.name} loads now, and {_fails(fault)}"
                    yield Harm(reason, _files(load, later))

    def _failures_in(self, load: Load) -> list[Fault]:
        files = _files(load)
        return [fault for fault in self._failures if fault.file in files]

    @cached_property
    def _old_failures(self) -> set[tuple[Code, str]]:
        failures = set()
        for rule in (*rules.LOAD_RULES, *rules.LATE_RULES):
            for result in rule(self._before):
                if isinstance(result, Fault) and result.effect is Effect.FAILS:
                    failures.add((result.code, result.file))
        return failures

    def _later(self, load: Load) -> Load:
        """Return the same load after the edits."""
        return self._after.load(self._after.tree.nodes[load.root.path], load.arch)

    @cached_property
    def _usage(self) -> "Usage":
        from wheelfix.severity.usage import Usage  # few repairs come here

        failing = {step.node.path for step in self._before.steps if not step.succeeds}
        return Usage(failing, (), self._before, self._after)


def _folders(resolution: Resolution, start: str, rpaths: Sequence[str]) -> set[str]:
    """Return the folders that some rpaths would name, in a file that lies in `start`."""
    expanded = (resolution.platform.loader.expand(rpath, start) for rpath in rpaths)
    return set(map(paths.normalise, filter(None, expanded)))


def _binding(resolution: Resolution, binary_id: BinaryId, name: str) -> Binding | None:
    node = resolution.tree.nodes[resolution.contents.by_name[binary_id.file].path]
    bindings = resolution.bindings.get((node, binary_id.arch), {}).get(name, ())
    return next(iter(bindings), None)


def _connects(fault: Fault) -> bool:
    """Say whether a repair can bring another file into a load."""
    edit = fault.edit or Edit()
    return bool(edit.add or edit.pin or edit.rename or edit.link)


def _misses(load: Load) -> list[Binding]:
    return [binding for binding in load.bindings if binding.is_fatal]


def _files(*loads: Load) -> set[str]:
    """Return the names of the package's own files in some loads."""
    return {node.name for load in loads for node in load.nodes if node.origin is Origin.PACKAGE}


def _shape(load: Load) -> list[tuple[str, tuple[Dependency, ...]]]:
    """Return all of a load that an edit can change, and that decides whether it works."""
    dependencies = {step.node: step.binary.dependencies for step in load.steps}
    return [(node.path, dependencies.get(node, ())) for node in load.nodes]


def _fails(fault: Fault) -> str:
    return f"would then fail, with {fault.code} in {fault.file}"

"""The search for one library that all loaders share. A `Loader` says how each one differs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.rpaths import is_build_path
from wheelfix.resolve.graph import Attempt, Binding, Rpath, State
from wheelfix.resolve.surroundings import SystemFile, ThisMachine
from wheelfix.resolve.tree import Node, Origin, Tree


class SystemAnswer(NamedTuple):
    """How the user's system has answered to a name."""

    state: State
    system_file: SystemFile | None


Rpaths = tuple[Rpath, ...]
Answer = Node | SystemAnswer


class _Place(NamedTuple):
    path: str
    rpath: Rpath | None
    is_known: bool  # the tree can answer for it


class Binder:
    """Settles dependencies in one process, whose `answers` say what each name stands for by now."""

    def __init__(
        self,
        tree: Tree,
        loader: Loader,
        exclude: Sequence[str],
        machine: ThisMachine | None,
        arch: str,
        program_folder: str | None,
    ) -> None:
        self._tree = tree
        self._loader = loader
        self._exclude = exclude
        self._machine = machine
        self._arch = arch
        self._program_folder = program_folder
        self._in_python = program_folder is None
        self.answers: dict[str, Answer] = {}

    def bind(
        self, requester: Node, binary: Binary, dependency: Dependency, search_path: Rpaths
    ) -> Binding:
        """Settle one dependency, and remember the answer if the loader would."""
        missing = Binding(requester, binary, dependency, State.MISSING)
        if self._loader.is_built_in(dependency, binary):
            return missing._replace(state=State.SYSTEM)
        key = paths.name_key(dependency.name)
        answer = self.answers.get(key)
        if isinstance(answer, SystemAnswer):
            return missing._replace(state=answer.state, system_file=answer.system_file)
        machine = self._machine
        if (
            machine
            and self._in_python
            and (system_file := machine.loaded_as(dependency.name, binary))
        ):
            return missing._replace(state=State.SYSTEM, system_file=system_file)
        if answer:
            return Binding(requester, binary, dependency, State.FOUND, answer, reused=True)
        if machine:
            early = machine.host.before_rpaths(dependency, binary)
            if system_file := machine.first_of(early, binary):
                return self._served_by(missing, State.SYSTEM, system_file)

        attempts = []
        absent = None  # in an environment, a sibling's file that is only assumed is not there
        for place in self._places(requester, binary, dependency, search_path):
            found = self._find(place)
            if found and found.origin is Origin.ASSUMED and machine:
                absent, found = absent or (found, place), None
            if found and found.can_serve(binary):
                return self._found(missing, found, place)
            failure = _failure(place, found, binary)
            attempts.append(Attempt(place.path, place.rpath, failure, place.is_known))
            if found and not self._loader.skips(found.linkable_as or ()):
                return missing._replace(attempts=tuple(attempts))
        binding = self._left_to_system(missing, attempts)
        if absent and binding.state is State.MISSING:
            return self._found(missing, *absent)  # so that the report can name the sibling
        return binding

    def _found(self, missing: Binding, provider: Node, place: _Place) -> Binding:
        self.remember(provider, missing.dependency)
        differs = self._loader.ignores_case and _differ(place.path, provider.path)
        return missing._replace(
            state=State.FOUND, provider=provider, rpath=place.rpath, differs_in_case=differs
        )

    def _find(self, place: _Place) -> Node | None:
        if not place.is_known:
            return None
        if found := self._tree.find(place.path, ignore_case=self._loader.ignores_case):
            return found
        if place.rpath and self._tree.by_filename[paths.basename(place.path)]:
            for path in self._loader.tuned_builds(place.path):
                if found := self._tree.find(path):
                    return found
        return None

    def _left_to_system(self, missing: Binding, attempts: list[Attempt]) -> Binding:
        """The binding of a dependency that no file in the tree has served."""
        dependency, binary = missing.dependency, missing.binary
        missing = missing._replace(attempts=tuple(attempts))
        if machine := self._machine:
            late = machine.host.after_rpaths(dependency, binary, self._in_python)
            if system_file := machine.first_of(late, binary):
                return self._served_by(missing, State.SYSTEM, system_file)
        if machine is None or not machine.host.is_a_file(dependency, binary):
            tried = [attempt.path for attempt in attempts]
            if self._loader.is_system(dependency, binary, tried) or self._falls_back(missing):
                return self._served_by(missing, State.SYSTEM)
        if paths.matches_any(missing.filename, self._exclude):
            return self._served_by(missing, State.EXCLUDED)
        return missing

    def _served_by(
        self, missing: Binding, state: State, system_file: SystemFile | None = None
    ) -> Binding:
        if self._loader.remembers_system_libraries:
            self.answers[paths.name_key(missing.dependency.name)] = SystemAnswer(state, system_file)
        return missing._replace(state=state, system_file=system_file)

    def _falls_back(self, missing: Binding) -> bool:
        # Where a package has the library, the system's namesake is the wrong one to get.
        if self._tree.by_filename[missing.filename]:
            return False
        return self._loader.falls_back_to_system(missing.dependency, missing.binary)

    def _places(
        self, requester: Node, binary: Binary, dependency: Dependency, search_path: Rpaths
    ) -> Iterator[_Place]:
        name = self._loader.searched_name(dependency)
        if name is None:
            path = self._loader.path_of(dependency, binary, requester.folder, self._program_folder)
            yield _Place(path or dependency.name, None, is_known=path is not None)
            return
        for rpath in search_path:
            path = paths.join(rpath.folder or rpath.text, name)
            yield _Place(path, rpath, is_known=rpath.folder is not None)

    def remember(self, node: Node, dependency: Dependency | None) -> None:
        """Note the names that a file answers to, now that it is loaded (for `dependency`)."""
        binary = node.binary(self._arch)
        soname = binary.soname if binary else ""
        for name in filter(None, self._loader.answers_to(soname, dependency)):
            self.answers.setdefault(name, node)


def _differ(tried: str, found: str) -> bool:
    return paths.name_key(paths.normalise(tried)) != paths.name_key(found)


def _failure(place: _Place, found: Node | None, requester: Binary) -> str:
    if found:
        return f"not a {requester.arch} {requester.format} library"
    if not place.is_known:
        return "depends on the machine or the working directory"
    if is_build_path(place.path):
        return "a path of the build machine"
    if place.path.startswith("/"):
        return "outside the package"
    return "no such file"

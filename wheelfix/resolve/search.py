"""The library search that all loaders share. A `Loader` says how each one differs."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Kind, Need
from wheelfix.platforms import places
from wheelfix.platforms.loader import Loader
from wheelfix.resolve.graph import Attempt, Binding, Load, Rpath, State
from wheelfix.resolve.machine import SystemFile, ThisMachine
from wheelfix.resolve.tree import Node, Origin, Tree

if TYPE_CHECKING:
    from wheelfix.resolve.dll_routes import DllRoutes

Rpaths = tuple[Rpath, ...]


class _Place(NamedTuple):
    path: str
    rpath: Rpath | None
    is_known: bool  # the tree can answer for it


@dataclass(frozen=True)
class Search:
    """Loads files into fresh processes, on one imagined machine."""

    tree: Tree
    loader: Loader
    exclude: Sequence[str]
    dll_routes: "DllRoutes | None"  # where the package's Python makes the routes
    machine: ThisMachine | None  # where the package is installed

    def load(self, root: Node, arch: str) -> Load:
        """Load `root` by its full path, carrying on past any miss."""
        if self.dll_routes is None:
            return _Process(self, root, arch).run(())
        alone = _Process(self, root, arch).run(_own_folder(root))
        # Following the Python is costly, and matters only if it could lead to another file.
        unmet = (binding for binding in alone.bindings if self._is_open(binding))
        if not any(self.tree.by_filename[binding.filename] for binding in unmet):
            return alone

        routes = self.dll_routes.before(root, self.tree)
        process = _Process(self, root, arch)
        for node in routes.preloaded:
            process.preload(node, (*_own_folder(node), *routes.folders))
        return process.run((*_own_folder(root), *routes.folders))

    def _is_open(self, binding: Binding) -> bool:
        return not binding.provider and not self.loader.is_built_in(binding.need, binding.binary)


def _own_folder(root: Node) -> Rpaths:
    return (Rpath("the entry point's folder", root, root.folder or "."),)


class _Process:
    def __init__(self, search: Search, root: Node, arch: str) -> None:
        self._root = root
        self._arch = arch
        self._program_folder = None
        if any(binary.kind is Kind.EXECUTABLE for binary in root.binaries):
            self._program_folder = root.folder
        self._tree = search.tree
        self._loader = search.loader
        self._exclude = search.exclude
        self._machine = search.machine
        self._loaded: dict[str, Node] = {}  # by the names that they answer to
        self._served: dict[
            str, tuple[State, SystemFile | None]
        ] = {}  # the names that the user's system has answered

    @property
    def _in_python(self) -> bool:
        return self._program_folder is None

    def preload(self, node: Node, inherited: Rpaths) -> None:
        """Open another file first. What it brings in then answers to its name."""
        if paths.name_key(node.filename) not in self._loaded:
            self._remember(node, Need(node.filename))
            self._follow(node, inherited)

    def run(self, inherited: Rpaths) -> Load:
        root = self._root
        binary = root.binary(self._arch)
        assert binary is not None
        self._remember(root, None)
        bindings = self._follow(root, inherited)
        providers = (binding.provider for binding in bindings if binding.provider)
        nodes = tuple(dict.fromkeys([root, *providers]))
        return Load(root, self._arch, binary, tuple(bindings), nodes)

    def _follow(self, first: Node, inherited: Rpaths) -> list[Binding]:
        bindings: list[Binding] = []
        queue = deque([(first, inherited)])
        visited = set()
        while queue:
            node, inherited = queue.popleft()
            binary = node.binary(self._arch)
            if node in visited or binary is None or node.origin is Origin.HOST:
                continue
            visited.add(node)

            own = self._rpaths_of(node, binary)
            if self._loader.shares_rpaths(binary):
                search_path, handed_down = own + inherited, _distinct(own + inherited)
            else:
                search_path, handed_down = own, inherited
            direct = [self._bind(node, binary, need, search_path) for need in binary.needs]
            bindings += direct

            next_up = [(each.provider, handed_down) for each in direct if each.provider]
            if self._loader.is_depth_first:
                queue.extendleft(reversed(next_up))
            else:
                queue.extend(next_up)
        return bindings

    def _rpaths_of(self, node: Node, binary: Binary) -> Rpaths:
        rpaths = []
        for text in self._loader.usable_rpaths(binary):
            folder = self._loader.expand(text, node.folder, self._program_folder)
            rpaths.append(Rpath(text, node, folder))
        return tuple(rpaths)

    def _bind(self, requester: Node, binary: Binary, need: Need, search_path: Rpaths) -> Binding:
        missing = Binding(requester, binary, need, State.MISSING)
        if self._loader.is_built_in(need, binary):
            return missing._replace(state=State.SYSTEM)
        key = paths.name_key(need.name)
        if key in self._served:
            state, system_file = self._served[key]
            return missing._replace(state=state, system_file=system_file)
        machine = self._machine
        if machine and self._in_python and (system_file := machine.loaded_as(need.name, binary)):
            return missing._replace(state=State.SYSTEM, system_file=system_file)
        if loaded := self._loaded.get(key):
            return Binding(requester, binary, need, State.FOUND, loaded, reused=True)
        if machine:
            early = machine.host.before_rpaths(need, binary)
            if system_file := machine.first_of(early, binary):
                return self._served_by(missing, State.SYSTEM, system_file)

        attempts = []
        for place in self._places(requester, binary, need, search_path):
            found = self._find(place)
            if found and found.can_serve(binary):
                self._remember(found, need)
                return missing._replace(
                    state=State.FOUND,
                    provider=found,
                    rpath=place.rpath,
                    differs_in_case=self._loader.ignores_case and _differ(place.path, found.path),
                )
            failure = _failure(place, found, binary)
            attempts.append(Attempt(place.path, place.rpath, failure, place.is_known))
            if found and not self._loader.skips(found.linkable_as or ()):
                return missing._replace(attempts=tuple(attempts))
        return self._left_to_system(missing, attempts)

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
        """The binding of a need that no file in the tree has served."""
        need, binary = missing.need, missing.binary
        missing = missing._replace(attempts=tuple(attempts))
        if machine := self._machine:
            late = machine.host.after_rpaths(need, binary, self._in_python)
            if system_file := machine.first_of(late, binary):
                return self._served_by(missing, State.SYSTEM, system_file)
        if machine is None or not machine.host.is_a_file(need, binary):
            tried = [attempt.path for attempt in attempts]
            if self._loader.is_system(need, binary, tried) or self._falls_back(missing):
                return self._served_by(missing, State.SYSTEM)
        if paths.matches_any(missing.filename, self._exclude):
            return self._served_by(missing, State.EXCLUDED)
        return missing

    def _served_by(
        self, missing: Binding, state: State, system_file: SystemFile | None = None
    ) -> Binding:
        if self._loader.remembers_system_libraries:
            self._served[paths.name_key(missing.need.name)] = state, system_file
        return missing._replace(state=state, system_file=system_file)

    def _falls_back(self, missing: Binding) -> bool:
        # Where a package has the library, the system's namesake is the wrong one to get.
        if self._tree.by_filename[missing.filename]:
            return False
        return self._loader.falls_back_to_system(missing.need, missing.binary)

    def _places(
        self, requester: Node, binary: Binary, need: Need, search_path: Rpaths
    ) -> Iterator[_Place]:
        name = self._loader.searched_name(need)
        if name is None:
            path = self._loader.path_of(need, binary, requester.folder, self._program_folder)
            yield _Place(path or need.name, None, is_known=path is not None)
            return
        for rpath in search_path:
            path = paths.join(rpath.folder or rpath.text, name)
            yield _Place(path, rpath, is_known=rpath.folder is not None)

    def _remember(self, node: Node, need: Need | None) -> None:
        binary = node.binary(self._arch)
        soname = binary.soname if binary else ""
        for name in filter(None, self._loader.answers_to(soname, need)):
            self._loaded.setdefault(name, node)


def _differ(tried: str, found: str) -> bool:
    return paths.name_key(paths.normalise(tried)) != paths.name_key(found)


def _distinct(rpaths: Rpaths) -> Rpaths:
    first: dict[str, Rpath] = {}
    for rpath in rpaths:
        first.setdefault(rpath.folder or rpath.text, rpath)
    return tuple(first.values())


def _failure(place: _Place, found: Node | None, requester: Binary) -> str:
    if found:
        return f"not a {requester.arch} {requester.format} library"
    if not place.is_known:
        return "depends on the machine or the working directory"
    if places.is_build_path(place.path):
        return "a path of the build machine"
    if place.path.startswith("/"):
        return "outside the package"
    return "no such file"

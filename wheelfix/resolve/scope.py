"""Where the symbols of one load can come from."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, BinaryId, Dependency, Import, Kind, SymbolTable
from wheelfix.platforms import runtimes
from wheelfix.platforms.base import Platform
from wheelfix.platforms.host import HostPlace
from wheelfix.resolve import layouts
from wheelfix.resolve.graph import Load, LoadStep, State
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin


class Library(NamedTuple):
    """A binary whose symbols can be read."""

    node: Node
    binary: Binary
    symbols: SymbolTable


def library_in(resolution: Resolution, node: Node, arch: str) -> Library | None:
    """The binary in a file of the package or of a seen sibling, unless it cannot be read."""
    binary, symbols = node.binary(arch), None
    if binary is not None and node.origin is Origin.PACKAGE:
        symbols = resolution.contents.symbols.get(BinaryId(node.name, binary.arch))
    elif node.seen_file is not None:
        binary, symbols = node.seen_file.read(arch)
    if binary is None or symbols is None:
        return None
    return Library(node, binary, symbols)


class Scope:
    """The libraries of a load, followed on through the siblings' own dependencies."""

    def __init__(self, resolution: Resolution, load: Load, *, near: LoadStep | None = None) -> None:
        """With `near`, only that binary and its direct providers, as any load with it has them."""
        self._resolution = resolution
        self._arch = load.arch
        self._machine = resolution.surroundings.machine
        self._in_python = load.binary.kind is not Kind.EXECUTABLE
        self._near = near
        nodes, bindings = ([near.node], near.bindings) if near else (load.nodes, load.bindings)
        self._loaded = {paths.name_key(node.filename): node for node in nodes}
        self._bindings = {(each.requester, each.dependency.name): each for each in bindings}
        self._libraries: dict[Node, Library | None] = {}

        self.system: set[str] = set()  # the file names of the system's libraries
        self.unseen: set[str] = set()  # those of libraries that could define anything
        python_libraries = self._machine.python_libraries if self._machine else []
        self.is_real = bool(python_libraries)  # it has the very files of the system and of Python
        self._follow([*python_libraries, *nodes] if self._in_python else nodes)
        self.libraries = list(filter(None, self._libraries.values()))  # in the loader's order
        self.tables = [library.symbols for library in self.libraries]

    def named(self, requester: Library, dependency_name: str) -> list[Library] | None:
        """A dependency's library and all that it re-exports, or None if any is unseen."""
        found: list[Library] = []
        pending = [(requester, dependency_name)]
        while pending:
            requester, dependency_name = pending.pop()
            dependency = Dependency(
                self._resolution.name_after_edits(requester.node, requester.binary, dependency_name)
            )
            providers = self._providers(requester, dependency)
            if not providers:
                return None
            for library in map(self._libraries.get, providers):
                if library is None:
                    return None
                if library not in found:
                    found.append(library)
                    pending += ((library, name) for name in library.symbols.reexported)
        return found

    def _follow(self, nodes: Sequence[Node]) -> None:
        queue = deque(nodes)
        while queue:
            node = queue.popleft()
            if node in self._libraries:
                continue
            library = self._libraries[node] = library_in(self._resolution, node, self._arch)
            if library is None:
                self._note_absent(node.filename)
                continue
            if self._near and node is not self._near.node:
                continue
            for dependency in library.binary.dependencies:
                if providers := self._providers(library, dependency):
                    queue += providers
                else:
                    self._note_unread(library, dependency)
            if node.origin is Origin.SIBLING:
                for filename in layouts.loaded_globally(node.folder):
                    queue += self._resolution.surroundings.lookup(filename)

    def _providers(self, requester: Library, dependency: Dependency) -> Sequence[Node]:
        if binding := self._bindings.get((requester.node, dependency.name)):
            if binding.system_file:
                return [binding.system_file.node]
            return [binding.provider] if binding.provider else []
        # A sibling's own routes are its business: any file of that name will do.
        filename = paths.name_key(paths.basename(dependency.name))
        if filename in self._loaded:
            return [self._loaded[filename]]
        if requester.node.origin is Origin.HOST or self._is_system(requester, dependency):
            return self._on_this_machine(requester, dependency)
        namesakes = self._resolution.surroundings.lookup(filename)
        usable = [node for node in namesakes if node.can_serve(requester.binary)]
        beside = [node for node in usable if node.folder == requester.node.folder]
        return beside or usable or self._on_this_machine(requester, dependency)

    def _on_this_machine(self, requester: Library, dependency: Dependency) -> list[Node]:
        machine, binary = self._machine, requester.binary
        loader = self._resolution.platform.loader
        if machine is None or loader.is_built_in(dependency, binary):
            return []
        places = list(machine.host.before_rpaths(dependency, binary))
        if requester.node.origin is Origin.HOST:
            folders = (loader.expand(rpath, requester.node.folder) for rpath in binary.rpaths)
            places += (HostPlace(f"{folder}/{dependency.name}") for folder in folders if folder)
        places += machine.host.after_rpaths(dependency, binary, self._in_python)
        found = machine.loaded_as(dependency.name, binary) or machine.first_of(places, binary)
        return [found.node] if found else []

    def _is_system(self, requester: Library, dependency: Dependency) -> bool:
        if binding := self._bindings.get((requester.node, dependency.name)):
            return binding.state is State.SYSTEM
        return self._resolution.platform.loader.is_system(dependency, requester.binary)

    def _note_unread(self, requester: Library, dependency: Dependency) -> None:
        filename = paths.basename(dependency.name)
        is_built_in = self._resolution.platform.loader.is_built_in(dependency, requester.binary)
        if self.is_real and not is_built_in:
            self.unseen.add(filename)
        elif self._is_system(requester, dependency):
            self.system.add(filename)
        else:
            self._note_absent(filename)

    def _note_absent(self, filename: str) -> None:
        """Of Python, and of a well-known C library, it is known what kind of name they define."""
        is_libpython = self._resolution.platform.is_libpython(filename)
        if not self.is_real and (is_libpython or layouts.is_c_library(filename)):
            self.system.add(filename)
        else:
            self.unseen.add(filename)


def _tables_of(libraries: Sequence[Library] | None) -> list[SymbolTable] | None:
    if libraries is None:
        return None
    return [library.symbols for library in libraries]


def _is_forwarded_in_vain(symbol: Import, definer: SymbolTable, scope: Scope) -> bool:
    """Whether the library passes the symbol on from another, which is seen and lacks it."""
    target = definer.forwarders.get(symbol.name)
    if target is None:
        return False
    sources = scope.named(scope.libraries[scope.tables.index(definer)], target.library)
    return sources is not None and not any(each.symbols.provides(target) for each in sources)


class SymbolLookup:
    """Remembers where each binary's imports were found, since many loads share their libraries."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._definers: dict[tuple[SymbolTable, bool], set[SymbolTable]] = {}
        self.left_to_system: set[str] = set()  # the names that only a system library could define

    def undefined(self, library: Library, scope: Scope, *, in_python: bool) -> list[Import]:
        """The library's imports that are certain not to be found in this scope."""
        key = library.symbols, in_python
        if key in self._definers and self._definers[key].issubset(scope.tables):
            return []

        loader = self._platform.loader
        named_by: dict[str, list[SymbolTable] | None] = {"": []}
        # Its own exports come last, so that they are seldom parsed.
        tables = sorted(scope.tables, key=lambda table: table is library.symbols)
        definers = set()
        undefined = []
        depends_on_this_load = False
        for symbol in loader.imports_of(library.symbols):
            if symbol.library not in named_by:
                named_by[symbol.library] = _tables_of(scope.named(library, symbol.library))
            named = named_by[symbol.library]
            if named is None:
                continue  # it is the system's, or not seen
            is_open = not named and not scope.is_real  # the system could have it, for all we know
            if is_open and self._platform.system_may_define(symbol.name, (), in_python):
                continue
            if not named and scope.unseen:
                depends_on_this_load = True
            elif definer := loader.find_definer(symbol, named, tables):
                if _is_forwarded_in_vain(symbol, definer, scope):
                    undefined.append(symbol)
                definers.add(definer)
                depends_on_this_load |= bool(named) and definer not in named
            elif is_open and self._platform.system_may_define(symbol.name, scope.system, in_python):
                if not runtimes.is_in_any_runtime(self._platform.plain_symbol(symbol.name)):
                    self.left_to_system.add(symbol.name)
                depends_on_this_load = True
            else:
                undefined.append(symbol)
        if not undefined and not depends_on_this_load:
            self._definers[key] = definers
        return undefined

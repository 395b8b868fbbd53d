"""Where the symbols of one load can come from."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, BinaryId, Kind, Need
from wheelfix.binary.symbols import SymbolTable
from wheelfix.platforms.host import HostPlace
from wheelfix.resolve import known_libraries
from wheelfix.resolve.graph import Load, State, Visit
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
    """The libraries of a load, followed on through the siblings' own needs."""

    def __init__(self, resolution: Resolution, load: Load, *, near: Visit | None = None) -> None:
        """With `near`, only that binary and its direct providers, as any load with it has them."""
        self._resolution = resolution
        self._arch = load.arch
        self._machine = resolution.surroundings.machine
        self._in_python = load.binary.kind is not Kind.EXECUTABLE
        self._near = near
        nodes, bindings = ([near.node], near.bindings) if near else (load.nodes, load.bindings)
        self._loaded = {paths.name_key(node.filename): node for node in nodes}
        self._bindings = {(each.requester, each.need.name): each for each in bindings}
        self._libraries: dict[Node, Library | None] = {}

        self.system: set[str] = set()  # the file names of the system's libraries
        self.unseen: set[str] = set()  # those of libraries that could define anything
        interpreter = self._machine.interpreter if self._machine else []
        self.is_real = bool(interpreter)  # it has the very files of the system and the interpreter
        self._follow([*interpreter, *nodes] if self._in_python else nodes)
        self.libraries = list(filter(None, self._libraries.values()))  # in the loader's order
        self.tables = [library.symbols for library in self.libraries]

    def named(self, requester: Library, need_name: str) -> list[Library] | None:
        """The library that serves a need and all that it re-exports, or None if any is unseen."""
        found: list[Library] = []
        pending = [(requester, need_name)]
        while pending:
            requester, need_name = pending.pop()
            need = Need(
                self._resolution.name_after_edits(requester.node, requester.binary, need_name)
            )
            providers = self._providers(requester, need)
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
            for need in library.binary.needs:
                if providers := self._providers(library, need):
                    queue += providers
                else:
                    self._note_unread(library, need)
            if node.origin is Origin.SIBLING:
                for filename in known_libraries.loaded_globally(node.folder):
                    queue += self._resolution.surroundings.lookup(filename)

    def _providers(self, requester: Library, need: Need) -> Sequence[Node]:
        if binding := self._bindings.get((requester.node, need.name)):
            if binding.system_file:
                return [binding.system_file.node]
            return [binding.provider] if binding.provider else []
        # A sibling's own routes are its business: any file of that name will do.
        filename = paths.name_key(paths.basename(need.name))
        if filename in self._loaded:
            return [self._loaded[filename]]
        if requester.node.origin is Origin.HOST or self._is_system(requester, need):
            return self._on_this_machine(requester, need)
        namesakes = self._resolution.surroundings.lookup(filename)
        usable = [node for node in namesakes if node.can_serve(requester.binary)]
        beside = [node for node in usable if node.folder == requester.node.folder]
        return beside or usable or self._on_this_machine(requester, need)

    def _on_this_machine(self, requester: Library, need: Need) -> list[Node]:
        machine, binary = self._machine, requester.binary
        loader = self._resolution.platform.loader
        if machine is None or loader.is_built_in(need, binary):
            return []
        places = list(machine.host.before_rpaths(need, binary))
        if requester.node.origin is Origin.HOST:
            folders = (loader.expand(rpath, requester.node.folder) for rpath in binary.rpaths)
            places += (HostPlace(f"{folder}/{need.name}") for folder in folders if folder)
        places += machine.host.after_rpaths(need, binary, self._in_python)
        found = machine.loaded_as(need.name, binary) or machine.first_of(places, binary)
        return [found.node] if found else []

    def _is_system(self, requester: Library, need: Need) -> bool:
        if binding := self._bindings.get((requester.node, need.name)):
            return binding.state is State.SYSTEM
        return self._resolution.platform.loader.is_system(need, requester.binary)

    def _note_unread(self, requester: Library, need: Need) -> None:
        filename = paths.basename(need.name)
        is_built_in = self._resolution.platform.loader.is_built_in(need, requester.binary)
        if self.is_real and not is_built_in:
            self.unseen.add(filename)
        elif self._is_system(requester, need):
            self.system.add(filename)
        else:
            self._note_absent(filename)

    def _note_absent(self, filename: str) -> None:
        """Of Python, and of a well-known C library, it is known what kind of name they define."""
        is_libpython = self._resolution.platform.is_libpython(filename)
        if not self.is_real and (is_libpython or known_libraries.is_c_library(filename)):
            self.system.add(filename)
        else:
            self.unseen.add(filename)

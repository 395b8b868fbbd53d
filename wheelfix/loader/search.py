"""How glibc, musl and dyld find libraries. docs/loaders.md states the rules."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, Format, Kind, Need
from wheelfix.loader import system, tokens
from wheelfix.loader.graph import Attempt, Binding, Entry, Load, State
from wheelfix.loader.platform import Loader
from wheelfix.loader.tree import Node, Tree

Entries = tuple[Entry, ...]


def load(root: Node, binary: Binary, tree: Tree, loader: Loader, exclude: Sequence[str]) -> Load:
    """Load `root` by its full path into a fresh process, carrying on past any miss."""
    process = _PROCESSES[loader](root, binary, tree, exclude)
    return Load(root, binary, tuple(process.run()))


class _Process(ABC):
    """The search that the loaders share. Each subclass states how its loader differs."""

    loader: Loader
    ignores_case = False

    def __init__(self, root: Node, binary: Binary, tree: Tree, exclude: Sequence[str]) -> None:
        self.root = root
        self.arch = binary.arch
        self.executable_folder = root.folder if binary.kind is Kind.EXECUTABLE else None
        self.tree = tree
        self.exclude = exclude
        # The names that loaded libraries answer to. None is a library of the user's system.
        self.names: dict[str, Node | None] = {}

    @abstractmethod
    def names_of(self, node: Node, need: Need | None) -> list[str]:
        """The names that later needs can match, once `node` is loaded (for `need`)."""

    @abstractmethod
    def skips(self, candidate: Node) -> bool:
        """Whether the search goes on after finding this unloadable file."""

    def searched_name(self, need: Need) -> str | None:
        """What to look for in each entry, or None if the need is a path."""
        return None if "/" in need.name else need.name

    def search_order(self, own: Entries, inherited: Entries, binary: Binary) -> Entries:
        return own + inherited

    def passed_on(self, own: Entries, binary: Binary) -> Entries:
        return own

    def usable_entries(self, binary: Binary) -> Iterable[str]:
        return binary.entries

    def path_of(self, need: Need, requester: Node, binary: Binary) -> str | None:
        return self._expand(need.name, requester, binary)

    def is_system(self, need: Need, attempts: Sequence[Attempt]) -> bool:
        return system.is_system_library(need.name, self.loader)

    def schedule(self, queue: deque[tuple[Node, Entries]], new: list[tuple[Node, Entries]]) -> None:
        queue.extend(new)  # breadth first

    def run(self) -> list[Binding]:
        bindings: list[Binding] = []
        self._remember(self.root, None)
        queue: deque[tuple[Node, Entries]] = deque([(self.root, ())])
        visited = set()
        while queue:
            node, inherited = queue.popleft()
            binary = node.binary(self.arch)
            if node in visited or binary is None:
                continue
            visited.add(node)
            texts = self.usable_entries(binary)
            own = tuple(Entry(text, node, self._expand(text, node, binary)) for text in texts)
            order = self.search_order(own, inherited, binary)
            direct = [self.bind(node, binary, need, order) for need in binary.needs]
            bindings += direct
            handed_down = _distinct(self.passed_on(own, binary) + inherited)
            self.schedule(queue, [(each.target, handed_down) for each in direct if each.target])
        return bindings

    def bind(self, requester: Node, binary: Binary, need: Need, order: Entries) -> Binding:
        if loaded := self.names.get(need.name):
            return Binding(requester, binary, need, State.FOUND, loaded, reused=True)
        attempts: list[Attempt] = []
        is_blocked = False
        places = [] if need.name in self.names else self._places(requester, binary, need, order)
        for place, entry, is_known in places:
            found = self.tree.find(place, ignore_case=self.ignores_case) if is_known else None
            if found and found.can_serve(binary):
                self._remember(found, need)
                return Binding(requester, binary, need, State.FOUND, found, entry)
            attempts.append(
                Attempt(place, entry, _failure(place, is_known, found, binary), is_known)
            )
            if found and not self.skips(found):
                is_blocked = True
                break

        state = State.MISSING
        if not is_blocked and self.is_system(need, attempts):
            state = State.SYSTEM
        elif not is_blocked and system.matches_any(paths.basename(need.name), self.exclude):
            state = State.EXCLUDED
        if state is not State.MISSING and self.loader is not Loader.DYLD:
            self.names[need.name] = None
        return Binding(requester, binary, need, state, attempts=tuple(attempts))

    def _places(
        self, requester: Node, binary: Binary, need: Need, order: Entries
    ) -> Iterable[tuple[str, Entry | None, bool]]:
        """Each path to try, its entry, and whether it is a path that the tree can answer for."""
        name = self.searched_name(need)
        if name is None:
            path = self.path_of(need, requester, binary)
            return [(path or need.name, None, path is not None)]
        return (
            (paths.join(entry.folder or entry.text, name), entry, entry.folder is not None)
            for entry in order
        )

    def _expand(self, text: str, node: Node, binary: Binary) -> str | None:
        return tokens.expand(text, binary.format, node.folder, self.executable_folder)

    def _remember(self, node: Node, need: Need | None) -> None:
        for name in filter(None, self.names_of(node, need)):
            self.names.setdefault(name, node)

    def soname_of(self, node: Node) -> str:
        binary = node.binary(self.arch)
        return binary.soname if binary else ""


class _Glibc(_Process):
    loader = Loader.GLIBC

    def search_order(self, own: Entries, inherited: Entries, binary: Binary) -> Entries:
        return own if binary.runpath else own + inherited

    def passed_on(self, own: Entries, binary: Binary) -> Entries:
        return () if binary.runpath else own

    def path_of(self, need: Need, requester: Node, binary: Binary) -> str | None:
        # glibc expands $ORIGIN here too, and then aborts if versions are required of that name.
        aborts = need.versioned and "$" in need.name
        return None if aborts else super().path_of(need, requester, binary)

    def names_of(self, node: Node, need: Need | None) -> list[str]:
        return [self.soname_of(node), need.name if need and "$" not in need.name else ""]

    def skips(self, candidate: Node) -> bool:
        return any(each is Format.ELF for each, _ in candidate.linkable_as or ())


class _Musl(_Process):
    loader = Loader.MUSL

    def usable_entries(self, binary: Binary) -> Iterable[str]:
        is_void = any(map(tokens.voids_musl_path, binary.entries))
        return () if is_void else filter(None, binary.entries)

    def path_of(self, need: Need, requester: Node, binary: Binary) -> str | None:
        return need.name if need.name.startswith("/") else None

    def names_of(self, node: Node, need: Need | None) -> list[str]:
        return [need.name] if need else []

    def skips(self, candidate: Node) -> bool:
        return False

    def bind(self, requester: Node, binary: Binary, need: Need, order: Entries) -> Binding:
        if system.MUSL_ITSELF.fullmatch(need.name):
            return Binding(requester, binary, need, State.SYSTEM)
        return super().bind(requester, binary, need, order)


class _Dyld(_Process):
    loader = Loader.DYLD
    ignores_case = True

    def searched_name(self, need: Need) -> str | None:
        return need.name.removeprefix("@rpath/") if need.name.startswith("@rpath/") else None

    def names_of(self, node: Node, need: Need | None) -> list[str]:
        install_name = self.soname_of(node)
        # Other names that start with @ are expanded before they are compared.
        is_comparable = install_name.startswith("@rpath/") or not install_name.startswith("@")
        return [install_name] if is_comparable else []

    def skips(self, candidate: Node) -> bool:
        return True

    def is_system(self, need: Need, attempts: Sequence[Attempt]) -> bool:
        apple_path = system.apple_path(paths.basename(need.name))
        reaches_it = any(paths.normalise(attempt.path) == apple_path for attempt in attempts)
        return reaches_it or super().is_system(need, attempts)

    def schedule(self, queue: deque[tuple[Node, Entries]], new: list[tuple[Node, Entries]]) -> None:
        queue.extendleft(reversed(new))  # depth first, once all direct needs are mapped


_PROCESSES: dict[Loader, type[_Glibc | _Musl | _Dyld]] = {
    process.loader: process for process in (_Glibc, _Musl, _Dyld)
}


def _distinct(entries: Entries) -> Entries:
    first: dict[str, Entry] = {}
    for entry in entries:
        first.setdefault(entry.folder or entry.text, entry)
    return tuple(first.values())


def _failure(place: str, is_known: bool, found: Node | None, requester: Binary) -> str:
    if found:
        return f"not a {requester.arch} {requester.format.value} library"
    if not is_known:
        return "depends on the machine or the working directory"
    if system.is_build_path(place):
        return "a path of the build machine"
    return "outside the package" if place.startswith("/") else "no such file"

"""Loading a top-level binary: the order in which a loader goes through its libraries."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency, Kind
from wheelfix.platforms.loader import Loader
from wheelfix.resolve.binder import Answer, Binder, Rpaths
from wheelfix.resolve.graph import Load, LoadStep, Rpath
from wheelfix.resolve.surroundings import ThisMachine
from wheelfix.resolve.tree import Node, Origin, Tree

if TYPE_CHECKING:
    from wheelfix.resolve.dll_directories import Directory, DllDirectories, SearchPath


class _Outcome(NamedTuple):
    """A step, and what it leaves to the rest of the load."""

    step: LoadStep
    answers: list[tuple[str, Answer]]  # the new ones
    next_up: list[tuple[Node, Rpaths]]  # each provider, with the rpaths that it inherits


@dataclass
class _History:
    """How each step at one binary went, by all that could make them differ."""

    binary: Binary
    names: list[str]  # of its dependencies, as they are compared
    outcomes: dict[object, _Outcome] = field(default_factory=dict)


@dataclass(frozen=True)
class Search:
    """Loads files into fresh processes, on one imagined machine."""

    tree: Tree
    loader: Loader
    exclude: Sequence[str]
    dll_directories: "DllDirectories | None"  # where binaries have no rpaths
    machine: ThisMachine | None  # where the package is installed
    histories: dict[tuple[Node, str], _History | None] = field(default_factory=dict)

    def load(self, root: Node, arch: str, as_far_as: Collection[str] = ()) -> Load:
        """Load `root` by its full path, carrying on past any miss.

        Given some install paths, the load ends once the dependencies of those files are settled.
        """
        if self.dll_directories is None:
            return _Process(self, root, arch).run((), as_far_as)
        # Following the Python is costly, and matters only while it could lead to another file.
        for number, search_path in enumerate(self._search_paths(root)):
            process = _Process(self, root, arch)
            for path, directories in search_path.preloaded:
                if (node := self.tree.nodes[path]) is not root:
                    process.preload(node, _as_rpaths(directories))
            load = process.run(_as_rpaths(search_path.directories), ())
            # Nothing comes before the binary's own folder, but a later directory may hide another.
            may_change = number > 0 and any(map(self._has_namesake, load.nodes[1:]))
            if not self._misses_a_file(load) and not may_change:
                break
        return load

    def search_path(self, root: Node) -> "SearchPath":
        """All that Python sees to before it opens a binary, where there are no rpaths."""
        *_, whole = self._search_paths(root)
        return whole

    def _search_paths(self, root: Node) -> Iterator["SearchPath"]:
        assert self.dll_directories is not None
        others = [n.path for n in self.tree.nodes.values() if n.origin is not Origin.PACKAGE]
        return self.dll_directories.search_paths(root.path, root.binaries[0], others)

    def _misses_a_file(self, load: Load) -> bool:
        """Whether the load goes without a file that the tree has."""
        for binding in load.bindings:
            if binding.provider or self.loader.is_built_in(binding.dependency, binding.binary):
                continue
            if self.tree.by_filename[binding.filename]:
                return True
        return False

    def _has_namesake(self, node: Node) -> bool:
        return len(self.tree.by_filename[node.filename]) > 1


def _as_rpaths(directories: Sequence["Directory"]) -> Rpaths:
    return tuple(
        Rpath(each.reason, None, each.folder or ".", each.is_certain) for each in directories
    )


class _Process:
    def __init__(self, search: Search, root: Node, arch: str) -> None:
        self._search = search
        self._root = root
        self._arch = arch
        self._program_folder = None
        if any(binary.kind is Kind.EXECUTABLE for binary in root.binaries):
            self._program_folder = root.folder
        self._binder = self._new_binder()

    def preload(self, node: Node, inherited: Rpaths) -> None:
        """Open another file first. What it brings in then answers to its name."""
        if not isinstance(self._binder.answers.get(paths.name_key(node.filename)), Node):
            self._binder.remember(node, Dependency(node.filename))
            list(self._follow(node, inherited))

    def run(self, inherited: Rpaths, as_far_as: Collection[str]) -> Load:
        root = self._root
        binary = root.binary(self._arch)
        assert binary is not None
        self._binder.remember(root, None)
        steps = []
        nodes = [root]
        awaited = set(as_far_as)
        for step in self._follow(root, inherited):
            steps.append(step)
            nodes += step.providers
            awaited.discard(step.node.path)
            if as_far_as and not awaited:
                break
        return Load(root, self._arch, binary, tuple(steps), tuple(dict.fromkeys(nodes)))

    def _follow(self, first: Node, inherited: Rpaths) -> Iterator[LoadStep]:
        answers = self._binder.answers
        queue = deque([(first, inherited)])
        visited = set()
        while queue:
            node, inherited = queue.popleft()
            if node in visited:
                continue
            visited.add(node)
            history = self._history_of(node)
            if history is None:
                continue

            # Loads share most of their libraries, so a step has often been taken before.
            known = tuple(map(answers.get, history.names))
            situation = known, inherited, self._program_folder, node is self._root
            outcome = history.outcomes.get(situation)
            if outcome is None:
                outcome = history.outcomes[situation] = self._step(node, history, inherited)

            for name, answer in outcome.answers:
                answers.setdefault(name, answer)
            if self._search.loader.is_depth_first:
                queue.extendleft(reversed(outcome.next_up))
            else:
                queue.extend(outcome.next_up)
            yield outcome.step

    def _history_of(self, node: Node) -> _History | None:
        """There is none for a file whose needs are not the package's concern."""
        histories = self._search.histories
        key = node, self._arch
        if key not in histories:
            histories[key] = None
            if node.origin is not Origin.HOST and (binary := node.binary(self._arch)):
                names = [paths.name_key(dependency.name) for dependency in binary.dependencies]
                histories[key] = _History(binary, names)
        return histories[key]

    def _step(self, node: Node, history: _History, inherited: Rpaths) -> _Outcome:
        binary = history.binary
        own = self._rpaths_of(node, binary)
        if self._search.loader.shares_rpaths(binary):
            search_path, handed_down = own + inherited, _distinct(own + inherited)
        else:
            search_path, handed_down = own, inherited

        # This binder is told no more than the situation holds, so the outcome is fit to share.
        known = self._binder.answers
        binder = self._new_binder()
        binder.answers.update((name, known[name]) for name in history.names if name in known)
        told = len(binder.answers)
        bindings = tuple(
            binder.bind(node, binary, dependency, search_path) for dependency in binary.dependencies
        )

        providers = tuple(binding.provider for binding in bindings if binding.provider)
        succeeds = not any(binding.is_fatal for binding in bindings)
        return _Outcome(
            LoadStep(node, binary, bindings, providers, succeeds),
            answers=list(binder.answers.items())[told:],
            next_up=[(provider, handed_down) for provider in providers],
        )

    def _new_binder(self) -> Binder:
        search = self._search
        return Binder(
            search.tree,
            search.loader,
            search.exclude,
            search.machine,
            self._arch,
            self._program_folder,
        )

    def _rpaths_of(self, node: Node, binary: Binary) -> Rpaths:
        loader = self._search.loader
        owner = None if node is self._root else node
        rpaths = []
        for text in loader.usable_rpaths(binary):
            folder = loader.expand(text, node.folder, self._program_folder)
            rpaths.append(Rpath(text, owner, folder))
        return tuple(rpaths)


def _distinct(rpaths: Rpaths) -> Rpaths:
    first: dict[str, Rpath] = {}
    for rpath in rpaths:
        first.setdefault(rpath.folder or rpath.text, rpath)
    return tuple(first.values())

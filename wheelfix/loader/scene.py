"""A package, resolved: its files in their surroundings, with every entry point loaded."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit, Kind
from wheelfix.loader import search, system, tokens
from wheelfix.loader.assumptions import Assumptions
from wheelfix.loader.graph import Binding, Load
from wheelfix.loader.platform import Platform
from wheelfix.loader.siblings import Surroundings
from wheelfix.loader.tree import Node, Origin, Tree
from wheelfix.options import Options
from wheelfix.package.base import File
from wheelfix.package.contents import Contents

Target = tuple[str, str]  # a file's name, and the architecture within it


class Scene:
    """With `edits`, it is the package as it would be after them."""

    def __init__(
        self,
        contents: Contents,
        surroundings: Surroundings,
        platform: Platform,
        options: Options,
        edits: Mapping[Target, Edit],
    ) -> None:
        self.contents = contents
        self.surroundings = surroundings
        self.platform = platform
        self.options = options
        own = [self._node(file, edits) for file in contents.loader_files]
        self.native = [node for node in own if node.binaries]
        self._known_folders = contents.folders | surroundings.folders

        seen = [*own, *surroundings.nodes]
        unprovided = self._unprovided(seen)
        assumptions = Assumptions(self.native, contents.metadata, self._known_folders)
        assumed = [*assumptions.for_names(unprovided), *assumptions.for_paths()]
        self._resolve(seen + assumed)
        unprovided -= {node.filename for node in assumed}
        if more := list(assumptions.for_inherited(unprovided, self.loads)):
            self._resolve(seen + assumed + more)

    def with_edits(self, edits: Mapping[Target, Edit]) -> "Scene":
        return Scene(self.contents, self.surroundings, self.platform, self.options, edits)

    def load(self, root: Node, arch: str) -> Load:
        binary = root.binary(arch)
        assert binary is not None
        return search.load(root, binary, self.tree, self.platform.loader, self.options.exclude)

    def binaries(self) -> Iterator[tuple[Node, Binary]]:
        return ((node, binary) for node in self.native for binary in node.binaries)

    @cached_property
    def bindings(self) -> dict[tuple[Node, str], dict[str, list[Binding]]]:
        """By requester and architecture, then by need: its binding in each load."""
        found: dict[tuple[Node, str], dict[str, list[Binding]]] = {}
        for load in self.loads:
            for binding in load.bindings:
                needs = found.setdefault((binding.requester, load.binary.arch), {})
                needs.setdefault(binding.need.name, []).append(binding)
        return found

    @cached_property
    def loads_of(self) -> dict[Node, list[Load]]:
        """The loads that each file takes part in."""
        found = defaultdict(list)
        for load in self.loads:
            for node in load.nodes():
                found[node].append(load)
        return found

    def is_named_by(self, node: Node, request: str) -> bool:
        """Whether the glob of an `--add-rpath GLOB=ENTRY` matches the file."""
        glob = request.partition("=")[0]
        names = (node.name, paths.display(node.path), node.filename)
        return any(fnmatchcase(name, glob) for name in names)

    def requested(self, node: Node, binary: Binary) -> list[str]:
        """The entries that `--add-rpath` gives this binary."""
        return [
            tokens.translated(request.partition("=")[2], binary.format)
            for request in self.options.add_rpath
            if self.is_named_by(node, request)
        ]

    def is_kept(self, node: Node, binary: Binary, entry: str) -> bool:
        """Whether an entry stays, whatever the rules think of it."""
        return (
            system.matches_any(entry, self.options.keep_rpath)
            or entry in self.surroundings.existing_entries
            or entry in self.requested(node, binary)
        )

    def _node(self, file: File, edits: Mapping[Target, Edit]) -> Node:
        binaries = tuple(
            edits[file.name, binary.arch].apply(binary)
            if (file.name, binary.arch) in edits
            else binary
            for binary in self.contents.binaries.get(file.name, ())
        )
        linkable_as = frozenset((b.format, b.arch) for b in binaries if b.kind is Kind.LIBRARY)
        return Node(
            path=file.path,
            origin=Origin.PACKAGE,
            name=file.name,
            scheme=file.scheme,
            hash=file.hash,
            binaries=binaries if any(map(self.platform.runs, binaries)) else (),
            linkable_as=None if file.name in self.contents.malformed else linkable_as,
        )

    def _unprovided(self, nodes: Sequence[Node]) -> set[str]:
        provided = {node.filename for node in nodes if node.linkable_as != frozenset()}
        return {
            name
            for _, binary in self.binaries()
            for need in binary.needs
            if (name := paths.basename(need.name)) not in provided
            and not system.is_system_library(need.name, self.platform.loader)
            and not system.matches_any(name, self.options.exclude)
            and not system.LIBPYTHON.fullmatch(name)
            and not system.apple_path(name)
            and name not in self.surroundings.elsewhere
        }

    def _resolve(self, nodes: Sequence[Node]) -> None:
        self.tree = Tree(nodes, self._known_folders)
        self.loads = [load for arch in sorted(self.platform.archs) for load in self._load_all(arch)]

    def _load_all(self, arch: str) -> Iterator[Load]:
        """Load modules and executables, and then the libraries that those did not reach."""
        unreached = {node: binary for node, binary in self.binaries() if binary.arch == arch}
        roots = [n for n, b in unreached.items() if b.is_module or b.kind is not Kind.LIBRARY]
        while unreached:
            for root in roots or _needed_by_none(unreached):
                load = self.load(root, arch)
                yield load
                for node in load.nodes():
                    unreached.pop(node, None)
            roots = []


def _needed_by_none(libraries: Mapping[Node, Binary]) -> list[Node]:
    """Or, where they all need each other, the first."""
    requesters = defaultdict(set)
    for node, binary in libraries.items():
        for need in binary.needs:
            requesters[paths.basename(need.name)].add(node)
    unneeded = [node for node in libraries if requesters[node.filename] <= {node}]
    return unneeded or list(libraries)[:1]

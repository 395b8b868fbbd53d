"""The resolve step: lay a package out among its siblings, and load each top-level binary."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from wheelfix import paths
from wheelfix.binary.model import Binary, BinaryId, Edit, Kind
from wheelfix.binary.reading import CUT_SHORT
from wheelfix.options import Options
from wheelfix.package.base import File
from wheelfix.package.contents import Contents
from wheelfix.platforms.base import Platform
from wheelfix.resolve.graph import Load
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.search import Search
from wheelfix.resolve.surroundings import Surroundings
from wheelfix.resolve.tree import Node, NodesByName, Origin, Tree
from wheelfix.resolve.unseen import UnseenSiblings

Edits = Mapping[BinaryId, Edit]


def resolve(
    contents: Contents, surroundings: Surroundings, platform: Platform, options: Options
) -> Resolution:
    """Bind every dependency."""
    return _resolve(contents, surroundings, platform, options, {})


def after_edits(before: Resolution, edits: Edits) -> Resolution:
    """The same package as it would resolve once these edits were made."""
    return _resolve(before.contents, before.surroundings, before.platform, before.options, edits)


def _resolve(
    contents: Contents,
    surroundings: Surroundings,
    platform: Platform,
    options: Options,
    edits: Edits,
) -> Resolution:
    own = [_own_node(file, contents, platform, edits) for file in contents.loader_files]
    native = [node for node in own if node.binaries]
    seen = [*own, *surroundings.nodes]
    archs = _archs_to_load(native, platform)
    known_folders = contents.folders | surroundings.folders
    dll_directories = None
    if platform.routes_in_python:
        from wheelfix.resolve.dll_directories import DllDirectories  # it needs the reader of Python

        dll_directories = DllDirectories(contents, surroundings.folders, edits)

    def resolved_with(assumed: Sequence[Node]) -> Resolution:
        tree = Tree([*seen, *assumed], known_folders)
        search = Search(
            tree, platform.loader, options.exclude, dll_directories, surroundings.machine
        )
        loads: list[Load] = []
        for arch in archs:
            loads += load_roots(native, arch, search)
        return Resolution(
            contents=contents,
            surroundings=surroundings,
            platform=platform,
            options=options,
            edits=edits,
            native=native,
            search=search,
            loads=loads,
        )

    unprovided = _needed_from_siblings(native, platform, options) - _library_names(seen)
    unprovided -= surroundings.elsewhere.keys() | surroundings.never_assumed
    unseen = UnseenSiblings(native, contents.metadata, platform, known_folders, dll_directories)
    assumed = [*unseen.for_names(unprovided), *unseen.for_paths()]
    resolution = resolved_with(assumed)

    unprovided -= _library_names(assumed)
    if more := list(unseen.for_inherited(unprovided, resolution.loads)):
        return resolved_with(assumed + more)
    return resolution


def _own_node(file: File, contents: Contents, platform: Platform, edits: Edits) -> Node:
    binaries = []
    for binary in contents.binaries.get(file.name, ()):
        if edit := edits.get(BinaryId(file.name, binary.arch)):
            binary = binary.edited(edit)
        if forwarded := contents.forwarded_dependencies.get(file.name):
            binary = replace(
                binary, dependencies=tuple(dict.fromkeys([*binary.dependencies, *forwarded]))
            )
        binaries.append(binary)
    linkable_as = None
    if contents.malformed.get(file.name) in (None, CUT_SHORT):
        linkable_as = frozenset(each.machine for each in binaries if each.kind is Kind.LIBRARY)
    if not any(map(platform.runs, binaries)):
        binaries = []
    return Node(
        path=file.path,
        origin=Origin.PACKAGE,
        name=file.name,
        scheme=file.scheme,
        hash=file.hash,
        binaries=tuple(binaries),
        linkable_as=linkable_as,
    )


def _archs_to_load(native: Sequence[Node], platform: Platform) -> list[str]:
    """Those that the tags promise, and any variant of them that the package has code for."""
    archs: set[str] = set()
    for node in native:
        archs.update(binary.arch for binary in filter(platform.runs, node.binaries))
    return sorted(archs)


def _library_names(nodes: Sequence[Node]) -> set[str]:
    return {paths.name_key(node.filename) for node in nodes if node.linkable_as != frozenset()}


def _needed_from_siblings(native: Sequence[Node], platform: Platform, options: Options) -> set[str]:
    """The needed file names that neither the system, the interpreter nor the user provides."""
    names = set()
    for node in native:
        for binary in node.binaries:
            for dependency in binary.dependencies:
                if not platform.loader.is_system(dependency, binary):
                    names.add(paths.name_key(paths.basename(dependency.name)))
    wanted = set()
    for name in names:
        is_provided = platform.system_name(name) or platform.is_libpython(name)
        if not is_provided and not paths.matches_any(name, options.exclude):
            wanted.add(name)
    return wanted


def load_roots(native: Sequence[Node], arch: str, search: Search) -> Iterator[Load]:
    """Load modules and executables, and then the libraries that those did not reach."""
    binaries: dict[Node, Binary] = {}
    roots = []
    for node in native:
        if binary := node.binary(arch):
            binaries[node] = binary
            if binary.is_module or binary.kind is not Kind.LIBRARY:
                roots.append(node)
    unreached = _Unreached(binaries)
    while unreached.binaries:
        for root in roots or unreached.needed_by_none():
            load = search.load(root, arch)
            yield load
            unreached.remove(load.nodes)
        roots = []


class _Unreached:
    """The binaries that no load has taken in yet, and which of them need which."""

    def __init__(self, binaries: Mapping[Node, Binary]) -> None:
        self.binaries = dict(binaries)
        self._position = {node: position for position, node in enumerate(binaries)}
        by_filename = NodesByName()
        for node in binaries:
            by_filename.add(node.filename, node)

        self._needed: dict[Node, set[Node]] = {node: set() for node in binaries}
        self._requesters: Counter[Node] = Counter()
        for node, binary in binaries.items():
            for dependency in binary.dependencies:
                self._needed[node].update(by_filename[paths.basename(dependency.name)])
            self._needed[node].discard(node)
            self._requesters.update(self._needed[node])
        self._unneeded = {node for node in binaries if not self._requesters[node]}

    def needed_by_none(self) -> list[Node]:
        """Those that no other one needs; or, where they all need each other, the first."""
        if not self._unneeded:
            return [next(iter(self.binaries))]
        return sorted(self._unneeded, key=self._position.__getitem__)

    def remove(self, nodes: Iterable[Node]) -> None:
        """Strike off the files of a load."""
        for node in filter(self.binaries.__contains__, nodes):
            del self.binaries[node]
            self._unneeded.discard(node)
            for needed in self._needed[node]:
                self._requesters[needed] -= 1
                if not self._requesters[needed] and needed in self.binaries:
                    self._unneeded.add(needed)

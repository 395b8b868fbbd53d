"""A package, resolved: its files in their environment, with every top-level binary loaded."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from wheelfix import paths
from wheelfix.binary.model import Binary, BinaryId, Edit
from wheelfix.errors import MalformedBinaryError
from wheelfix.options import Options
from wheelfix.package.contents import Contents
from wheelfix.platforms.base import ModuleName, Platform
from wheelfix.resolve.graph import Binding, Load, LoadStep
from wheelfix.resolve.search import Search
from wheelfix.resolve.surroundings import Surroundings
from wheelfix.resolve.tree import Node, Tree


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """What the rules look at. `resolver.resolve` makes one."""

    contents: Contents
    surroundings: Surroundings
    platform: Platform
    options: Options
    edits: Mapping[BinaryId, Edit]  # those that it takes as made
    native: Sequence[Node]  # the package's files that the platform can run
    search: Search
    loads: Sequence[Load]

    @property
    def tree(self) -> Tree:
        """Every file that a loader could come across."""
        return self.search.tree

    def load(self, root: Node, arch: str) -> Load:
        """Load any native file on its own, as if it were a top-level binary."""
        return self.search.load(root, arch)

    def binaries(self) -> Iterator[tuple[Node, Binary]]:
        """Every binary of the native files."""
        for node in self.native:
            for binary in node.binaries:
                yield node, binary

    @cached_property
    def steps(self) -> Sequence[LoadStep]:
        """Each way in which any load settles a binary's dependencies, once."""
        distinct: dict[LoadStep, None] = {}
        for load in self.loads:
            distinct.update(dict.fromkeys(load.steps))
        return list(distinct)

    @cached_property
    def bindings(self) -> Mapping[tuple[Node, str], Mapping[str, Sequence[Binding]]]:
        """By requester and architecture, then by need: its binding in each step."""
        found: dict[tuple[Node, str], dict[str, list[Binding]]] = {}
        for step in self.steps:
            for binding in step.bindings:
                dependencies = found.setdefault((binding.requester, binding.binary.arch), {})
                dependencies.setdefault(binding.dependency.name, []).append(binding)
        return found

    def distinct_bindings(self) -> Iterator[Binding]:
        """One binding for each dependency of each binary."""
        for by_name in self.bindings.values():
            for bindings in by_name.values():
                yield bindings[0]

    @cached_property
    def loads_of(self) -> Mapping[Node, Sequence[Load]]:
        """The loads that each file takes part in."""
        found = defaultdict(list)
        for load in self.loads:
            for node in load.nodes:
                found[node].append(load)
        return found

    def name_after_edits(self, node: Node, binary: Binary, dependency_name: str) -> str:
        """What a dependency that the file on disk has is called here."""
        edit = self.edits.get(BinaryId(node.name, binary.arch), Edit())
        return dict(edit.rename).get(dependency_name, dependency_name)

    def rpath_folders(self, node: Node, binary: Binary) -> dict[str, str]:
        """The folder that each of a binary's rpaths names, where that is the same for everyone."""
        folders = {}
        for rpath in binary.rpaths:
            if path := self.platform.loader.expand(rpath, node.folder):
                folders[rpath] = paths.normalise(path)
        return folders

    def has_rpath(self, node: Node, binary: Binary, rpath: str) -> bool:
        """Whether the binary has an rpath, or the package's Python adds that folder for it."""
        if self.search.dll_directories is None:
            return rpath in binary.rpaths
        wanted = paths.normalise(self.platform.loader.expand(rpath, node.folder) or rpath)
        for load in self.loads_of[node]:
            directories = self.search.search_path(load.root).directories
            if not any(each.folder == wanted and each.is_certain for each in directories):
                return False
        return True

    def requested_rpaths(self, node: Node) -> list[str]:
        """The rpaths that `--add-rpath` gives this file."""
        rpaths = []
        for request in self.options.add_rpath:
            glob, _, rpath = request.partition("=")
            if matches_file(glob, node):
                rpaths.append(self.platform.own_spelling(rpath))
        return rpaths

    def is_kept(self, node: Node, rpath: str) -> bool:
        """Whether an rpath stays, whatever the rules think of it."""
        return (
            paths.matches_any(rpath, self.options.keep_rpath)
            or rpath in self.surroundings.existing_rpaths
            or rpath in self.requested_rpaths(node)
        )


def matches_file(glob: str, node: Node) -> bool:
    """Whether a user's glob matches the file's name, or its whole path."""
    names = (node.name, paths.display(node.path), node.filename)
    return any(fnmatchcase(name, glob) for name in names)


def modules_of(resolution: Resolution) -> dict[Node, ModuleName]:
    """The native files that are named like extension modules, whatever they export."""
    modules = {}
    for node, binary in resolution.binaries():
        if binary.is_module and (name := resolution.platform.parse_module(node.filename)):
            modules[node] = name
    return modules


def has_init_function(resolution: Resolution, node: Node, name: ModuleName) -> bool:
    """Whether it really is a module. setuptools gives the same suffix to libraries for ctypes."""
    wanted = set(name.init_functions(node.folder))
    for binary in node.binaries:
        table = resolution.contents.symbols.get(BinaryId(node.name, binary.arch))
        with suppress(MalformedBinaryError):
            if table and not wanted.isdisjoint(
                map(resolution.platform.plain_symbol, table.exports)
            ):
                return True
    return False

"""The little that the rules look at, kept from reading a package."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.tags import Tag

from wheelfix import paths
from wheelfix.binary.model import Binary, BinaryId, Dependency, SymbolTable
from wheelfix.errors import MalformedBinaryError
from wheelfix.package.base import File, Package
from wheelfix.package.metadata import Metadata
from wheelfix.package.wheel import Wheel
from wheelfix.source.calls import has_a_loader

if TYPE_CHECKING:
    from wheelfix.source.files import Parsed
    from wheelfix.source.python import PackagePython

# Parsing takes up to 200 times a file's size in memory. The largest one seen has 3.9 MB.
LARGEST_SOURCE = 5 << 20


def is_source(file: File) -> bool:
    """Say whether a file is Python that is small enough to be read."""
    return file.name.endswith(".py") and file.size <= LARGEST_SOURCE


@dataclass(frozen=True, kw_only=True)
class Contents:
    """A package that has been read and checked. Files are given by name."""

    package: Package
    binaries: Mapping[str, tuple[Binary, ...]]
    symbols: Mapping[BinaryId, SymbolTable]  # but for those that are damaged
    malformed: Mapping[str, str]  # with the reason
    sources: Mapping[str, bytes]  # of a wheel, only those that have a loader
    parsed: "Parsed"  # the source files that a question has needed so far
    target_tags: frozenset[Tag] = frozenset()  # those to judge it by, in place of its own

    @cached_property
    def metadata(self) -> Metadata:
        """The package's name, tags and requirements."""
        if self.target_tags:
            return replace(self.package.metadata, tags=self.target_tags)
        return self.package.metadata

    @property
    def files(self) -> Sequence[File]:
        """All of the package's files."""
        return self.package.files

    @cached_property
    def by_name(self) -> Mapping[str, File]:
        """The same, by name."""
        return {file.name: file for file in self.files}

    @cached_property
    def folders(self) -> frozenset[str]:
        """The install paths of all folders that the package has files in or below."""
        return paths.with_ancestors({paths.folder_of(file.path) for file in self.files})

    @property
    def has_code(self) -> bool:
        """Whether it has a binary for any machine, other than those that travel as data."""
        return not all(binary.travels_as_data for _, binary in self.each_binary())

    @cached_property
    def loader_files(self) -> Sequence[File]:
        """What a loader could come across: binaries, and anything else with a needed name."""
        found = []
        for file in self.files:
            key = paths.name_key(paths.basename(file.path))
            if file.name in self.binaries or key in self.dependency_names:
                found.append(file)
        return sorted(found, key=lambda file: file.path)

    @cached_property
    def dependency_names(self) -> frozenset[str]:
        """The file name of every dependency, as a `name_key`."""
        names = set()
        for _, binary in self.each_binary():
            for dependency in (*binary.dependencies, *binary.delay_loaded):
                names.add(paths.name_key(paths.basename(dependency.name)))
        return frozenset(names)

    @cached_property
    def forwarded_dependencies(self) -> Mapping[str, Sequence[Dependency]]:
        """By file, the libraries whose symbols it passes on, where the package imports those."""
        dependencies: dict[str, list[Dependency]] = {}
        for (file, _), table in self.symbols.items():
            with suppress(MalformedBinaryError):
                for name, target in table.forwarders.items():
                    if (paths.name_key(paths.basename(file)), name) in self._imported:
                        dependencies.setdefault(file, []).append(Dependency(target.library))
        return dependencies

    @cached_property
    def _imported(self) -> set[tuple[str, str]]:
        imported: set[tuple[str, str]] = set()
        for table in self.symbols.values():
            with suppress(MalformedBinaryError):
                imported.update((paths.name_key(each.library), each.name) for each in table.imports)
        return imported

    @cached_property
    def rpaths(self) -> frozenset[str]:
        """Every rpath of every binary."""
        rpaths: set[str] = set()
        for _, binary in self.each_binary():
            rpaths.update(binary.rpaths)
        return frozenset(rpaths)

    @cached_property
    def too_large(self) -> Sequence[File]:
        """The source files that are never read."""
        large = (file for file in self.files if file.size > LARGEST_SOURCE)
        return [file for file in large if file.name.endswith((".py", ".pyc"))]

    @cached_property
    def python(self) -> "PackagePython":
        """The package's Python, of which nothing is read until a question is asked."""
        from wheelfix.source.files import SourceFiles
        from wheelfix.source.python import PackagePython

        by_path = {file.path: file for file in self.files}
        # To refer to `self` would make a cycle, and keep every symbol table until a collection.
        package, sources = self.package, self.sources

        def read(path: str) -> bytes:
            if source := sources.get(by_path[path].name):
                return source
            content = package.open(by_path[path])
            return content.read(0, content.size)

        too_large = {file.path for file in self.too_large}
        return PackagePython(SourceFiles(by_path, read, too_large, self.parsed), self.metadata.tags)

    @cached_property
    def loader_candidates(self) -> Sequence[File]:
        """The Python that could have a loader, tests aside. A wheel's was sifted as it was read."""
        if isinstance(self.package, Wheel):
            return [self.by_name[name] for name in sorted(self.sources)]
        return sorted(
            file for file in filter(is_source, self.files) if not paths.is_test(file.path)
        )

    @cached_property
    def sources_with_a_loader(self) -> Mapping[File, bytes]:
        """Those that have one, and so may open a library."""
        found = {}
        for file in self.loader_candidates:
            source = self.sources.get(file.name) or self.python.files.read(file.path)
            if file.name in self.sources or has_a_loader(source):
                found[file] = source
        return found

    def each_binary(self) -> Iterator[tuple[File, Binary]]:
        """Every binary, with its file."""
        for name, binaries in self.binaries.items():
            for binary in binaries:
                yield self.by_name[name], binary

    def binary(self, wanted: BinaryId) -> Binary:
        """The binary for one architecture in one file."""
        return next(binary for binary in self.binaries[wanted.file] if binary.arch == wanted.arch)

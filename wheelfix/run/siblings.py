"""The other packages that a run has been shown: wheels, and site-packages folders."""

import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from packaging.utils import parse_wheel_filename

from wheelfix import binary, paths
from wheelfix.binary.model import Binary, Machine, best_for
from wheelfix.binary.symbols import SymbolTable
from wheelfix.blob import Blob, FileBlob
from wheelfix.errors import InputError, MalformedBinaryError
from wheelfix.package.base import File
from wheelfix.package.metadata import Metadata
from wheelfix.package.site import Site
from wheelfix.package.wheel import Wheel
from wheelfix.platforms.tags import can_be_siblings
from wheelfix.resolve.tree import Node, Origin, Release

Opener = Callable[[File], Blob]


class Sibling(ABC):
    """The libraries of one wheel or folder. They are listed once, when it is made."""

    def __init__(self, path: Path, libraries: Iterable[File]) -> None:
        self.path = path
        self.libraries = list(libraries)
        self._libraries_below = _count_by_folder(self.libraries)
        self._folders = frozenset(self._libraries_below)
        self._by_name = {file.name: file for file in self.libraries}
        self._by_filename: dict[str, list[File]] = {}
        for file in self.libraries:
            key = paths.name_key(paths.basename(file.path))
            self._by_filename.setdefault(key, []).append(file)
        self._nodes: dict[str, Node] = {}
        self._lock = threading.Lock()

    @abstractmethod
    def fits(self, package: Metadata) -> bool:
        """Whether it could lie in one environment with the package."""

    def nodes(self, filenames: Collection[str], own_files: Collection[str]) -> list[Node]:
        """Its libraries with these names, leaving out `own_files`. Each header is read once."""
        files: list[File] = []
        for filename in sorted(self._by_filename.keys() & map(paths.name_key, filenames)):
            files += (file for file in self._by_filename[filename] if file.name not in own_files)
        with self._lock:
            if unread := [file for file in files if file.name not in self._nodes]:
                with self.opened() as open_file:
                    for file in unread:
                        self._nodes[file.name] = self._node(file, _linkable_as(open_file, file))
        return [self._nodes[file.name] for file in files]

    def folders(self, own_files: Collection[str]) -> frozenset[str]:
        """The folders that it has libraries in or below, leaving out `own_files`."""
        if not own_files:
            return self._folders
        own = _count_by_folder(self._by_name[name] for name in own_files if name in self._by_name)
        only_own = (folder for folder in own if own[folder] == self._libraries_below[folder])
        return self._folders.difference(only_own)

    @abstractmethod
    def files_of(self, project: str) -> Collection[str]:
        """The files in it that belong to some version of this project, and so are no sibling's."""

    @abstractmethod
    def owner_of(self, file: File) -> Release | None:
        """The distribution that one of its libraries belongs to."""

    @abstractmethod
    def opened(self) -> AbstractContextManager[Opener]:
        """A way to the content of its libraries, for as long as the context lasts."""

    @abstractmethod
    def _node(self, file: File, linkable_as: frozenset[Machine]) -> Node: ...


class WheelSibling(Sibling):
    """Another wheel. Making one raises `InputError` or `OSError` if it cannot be read."""

    def __init__(self, path: Path) -> None:
        with closing(Wheel(path)) as wheel:
            self.metadata = wheel.metadata
            super().__init__(path, filter(_is_library, wheel.files))

    def fits(self, package: Metadata) -> bool:
        return can_be_siblings(package, self.metadata)

    def files_of(self, project: str) -> Collection[str]:
        return ()

    def owner_of(self, file: File) -> Release:
        return Release(self.metadata.name, str(parse_wheel_filename(self.path.name)[1]))

    @contextmanager
    def opened(self) -> Iterator[Opener]:
        with closing(Wheel(self.path)) as wheel:
            yield wheel.open

    def _node(self, file: File, linkable_as: frozenset[Machine]) -> Node:
        return Node(
            path=file.path,
            origin=Origin.SIBLING,
            scheme=file.scheme,
            hash=file.hash,
            linkable_as=linkable_as,
            evidence=self.path.name,
            seen_file=_SeenFile(self, file),
        )


class SiteSibling(Sibling):
    """Whatever is installed in a site-packages."""

    def __init__(self, site: Site) -> None:
        self.site = site
        libraries = []
        for name in filter(paths.looks_like_library, site.walk()):
            if (site.path / name).is_file():
                libraries.append(File(name, f"{paths.SITE}/{name}", "site", 0, "", False))
        for name in site.libraries_outside():
            libraries.append(File(name, site.install_path(name), "data", 0, "", False))
        super().__init__(site.path, libraries)

    def fits(self, package: Metadata) -> bool:
        return True

    def files_of(self, project: str) -> Collection[str]:
        return self.site.files_of(project)

    def owner_of(self, file: File) -> Release | None:
        for project in self.site.owners_of(file.name):
            return Release(project, self.site.version_of(project))
        return None

    @contextmanager
    def opened(self) -> Iterator[Opener]:
        yield lambda file: FileBlob(self.path / file.name)

    def _node(self, file: File, linkable_as: frozenset[Machine]) -> Node:
        return Node(
            path=file.path,
            origin=Origin.SIBLING,
            scheme=file.scheme,
            linkable_as=linkable_as,
            evidence=str(self.path),
            is_from_environment=True,
            seen_file=_SeenFile(self, file),
        )


class _SeenFile:
    """A sibling's library, which is read whole at most once."""

    def __init__(self, sibling: Sibling, file: File) -> None:
        self._sibling = sibling
        self._file = file
        self._lock = threading.Lock()
        self._read: dict[str, tuple[Binary | None, SymbolTable | None]] = {}

    @cached_property
    def owner(self) -> Release | None:
        return self._sibling.owner_of(self._file)

    def read(self, arch: str) -> tuple[Binary | None, SymbolTable | None]:
        with self._lock:
            if arch not in self._read:
                self._read[arch] = None, None
                with (
                    suppress(MalformedBinaryError, InputError),
                    self._sibling.opened() as open_file,
                ):
                    self._read[arch] = _read(open_file(self._file), self._file, arch)
            return self._read[arch]


def _read(content: Blob, file: File, arch: str) -> tuple[Binary | None, SymbolTable | None]:
    if file_format := binary.format_of(content):
        binaries = file_format.read(content, paths.basename(file.path))
        if found := best_for(arch, binaries):
            return found, file_format.symbols(content, found.arch)
    return None, None


def _is_library(file: File) -> bool:
    return paths.looks_like_library(file.path)


def _count_by_folder(files: Iterable[File]) -> Counter[str]:
    """How many of the files lie in or below each folder."""
    counts: Counter[str] = Counter()
    for file in files:
        counts.update(paths.with_ancestors([paths.folder_of(file.path)]))
    return counts


def _linkable_as(open_file: Opener, file: File) -> frozenset[Machine]:
    with suppress(MalformedBinaryError, InputError):
        content = open_file(file)
        if file_format := binary.format_of(content):
            return file_format.linkable_as(content)
    return frozenset()

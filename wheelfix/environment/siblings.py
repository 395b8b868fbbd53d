"""The libraries outside a package: those of other wheels, of site-packages and of the host."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path

from packaging.utils import parse_wheel_filename

from wheelfix import binary, paths
from wheelfix.binary.model import Binary, Kind, Machine, SymbolTable, best_for
from wheelfix.blob import Blob, FileBlob
from wheelfix.errors import InputError, MalformedBinaryError, UsageError
from wheelfix.package.base import File
from wheelfix.package.metadata import Metadata, parse_filename
from wheelfix.package.site import Site
from wheelfix.package.wheel import Wheel
from wheelfix.platforms import can_be_siblings
from wheelfix.resolve.tree import Node, Origin, Release
from wheelfix.workers import check_stop


class Sibling:
    """Another wheel, a site-packages, or one distribution in a site-packages.

    Its libraries are listed once, when it is made, and each is read when it is first needed.
    """

    def __init__(
        self,
        path: Path,
        source: Metadata | Site,
        projects: Collection[str],
        libraries: Iterable[File],
        *,
        is_whole_site: bool = False,
    ) -> None:
        self.path = path
        self._source = source  # for a wheel, its metadata
        self.projects = projects
        self.is_whole_site = is_whole_site
        self.libraries = list(libraries)
        self._libraries_below = _count_by_folder(self.libraries)
        self._folders = frozenset(self._libraries_below)
        self._by_name = {file.name: file for file in self.libraries}
        self._by_filename: dict[str, list[File]] = {}
        for file in self.libraries:
            key = paths.name_key(paths.basename(file.path))
            self._by_filename.setdefault(key, []).append(file)
        self.filenames: Collection[str] = self._by_filename.keys()
        self._nodes: dict[str, Node] = {}
        self._lock = threading.Lock()

    @classmethod
    def of_wheel(cls, path: Path) -> "Sibling":
        """List a wheel's libraries. Raises `InputError` or `OSError` if it cannot be read."""
        with closing(Wheel(path)) as wheel:
            libraries = [file for file in wheel.files if paths.looks_like_library(file.path)]
            return cls(path, wheel.metadata, [wheel.metadata.name], libraries)

    @classmethod
    def of_site(cls, site: Site) -> "Sibling":
        """List the libraries in a site-packages, and those that its projects have put elsewhere."""
        libraries = []
        for name in site.libraries():
            libraries.append(File(name, f"{paths.SITE}/{name}", "site", 0, "", False))
        for name in site.libraries_outside():
            libraries.append(File(name, site.install_path(name), "data", 0, "", False))
        return cls(site.path, site, site.dist_infos, libraries, is_whole_site=True)

    @classmethod
    def of_distribution(cls, site: Site, project: str, names: Iterable[str]) -> "Sibling":
        """List some libraries of one installed distribution, by their names in its RECORD."""
        libraries = []
        for name in names:
            path = site.install_path(name)
            if os.path.isfile(site.path / name) and not path.startswith(("/", "../")):
                scheme = "site" if paths.in_site(path) else "data"
                libraries.append(File(name, path, scheme, 0, "", False))
        return cls(site.path, site, [project], libraries)

    def fits(self, package: Metadata) -> bool:
        """Say whether it could lie in one environment with the package."""
        return isinstance(self._source, Site) or can_be_siblings(package, self._source)

    def version_of(self, project: str) -> str:
        """Return the version of one of its projects."""
        if isinstance(self._source, Site):
            return self._source.version_of(project)
        return str(parse_wheel_filename(self.path.name)[1])

    def nodes(self, filenames: Collection[str], project: str) -> list[Node]:
        """Return its libraries with these names, leaving out the files of `project`.

        That is the package being checked, of which a site-packages may hold a version too.
        """
        own_files = self._files_of(project)
        files = []
        for filename in sorted(self._by_filename.keys() & map(paths.name_key, filenames)):
            for file in self._by_filename[filename]:
                if file.name not in own_files:
                    files.append(file)
        with self._lock:
            if unread := [file for file in files if file.name not in self._nodes]:
                with self.opened() as open_file:
                    for file in unread:
                        self._nodes[file.name] = self._read_header(file, open_file)
        return [self._nodes[file.name] for file in files]

    def folders(self, project: str) -> frozenset[str]:
        """Return the folders that it has libraries in or below, leaving out those of `project`."""
        own_names = self._by_name.keys() & self._files_of(project)
        if not own_names:
            return self._folders
        own = _count_by_folder(self._by_name[name] for name in own_names)
        only_own = (folder for folder in own if own[folder] == self._libraries_below[folder])
        return self._folders.difference(only_own)

    @contextmanager
    def opened(self) -> Iterator[Callable[[File], Blob]]:
        """Give a function that opens its libraries, for as long as the context lasts."""
        if isinstance(self._source, Site):
            yield lambda file: FileBlob(self.path / file.name)
        else:
            with closing(Wheel(self.path)) as wheel:
                yield wheel.open

    def _files_of(self, project: str) -> Collection[str]:
        """Return its files that belong to some version of the project, and so are no sibling's."""
        return self._source.files_of(project) if isinstance(self._source, Site) else ()

    def _owner_of(self, file: File) -> Release | None:
        owners = self.projects
        if isinstance(self._source, Site):
            owners = self._source.owners_of(file.name)
        return next((Release(owner, self.version_of(owner)) for owner in owners), None)

    def _read_header(self, file: File, open_file: Callable[[File], Blob]) -> Node:
        check_stop()
        linkable_as: frozenset[Machine] = frozenset()
        with suppress(MalformedBinaryError, InputError):
            content = open_file(file)
            if file_format := binary.format_of(content):
                linkable_as = file_format.linkable_as(content)

        @contextmanager
        def open_again() -> Iterator[Blob]:
            with self.opened() as open_later:
                yield open_later(file)

        filename = paths.basename(file.path)
        return Node(
            path=file.path,
            origin=Origin.SIBLING,
            scheme=file.scheme,
            hash=file.hash,
            linkable_as=linkable_as,
            evidence=str(self.path) if isinstance(self._source, Site) else self.path.name,
            is_from_environment=self.is_whole_site,
            seen_file=_LazyFile(filename, open_again, lambda: self._owner_of(file)),
        )


def siblings_of_wheels(wheels: Sequence[Path], given: Sequence[Path]) -> list[Sibling]:
    """Read those of the `given` siblings, and of the wheels, that could lie beside any wheel."""
    packages = []
    for path in wheels:
        with suppress(InputError):  # it gets a report of its own
            packages.append(parse_filename(path.name))

    def is_of_use(path: Path) -> bool:
        try:
            candidate = parse_filename(path.name)
        except InputError:
            return True
        return any(can_be_siblings(package, candidate) for package in packages)

    siblings = [read_sibling(path) for path in given if is_of_use(path)]
    for path in filter(is_of_use, wheels):
        with suppress(InputError, OSError):  # likewise
            siblings.append(Sibling.of_wheel(path))
    return siblings


def read_sibling(path: Path) -> Sibling:
    """Read a wheel or a site-packages of `--with`. Raises `UsageError` if that fails."""
    try:
        if path.is_dir():
            return Sibling.of_site(Site(path))
        sibling = Sibling.of_wheel(path)
        # Damage that a job found later would look like the fault of its own wheel.
        with sibling.opened() as open_file:
            for file in sibling.libraries:
                open_file(file).read(0, 1)
    except (InputError, OSError) as error:
        raise UsageError(f"the sibling {path} cannot be read: {error}") from None
    return sibling


def read_host_file(path: str) -> Node | None:
    """Return the binary at a path on this machine, or None if there is none that can be read."""
    if not os.path.isfile(path):
        return None
    filename = os.path.basename(path)
    try:
        content = FileBlob(Path(path))
        file_format = binary.format_of(content)
        if file_format is None:
            return None
        binaries = file_format.read(content, filename)
    except (MalformedBinaryError, OSError):
        return None
    return Node(
        path=Path(path).as_posix(),
        origin=Origin.HOST,
        binaries=binaries,
        linkable_as=frozenset(each.machine for each in binaries if each.kind is Kind.LIBRARY),
        seen_file=_LazyFile(filename, lambda: nullcontext(FileBlob(Path(path))), lambda: None),
    )


class _LazyFile:
    """A library whose symbols and owner are looked up once, and only if a rule asks."""

    def __init__(
        self,
        filename: str,
        open_content: Callable[[], AbstractContextManager[Blob]],
        find_owner: Callable[[], Release | None],
    ) -> None:
        self._filename = filename
        self._open_content = open_content
        self._find_owner = find_owner
        self._lock = threading.Lock()
        self._by_arch: dict[str, tuple[Binary | None, SymbolTable | None]] = {}

    @cached_property
    def owner(self) -> Release | None:
        return self._find_owner()

    def read(self, arch: str) -> tuple[Binary | None, SymbolTable | None]:
        with self._lock:
            if arch not in self._by_arch:
                check_stop()
                found, symbols = None, None
                with suppress(MalformedBinaryError, InputError), self._open_content() as content:
                    if file_format := binary.format_of(content):
                        found = best_for(arch, file_format.read(content, self._filename))
                        if found:
                            symbols = file_format.symbols(content, found.arch)
                self._by_arch[arch] = found, symbols
            return self._by_arch[arch]


def _count_by_folder(files: Iterable[File]) -> Counter[str]:
    """Count the files that lie in or below each folder."""
    counts: Counter[str] = Counter()
    for file in files:
        counts.update(paths.with_ancestors([paths.folder_of(file.path)]))
    return counts

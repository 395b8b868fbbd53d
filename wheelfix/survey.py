"""Looking around a package: the siblings that were given, and its environment if installed."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from wheelfix import binary, paths
from wheelfix.binary.model import Format
from wheelfix.blob import Blob, FileBlob
from wheelfix.errors import InputError, MalformedBinaryError, UsageError
from wheelfix.loader import tokens
from wheelfix.loader.platform import can_share_environment
from wheelfix.loader.siblings import Surroundings
from wheelfix.loader.tree import Node, Origin
from wheelfix.package import record
from wheelfix.package.base import File, Metadata, project_of
from wheelfix.package.contents import Contents
from wheelfix.package.wheel import Wheel, parse_filename


class Sibling:
    """A wheel or a site-packages folder, listed only once and only if some package needs it."""

    def __init__(self, path: Path, *, is_required: bool = True) -> None:
        self.path = path
        self._is_folder = path.is_dir()
        self._is_required = is_required
        self._lock = threading.Lock()
        self._libraries: list[File] | None = None

    def libraries_for(self, package: Metadata) -> list[File]:
        try:
            if self._is_folder:
                own = files_of(package.name, self.path)
                return [file for file in self._listed() if file.name not in own]
            name, tags = parse_filename(self.path.name)
            fits = name != package.name and can_share_environment(package.tags, tags)
            return self._listed() if fits else []
        except (InputError, OSError) as error:
            if self._is_required:
                raise UsageError(f"the sibling {self.path} cannot be read: {error}") from None
            return []  # it is on the command line, and gets its own report

    def nodes(self, files: Sequence[File]) -> Iterator[Node]:
        if self._is_folder:
            yield from (self._node(file, self._open_installed) for file in files)
        elif files:
            with closing(Wheel(self.path)) as wheel:
                yield from (self._node(file, wheel.open) for file in files)

    def _open_installed(self, file: File) -> Blob:
        return FileBlob(self.path / file.name)

    def _node(self, file: File, open_file: Callable[[File], Blob]) -> Node:
        linkable_as: frozenset[tuple[Format, str]] = frozenset()
        with suppress(MalformedBinaryError, InputError):
            linkable_as = binary.linkable_as(open_file(file))
        return Node(
            path=file.path,
            origin=Origin.SIBLING,
            scheme=file.scheme,
            hash=file.hash,
            linkable_as=linkable_as,
            evidence=str(self.path) if self._is_folder else self.path.name,
            is_from_environment=self._is_folder,
        )

    def _listed(self) -> list[File]:
        with self._lock:
            if self._libraries is None:
                self._libraries = list(self._list())
            return self._libraries

    def _list(self) -> Iterator[File]:
        if not self._is_folder:
            with closing(Wheel(self.path)) as wheel:
                yield from (file for file in wheel.files if paths.looks_like_library(file.path))
            return
        for name in _walk(self.path):
            if paths.looks_like_library(name) and (self.path / name).is_file():
                yield File(name, f"{paths.SITE}/{name}", "site", 0, "", False)


def _walk(site: Path) -> Iterator[str]:
    # Whole packages are sometimes linked into a site-packages, so follow links at the top.
    for top in sorted(os.listdir(site)):
        yield top
        for folder, subfolders, names in os.walk(site / top):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            prefix = Path(folder).relative_to(site).as_posix()
            yield from (f"{prefix}/{name}" for name in sorted(names))


def files_of(project: str, site: Path) -> set[str]:
    """The files of whichever version of a project is installed in `site`."""
    return {
        name
        for listing in site.glob("*.dist-info/RECORD")
        if project_of(listing.parent.name) == project
        for name in record.parse(listing.read_bytes())
    }


def survey(contents: Contents, siblings: Sequence[Sibling]) -> Surroundings:
    needed = contents.needed_names
    nodes: list[Node] = []
    folders: set[str] = set()
    for sibling in siblings if needed else ():
        libraries = sibling.libraries_for(contents.metadata)
        folders.update(paths.folder_of(file.path) for file in libraries)
        nodes += sibling.nodes([file for file in libraries if paths.basename(file.path) in needed])
    return Surroundings(nodes=nodes, folders=paths.with_ancestors(folders))


def survey_installed(
    contents: Contents, site: Path, siblings: Sequence[Sibling], other_sites: Sequence[Sibling]
) -> Surroundings:
    """Here the machine is an input: a package built on it may rightly use its paths."""
    around = survey(contents, siblings)
    far = survey(contents, other_sites).nodes
    near = {node.filename for node in around.nodes}
    elsewhere = {
        node.filename: f"{node.evidence}/{paths.in_site(node.path)}"
        for node in reversed(far)
        if node.filename not in near
    }
    existing = (text for text in contents.entries() if text.startswith("/") and os.path.isdir(text))
    return replace(
        around,
        nodes=[*around.nodes, *_reached_on_this_machine(contents, site)],
        is_installed=True,
        existing_entries=frozenset(existing),
        elsewhere=elsewhere,
    )


def _reached_on_this_machine(contents: Contents, site: Path) -> Iterator[Node]:
    """Files outside site-packages that an entry or a need leads to."""
    places: set[str] = set()
    folders: set[str] = set()
    for file in contents.files:
        for each in contents.binaries.get(file.name, ()):
            here = paths.folder_of(file.path)
            folders |= _outside_site(each.entries, each.format, here)
            places |= _outside_site([need.name for need in each.needs], each.format, here)
    needed = contents.needed_names
    places.update(f"{folder}/{name}" for folder in folders for name in needed)
    for place in sorted(places):
        real = place if place.startswith("/") else site / paths.route(".", paths.SITE, place)
        if os.path.isfile(real):
            yield Node(path=place, origin=Origin.HOST)


def _outside_site(texts: Collection[str], binary_format: Format, folder: str) -> set[str]:
    expanded = filter(None, (tokens.expand(text, binary_format, folder) for text in texts))
    return {path for path in map(paths.normalise, expanded) if not paths.in_site(path)}

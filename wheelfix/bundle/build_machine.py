"""What the machine that built a wheel has. Bundling happens there."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary import format_of
from wheelfix.binary.model import Binary, BinaryId, Edit, Machine, Need
from wheelfix.blob import FileBlob
from wheelfix.errors import MalformedBinaryError
from wheelfix.platforms.base import Platform
from wheelfix.resolve.graph import Binding, Load

_SITE_PACKAGES = re.compile(r"/.*/(site|dist)-packages(?=/)")


class Library(NamedTuple):
    """A library on this machine."""

    path: Path  # with links followed
    binary: Binary


class Request(NamedTuple):
    """A need, with all that decides where this machine has it."""

    need: Need
    machine: Machine
    named: Sequence[str]  # the paths on this machine at which the binaries look for it
    folders: Sequence[str]  # the rpaths in effect, which a bundler also tries for indirect needs

    @property
    def filename(self) -> str:
        """The name of the needed file, without any folder."""
        return paths.basename(self.need.name)


def direct_request(platform: Platform, load: Load, binding: Binding) -> Request:
    """The request for a need of one of the package's own files."""
    rpaths = [attempt.rpath.text for attempt in binding.attempts if attempt.rpath]
    for node in load.nodes:
        if binary := node.binary(load.arch):
            rpaths += binary.rpaths
    return _request(platform, binding.need, binding.binary, binding.requester.folder, rpaths)


def indirect_request(platform: Platform, parent: Request, library: Library, need: Need) -> Request:
    """The request for a need of the library that answered `parent`."""
    folder = str(library.path.parent)
    own = [platform.loader.expand(rpath, folder) or "" for rpath in library.binary.rpaths]
    return _request(platform, need, library.binary, folder, [*own, *parent.folders])


def _request(
    platform: Platform, need: Need, requester: Binary, folder: str, rpaths: Iterable[str]
) -> Request:
    folders = list(filter(os.path.isabs, dict.fromkeys(rpaths)))
    if name := platform.loader.searched_name(need):
        named = [f"{each}/{name}" for each in folders]
    else:
        named = [platform.loader.path_of(need, requester, folder, None) or ""]
    return Request(need, requester.machine, list(filter(os.path.isabs, named)), folders)


def find(platform: Platform, request: Request) -> list[Library]:
    """The files here that could serve a request, in the order that the bundler tries them."""
    places = platform.bundler.places(request.filename, request.named)
    found = []
    for place in dict.fromkeys(map(os.path.realpath, filter(os.path.isfile, places))):
        for binary in _binaries_in(Path(place)):
            if binary.machine == request.machine:
                found.append(Library(Path(place), binary))
    return found


def _binaries_in(path: Path) -> Sequence[Binary]:
    with suppress(OSError, MalformedBinaryError):
        content = FileBlob(path)
        if file_format := format_of(content):
            return file_format.read(content, path.name)
    return ()


def build_environments(places: Iterable[str]) -> list[Path]:
    """The real site-packages that these paths lead into, which hold the siblings themselves."""
    folders = set()
    for place in places:
        if (match := _SITE_PACKAGES.match(place)) and os.path.isdir(match[0]):
            folders.add(Path(match[0]))
    return sorted(folders)


def sparing_build_paths(edits: Mapping[BinaryId, Edit]) -> dict[BinaryId, Edit]:
    """The edits, but keeping the build paths through which the bundler can find libraries.

    They go last, so that the wheel's own files win.
    """
    spared = {}
    for binary_id, edit in edits.items():
        spared[binary_id] = edit | Edit(add=tuple(filter(_may_hold_externals, edit.remove)))
    return spared


def _may_hold_externals(rpath: str) -> bool:
    return rpath.startswith("/") and os.path.isdir(rpath) and not _SITE_PACKAGES.match(rpath)

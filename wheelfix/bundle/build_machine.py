"""Which external libraries the build machine has, and which of them a bundler is to copy."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary import binaries_in
from wheelfix.binary.model import Binary, BinaryId, Dependency, Edit, Machine
from wheelfix.bundle.bundlers import Bundler, Exclusion
from wheelfix.platforms.base import Platform
from wheelfix.platforms.rpaths import is_build_path
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Binding, Load, State
from wheelfix.resolve.layouts import WELL_KNOWN
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin

_SITE_PACKAGES = re.compile(r"/.*/(site|dist)-packages(?=/)")

# For a file name and the paths at which it is looked for, the siblings' files with that name.
SiblingsFiles = Callable[[str, Iterable[str]], Sequence[Node]]


class ExternalLibrary(NamedTuple):
    """A library on this machine."""

    path: Path  # with links followed
    binary: Binary


class Request(NamedTuple):
    """A dependency to look for on this machine, and the places to look in."""

    dependency: Dependency
    machine: Machine
    named: Sequence[str]  # the paths on this machine at which the binaries look for it
    folders: Sequence[str]  # the rpaths in effect, which a bundler also tries at any depth

    @property
    def filename(self) -> str:
        """The name of the library's file, without any folder."""
        return paths.basename(self.dependency.name)


@dataclass
class Externals:
    """What a bundler is to do about each library that is neither the wheel's nor the system's."""

    copies: list[ExternalLibrary] = field(default_factory=list)
    excluded: list[Exclusion] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)  # direct dependencies that this machine lacks
    passed_over: set[str] = field(default_factory=set)  # excluded, though this machine has them


def find_externals(
    resolution: Resolution, bundler: Bundler, siblings_files: SiblingsFiles
) -> Externals:
    """Follow each dependency that leaves the wheel through this machine, as the bundler will."""
    platform = resolution.platform
    externals = Externals()
    to_follow: deque[tuple[Request, ExternalLibrary]] = deque()

    def exclude(request: Request) -> None:
        files = tuple(library.path for library in find(bundler, request))
        exclusion = Exclusion(request.filename, files)
        if files:
            externals.passed_over.add(request.filename)
        if request.filename and exclusion not in externals.excluded:
            externals.excluded.append(exclusion)

    def copy(request: Request) -> bool:
        found = find(bundler, request)
        if found and found[0] not in externals.copies:
            externals.copies.append(found[0])
            to_follow.append((request, found[0]))
        return bool(found)

    wanted = set()  # the rules have decided on these names, for the whole wheel
    for load in resolution.loads:
        for binding in load.bindings:
            if _is_provided_by_others(resolution, binding):
                exclude(direct_request(platform, load, binding))
            elif _is_external(resolution, binding):
                wanted.add(binding.filename)
                if not copy(direct_request(platform, load, binding)):
                    externals.absent.add(paths.name_key(binding.filename))

    while to_follow:
        parent, library = to_follow.popleft()
        for dependency in library.binary.dependencies:
            request = _indirect_request(platform, parent, library, dependency)
            name = request.filename
            if _is_never_copied(resolution, name) or _would_copy_again(resolution, bundler, name):
                exclude(request)
            elif platform.is_runtime(name):
                copy(request)
            elif platform.loader.is_system(dependency, library.binary, request.named):
                continue
            elif name in wanted:
                copy(request)
            elif _is_a_siblings(resolution, request, siblings_files):
                exclude(request)
            else:
                copy(request)
    if not bundler.sees_what_is_provided:
        externals.excluded = _all_but_copies(resolution, externals.copies)
    return externals


def find(bundler: Bundler, request: Request) -> list[ExternalLibrary]:
    """List the files that could serve a request, in the order that the bundler tries them."""
    places = bundler.places(request.filename, request.named)
    found = []
    for place in dict.fromkeys(map(os.path.realpath, filter(os.path.isfile, places))):
        for binary in binaries_in(Path(place)):
            if binary.machine == request.machine:
                found.append(ExternalLibrary(Path(place), binary))
    return found


def direct_request(platform: Platform, load: Load, binding: Binding) -> Request:
    """Make the request for a dependency of one of the package's own files."""
    rpaths = [attempt.rpath.text for attempt in binding.attempts if attempt.rpath]
    for node in load.nodes:
        if binary := node.binary(load.arch):
            rpaths += binary.rpaths
    return _request(platform, binding.dependency, binding.binary, binding.requester.folder, rpaths)


def _indirect_request(
    platform: Platform, parent: Request, library: ExternalLibrary, dependency: Dependency
) -> Request:
    """Make the request for a dependency of the library that answered `parent`."""
    folder = str(library.path.parent)
    own = [platform.loader.expand(rpath, folder) or "" for rpath in library.binary.rpaths]
    return _request(platform, dependency, library.binary, folder, [*own, *parent.folders])


def _request(
    platform: Platform,
    dependency: Dependency,
    requester: Binary,
    folder: str,
    rpaths: Iterable[str],
) -> Request:
    folders = list(filter(os.path.isabs, dict.fromkeys(rpaths)))
    if name := platform.loader.searched_name(dependency):
        named = [f"{each}/{name}" for each in folders]
    else:
        named = [platform.loader.path_of(dependency, requester, folder, None) or ""]
    return Request(dependency, requester.machine, list(filter(os.path.isabs, named)), folders)


def build_environments(places: Iterable[str]) -> list[Path]:
    """List the real site-packages that these paths lead into, which hold the siblings."""
    folders = set()
    for place in places:
        if (match := _SITE_PACKAGES.match(place)) and os.path.isdir(match[0]):
            folders.add(Path(match[0]))
    return sorted(folders)


def sparing_build_paths(edits: Mapping[BinaryId, Edit]) -> dict[BinaryId, Edit]:
    """Change the edits to keep the build paths through which the bundler can find libraries.

    They go last, so that the wheel's own files win.
    """
    spared = {}
    for binary_id, edit in edits.items():
        kept = []
        for rpath in edit.remove:
            if rpath.startswith("/") and os.path.isdir(rpath) and not _SITE_PACKAGES.match(rpath):
                kept.append(rpath)
        spared[binary_id] = edit | Edit(add=tuple(kept))
    return spared


def own_files_first(repaired: Resolution) -> dict[BinaryId, Edit]:
    """Return the edits that move absolute rpaths last, where one of them hides a shipped library.

    A build path that has to stay may still hold the originals of the wheel's own libraries, and
    the bundler would copy those in a second time.
    """
    edits = {}
    may_replace = repaired.options.replace_signature
    for load in repaired.loads:
        for binding in load.bindings:
            rpath, provider = binding.rpath, binding.provider
            if rpath is None or provider is None or provider.origin is not Origin.PACKAGE:
                continue
            owner = rpath.owner or load.root
            binary = owner.binary(load.arch)
            if binary is None or binary.why_not_editable(may_replace_signature=may_replace):
                continue
            if _original_comes_first(binary.rpaths, rpath.text, binding.filename):
                absolute = tuple(filter(os.path.isabs, binary.rpaths))
                edits[BinaryId(owner.name, binary.arch)] = Edit(remove=absolute, add=absolute)
    return edits


def _original_comes_first(rpaths: Sequence[str], serving: str, filename: str) -> bool:
    """Say whether a build path ahead of the rpath `serving` has the file on this machine."""
    for rpath in rpaths:
        if rpath == serving:
            break
        if is_build_path(rpath) and os.path.exists(f"{rpath}/{filename}"):
            return True
    return False


def _all_but_copies(resolution: Resolution, copies: Sequence[ExternalLibrary]) -> list[Exclusion]:
    names = set(resolution.contents.dependency_names)
    for library in copies:
        dependencies = (*library.binary.dependencies, *library.binary.delay_loaded)
        names.update(paths.name_key(dependency.name) for dependency in dependencies)
    names.difference_update(paths.name_key(library.path.name) for library in copies)
    return [Exclusion(name, ()) for name in sorted(names)]


def _is_external(resolution: Resolution, binding: Binding) -> bool:
    if binding.state is State.SYSTEM:
        return resolution.platform.is_runtime(binding.filename)
    return binding.state is State.MISSING


def _is_provided_by_others(resolution: Resolution, binding: Binding) -> bool:
    if binding.provider:
        return binding.provider.origin is not Origin.PACKAGE
    return _is_never_copied(resolution, binding.filename)


def _would_copy_again(resolution: Resolution, bundler: Bundler, filename: str) -> bool:
    """Say whether the wheel has the library, and the bundler would copy it all the same."""
    if bundler.sees_what_is_provided:
        return False
    return any(node in resolution.native for node in resolution.tree.by_filename[filename])


def _is_never_copied(resolution: Resolution, filename: str) -> bool:
    """Say whether the user, a device's driver or the interpreter provides the library."""
    platform = resolution.platform
    if platform.is_driver(filename) or platform.is_libpython(filename):
        return True
    return paths.matches_any(filename, resolution.options.exclude)


def _is_a_siblings(resolution: Resolution, request: Request, siblings_files: SiblingsFiles) -> bool:
    """Say whether a sibling has a library that an external one needs, so that it is not copied."""
    # A path that can be real on the user's machine says which library its author meant.
    if os.path.isabs(request.dependency.name) and not is_build_path(request.dependency.name):
        return False
    requires = resolution.contents.metadata.requires
    for node in siblings_files(request.filename, request.named):
        is_shared = siblings.is_declared(node.path, requires) or not siblings.is_private(node)
        if is_shared and request.machine in (node.linkable_as or ()):
            return True
    seen_folders = resolution.contents.folders | resolution.surroundings.folders
    for folder, layout in WELL_KNOWN.items():
        may_hold_more = layout.shared or folder not in seen_folders
        if may_hold_more and paths.matches_any(request.filename, layout.libraries):
            return True
    return False

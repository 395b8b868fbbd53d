"""Sorting the libraries that a wheel needs, however indirectly, into copies and exclusions."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from wheelfix import paths
from wheelfix.bundle import build_machine
from wheelfix.bundle.build_machine import Library, Request
from wheelfix.platforms.bundler import Exclusion
from wheelfix.platforms.places import is_build_path
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Binding, State
from wheelfix.resolve.layouts import WELL_KNOWN
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin

# For a file name and the paths at which it is looked for, the siblings' files with that name.
SiblingsFiles = Callable[[str, Iterable[str]], Sequence[Node]]


@dataclass
class Externals:
    """What a bundler is to do about each library that is neither the wheel's nor the system's."""

    copies: list[Library] = field(default_factory=list)
    excluded: list[Exclusion] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)  # the wheel's needs that this machine lacks


def sort(resolution: Resolution, siblings_files: SiblingsFiles) -> Externals:
    """Follow each need that leaves the wheel through this machine, as the bundler will."""
    platform = resolution.platform
    externals = Externals()
    to_follow: deque[tuple[Request, Library]] = deque()

    def exclude(request: Request) -> None:
        files = tuple(library.path for library in build_machine.find(platform, request))
        exclusion = Exclusion(request.filename, files)
        if request.filename and exclusion not in externals.excluded:
            externals.excluded.append(exclusion)

    def copy(request: Request) -> bool:
        found = build_machine.find(platform, request)
        if found and found[0] not in externals.copies:
            externals.copies.append(found[0])
            to_follow.append((request, found[0]))
        return bool(found)

    wanted = set()  # the rules have decided on these names, for the whole wheel
    for load in resolution.loads:
        for binding in load.bindings:
            if _is_provided_by_others(resolution, binding):
                exclude(build_machine.direct_request(platform, load, binding))
            elif _is_external(resolution, binding):
                wanted.add(binding.filename)
                if not copy(build_machine.direct_request(platform, load, binding)):
                    externals.absent.add(paths.name_key(binding.filename))

    while to_follow:
        parent, library = to_follow.popleft()
        for need in library.binary.needs:
            request = build_machine.indirect_request(platform, parent, library, need)
            if _is_never_copied(resolution, request.filename) or _is_shipped(resolution, request):
                exclude(request)
            elif platform.is_runtime(request.filename):
                copy(request)
            elif platform.loader.is_system(need, library.binary, request.named):
                continue
            elif request.filename in wanted:
                copy(request)
            elif _is_a_siblings(resolution, request, siblings_files):
                exclude(request)
            else:
                copy(request)
    if not platform.bundler.sees_what_is_provided:
        externals.excluded = _all_but_copies(resolution, externals.copies)
    return externals


def _is_external(resolution: Resolution, binding: Binding) -> bool:
    if binding.state is State.SYSTEM:
        return resolution.platform.is_runtime(binding.filename)
    return binding.state is State.MISSING


def _all_but_copies(resolution: Resolution, copies: Sequence[Library]) -> list[Exclusion]:
    names = set(resolution.contents.needed_names)
    for library in copies:
        needs = (*library.binary.needs, *library.binary.delayed_needs)
        names.update(paths.name_key(need.name) for need in needs)
    names.difference_update(paths.name_key(library.path.name) for library in copies)
    return [Exclusion(name, ()) for name in sorted(names)]


def _is_provided_by_others(resolution: Resolution, binding: Binding) -> bool:
    if binding.provider:
        return binding.provider.origin is not Origin.PACKAGE
    return _is_never_copied(resolution, binding.filename)


def _is_shipped(resolution: Resolution, request: Request) -> bool:
    """Whether the wheel has a library that its bundler would copy all the same."""
    if resolution.platform.bundler.sees_what_is_provided:
        return False
    return any(node in resolution.native for node in resolution.tree.by_filename[request.filename])


def _is_never_copied(resolution: Resolution, filename: str) -> bool:
    """Whether the user, a device's driver or the interpreter provides the library."""
    platform = resolution.platform
    if platform.is_driver(filename) or platform.is_libpython(filename):
        return True
    return paths.matches_any(filename, resolution.options.exclude)


def _is_a_siblings(resolution: Resolution, request: Request, siblings_files: SiblingsFiles) -> bool:
    """Whether the repair of the bundler's output will find a sibling for an indirect need."""
    # A path that can be real on the user's machine says which library its author meant.
    if os.path.isabs(request.need.name) and not is_build_path(request.need.name):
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

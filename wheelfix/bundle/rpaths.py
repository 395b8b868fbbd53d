"""Giving back the rpaths that a bundler has deleted because they leave the wheel."""

import os
from collections.abc import Iterator, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, BinaryId, Edit
from wheelfix.bundle import copies
from wheelfix.bundle.externals import Externals
from wheelfix.package.contents import Contents
from wheelfix.platforms.places import is_build_path
from wheelfix.resolve.graph import State
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node


def restoring(given: Resolution, externals: Externals, bundled: Contents) -> dict[BinaryId, Edit]:
    """The edits that put each rpath that may still serve back, in its old order."""
    wanted = dict(_of_own_files(given))
    wanted.update(_of_copies(given, externals, bundled))
    edits = {}
    for file, binary in bundled.each_binary():
        binary_id = BinaryId(file.name, binary.arch)
        rpaths = wanted.get(binary_id, [])
        if not set(rpaths).issubset(binary.rpaths):
            edits[binary_id] = Edit(remove=binary.rpaths, add=(*rpaths, *binary.rpaths))
    return edits


def _of_own_files(given: Resolution) -> Iterator[tuple[BinaryId, Sequence[str]]]:
    for node, binary in given.binaries():
        may_serve = _leaves_needs_to_user(given, node)
        rpaths = []
        for rpath in binary.rpaths:
            # A folder of this machine has done its job once its libraries have been copied.
            if may_serve or not os.path.isabs(rpath) or given.is_kept(node, rpath):
                rpaths.append(rpath)
        yield BinaryId(node.name, binary.arch), rpaths


def _leaves_needs_to_user(given: Resolution, node: Node) -> bool:
    """Whether a load that the file is part of depends on a search of the user's machine."""
    for load in given.loads_of[node]:
        for binding in load.bindings:
            if binding.state is State.EXCLUDED or given.platform.is_driver(binding.filename):
                return True
    return False


def _of_copies(
    given: Resolution, externals: Externals, bundled: Contents
) -> Iterator[tuple[BinaryId, Sequence[str]]]:
    for name, library in copies.originals(given, externals, bundled):
        may_serve = _needs_excluded(given, library.binary)
        rpaths = []
        for rpath in filter(os.path.isabs, library.binary.rpaths):
            is_kept = paths.matches_any(rpath, given.options.keep_rpath)
            if is_kept or (may_serve and not is_build_path(rpath)):
                rpaths.append(rpath)
        yield BinaryId(name, library.binary.arch), rpaths


def _needs_excluded(given: Resolution, binary: Binary) -> bool:
    filenames = (paths.basename(need.name) for need in binary.needs)
    return any(paths.matches_any(name, given.options.exclude) for name in filenames)

"""What lies around a package: its siblings, and the signs that a file is theirs."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from wheelfix import paths
from wheelfix.binary.model import Binary, Need
from wheelfix.loader import tokens
from wheelfix.loader.layouts import LAYOUT_AT, OFTEN_VENDORED
from wheelfix.loader.system import matches_any
from wheelfix.loader.tree import Node
from wheelfix.package.base import canonical

_BELOW_SITE_PACKAGES = re.compile(r"/.*/(?:site|dist)-packages/(.+)")

BY_ENTRY = "an entry in the package points there"
BY_BUILD_PATH = "a build path ends in it"


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    nodes: Sequence[Node] = ()  # files outside the package that have a needed name
    folders: frozenset[str] = frozenset()  # the siblings' folders, whose content is known
    # The rest is known only of an installed distribution.
    is_installed: bool = False
    existing_entries: frozenset[str] = frozenset()  # absolute entries that lead somewhere
    elsewhere: Mapping[str, str] = field(default_factory=dict)  # name: a place no route reaches


def pointed_at(node: Node, binary: Binary, need: Need) -> dict[str, str]:
    """The folders in site-packages where the binary looks for this need, with the evidence."""
    folders: dict[str, str] = {}
    for text in _searched(binary, need):
        path = tokens.expand(tokens.translated(text, binary.format), binary.format, node.folder)
        if path is None:
            continue
        if match := _BELOW_SITE_PACKAGES.fullmatch(paths.normalise(path)):
            folders.setdefault(f"{paths.SITE}/{match[1]}", BY_BUILD_PATH)
        elif paths.in_site(paths.normalise(path)):
            folders[paths.normalise(path)] = BY_ENTRY
    return folders


def _searched(binary: Binary, need: Need) -> list[str]:
    """The folders that the needed file would lie in, as the binary spells them."""
    folder = paths.folder_of(need.name)
    if not is_searched_for(need):
        return [folder]
    # As in @rpath/QtCore.framework/Versions/A/QtCore, a need can go on below the entry.
    return [entry + folder.removeprefix("@rpath") for entry in binary.entries]


def is_searched_for(need: Need) -> bool:
    return "/" not in need.name or need.name.startswith("@rpath/")


def top_level(path: str) -> str:
    return (paths.in_site(path) or "").partition("/")[0]


def is_declared(path: str, requires: Collection[str]) -> bool:
    """Whether a requirement is named like the package that holds `path`."""
    package = canonical(top_level(path).removesuffix(".libs"))
    return any(f"-{package}-" in f"-{name}-" for name in requires)


def is_named_after(path: str, filename: str) -> bool:
    """`pyarrow` and `libarrow.so`, or `tvm_ffi/lib` and `libtvm_ffi_testing.so`."""
    package, stem = canonical(top_level(path)), canonical(paths.library_stem(filename))
    return min(len(package), len(stem)) >= 3 and (package in stem or stem in package)


def is_well_known(path: str) -> bool:
    layout = LAYOUT_AT.get(paths.folder_of(path))
    return layout is not None and matches_any(paths.basename(path), layout.libraries)


def is_plausible(path: str, requires: Collection[str]) -> bool:
    """Whether a file that was not seen is as good as certain."""
    is_its_own = is_declared(path, requires) and is_named_after(path, paths.basename(path))
    return is_its_own or is_well_known(path)


def is_private(node: Node) -> bool:
    """Whether a sibling's file is its own copy of somebody else's library."""
    layout = LAYOUT_AT.get(node.folder)
    if layout is not None and matches_any(node.filename, layout.sometimes):
        return True
    # In an environment, a file with such a name is a coincidence. A wheel was named for a reason.
    if node.is_from_environment and matches_any(paths.library_stem(node.path), OFTEN_VENDORED):
        return True
    return node.folder.endswith((".libs", ".dylibs"))

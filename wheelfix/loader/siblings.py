"""What lies around a package: the siblings that were seen, and those that can be inferred."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from wheelfix import paths
from wheelfix.binary.model import Binary, Need
from wheelfix.loader import tokens
from wheelfix.loader.layouts import LAYOUTS, NEVER_PACKAGES
from wheelfix.loader.system import matches_any
from wheelfix.loader.tree import Node, Origin
from wheelfix.package.base import canonical

_BELOW_SITE_PACKAGES = re.compile(r"/.*/(?:site|dist)-packages/(.+)")
_LAYOUT_AT = {f"{paths.SITE}/{layout.folder}": layout for layout in LAYOUTS}

BY_ENTRY = "an entry in the package points there"
BY_BUILD_PATH = "a build path ends in it"
BY_LAYOUT = "a well-known layout"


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
    is_path = "/" in need.name and not need.name.startswith("@rpath/")
    folders: dict[str, str] = {}
    for text in [paths.folder_of(need.name)] if is_path else binary.entries:
        path = tokens.expand(tokens.translated(text, binary.format), binary.format, node.folder)
        if path is None:
            continue
        if match := _BELOW_SITE_PACKAGES.fullmatch(paths.normalise(path)):
            folders.setdefault(f"{paths.SITE}/{match[1]}", BY_BUILD_PATH)
        elif paths.in_site(paths.normalise(path)):
            folders[paths.normalise(path)] = BY_ENTRY
    return folders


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
    layout = _LAYOUT_AT.get(paths.folder_of(path))
    return layout is not None and matches_any(paths.basename(path), layout.libraries)


def is_private(path: str) -> bool:
    """Whether a sibling's file is its own copy of somebody else's library."""
    folder = paths.folder_of(path)
    layout = _LAYOUT_AT.get(folder)
    is_vendored = layout is not None and matches_any(paths.basename(path), layout.sometimes)
    return is_vendored or folder.endswith((".libs", ".dylibs"))


def assume(
    requesters: Sequence[Node],
    unprovided: Collection[str],
    shipped_sonames: Collection[str],
    known_folders: Collection[str],
    requires: Collection[str],
) -> Iterator[Node]:
    """Invent a sibling's file for each of the `unprovided` names that there is evidence for."""
    evidence: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for node in requesters:
        for binary in node.binaries:
            for need in binary.needs:
                if (name := paths.basename(need.name)) in unprovided:
                    evidence[name] |= pointed_at(node, binary, need)

    in_use = {folder for folders in evidence.values() for folder in folders}
    for name in unprovided:
        if len(folders_of_name := _layout_folders(name, known_folders)) == 1:
            in_use.update(folders_of_name)

    for name in sorted(unprovided):
        folders = _from_layouts(name, evidence[name], in_use, known_folders)
        if not folders and name not in shipped_sonames:
            folders = _from_entries(name, evidence[name], known_folders, requires)
        for folder, why in folders.items():
            yield Node(path=f"{folder}/{name}", origin=Origin.ASSUMED, evidence=why)


def _layout_folders(name: str, known_folders: Collection[str]) -> list[str]:
    return [
        folder
        for folder, layout in _LAYOUT_AT.items()
        if matches_any(name, layout.libraries) and (layout.shared or folder not in known_folders)
    ]


def _from_layouts(
    name: str, evidence: Mapping[str, str], in_use: Collection[str], known_folders: Collection[str]
) -> dict[str, str]:
    # Some names are the same in CUDA 12 and 13. The package's other needs may settle which.
    folders = _layout_folders(name, known_folders)
    folders = [folder for folder in folders if folder in in_use] or folders[-1:]
    folders = folders or [
        folder
        for folder in evidence
        if folder in _LAYOUT_AT
        and folder not in known_folders
        and matches_any(name, _LAYOUT_AT[folder].sometimes)
    ]
    return {folder: evidence.get(folder, BY_LAYOUT) for folder in folders}


def _from_entries(
    name: str,
    evidence: Mapping[str, str],
    known_folders: Collection[str],
    requires: Collection[str],
) -> dict[str, str]:
    folders = [
        folder
        for folder in evidence
        if folder not in _LAYOUT_AT
        and folder not in known_folders
        and (_may_be_unseen_package(top_level(folder), known_folders) or _spells(folder, requires))
    ]
    likely = [folder for folder in folders if is_named_after(folder, name)] or [
        folder for folder in folders if is_declared(folder, requires)
    ]
    return {folder: evidence[folder] for folder in likely or folders}


def _spells(folder: str, requires: Collection[str]) -> bool:
    """`Foo/Data/lib` for the requirement `foo-data`, which installs into our own folder."""
    spelling = f"{canonical((paths.in_site(folder) or '').replace('/', '-'))}-"
    return any("-" in name and spelling.startswith(f"{name}-") for name in requires)


def _may_be_unseen_package(top: str, known_folders: Collection[str]) -> bool:
    is_shared = any(layout.folder.startswith(f"{top}/") and layout.shared for layout in LAYOUTS)
    return (
        top.removesuffix(".libs").isidentifier()
        and not matches_any(top, NEVER_PACKAGES)
        and (is_shared or f"{paths.SITE}/{top}" not in known_folders)
    )

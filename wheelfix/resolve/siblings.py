"""The signs that a file is a sibling's, and that it is meant to be shared."""

import re
from collections.abc import Collection

from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency
from wheelfix.platforms.base import Platform
from wheelfix.resolve.layouts import OFTEN_INSTALLED, OFTEN_VENDORED, WELL_KNOWN
from wheelfix.resolve.tree import Node

BY_RPATH = "an rpath in the package points there"
BY_BUILD_PATH = "a build path ends in it"

_BELOW_SITE_PACKAGES = re.compile(r"/.*/(?:site|dist)-packages/(.+)")


def pointed_at(
    platform: Platform, node: Node, binary: Binary, dependency: Dependency
) -> dict[str, str]:
    """Map each folder of site-packages where a binary looks for a dependency to how that is known.

    Both `$ORIGIN/../torch/lib` and `/build/venv/site-packages/torch/lib` point at `torch/lib`, but
    only the first leads there on a user's machine.
    """
    folders: dict[str, str] = {}
    for text in _spelt_folders(platform, binary, dependency):
        expanded = platform.loader.expand(platform.own_spelling(text), node.folder)
        if expanded is None:
            continue
        folder = paths.normalise(expanded)
        if match := _BELOW_SITE_PACKAGES.fullmatch(folder):
            folders.setdefault(f"{paths.SITE}/{match[1]}", BY_BUILD_PATH)
        elif paths.in_site(folder):
            folders[folder] = BY_RPATH
    return folders


def _spelt_folders(platform: Platform, binary: Binary, dependency: Dependency) -> list[str]:
    """The folders that the needed file would lie in, as the binary spells them."""
    if names_its_folder(platform, dependency):
        return [paths.folder_of(dependency.name)]
    # As that of a framework does, a dependency can go on below the rpath.
    below = paths.folder_of(f"/{platform.loader.searched_name(dependency) or dependency.name}")
    return [rpath + below for rpath in binary.rpaths]


def names_its_folder(platform: Platform, dependency: Dependency) -> bool:
    """Whether the dependency is a path, and so says itself where its file should be."""
    return "/" in dependency.name and platform.loader.searched_name(dependency) is None


def top_level(path: str) -> str:
    """The folder directly in site-packages that holds the path, or an empty string."""
    return (paths.in_site(path) or "").partition("/")[0]


def is_declared(path: str, requires: Collection[str]) -> bool:
    """Whether a requirement is named like the package that holds `path`.

    `nvidia-cublas-cu12` counts for any file below `nvidia`.
    """
    package = canonicalize_name(top_level(path).removesuffix(".libs"))
    return any(f"-{package}-" in f"-{name}-" for name in requires)


def is_named_after(path: str, filename: str) -> bool:
    """Whether a package and a library have like names, as `pyarrow` and `libarrow.so` do."""
    package = canonicalize_name(top_level(path))
    stem = canonicalize_name(paths.library_stem(filename))
    return min(len(package), len(stem)) >= 3 and (package in stem or stem in package)


def is_well_known(path: str) -> bool:
    """Whether the table of layouts has this library in this folder."""
    layout = WELL_KNOWN.get(paths.folder_of(path))
    return layout is not None and paths.matches_any(paths.basename(path), layout.libraries)


def is_common(filename: str) -> bool:
    """Whether systems commonly provide a library of this name."""
    return paths.matches_any(paths.library_stem(filename), OFTEN_INSTALLED)


def are_related(filename: str, other: str) -> bool:
    """Whether two libraries look like parts of one release: alike in version, or in name."""
    if filename.partition(".")[2] == other.partition(".")[2]:
        return True
    return paths.library_stem(filename)[:4] == paths.library_stem(other)[:4]


def is_plausible(path: str, requires: Collection[str]) -> bool:
    """Whether a sibling's file that was not seen is likely enough to need no warning.

    It is if the table of layouts lists it, or if a required package is named like it.
    """
    if is_well_known(path):
        return True
    return is_named_after(path, paths.basename(path)) and is_declared(path, requires)


def is_private(node: Node) -> bool:
    """Whether a sibling's file is its own copy of somebody else's library, as in `numpy.libs`.

    The sibling's next release may rename or drop such a file.
    """
    layout = WELL_KNOWN.get(node.folder)
    if layout is not None and paths.matches_any(node.filename, layout.sometimes):
        return True
    # In an environment, a file with such a name is a coincidence. A wheel was named for a reason.
    stem = paths.library_stem(node.path)
    if node.is_from_environment and paths.matches_any(stem, OFTEN_VENDORED):
        return True
    # So is any DLL in a package's folder: its name says nothing of its version.
    if node.is_from_environment and node.scheme == "site" and node.path.lower().endswith(".dll"):
        return True
    return node.folder.endswith((".libs", ".dylibs"))

"""Rpaths that were meant for a folder, and miss it by a slip of the pen."""

import difflib

from wheelfix import paths
from wheelfix.binary.model import Binary
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node

_LEAST_SIMILARITY = 0.8


def of(folder: str, resolution: Resolution, node: Node, binary: Binary) -> dict[str, str]:
    """The binary's misspellings of `folder`, each with the absent folder that it leads to."""
    found = {}
    for rpath, actual in resolution.rpath_folders(node, binary).items():
        if actual in resolution.tree.folders or resolution.is_kept(node, rpath):
            continue
        parent = _parent_of_slip(actual, folder)
        # Directly in site-packages, or in a folder that is not ours, it could be another package's.
        if parent and paths.in_site(parent) and parent in resolution.contents.folders:
            found[rpath] = actual
    return found


def _parent_of_slip(actual: str, meant: str) -> str | None:
    """If two paths differ in one part, and only slightly, the folder that holds that part."""
    actual_parts, meant_parts = actual.split("/"), meant.split("/")
    if len(actual_parts) != len(meant_parts):
        return None
    slips = [index for index, part in enumerate(actual_parts) if part != meant_parts[index]]
    if len(slips) != 1:
        return None
    (index,) = slips
    similarity = difflib.SequenceMatcher(None, actual_parts[index], meant_parts[index]).ratio()
    if similarity < _LEAST_SIMILARITY:
        return None
    return "/".join(actual_parts[:index])

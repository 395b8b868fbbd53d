"""What a wheel's build paths lead to on the machine that built it, where bundling happens."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from wheelfix.binary.model import BinaryId, Edit

_SITE_PACKAGES = re.compile(r"/.*/(site|dist)-packages(?=/)")


def build_environments(rpaths: Iterable[str]) -> list[Path]:
    """The real site-packages that these rpaths lead into, which hold the siblings themselves."""
    folders = set()
    for rpath in rpaths:
        if (match := _SITE_PACKAGES.match(rpath)) and os.path.isdir(match[0]):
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

"""auditwheel's policies, read without the cost of importing it."""

import functools
import importlib.util
import json
import re
from pathlib import Path
from typing import Any

from wheelfix.errors import UsageError

GlibcVersion = tuple[int, int]

_GLIBC = re.compile(r"GLIBC_(\d+)\.(\d+)(\.\d+)?")


@functools.cache
def allowed_libraries(family: str) -> frozenset[str]:
    """The libraries that any policy of a family, `manylinux` or `musllinux`, allows."""
    names = set()
    for policy in _policies(family):
        names.update(policy["lib_whitelist"])
    return frozenset(names)


@functools.cache
def oldest_tag_with(version: str, arch: str, promised: GlibcVersion) -> GlibcVersion | None:
    """The manylinux tag that a symbol version calls for, if that is newer than the `promised`.

    None also for a version that no policy knows.
    """
    if match := _GLIBC.fullmatch(version):
        needed = int(match[1]), int(match[2])
        return needed if needed > promised else None

    prefix, _, number = version.partition("_")
    is_ruled_out = False
    for policy in _policies("manylinux"):
        known = policy["symbol_versions"].get(arch, {})
        if prefix not in known:
            continue
        _, major, minor = policy["name"].split("_")
        tag = int(major), int(minor)
        if number in known[prefix]:
            return tag if is_ruled_out else None
        # A tag between two policies may have what the later one has.
        is_ruled_out = tag >= promised
    return None


@functools.cache
def _policies(family: str) -> list[dict[str, Any]]:
    """Oldest first."""
    spec = importlib.util.find_spec("auditwheel")
    if spec is None or spec.origin is None:
        raise UsageError("auditwheel is not installed", "Reinstall wheelfix with its dependencies.")
    path = Path(spec.origin).parent / "policy" / f"{family}-policy.json"
    return sorted(json.loads(path.read_bytes()), key=lambda policy: -policy["priority"])

"""The libraries and symbol versions that a user's Linux machine can be trusted to have."""

import functools
import importlib.util
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from wheelfix.errors import UsageError
from wheelfix.platforms import runtimes

GlibcVersion = tuple[int, int]

OLDEST_TAG = (2, 5)
OLDEST_SUPPORTED = (2, 28)  # the systems with an older glibc have reached their end of life

LIBPYTHON = re.compile(r"libpython\d[\d.]*[a-z]*\.so[\d.]*")
# These come with the driver and must match it, so no wheel may ship them.
GPU_DRIVERS = re.compile(
    r"lib(cuda|nvidia-[\w-]+|nvcuvid|nvoptix|OpenCL|vulkan|EGL|GLX|OpenGL|GLESv2|ze_loader)"
    r"\.so(\.\d+)*"
)
_IN_EVERY_PYTHON = re.compile(r"lib(c|m|dl|pthread|util)\.so\.\d")
_REST_OF_C_LIBRARY = re.compile(r"lib(rt|anl|resolv)\.so\.\d|libc\.so")
_FOR_DESKTOPS = re.compile(r"lib(X\w+|xcb|ICE|SM|GL|g(lib|object|thread)-2\.0|nsl|atomic)\.so\.\d")
_COME_WITH_ALLOWED = ("libxcb.so.1",)  # libX11 and libGL cannot do without it
_LOADERS = re.compile(r"(ld-linux[\w-]*|ld64|ld|ld-musl-\w+|libc\.musl-\w+)\.so\.\d+")
_GLIBC = re.compile(r"GLIBC_(\d+)\.(\d+)(\.\d+)?")


def is_provided(name: str, family: str) -> bool:
    """Say whether every machine of a family, `manylinux` or `musllinux`, has the library."""
    if name in _allowed_libraries(family):
        return True
    if family == "manylinux" and name in _COME_WITH_ALLOWED:
        return True
    return bool(_LOADERS.fullmatch(name) or GPU_DRIVERS.fullmatch(name))


def is_for_desktops(name: str) -> bool:
    """Say whether it is among the libraries that manylinux allows, and a slim image lacks."""
    return bool(_FOR_DESKTOPS.fullmatch(name))


def is_in_every_python(name: str) -> bool:
    """Say whether it is a part of the C library that every interpreter has loaded."""
    return bool(_IN_EVERY_PYTHON.fullmatch(name) or _LOADERS.fullmatch(name))


def is_part_of_libc(name: str) -> bool:
    """Say whether it is any part of the C library."""
    return is_in_every_python(name) or bool(_REST_OF_C_LIBRARY.fullmatch(name))


def may_define(symbol: str, c_library: str, libraries: Collection[str]) -> bool:
    """Say whether the C library, or one of these others of the system, could define the symbol."""
    if c_libraries := runtimes.c_libraries_with(symbol):
        # No library that a tag allows makes up for what only the other C library has.
        return c_library in c_libraries
    for name in libraries:
        if name.startswith("libstdc++"):
            could = runtimes.is_in_cxx_runtime(symbol) or runtimes.is_in_compiler_runtime(symbol)
        elif name.startswith(("libgcc_s", "libatomic")):
            could = runtimes.is_in_compiler_runtime(symbol)
        elif LIBPYTHON.fullmatch(name):
            could = runtimes.is_pythons(symbol)
        elif name.startswith("libmvec"):
            could = symbol.startswith("_ZGV")
        elif is_part_of_libc(name):
            could = False
        else:
            could = not runtimes.is_cxx(symbol)  # the others are all C libraries
        if could:
            return True
    return False


@functools.cache
def _allowed_libraries(family: str) -> frozenset[str]:
    """Return the libraries that any policy of a family, `manylinux` or `musllinux`, allows."""
    names = set()
    for policy in _policies(family):
        names.update(policy["lib_whitelist"])
    return frozenset(names)


def tag_has(versions: Collection[str], arch: str, glibc: GlibcVersion) -> bool:
    """Say whether every system of a manylinux tag has these symbol versions."""
    known: dict[str, list[str]] = {}
    for policy in _policies("manylinux"):
        if arch in policy["symbol_versions"] and _glibc_of(policy) <= glibc:
            known = policy["symbol_versions"][arch]
    for version in versions:
        prefix, _, number = version.partition("_")
        if number not in known.get(prefix, ()):
            return False
    return True


@functools.cache
def oldest_tag_with(version: str, arch: str, promised: GlibcVersion) -> GlibcVersion | None:
    """Return the manylinux tag that a symbol version calls for, if it is newer than `promised`.

    A version that no policy knows gives None too.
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
        tag = _glibc_of(policy)
        if number in known[prefix]:
            return tag if is_ruled_out else None
        # A tag between two policies may have what the later one has.
        is_ruled_out = tag >= promised
    return None


def _glibc_of(policy: dict[str, Any]) -> GlibcVersion:
    _, major, minor = policy["name"].split("_")
    return int(major), int(minor)


@functools.cache
def _policies(family: str) -> list[dict[str, Any]]:
    """Read auditwheel's policies, oldest first, without the cost of importing it."""
    spec = importlib.util.find_spec("auditwheel")
    if spec is None or spec.origin is None:
        raise UsageError("auditwheel is not installed", "Reinstall wheelfix with its dependencies.")
    path = Path(spec.origin).parent / "policy" / f"{family}-policy.json"
    return sorted(json.loads(path.read_bytes()), key=lambda policy: -policy["priority"])

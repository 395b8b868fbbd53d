"""The libraries that a user's Linux machine can be trusted to have."""

import functools
import importlib.util
import json
import re
from pathlib import Path

from wheelfix.errors import UsageError

LIBPYTHON = re.compile(r"libpython\d[\d.]*[a-z]*\.so[\d.]*")
# These come with the driver and must match it, so no wheel may ship them.
GPU_DRIVERS = re.compile(
    r"lib(cuda|nvidia-[\w-]+|nvcuvid|nvoptix|OpenCL|vulkan|EGL|GLX|OpenGL|GLESv2|ze_loader)"
    r"\.so(\.\d+)*"
)
_IN_EVERY_PYTHON = re.compile(r"lib(c|m|dl|pthread|util)\.so\.\d")
_LOADERS = re.compile(r"(ld-linux[\w-]*|ld64|ld|ld-musl-\w+|libc\.musl-\w+)\.so\.\d+")


def is_provided(name: str, family: str) -> bool:
    """Whether every machine of a family, `manylinux` or `musllinux`, has the library."""
    return name in _allowed(family) or bool(_LOADERS.fullmatch(name) or GPU_DRIVERS.fullmatch(name))


def is_in_every_python(name: str) -> bool:
    """Whether it is a part of the C library that every interpreter has loaded."""
    return bool(_IN_EVERY_PYTHON.fullmatch(name) or _LOADERS.fullmatch(name))


@functools.cache
def _allowed(family: str) -> frozenset[str]:
    """The libraries that auditwheel's policies allow, read without the cost of importing it."""
    spec = importlib.util.find_spec("auditwheel")
    if spec is None or spec.origin is None:
        raise UsageError("auditwheel is not installed", "Reinstall wheelfix with its dependencies.")
    path = Path(spec.origin).parent / "policy" / f"{family}-policy.json"
    names = set()
    for policy in json.loads(path.read_bytes()):
        names.update(policy["lib_whitelist"])
    return frozenset(names)

"""The libraries that a user's Linux machine can be trusted to have."""

import re
from collections.abc import Collection

from wheelfix.platforms import runtimes
from wheelfix.platforms.linux import policy

LIBPYTHON = re.compile(r"libpython\d[\d.]*[a-z]*\.so[\d.]*")
# These come with the driver and must match it, so no wheel may ship them.
GPU_DRIVERS = re.compile(
    r"lib(cuda|nvidia-[\w-]+|nvcuvid|nvoptix|OpenCL|vulkan|EGL|GLX|OpenGL|GLESv2|ze_loader)"
    r"\.so(\.\d+)*"
)
_IN_EVERY_PYTHON = re.compile(r"lib(c|m|dl|pthread|util)\.so\.\d")
_REST_OF_C_LIBRARY = re.compile(r"lib(rt|anl|resolv)\.so\.\d|libc\.so")
_COME_WITH_ALLOWED = ("libxcb.so.1",)  # libX11 and libGL cannot do without it
_LOADERS = re.compile(r"(ld-linux[\w-]*|ld64|ld|ld-musl-\w+|libc\.musl-\w+)\.so\.\d+")


def is_provided(name: str, family: str) -> bool:
    """Whether every machine of a family, `manylinux` or `musllinux`, has the library."""
    if name in policy.allowed_libraries(family):
        return True
    if family == "manylinux" and name in _COME_WITH_ALLOWED:
        return True
    return bool(_LOADERS.fullmatch(name) or GPU_DRIVERS.fullmatch(name))


def is_in_every_python(name: str) -> bool:
    """Whether it is a part of the C library that every interpreter has loaded."""
    return bool(_IN_EVERY_PYTHON.fullmatch(name) or _LOADERS.fullmatch(name))


def may_define(symbol: str, libraries: Collection[str]) -> bool:
    """Whether the C library, or one of these others of the system, could define the symbol."""
    if runtimes.is_in_c_library(symbol):
        return True
    for name in libraries:
        if name.startswith("libstdc++"):
            could = runtimes.is_in_cxx_runtime(symbol) or runtimes.is_in_compiler_runtime(symbol)
        elif name.startswith(("libgcc_s", "libatomic")):
            could = runtimes.is_in_compiler_runtime(symbol)
        elif LIBPYTHON.fullmatch(name):
            could = runtimes.is_pythons(symbol)
        elif name.startswith("libmvec"):
            could = symbol.startswith("_ZGV")
        elif is_in_every_python(name) or _REST_OF_C_LIBRARY.fullmatch(name):
            could = False
        else:
            could = not runtimes.is_cxx(symbol)  # the others are all C libraries
        if could:
            return True
    return False

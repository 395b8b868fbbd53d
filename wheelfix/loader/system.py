"""What a user's machine can be trusted to have, and which paths belonged to the build machine."""

import functools
import importlib.util
import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from wheelfix.errors import UsageError
from wheelfix.loader.platform import Loader

_LOADERS = re.compile(r"(ld-linux[\w-]*|ld64|ld|ld-musl-\w+|libc\.musl-\w+)\.so\.\d+")
# These come with the driver and must match it, so no wheel may ship them.
GPU_DRIVERS = re.compile(
    r"lib(cuda|nvidia-[\w-]+|nvcuvid|nvoptix|OpenCL|vulkan|EGL|GLX|OpenGL|GLESv2|ze_loader)"
    r"\.so(\.\d+)*"
)
# musl answers for all of these itself, before any search.
MUSL_ITSELF = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\..*")
LIBPYTHON = re.compile(r"libpython\d[\d.]*[a-z]*\.(so[\d.]*|dylib)|Python[3T]?")

_SHARED_CACHE = ("/usr/lib/", "/System/Library/", "/System/iOSSupport/")
# Only libraries whose Apple build can stand in for another's. GNU's libiconv, for one, has other
# symbol names than Apple's.
_APPLE_LIBRARIES = {
    "/usr/lib": (
        "libc++.1.dylib", "libc++.dylib", "libc++abi.dylib", "libSystem.B.dylib", "libSystem.dylib",
        "libobjc.A.dylib", "libz.1.dylib", "libbz2.1.0.dylib", "libresolv.9.dylib",
    ),
    "/usr/lib/swift": ("libswift[A-Z_]*.dylib",),
}  # fmt: skip

_USER_MACHINE_PATH = re.compile(
    r"/(usr|opt|lib|lib32|lib64|System|Library|Applications|sw|nix/store|gnu/store|snap"
    r"|run/opengl-driver|home/linuxbrew/\.linuxbrew)(/|$)"
)
# Places below those that exist only where the wheel was built.
_BUILD_PATH = re.compile(
    r"/((site|dist)-packages|build|_build|_skbuild|cmake-(out|build[^/]*)|bazel-[^/]+|hostedtoolcache"
    r"|conda[^/]*|(ana|mini)(conda|forge)\d*|Xcode[^/]*\.app)(/|$)"
    r"|^/(opt/(python|_internal|rh)|usr/src)(/|$)"
    r"|^/lib/(intel64|intel64_win|win-x64)/?$"  # CMake's search for MKL, with an empty MKL root
)


def is_system_library(name: str, loader: Loader) -> bool:
    if loader is Loader.DYLD:
        return name.startswith(_SHARED_CACHE)
    return bool(name in _policy(loader) or _LOADERS.fullmatch(name) or GPU_DRIVERS.fullmatch(name))


def apple_path(filename: str) -> str | None:
    """Where macOS keeps its own library of this name."""
    for folder, patterns in _APPLE_LIBRARIES.items():
        if matches_any(filename, patterns):
            return f"{folder}/{filename}"
    return None


def is_build_path(path: str) -> bool:
    """Whether a path is absolute and cannot be expected on any user's machine."""
    return path.startswith("/") and bool(
        _BUILD_PATH.search(path) or not _USER_MACHINE_PATH.match(path)
    )


def matches_any(text: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(text, glob) for glob in globs)


@functools.cache
def _policy(loader: Loader) -> frozenset[str]:
    """The libraries that auditwheel's policies allow, read without the cost of importing it."""
    spec = importlib.util.find_spec("auditwheel")
    if spec is None or spec.origin is None:
        raise UsageError("auditwheel is not installed", "Reinstall wheelfix with its dependencies.")
    family = "musllinux" if loader is Loader.MUSL else "manylinux"
    path = Path(spec.origin).parent / "policy" / f"{family}-policy.json"
    return frozenset(
        name for each in json.loads(path.read_bytes()) for name in each["lib_whitelist"]
    )

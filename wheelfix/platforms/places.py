"""Which absolute paths can be real for users, and which belonged to the build machine."""

import functools
import re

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


@functools.lru_cache(maxsize=1 << 12)
def is_build_path(path: str) -> bool:
    """Whether a path is absolute and cannot be expected on any user's machine."""
    return path.startswith("/") and bool(
        _BUILD_PATH.search(path) or not _USER_MACHINE_PATH.match(path)
    )

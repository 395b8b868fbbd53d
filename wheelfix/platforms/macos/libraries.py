"""The libraries that come with macOS."""

import re

from wheelfix import paths

LIBPYTHON = re.compile(r"libpython\d[\d.]*[a-z]*\.dylib|Python[3T]?")

_SHARED_CACHE = ("/usr/lib/", "/System/Library/", "/System/iOSSupport/")
# Only libraries whose Apple build can stand in for another's. GNU's libiconv, for one, has other
# symbol names than Apple's.
_STAND_INS = {
    "/usr/lib": (
        "libc++.1.dylib", "libc++.dylib", "libc++abi.dylib", "libSystem.B.dylib", "libSystem.dylib",
        "libobjc.A.dylib", "libz.1.dylib", "libbz2.1.0.dylib", "libresolv.9.dylib",
    ),
    "/usr/lib/swift": ("libswift[A-Z_]*.dylib",),
}  # fmt: skip


def is_in_shared_cache(path: str) -> bool:
    """Whether the path is that of one of Apple's libraries."""
    return path.startswith(_SHARED_CACHE)


def stand_in(filename: str) -> str | None:
    """The path of Apple's own build of a library, if it can serve in place of any other."""
    for folder, globs in _STAND_INS.items():
        if paths.matches_any(filename, globs):
            return f"{folder}/{filename}"
    return None

"""Install paths: where files lie once installed, relative to an imagined prefix.

The prefix is laid out like a virtual environment's. A path with a leading slash is a place on
the user's machine, outside it.
"""

import functools
import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

SITE = "lib/python3/site-packages"

# A relative path between two schemes depends on the real prefix. purelib and platlib count as one.
SCHEME_ROOTS = {"site": SITE, "scripts": "bin", "headers": "include", "data": ""}

_WINDOWS_SUFFIXES = (".dll", ".pyd", ".exe")
_VERSIONED_LIB = re.compile(r"^lib/python3\.\d+t?(?=/|$)")
_LIBRARY_NAME = re.compile(r"\.(so(\.[^/]*)?|dylib|dll|pyd)$|\.framework/(.*/)?[^./]+$", re.I)


def looks_like_library(path: str) -> bool:
    """Tell whether a file is named like a library or an extension module."""
    return _LIBRARY_NAME.search(path) is not None


@functools.lru_cache(maxsize=1 << 14)
def name_key(name: str) -> str:
    """Return the form in which file names are compared. Only those of Windows ignore case."""
    if name[-4:].lower() in _WINDOWS_SUFFIXES:
        return name.lower()
    return name


def matches_any(text: str, globs: Iterable[str]) -> bool:
    """Tell whether a glob matches the whole text, with case counting as for `name_key`."""
    if text[-4:].lower() in _WINDOWS_SUFFIXES:
        text, globs = text.lower(), map(str.lower, globs)
    # Comparing the first letters spares most globs from being compiled.
    likely = (glob for glob in globs if not glob[:4].isalnum() or text.startswith(glob[:4]))
    return any(fnmatchcase(text, glob) for glob in likely)


def basename(path: str) -> str:
    """Return the file's own name."""
    return path.rpartition("/")[2]


def folder_of(path: str) -> str:
    """Return the folder that holds a file, which is empty for the prefix itself."""
    return path.rpartition("/")[0]


def with_ancestors(folders: Iterable[str]) -> frozenset[str]:
    """Return the folders, and every folder above them."""
    found: set[str] = set()
    for folder in folders:
        while folder not in found:
            found.add(folder)
            folder = folder_of(folder)
    return frozenset(found)


def join(folder: str, name: str) -> str:
    """Return the path of `name` in `folder`."""
    if not folder:
        return name
    return f"{folder}/{name}"


def unversioned(path: str) -> str:
    """Spell `lib/python3.12` as the imagined prefix does."""
    return _VERSIONED_LIB.sub("lib/python3", path)


def normalise(path: str) -> str:
    """Work out where a path leads if every folder on the way exists."""
    return unversioned(posixpath.normpath(path))


def in_site(path: str) -> str | None:
    """Return the path relative to site-packages, if it lies below."""
    if path.startswith(f"{SITE}/"):
        return path[len(SITE) + 1 :]
    return None


def is_test(path: str) -> bool:
    """Tell whether a file is among a package's tests, which its users do not run."""
    *folders, filename = (in_site(path) or path).split("/")
    return filename.startswith("test_") or not {"test", "tests"}.isdisjoint(folders[1:])


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the characters, or the parts of a path, that two sequences start with alike."""
    for index, (ours, theirs) in enumerate(zip(one, other, strict=False)):
        if ours != theirs:
            return index
    return min(len(one), len(other))


def steps(start: str, target: str) -> tuple[int, list[str]]:
    """Return how far to go up from `start`, and which folders to enter, to reach `target`."""
    here = list(filter(None, start.split("/")))
    there = list(filter(None, target.split("/")))
    shared = shared_length(here, there)
    return len(here) - shared, there[shared:]


def route(origin: str, start: str, target: str) -> str:
    """Spell `target` relative to `start`, which the loader calls `origin`, as in `$ORIGIN`."""
    ups, downs = steps(start, target)
    return "/".join([origin, *[".."] * ups, *downs])


def library_stem(name: str) -> str:
    """Return a library's bare name, such as `omp` for `libomp.5.dylib`."""
    return basename(name).partition(".")[0].removeprefix("lib")


def without_hash(filename: str, length: int | None = None) -> str:
    """Take a bundler's hash, of any usual length or of one, off a name like `libz-1a2b3c4d.so`."""
    return re.sub(rf"-[0-9a-f]{{{length or '8,'}}}(?=\.|$)", "", filename)


def display(path: str) -> str:
    """Return the path as a report shows it."""
    if path.startswith("/") or path[1:3] == ":/":
        return path
    if path == SITE:
        return "site-packages"
    return in_site(path) or f"<prefix>/{path}".rstrip("/")

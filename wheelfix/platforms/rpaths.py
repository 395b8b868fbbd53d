"""What the text of an rpath shows: its token, whether it is a build path, and repeats."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wheelfix.binary.model import Binary, Edit
from wheelfix.codes import Code
from wheelfix.errors import UsageError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing

# The absolute paths that can be real on a user's machine.
_USER_MACHINE_PATH = re.compile(
    r"/(usr|opt|lib|lib32|lib64|System|Library|Applications|sw|nix/store|gnu/store|snap"
    r"|run/opengl-driver|home/linuxbrew/\.linuxbrew)(/|$)"
)
# The names of folders that exist only where the wheel was built.
_BUILD_PATH = re.compile(
    r"/((site|dist)-packages|build|_build|_skbuild|cmake-(out|build[^/]*)|bazel-[^/]+|hostedtoolcache"
    r"|conda[^/]*|(ana|mini)(conda|forge)\d*|Xcode[^/]*\.app)(/|$)"
    r"|^/(opt/(python|_internal|rh)|usr/src)(/|$)"
    r"|^/((Users|home)/(runner|vsts|travis|circleci)|__w|project|io)(/|$)"  # CI services
    r"|^/lib/(intel64|intel64_win|win-x64)/?$"  # CMake's search for MKL, with an empty MKL root
)


class Token(NamedTuple):
    """A word at the start of an rpath that the loader replaces with a folder."""

    spelling: str
    pattern: re.Pattern[str]

    def rest_of(self, text: str) -> str | None:
        """Return what follows the token, if the text starts with it."""
        if match := self.pattern.match(text):
            return text[match.end() :]
        return None

    def expand(self, text: str, folder: str) -> str | None:
        """Return the text with `folder` in place of the token, if it starts with that."""
        rest = self.rest_of(text)
        if rest is None:
            return None
        return (folder or ".") + rest


# The tokens for "the folder of this file", which users and build systems mix up.
ORIGIN = Token("$ORIGIN", re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}"))
LOADER_PATH = Token("@loader_path", re.compile(r"@loader_path(?=/|$)"))


def check_request(request: str) -> None:
    """Raise `UsageError` unless this is a sound value of `--add-rpath`."""
    glob, _, rpath = request.partition("=")
    if not glob or not rpath.startswith(("$", "@", "/")) or ":" in rpath:
        raise UsageError(
            f"--add-rpath {request} is not GLOB=RPATH with one absolute or $ORIGIN rpath",
            "Quote it, so that the shell leaves $ORIGIN alone: 'pkg/*.so=$ORIGIN/lib'.",
        )


@functools.lru_cache(maxsize=1 << 12)
def is_build_path(path: str) -> bool:
    """Say whether a path is absolute and cannot be expected on any user's machine."""
    if not path.startswith("/"):
        return False
    return names_a_build_folder(path) or not _USER_MACHINE_PATH.match(path)


def names_a_build_folder(path: str) -> bool:
    """Say whether the path passes through a folder such as `build` or `site-packages`."""
    return bool(_BUILD_PATH.search(path))


def repeated(texts: Iterable[str]) -> list[str]:
    """List the texts that occur more than once, leaving out empty ones."""
    return [text for text, count in Counter(texts).items() if text and count > 1]


def repeated_rpaths(
    file: str, binary: Binary, effect: Effect, consequence: str = ""
) -> Iterator[Fault]:
    """Yield a fault if the binary repeats an rpath. `consequence` ends its message."""
    if rpaths := repeated(binary.rpaths):
        message = f"Its search path repeats {listing(rpaths)}{consequence}."
        fix = ("remove the repeats",)
        fault = Fault(Code.DUPLICATE_PATH, effect, file, message, subjects=rpaths, fix=fix)
        yield fault.fixed_by(binary, Edit())

"""Paths and names as far as the source shows them, with `*` for what only run time knows."""

import posixpath
import re
from enum import Enum, auto
from functools import reduce
from typing import NamedTuple

from wheelfix import paths


class Anchor(Enum):
    """Where a path starts."""

    LITERAL = auto()  # wherever its text says, as for "libm.so.6" or "/usr/lib"
    PREFIX = auto()  # in the environment. The text is an install path
    USER = auto()  # at an environment variable, an argument or a search of the system
    UNKNOWN = auto()  # anywhere, even in the package


class Pattern(NamedTuple):
    """One value that an expression may have.

    `os.path.join(os.path.dirname(__file__), f"lib{kind}.so")` in `pkg/__init__.py` gives the text
    `lib/python3/site-packages/pkg/lib*.so`, with the anchor PREFIX.
    """

    text: str
    anchor: Anchor = Anchor.LITERAL
    is_certain: bool = True  # False where it is only one of the possible values

    @property
    def is_exact(self) -> bool:
        """Whether all of the text is known."""
        return "*" not in self.text

    def perhaps(self) -> "Pattern":
        """Return the same pattern, as only one of the possible values."""
        return self._replace(is_certain=False)


UNKNOWN = Pattern("*", Anchor.UNKNOWN, is_certain=False)
FROM_USER = Pattern("*", Anchor.USER, is_certain=False)
PREFIX = Pattern(".", Anchor.PREFIX)

_LONGEST_TEXT = 1024
_WINDOWS_SITE = re.compile(r"^lib/site-packages", re.IGNORECASE)


def installed_at(install_path: str) -> Pattern:
    """Return the pattern for a file or folder of the environment."""
    return Pattern(install_path, Anchor.PREFIX)


def concatenate(*parts: Pattern) -> Pattern:
    """Return the parts as one string."""
    parts = tuple(part for part in parts if part != Pattern(""))
    if not parts:
        return Pattern("")
    text = "".join(part.text for part in parts)
    if len(text) > _LONGEST_TEXT or any(part.anchor is Anchor.PREFIX for part in parts[1:]):
        return UNKNOWN
    return Pattern(text, parts[0].anchor, all(part.is_certain for part in parts))


def join(*parts: Pattern) -> Pattern:
    """Return the parts as one path, as `os.path.join` does."""
    return normalise(reduce(_join_two, parts))


def _join_two(folder: Pattern, name: Pattern) -> Pattern:
    if name.anchor is Anchor.PREFIX or name.text.startswith("/") or not folder.text:
        return name
    return concatenate(folder, Pattern("/"), name)


def parent(path: Pattern, levels: int = 1) -> Pattern:
    """Return the folder that holds a path, or one further up."""
    return join(path, *[Pattern("..")] * levels)


def filename(path: Pattern) -> Pattern:
    """Return the last part of a path."""
    name = paths.basename(path.text)
    return UNKNOWN if name == "*" else Pattern(name, is_certain=path.is_certain)


def normalise(path: Pattern) -> Pattern:
    """Return the path with forward slashes and without `..`."""
    text = path.text.replace("\\", "/")
    if "/.." in text.partition("*")[2]:
        # The unknown part may be any number of folders deep.
        start = FROM_USER if path.anchor is Anchor.USER else UNKNOWN
        return start._replace(text="*" + text.rpartition("/..")[2])
    if path.anchor is not Anchor.PREFIX:
        return path._replace(text=posixpath.normpath(text) if ".." in text else text)
    text = posixpath.normpath(text)
    if text.startswith(".."):
        return FROM_USER  # it has left the environment
    return path._replace(text=paths.unversioned(_WINDOWS_SITE.sub(paths.SITE, text)))


def result_of(operands: list[Pattern]) -> Pattern:
    """Return the result of an operation that is not understood.

    What is made only of literals and of the user's input is still the user's.
    """
    anchors = {operand.anchor for operand in operands}
    return FROM_USER if anchors - {Anchor.LITERAL} == {Anchor.USER} else UNKNOWN

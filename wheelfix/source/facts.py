"""A fact: one thing that a package's Python may import, load, add, run or name."""

import glob
import re
from typing import NamedTuple

from wheelfix import paths
from wheelfix.source.calls import Action
from wheelfix.source.handlers import Handler
from wheelfix.source.patterns import Anchor, Pattern

_AFFIXES = re.compile(r"\b(lib|so|dylib|dll|pyd)\b")
_DISTINCTIVE = re.compile(r"[^\W_]{3}")


class Fact(NamedTuple):
    """One thing that the code may do. docs/design/rules.md says how targets are matched."""

    action: Action
    pattern: Pattern  # of the target
    file: str
    line: int
    always: bool = False  # it happens whenever its function, or the top level, runs
    handler: Handler | None = None
    is_global: bool | None = False  # it shares the library's symbols. None for perhaps
    alternatives: tuple[Pattern, ...] = ()  # the targets that a loop tries until one works
    winmode: int | None = None  # the flags for LoadLibraryEx that replace those of ctypes

    @property
    def target(self) -> str:
        """The module's name, or the path, with `*` for what is not known."""
        return self.pattern.text

    @property
    def anchor(self) -> Anchor:
        """Where the target's path starts."""
        return self.pattern.anchor

    @property
    def is_exact(self) -> bool:
        """Whether all of the target is known."""
        return self.pattern.is_exact

    @property
    def place(self) -> str:
        """The file and the line, as a report shows them."""
        return f"{paths.display(self.file)}, line {self.line}"

    @property
    def path(self) -> str | None:
        """The install path of the target, if all of that is known."""
        if self.anchor is not Anchor.PREFIX or not self.is_exact:
            return None
        return "" if self.target == "." else self.target

    @property
    def is_open_ended(self) -> bool:
        """Whether too little of a name is known to tell one library from another: `lib*.so`."""
        if self.action is Action.IMPORT:
            return not self.target.strip("*.")
        name = paths.basename(self.target)
        return "*" in name and not _DISTINCTIVE.search(_AFFIXES.sub("", name))

    def may_mean(self, path: str) -> bool:
        """Say whether the target can be this file or folder of the package."""
        target = self.target
        if self.anchor is Anchor.PREFIX:
            return matches(path, target) or matches(path, f"{target}.dll")
        if self.action is Action.MENTION or not ("/" in target or self.anchor is Anchor.UNKNOWN):
            # A bare name, for the loader's own search or for other code to complete.
            return not self.is_open_ended and _spells(paths.basename(target), paths.basename(path))
        if self.anchor is Anchor.USER or target.startswith("/") or target[1:3] == ":/":
            return False
        return matches(path, "*" + target.lstrip("./"))  # the working directory may be any


def matches(text: str, pattern: str) -> bool:
    """Say whether a text fits a pattern in which only `*` is special."""
    return paths.matches_any(text, ["*".join(map(glob.escape, pattern.split("*")))])


def _spells(name: str, filename: str) -> bool:
    """Say whether a name is a file's, with or without its prefix, suffix or version."""
    stem = filename.partition(".")[0]
    if "*" in name:
        return matches(filename, name) or matches(stem, name)
    if filename != paths.name_key(filename) or filename.endswith(".dll"):
        name, filename, stem = name.lower(), filename.lower(), stem.lower()
    if name == stem.removeprefix("lib") or name.startswith(f"{filename}."):
        return True
    return f"{filename}.".startswith(f"{name.removesuffix('.')}.")

"""The words for "the folder of this file", which users and build systems mix up."""

import re
from typing import NamedTuple

from wheelfix.errors import UsageError


class Token(NamedTuple):
    """A word at the start of an rpath that the loader replaces with a folder."""

    spelling: str
    pattern: re.Pattern[str]

    def rest_of(self, text: str) -> str | None:
        """What follows the token, if the text starts with it."""
        if match := self.pattern.match(text):
            return text[match.end() :]
        return None

    def expand(self, text: str, folder: str) -> str | None:
        """The text with `folder` in place of the token, if it starts with that."""
        rest = self.rest_of(text)
        if rest is None:
            return None
        return (folder or ".") + rest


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

"""Spelling a command for the user to copy."""

import re
import shlex
import sys
from collections.abc import Iterable

# Neither cmd.exe nor PowerShell acts on any of these. Within double quotes, both act on a few.
_PLAIN_ON_WINDOWS = re.compile(r"[\w.:=+*/\\-]+")
_ACTIVE_IN_QUOTES = re.compile('["%!$`\u201c-\u201e]')


def command_line(words: Iterable[str]) -> str:
    """The words, quoted for this system's shell so that each stays mere text."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(map(_for_windows, words))


def _for_windows(word: str) -> str:
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # No escape works in both shells, but wheelfix takes a glob wherever it takes such a name.
    return '"' + _ACTIVE_IN_QUOTES.sub("?", word).rstrip("\\") + '"'

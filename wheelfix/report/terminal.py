"""Putting text on a terminal or into a CI log: safe, coloured and wrapped."""

import os
import re
import shutil
import textwrap
from dataclasses import dataclass
from typing import TextIO

_STYLES = {"error": "1;31", "warning": "1;33", "note": "36", "good": "32", "title": "1", "dim": "2"}
# CI runners obey these, wherever the text came from.
_RUNNER_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso|teamcity)?\[)")
_HANGING_INDENT = 4


def printable(text: str) -> str:
    """Text from a wheel, with nothing left in it that a terminal or a CI runner would act on."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
    return _RUNNER_COMMAND.sub(lambda match: f"{match[0]}\\", text)


@dataclass(frozen=True)
class Terminal:
    """What a stream can show."""

    colour: bool = False
    width: int = 0  # none, for a file or a pipe, whose reader does the wrapping

    @classmethod
    def of(cls, stream: TextIO) -> "Terminal":
        """As the stream and the variables NO_COLOR, FORCE_COLOR and COLUMNS have it."""
        colour = stream.isatty() and os.environ.get("TERM") != "dumb"
        if os.environ.get("FORCE_COLOR"):
            colour = True
        if os.environ.get("NO_COLOR"):
            colour = False
        return cls(colour, shutil.get_terminal_size(fallback=(0, 0)).columns)

    def paint(self, text: str, style: str) -> str:
        """The text made printable, in a style."""
        if self.colour and style:
            return f"\033[{_STYLES[style]}m{printable(text)}\033[0m"
        return printable(text)

    def paragraph(self, label: str, text: str = "", style: str = "", indent: int = 0) -> list[str]:
        """A label in its style and then the text, broken only between words."""
        label = printable(label)
        whole = printable(" ".join(filter(None, [label, text])))
        lines = [" " * indent + whole]
        if self.width and whole:
            lines = textwrap.wrap(
                whole,
                self.width,
                initial_indent=" " * indent,
                subsequent_indent=" " * (indent + _HANGING_INDENT),
                break_long_words=False,
                break_on_hyphens=False,
            )
        first, *rest = map(printable, lines or [""])
        if label:
            first = first.replace(label, self.paint(label, style), 1)
        return [first, *rest]

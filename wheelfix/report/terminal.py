"""Writing for a terminal or a CI log: safe and wrapped text, commands to copy, and progress."""

import os
import re
import shutil
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.live import Live

_STYLES = {"error": "1;31", "warning": "1;33", "note": "36", "good": "32", "title": "1", "dim": "2"}
# CI runners obey these, wherever the text came from.
_RUNNER_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso|teamcity)?\[)")
_HANGING_INDENT = 4
_PATIENCE = 1.0  # seconds before progress is shown


def printable(text: str) -> str:
    """Escape whatever a terminal or a CI runner would act on in text from a wheel."""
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
        """Ask the stream, and the variables NO_COLOR, FORCE_COLOR and COLUMNS."""
        colour = stream.isatty() and os.environ.get("TERM") != "dumb"
        if os.environ.get("FORCE_COLOR"):
            colour = True
        if os.environ.get("NO_COLOR"):
            colour = False
        return cls(colour, shutil.get_terminal_size(fallback=(0, 0)).columns)

    def paint(self, text: str, style: str) -> str:
        """Make the text printable, and give it a style."""
        if self.colour and style:
            return f"\033[{_STYLES[style]}m{printable(text)}\033[0m"
        return printable(text)

    def paragraph(self, label: str, text: str = "", style: str = "", indent: int = 0) -> list[str]:
        """Lay out a label in its style and then the text, breaking lines only between words."""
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


class Progress:
    """The step that each target has reached. It is shown only if `stream` is a terminal."""

    def __init__(
        self, stream: TextIO | None = None, log: Callable[[str, str], None] | None = None
    ) -> None:
        self._log = log  # told of every step, in place of the status line
        self._stream = stream
        self._steps: dict[str, str | None] = {}
        self._start = time.monotonic()
        self._live: Live | None = None

    def update(self, target: str, step: str | None) -> None:
        """Note a target's step, or None once it is done. Any thread may call."""
        self._steps[target] = step
        if self._log and step not in (None, "waiting"):
            self._log(target, str(step))

    def refresh(self) -> None:
        """Draw the line, if the run has gone on for long enough."""
        if self._log or self._stream is None or not self._stream.isatty():
            return
        if time.monotonic() - self._start < _PATIENCE:
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if self._live is None:
            self._live = Live(
                console=Console(file=self._stream), auto_refresh=False, transient=True
            )
            self._live.start()
        self._live.update(Text(self._line(), no_wrap=True, overflow="ellipsis"), refresh=True)

    def close(self) -> None:
        """Take the line off the screen."""
        if self._live is not None:
            self._live.stop()

    def _line(self) -> str:
        steps = self._steps.copy()
        active = []
        for target, step in steps.items():
            if step not in (None, "waiting"):
                active.append(f"{step} {os.path.basename(target)}")
        done = list(steps.values()).count(None)
        return printable(f"[{done}/{len(steps)}] {', '.join(active)}")

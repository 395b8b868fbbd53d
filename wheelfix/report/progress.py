"""A status line on the terminal, for runs that take long enough to wonder about."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TextIO

from wheelfix.report.terminal import printable

if TYPE_CHECKING:
    from rich.live import Live

_PATIENCE = 1.0  # seconds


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

"""A status line on the terminal, for runs that take long enough to wonder about."""

import os
import threading
from typing import TextIO

from wheelfix.report.text import printable

_PATIENCE = 1.0  # seconds


class ProgressDisplay:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._steps: dict[str, str | None] = {}
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> "ProgressDisplay":
        if self._stream.isatty():
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._thread.is_alive():
            self._thread.join()

    def update(self, source: str, step: str | None) -> None:
        self._steps[source] = step

    def _show(self) -> None:
        if self._finished.wait(_PATIENCE):
            return
        from rich.console import Console
        from rich.text import Text

        with Console(file=self._stream).status("") as status:
            while not self._finished.is_set():
                status.update(Text(self._line(), no_wrap=True, overflow="ellipsis"))
                self._finished.wait(0.1)

    def _line(self) -> str:
        steps = self._steps.copy()
        active = [
            f"{step} {os.path.basename(source)}"
            for source, step in steps.items()
            if step not in (None, "waiting")
        ]
        done = sum(step is None for step in steps.values())
        return printable(f"[{done}/{len(steps)}] {', '.join(active)}")

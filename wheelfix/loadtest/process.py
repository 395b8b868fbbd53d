"""Running a package's code under a time limit, and putting its failure into words."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelfix.loadtest.trial import TrialEnvironment

_QUOTED_BYTES = 2000
_QUOTED_LINES = 8


class Ending(NamedTuple):
    """How a process ended."""

    status: int | None  # None if it had to be stopped
    output: str  # the last of it, on one line
    failure: str  # both of those as a phrase, and empty after a success


class Runner:
    """Starts processes in a trial environment."""

    def __init__(self, trial: TrialEnvironment, timeout: float, stopping: threading.Event) -> None:
        self._trial = trial
        self._timeout = timeout
        self._stopping = stopping

    def python(self, *arguments: str | Path) -> Ending:
        """Run the environment's interpreter, apart from the user's own settings."""
        return self.run([self._trial.python, "-I", "-B", *arguments])

    def run(self, command: Sequence[str | Path]) -> Ending:
        """Run a program in the environment's folder."""
        return self._start(command, self._trial.prefix)

    def shell(self, command: str) -> Ending:
        """Run a command line in the working directory."""
        return self._start(command, None)

    def _start(self, command: str | Sequence[str | Path], folder: Path | None) -> Ending:
        # A file, not a pipe: a stray grandchild could hold a pipe open for ever.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command,
                shell=isinstance(command, str),
                env=self._trial.variables(),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            status = self._wait(process)
            output.seek(max(0, output.seek(0, os.SEEK_END) - _QUOTED_BYTES))
            lines = output.read().decode(errors="replace").strip().splitlines()
        words = " | ".join(lines[-_QUOTED_LINES:]).replace(f"{self._trial.site}{os.sep}", "")
        if status == 0:
            return Ending(status, words, "")
        return Ending(status, words, f"{self._verdict(status)}: {words or 'no output'}")

    def _wait(self, process: "subprocess.Popen[bytes]") -> int | None:
        """The exit status, or None after the time limit. Nothing that it started is left."""
        deadline = time.monotonic() + self._timeout
        while process.poll() is None and time.monotonic() < deadline:
            if self._stopping.is_set():
                break
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        status = process.poll()
        if sys.platform == "win32":
            if status is None:
                stop = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
                subprocess.run(stop, capture_output=True, check=False)
                process.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return status

    def _verdict(self, status: int | None) -> str:
        if status is None:
            return f"hung, and timed out after {self._timeout:g} s"
        if status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"failed with status {status}"

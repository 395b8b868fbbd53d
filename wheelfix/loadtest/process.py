"""Running a package's code under a time limit, and putting its failure into words."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_QUOTED_BYTES = 2000
_QUOTED_LINES = 8


def run(
    command: Sequence[str | Path],
    environment: Mapping[str, str],
    folder: Path | None,
    timeout: float,
    stopping: threading.Event,
) -> tuple[str, str]:
    """Return how it failed, or an empty string, and the end of its output."""
    # A file, not a pipe: a stray grandchild could hold a pipe open for ever.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        deadline = time.monotonic() + timeout
        while process.poll() is None and time.monotonic() < deadline and not stopping.is_set():
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        status = process.poll()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - _QUOTED_BYTES))
        lines = output.read().decode(errors="replace").strip().splitlines()
    return _verdict(status, timeout), " | ".join(lines[-_QUOTED_LINES:])


def _verdict(status: int | None, timeout: float) -> str:
    if status is None:
        return f"hung, and timed out after {timeout:g} s"
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"failed with status {status}" if status else ""

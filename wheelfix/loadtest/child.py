"""Running a package's code in a child process, which may crash, hang or start others."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelfix.workers import check_stop

_READ_BYTES = 100_000  # of the end of the output


class Ending(NamedTuple):
    """How a process ended."""

    pid: int
    status: int | None  # None if it ran out of time
    output: str  # the last of it
    failure: str  # a phrase such as "failed with status 1", and empty after a success


def run(
    command: str | Sequence[str | Path],
    variables: Mapping[str, str],
    timeout: float,
    *,
    cwd: Path | None = None,
    only_stderr: bool = False,
) -> Ending:
    """Run a program, or a string in the shell. Nothing that it started outlives the call."""
    # A file, not a pipe: a stray grandchild could hold a pipe open for ever.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            env=variables,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL if only_stderr else output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = _wait(process, timeout)
        finally:  # Ctrl-C does not reach a process in a session of its own
            _kill_with_children(process)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _READ_BYTES))
        text = output.read().decode(errors="replace").replace("\r\n", "\n")
    return Ending(process.pid, status, text, _failure(status, timeout))


def _wait(process: "subprocess.Popen[bytes]", timeout: float) -> int | None:
    deadline = time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < deadline:
        check_stop()
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    return process.poll()


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        if process.poll() is None:
            stop = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
            subprocess.run(stop, capture_output=True, check=False)
            process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _failure(status: int | None, timeout: float) -> str:
    if status is None:
        return f"hung, and timed out after {timeout:g} s"
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"failed with status {status}" if status else ""

"""Arguments in, report out. An error that ends the run becomes a line and a tip here."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from wheelfix import arguments, config, session
from wheelfix.errors import UsageError, WheelfixError
from wheelfix.options import Options
from wheelfix.report import output
from wheelfix.report.progress import ProgressDisplay
from wheelfix.report.text import printable

_BUNDLER_OPTIONS = ("plat", "only_plat", "strip", "require_archs")


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A cancelled CI job should clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A run makes many small objects and few cycles, so frequent collections find nothing.
    gc.set_threshold(100_000)
    flags = arguments.parse(argv)
    try:
        status = _hook(**flags) if flags["command"] == "hook" else _run(flags)
        sys.stdout.flush()
        gc.freeze()  # and none is needed on the way out
    except WheelfixError as error:
        output.emit_error(str(error), error.tip)
        return 2
    except KeyboardInterrupt:
        output.emit_error("interrupted")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        output.emit_error(str(error))
        return 2
    return status


def _run(flags: dict[str, Any]) -> int:
    command, targets, output_format = (flags.pop(key) for key in ("command", "targets", "format"))
    for name in _BUNDLER_OPTIONS:
        if flags.get(name) and not flags.get("bundle"):
            raise UsageError(f"--{name.replace('_', '-')} works only with --bundle")
    options = Options(**config.load(flags.pop("config")) | flags)
    with ProgressDisplay(sys.stderr) as display:
        reports = session.run(targets, options, write=command == "repair", progress=display.update)
    output.emit(command, output_format, reports)
    return max((report.exit_code for report in reports), default=0)


def _hook(command: str, action: str, targets: list[str], python: str | None = None) -> int:
    from wheelfix import hook

    print(printable(hook.run(action, targets, python)))
    return 0

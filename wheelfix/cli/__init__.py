"""Arguments in, report out. An error that ends the run becomes a line and a tip here."""

import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from wheelfix.cli import grammar
from wheelfix.errors import WheelfixError
from wheelfix.report import output


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    _prepare_streams()
    _prepare_signals()
    # A run makes many small objects and few cycles, so frequent collections find nothing.
    gc.set_threshold(100_000)
    flags = grammar.parse(argv)
    try:
        # Each command has a module of its name, and only that one is imported.
        command = importlib.import_module(f"wheelfix.cli.{flags.pop('command')}")
        status: int = command.run(flags)
        sys.stdout.flush()
        gc.freeze()  # no collection is needed on the way out either
    except WheelfixError as error:
        output.emit_error(str(error), error.tip)
        return 2
    except KeyboardInterrupt:
        output.emit_error("interrupted")
        return 130
    except BrokenPipeError:
        output.abandon(sys.stdout)
        return 141
    except OSError as error:
        output.emit_error(str(error))
        return 2
    return status


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, as by `>&-`
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _prepare_signals() -> None:
    """A cancelled CI job and a closed terminal should clean up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Under nohup it is ignored, and has to stay so.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)

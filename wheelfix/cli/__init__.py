"""The command line. An error that ends the run becomes a message and an exit status here."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from wheelfix.cli import grammar
from wheelfix.errors import WheelfixError
from wheelfix.report import output
from wheelfix.report.terminal import printable


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    _prepare_streams()
    _prepare_signals()
    # A run makes many small objects and few cycles, so frequent collections find nothing.
    gc.set_threshold(100_000)
    flags = grammar.parse(argv)
    try:
        status = _run(flags.pop("command"), flags)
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


def _run(command: str, flags: grammar.Flags) -> int:
    """Run a command. Only the modules that it needs are imported, so that start-up is quick."""
    if command == "why":
        from wheelfix.cli import why

        return why.run(flags)
    if command == "explain":
        from wheelfix.cli import explain

        return explain.run(flags)
    if command == "hook":
        from wheelfix import hook

        lines = hook.run(flags["action"], flags["targets"], flags.get("python"))
        output.write(map(printable, lines))
        return 0
    from wheelfix.cli import packages

    return packages.run(command, flags)


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, as by `>&-`
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _prepare_signals() -> None:
    """Make a cancelled CI job and a closed terminal clean up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Under nohup it is ignored, and has to stay so.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)

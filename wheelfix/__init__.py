"""Make the native libraries in a Python wheel load.

The names in `__all__` are the whole public API. Every submodule is private.
"""

import os
from collections.abc import Iterable

from wheelfix.errors import WheelfixError
from wheelfix.findings import Assumption, Finding
from wheelfix.options import Options
from wheelfix.report.model import Report

__all__ = ["Assumption", "Finding", "Options", "Report", "WheelfixError", "check", "repair"]
__version__ = "0.1.0"


def check(*targets: str | os.PathLike[str], options: Options | None = None) -> list[Report]:
    """Report on wheels, or on distributions if `options.installed`. Nothing is written.

    A target that cannot be read gets a report that says so. Bad options raise `WheelfixError`.
    """
    return _run(targets, options, write=False)


def repair(*targets: str | os.PathLike[str], options: Options | None = None) -> list[Report]:
    """Like `check`, and also write each result that verifies."""
    return _run(targets, options, write=True)


def _run(
    targets: Iterable[str | os.PathLike[str]], options: Options | None, *, write: bool
) -> list[Report]:
    # Imported late, so that `wheelfix --help` and the hook need not load the whole program.
    from wheelfix.run import session

    run = session.run(targets, options or Options(), write=write)
    return [result.report for result in run.results]

"""What `check`, `repair` and `show` share: a session over the packages that the flags name."""

import sys
from contextlib import closing

from wheelfix.cli import config, next_step
from wheelfix.cli.grammar import Flags
from wheelfix.options import Options
from wheelfix.report import output
from wheelfix.report.progress import Progress
from wheelfix.run import session

_NOT_IN_OPTIONS = ("targets", "format", "verbosity", "config")


def run_session(command: str, flags: Flags, *, write: bool) -> int:
    """Run the session, print its reports, and return the worst exit status."""
    given = {name: value for name, value in flags.items() if name not in _NOT_IN_OPTIONS}
    options = Options(**config.load(flags["config"]) | given)
    log = output.emit_step if flags["verbosity"] == "verbose" else None
    with closing(Progress(sys.stderr, log)) as progress:
        results = session.run(flags["targets"], options, write=write, progress=progress)

    reports = [result.report for result in results]
    view = output.View(
        command=command,
        format=flags["format"],
        verbosity=flags["verbosity"],
        is_audit=not flags["targets"],
        next_step=next_step.choose(command, flags, options, reports),
    )
    output.emit(view, results)
    return max((report.exit_code for report in reports), default=0)

"""What `check`, `repair` and `show` share: a session over the packages that the flags name."""

import sys
from contextlib import closing

from wheelfix.cli import config
from wheelfix.cli.grammar import Flags
from wheelfix.options import Options
from wheelfix.report import output
from wheelfix.report.progress import Progress
from wheelfix.run import session


def run_session(command: str, flags: Flags, *, write: bool) -> int:
    """Run the session, print its reports, and return the worst exit status."""
    targets = flags.pop("targets")
    output_format = flags.pop("format")
    settings = config.load(flags.pop("config"))
    options = Options(**settings | flags)
    with closing(Progress(sys.stderr)) as progress:
        results = session.run(targets, options, write=write, progress=progress)
    output.emit(command, output_format, results)
    return max((result.report.exit_code for result in results), default=0)

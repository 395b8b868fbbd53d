"""`wheelfix check`."""

from wheelfix.cli.grammar import Flags
from wheelfix.cli.packages import run_session


def run(flags: Flags) -> int:
    """Report what is wrong, and change nothing."""
    return run_session("check", flags, write=False)

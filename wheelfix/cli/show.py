"""`wheelfix show`."""

from wheelfix.cli.grammar import Flags
from wheelfix.cli.packages import run_session


def run(flags: Flags) -> int:
    """Report as `check` does, with how each need resolves."""
    return run_session("show", flags, write=False)

"""`wheelfix repair`."""

from wheelfix.cli.grammar import Flags
from wheelfix.cli.packages import run_session
from wheelfix.errors import UsageError

_BUNDLER_OPTIONS = ("plat", "only_plat", "strip", "require_archs")


def run(flags: Flags) -> int:
    """Mend each package, and write those that verify."""
    for name in _BUNDLER_OPTIONS:
        if flags.get(name) and not flags.get("bundle"):
            raise UsageError(f"--{name.replace('_', '-')} works only with --bundle")
    return run_session("repair", flags, write=True)

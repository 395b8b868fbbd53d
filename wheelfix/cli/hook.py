"""`wheelfix hook`."""

from wheelfix import hook
from wheelfix.cli.grammar import Flags
from wheelfix.report.terminal import printable


def run(flags: Flags) -> int:
    """Install or remove the pip hook, and say how it stands."""
    print(printable(hook.run(flags["action"], flags["targets"], flags.get("python"))))
    return 0

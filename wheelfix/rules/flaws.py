"""What the platform objects to in a binary, whatever lies around it."""

from collections.abc import Iterator

from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault, fixable


def check(resolution: Resolution) -> Iterator[Fault]:
    """Ask the platform about each binary."""
    for node, binary in resolution.binaries():
        for finding, edit in resolution.platform.flaws(node.name, binary):
            if edit is None:
                yield Fault(finding)
            else:
                yield fixable(finding, binary, edit)

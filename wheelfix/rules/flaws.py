"""What the platform objects to in a binary, whatever lies around it."""

from collections.abc import Iterator

from wheelfix.binary.model import Kind
from wheelfix.platforms.base import Flaw
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault, fixable


def check(resolution: Resolution) -> Iterator[Fault]:
    """Ask the platform about each binary, and about each load that Python would make."""
    platform = resolution.platform
    flaws: list[Flaw] = []
    for node, binary in resolution.binaries():
        flaws += platform.flaws(node.name, binary)
    for load in resolution.loads:
        if load.binary.kind is not Kind.EXECUTABLE:
            files = [(visit.node.name, visit.binary) for visit in load.visits]
            flaws += platform.flaws_when_opened(files)

    machine = resolution.surroundings.machine
    for binary, anywhere, edit in dict.fromkeys(flaws):
        finding = machine.host.judge(anywhere, binary) if machine else anywhere
        if finding is None:
            continue
        if edit is None:
            yield Fault(finding)
        else:
            yield fixable(finding, binary, edit)

"""What the platform objects to in a binary, whatever lies around it."""

from collections.abc import Iterator

from wheelfix.binary.model import Binary, Kind
from wheelfix.platforms.base import Flaw
from wheelfix.resolve.graph import Load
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
            flaws += platform.flaws_when_opened(_own_files(load))

    machine = resolution.surroundings.machine
    for binary, anywhere, edit in dict.fromkeys(flaws):
        finding = machine.host.judge(anywhere, binary) if machine else anywhere
        if finding is None:
            continue
        if edit is None:
            yield Fault(finding)
        else:
            yield fixable(finding, binary, edit)


def _own_files(load: Load) -> list[tuple[str, Binary]]:
    files = []
    for node in load.nodes:
        if binary := node.binary(load.arch):
            files.append((node.name, binary))
    return files

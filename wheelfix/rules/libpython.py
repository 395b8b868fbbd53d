"""libpython as a need: the wheel standards forbid it, and a statically linked Python has none."""

from wheelfix import paths
from wheelfix.binary.model import Edit, Kind
from wheelfix.codes import Code
from wheelfix.resolve.graph import Binding
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault, fixable


def droppable(resolution: Resolution, miss: Binding) -> Fault | None:
    """The fault, if the need is libpython and whatever loads the file supplies its symbols."""
    platform = resolution.platform
    need, binary = miss.need, miss.binary
    if not platform.is_libpython(miss.filename) or binary.kind is Kind.EXECUTABLE:
        return None
    if not platform.can_drop(binary, need) or _embeds_python(resolution, miss):
        return None
    message = f"It needs {need.name}, which a statically linked Python does not have."
    finding = Code.LINKS_LIBPYTHON.finding(
        "error", miss.requester.name, message, subjects=[miss.filename]
    )
    return fixable(finding, binary, Edit(drop=(need.name,)))


def kept(miss: Binding) -> Fault:
    """The warning for a need of libpython that has to stay."""
    finding = Code.LINKS_LIBPYTHON.finding(
        "warning",
        miss.requester.name,
        f"It needs {miss.need.name}, so it loads only where the loader finds that library.",
        "An extension module should not link to Python. If this embeds Python, pass --exclude.",
        subjects=[miss.filename],
    )
    return Fault(finding)


def _embeds_python(resolution: Resolution, miss: Binding) -> bool:
    """Whether only programs load the file, or a program gets its Python through it."""
    loads = resolution.loads_of[miss.requester]
    programs = [load.binary for load in loads if load.binary.kind is Kind.EXECUTABLE]
    for program in programs:
        filenames = (paths.basename(need.name) for need in program.needs)
        if not any(map(resolution.platform.is_libpython, filenames)):
            return True
    return len(programs) == len(loads)

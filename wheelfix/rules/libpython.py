"""libpython as a need: manylinux forbids it, and a statically linked Python has none."""

from wheelfix import paths
from wheelfix.binary.model import Edit, Format, Kind
from wheelfix.findings import Code, error, warning
from wheelfix.loader.graph import Binding, Load
from wheelfix.loader.scene import Scene
from wheelfix.loader.system import LIBPYTHON
from wheelfix.rules.problem import Problem, fixable


def droppable(scene: Scene, miss: Binding) -> Problem | None:
    """The interpreter that loads a library has already supplied Python's symbols."""
    need, binary = miss.need, miss.binary
    if not LIBPYTHON.fullmatch(paths.basename(need.name)) or binary.kind is Kind.EXECUTABLE:
        return None
    # Mach-O symbols bind to a library by its position, and ELF symbol versions by its name.
    if binary.format is Format.MACHO or need.versioned:
        return None
    loads = scene.loads_of[miss.requester]
    programs = [load for load in loads if load.binary.kind is Kind.EXECUTABLE]
    if len(programs) == len(loads) or not all(map(_links_python_itself, programs)):
        return None
    message = f"It needs {need.name}, which a statically linked Python does not have."
    problem = error(Code.LINKS_LIBPYTHON, miss.requester.name, message)
    return fixable(problem, binary, Edit(drop=(need.name,)))


def kept(miss: Binding) -> Problem:
    return Problem(
        warning(
            Code.LINKS_LIBPYTHON,
            miss.requester.name,
            f"It needs {miss.need.name}, so it loads only where the loader finds that library.",
            "An extension module should not link to Python. If this embeds Python, pass --exclude.",
        )
    )


def _links_python_itself(load: Load) -> bool:
    return any(LIBPYTHON.fullmatch(paths.basename(need.name)) for need in load.binary.needs)

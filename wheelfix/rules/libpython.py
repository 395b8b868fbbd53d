"""Dependencies on libpython, which an extension module should not have and an embedder needs."""

import re
from collections.abc import Iterator

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit, Kind
from wheelfix.codes import Code
from wheelfix.errors import MalformedBinaryError
from wheelfix.faults import Effect, Fault
from wheelfix.platforms import pythons
from wheelfix.resolve.graph import Binding, LoadStep, State
from wheelfix.resolve.resolution import Resolution, modules_of
from wheelfix.resolve.scope import library_in
from wheelfix.resolve.tree import Node, Origin

_STARTS_PYTHON = re.compile(r"Py_(Initialize|PreInitialize|(Bytes|Run|Frozen)?Main)")


def droppable(resolution: Resolution, miss: Binding) -> Fault | None:
    """The fault, if libpython is missed and whatever loads the file supplies its symbols."""
    platform = resolution.platform
    dependency, binary = miss.dependency, miss.binary
    if not platform.is_libpython(miss.filename):
        return None
    if not platform.can_drop(binary, dependency) or is_embedded(resolution, miss.requester):
        return None
    message = f"It needs {dependency.name}, which a statically linked Python does not have."
    fault = Fault(
        Code.LINKS_LIBPYTHON, Effect.FAILS, miss.requester.name, message, subjects=[miss.filename]
    )
    return fault.fixed_by(binary, Edit(drop=(dependency.name,)))


def kept(miss: Binding) -> Fault:
    """The warning for a dependency on libpython that has to stay."""
    return Fault(
        Code.LINKS_LIBPYTHON,
        Effect.MAY_FAIL,
        miss.requester.name,
        f"It needs {miss.dependency.name}, so it does not load on machines that lack that library.",
        "An extension module should not link to Python. If this embeds Python, pass --exclude.",
        subjects=[miss.filename],
    )


def check_versions(resolution: Resolution) -> Iterator[Fault]:
    """Find the modules that link to one version's libpython, where the tag promises others."""
    if not any(map(resolution.platform.python_of, resolution.contents.dependency_names)):
        return
    for node, name in modules_of(resolution).items():
        promised = pythons.versions_for(name, resolution.contents.metadata)
        for binding in resolution.load(node, node.binaries[0].arch).bindings:
            linked = resolution.platform.python_of(binding.filename)
            others = [pythons.spelt(each) for each in promised if linked and each != linked]
            if others and binding.state is State.SYSTEM:
                yield Fault(
                    Code.LINKS_LIBPYTHON,
                    Effect.FAILS,
                    binding.requester.name,
                    f"It needs {binding.filename}, but the tag also promises Python {others[0]}.",
                    "Link it to libpython3.so for the stable ABI, or tag the wheel for one Python.",
                    subjects=[binding.filename],
                )


def is_embedded(resolution: Resolution, node: Node) -> bool:
    """Say whether a process that has no Python yet may get it through this file.

    Being an extension module is no proof of the contrary. mod_wsgi is one, and Apache loads it too.
    """
    loads = resolution.loads_of[node]
    if all(load.binary.kind is Kind.EXECUTABLE for load in loads):
        return True
    steps: set[LoadStep] = set()
    for load in loads:
        if load.binary.kind is not Kind.EXECUTABLE:
            steps.update(load.steps)
        elif not _links_to_python(resolution, load.binary):
            return True
    return any(_may_start_python(resolution, step) for step in steps)


def _links_to_python(resolution: Resolution, program: Binary) -> bool:
    filenames = (paths.basename(dependency.name) for dependency in program.dependencies)
    return any(map(resolution.platform.is_libpython, filenames))


def _may_start_python(resolution: Resolution, step: LoadStep) -> bool:
    if step.node.origin is not Origin.PACKAGE:
        return False
    library = library_in(resolution, step.node, step.binary.arch)
    if library is None:
        return True
    try:
        names = [resolution.platform.plain_symbol(each.name) for each in library.symbols.imports]
    except MalformedBinaryError:
        return True
    return any(map(_STARTS_PYTHON.match, names))

"""Windows binaries that link to the DLL of another Python than the one that loads them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.platforms.base import ModuleName
from wheelfix.platforms.windows.libraries import interpreter_dlls, is_interpreter
from wheelfix.resolve.graph import Binding, Load
from wheelfix.resolve.resolution import Resolution

# What tells the builds of one file apart, as in `_core310`, `_core311` and `_core_d`.
_BUILD_IN_NAME = re.compile(r"\d+t?|_d$")


class _Python(NamedTuple):
    """An interpreter, or all those of one tag."""

    description: str
    dlls: set[str]
    is_many_versions: bool = False
    effect: Effect = Effect.FAILS  # of linking to another


def check(resolution: Resolution) -> Iterator[Fault]:
    """Yield a fault for each such binary, unless the package has a build for the right Python."""
    links = {load: _links_to_python(resolution, load) for load in resolution.loads}
    builds: dict[str, list[set[str]]] = {}
    for load, bindings in links.items():
        if bindings:
            names = {binding.filename.lower() for binding in bindings}
            builds.setdefault(_name_without_build(load), []).append(names)

    faults = []
    for load, bindings in links.items():
        for binding in bindings:
            for python in _pythons_that_load(resolution, load):
                if binding.filename.lower() in python.dlls:
                    continue
                if not _has_choice(python, builds[_name_without_build(load)]):
                    faults.append(_fault(load, binding, python))
                    break
    yield from dict.fromkeys(faults)


def _links_to_python(resolution: Resolution, load: Load) -> list[Binding]:
    """List the dependencies on a Python that neither the package nor the user provides."""
    bindings = []
    for binding in load.bindings:
        name = binding.filename
        if not is_interpreter(name) or paths.matches_any(name, resolution.options.exclude):
            continue
        # Python refuses a module that links to another Python, even if it finds that DLL.
        # But a package that also has a program may run its modules in a Python of its own.
        is_imported = load.binary.is_module and not _has_program(resolution)
        if is_imported or not resolution.tree.by_filename[name]:
            bindings.append(binding)
    return bindings


def _has_program(resolution: Resolution) -> bool:
    return any(load.binary.kind is Kind.EXECUTABLE for load in resolution.loads)


def _name_without_build(load: Load) -> str:
    return _BUILD_IN_NAME.sub("", load.root.filename.partition(".")[0])


def _has_choice(python: _Python, builds: list[set[str]]) -> bool:
    """Say whether the package can pick another of a file's builds, given the DLLs of each."""
    if any(names <= python.dlls for names in builds):
        return True
    return python.is_many_versions and any(names != builds[0] for names in builds)


def _pythons_that_load(resolution: Resolution, load: Load) -> Iterator[_Python]:
    """Yield what a module's suffix names, or else the environment's Python, or else the tags'."""
    machine = resolution.surroundings.machine
    module = resolution.platform.parse_module(load.root.filename)
    if module and (dlls := _dlls_of_suffix(module)):
        yield _Python(f"the Python that imports a {module.abi} module", dlls)
    elif machine:
        # Only its most specific suffix tells a free-threaded or a debug build.
        suffix = max(machine.host.interpreter.extension_suffixes, key=len)
        example = resolution.platform.parse_module(f"example{suffix}")
        if example and (dlls := _dlls_of_suffix(example)):
            yield _Python("this Python", dlls)
    else:
        for tag in sorted(resolution.contents.metadata.tags, key=str):
            if dlls := interpreter_dlls(tag.interpreter, tag.abi):
                # A tag such as py3-none is often used loosely, with the version stated elsewhere.
                is_loose = tag.interpreter.startswith("py")
                yield _Python(
                    f"a Python that installs {tag.interpreter}-{tag.abi} wheels",
                    dlls,
                    is_many_versions=is_loose or tag.abi.startswith("abi3"),
                    effect=Effect.MAY_FAIL if is_loose else Effect.FAILS,
                )


def _dlls_of_suffix(module: ModuleName) -> set[str] | None:
    dlls = interpreter_dlls("", module.abi)
    # A debug build adds `_d`, which may also be just the end of the module's name.
    if dlls and module.stem.endswith("_d"):
        dlls.update(interpreter_dlls("", f"{module.abi}d") or ())
    return dlls


def _fault(load: Load, binding: Binding, python: _Python) -> Fault:
    name = binding.filename
    effect = python.effect
    dlls = listing(sorted(python.dlls))
    message = f"It needs {name}, but {python.description} is only sure to have {dlls}."
    if load.binary.kind is Kind.EXECUTABLE:
        effect = Effect.MAY_FAIL  # a program is a process of its own, and searches PATH
    advice = "Build it for that Python, or correct the wheel's tag."
    file = binding.requester.name
    return Fault(Code.MISSING_LIBRARY, effect, file, message, advice, subjects=[name])

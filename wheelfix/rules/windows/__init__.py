"""Rules for Windows alone: DLLs that no directory leads to, and runtimes that users may lack."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency, Edit, Kind
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption, listing
from wheelfix.platforms.windows import Windows
from wheelfix.platforms.windows.libraries import redistributable_of
from wheelfix.resolve.graph import Binding, Load, State
from wheelfix.resolve.providers import distance
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin
from wheelfix.rules.windows import python_dll


def check(resolution: Resolution) -> Iterator[Fault]:
    """Find programs that depend on PATH, and shipped DLLs that are out of reach with no error."""
    if resolution.search.dll_directories is None:
        return
    for load in resolution.loads:
        if load.binary.kind is Kind.EXECUTABLE:
            yield from _program(load)
    for node, binary in resolution.binaries():
        for dependency in binary.delay_loaded:
            yield from _delayed(resolution, node, binary, dependency)
    yield from _passed_over(resolution)


def assumptions(resolution: Resolution) -> Iterator[Assumption]:
    """An assumption for each directory that serves a DLL, and that may not have been added."""
    served: dict[str, set[str]] = {}
    for step in resolution.steps:
        for binding in step.bindings:
            if binding.provider and binding.rpath and not binding.rpath.is_certain:
                served.setdefault(binding.provider.folder, set()).add(binding.provider.filename)
    for folder, filenames in sorted(served.items()):
        names = tuple(sorted(filenames))
        message = (
            f"Python adds {paths.display(folder)} as a DLL directory, or loads "
            f"{listing(names, most=3)} from there, before anything depends on that."
        )
        yield Assumption(kind="dll-directory", file="", message=message, subjects=names)


def _program(load: Load) -> Iterator[Fault]:
    by_folder: dict[str, list[str]] = {}
    for binding in load.bindings:
        if binding.provider and binding.provider.folder != load.root.folder:
            by_folder.setdefault(binding.provider.folder, []).append(binding.filename)
    # The package's Python may start it with another PATH, but users start a command themselves.
    effect: Effect = Effect.MAY_FAIL if load.root.scheme == "site" else Effect.FAILS
    for folder, filenames in by_folder.items():
        names = list(dict.fromkeys(filenames))
        message = (
            f"It needs {listing(names)}, and so runs only if {paths.display(folder)} is on PATH."
        )
        advice = "Put the program and its DLLs into one folder."
        code = Code.UNREACHABLE_LIBRARY
        yield Fault(code, effect, load.root.name, message, advice, subjects=names)


def _delayed(
    resolution: Resolution, node: Node, binary: Binary, dependency: Dependency
) -> Iterator[Fault]:
    shipped = _shipped(resolution, dependency.name, binary)
    if not shipped or resolution.platform.loader.is_system(dependency, binary):
        return
    if all(_may_have(resolution, load, shipped) for load in resolution.loads_of[node]):
        return
    provider = min(shipped, key=lambda each: distance(node, each))
    message = (
        f"It delay-loads {paths.display(provider.path)}, which Windows will not look for in its "
        "folder or in added DLL directories. The first call fails, unless its code loads the DLL."
    )
    fault = Fault(
        Code.UNREACHABLE_LIBRARY, Effect.MAY_FAIL, node.name, message, subjects=[dependency.name]
    )
    route = resolution.platform.route(node.folder, provider.folder)
    assert route is not None
    yield fault.fixed_by(binary, Edit(add=(route,), link=(provider.filename,)))


def _may_have(resolution: Resolution, load: Load, libraries: list[Node]) -> bool:
    """Whether one of the libraries may be in the process by the time that the load is done."""
    if not load.binary.is_module or any(each in load.nodes for each in libraries):
        return True
    search_path = resolution.search.search_path(load.root)
    preloaded = [*(path for path, _ in search_path.preloaded), *search_path.perhaps_preloaded]
    return any(each.path in preloaded for each in libraries)


def _passed_over(resolution: Resolution) -> Iterator[Fault]:
    """Warn of each shipped DLL that is out of reach, so that the system's is loaded instead."""
    platform = resolution.platform
    requesters: dict[Node, set[str]] = {}
    for binding in _left_to_system(resolution):
        # A runtime has a warning of its own, and no directory can win over a built-in DLL.
        if platform.is_runtime(binding.filename):
            continue
        if platform.loader.is_built_in(binding.dependency, binding.binary):
            continue
        if shipped := _shipped(resolution, binding.filename, binding.binary):
            nearest = min(shipped, key=partial(distance, binding.requester))
            requesters.setdefault(nearest, set()).add(paths.display(binding.requester.path))
    for copy, files in requesters.items():
        message = (
            f"No DLL directory leads to it from {listing(sorted(files), most=3)}, so Windows "
            f"loads the system's {copy.filename}, which may be another version."
        )
        # That is not repaired: it may load today, and the copy may be meant only as a fallback.
        advice = "Add its folder with os.add_dll_directory, or leave the file out."
        code = Code.SHADOWED_LIBRARY
        yield Fault(code, Effect.MAY_FAIL, copy.name, message, advice, subjects=[copy.filename])


def _shipped(resolution: Resolution, filename: str, requester: Binary) -> list[Node]:
    """List the package's own files of this name that the requester could be linked with."""
    shipped = []
    for candidate in resolution.tree.by_filename[filename]:
        if candidate.origin is Origin.PACKAGE and candidate.can_serve(requester):
            shipped.append(candidate)
    return shipped


def _left_to_system(resolution: Resolution) -> Iterator[Binding]:
    """Yield each binding that the system serves, unless its DLL is excluded."""
    excluded = resolution.options.exclude
    for step in resolution.steps:
        for binding in step.bindings:
            if binding.state is State.SYSTEM and not paths.matches_any(binding.filename, excluded):
                yield binding


def check_runtimes(resolution: Resolution) -> Iterator[Fault]:
    """Find the Pythons and the Visual C++ redistributables that users may not have."""
    if not isinstance(resolution.platform, Windows):
        return
    yield from python_dll.check(resolution)
    # On an installed package's machine, a runtime is either there or a missing library.
    if not resolution.surroundings.is_installed:
        yield from _redistributables(resolution)


def _redistributables(resolution: Resolution) -> Iterator[Fault]:
    """Warn once for each redistributable, since one installer settles all of its DLLs."""
    by_version: dict[str, dict[str, str]] = {}
    for binding in _left_to_system(resolution):
        name = binding.filename
        if resolution.platform.is_runtime(name):
            by_version.setdefault(redistributable_of(name), {})[paths.name_key(name)] = name
    for version, by_key in sorted(by_version.items()):
        names = [name for _, name in sorted(by_key.items())]
        if version.endswith("+"):
            source = "the Visual C++ redistributable, which a fresh install of Windows lacks"
        else:
            source = f"the Visual C++ {version} redistributable, which no later one replaces"
        message = f"It needs {listing(names)} from {source}."
        advice = "Tell users to install the redistributable, or pass --bundle to ship a copy."
        fault = Fault(Code.MISSING_RUNTIME, Effect.MAY_FAIL, "", message, advice, subjects=names)
        yield replace(fault, is_external=True)

"""Needs that Windows looks for as it does for any program, heedless of what Python has added."""

from collections.abc import Iterator

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit, Kind, Need
from wheelfix.codes import Code
from wheelfix.findings import Severity, listing
from wheelfix.resolve.graph import Load
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin
from wheelfix.rules.fault import Fault, fixable
from wheelfix.rules.providers import distance


def check(resolution: Resolution) -> Iterator[Fault]:
    """Programs that rest on PATH, and shipped libraries that are delay-loaded and out of reach."""
    if resolution.search.dll_routes is None:
        return
    for load in resolution.loads:
        if load.binary.kind is Kind.EXECUTABLE:
            yield from _program(load)
    for node, binary in resolution.binaries():
        for need in binary.delayed_needs:
            yield from _delayed(resolution, node, binary, need)


def _program(load: Load) -> Iterator[Fault]:
    by_folder: dict[str, list[str]] = {}
    for binding in load.bindings:
        if binding.provider and binding.provider.folder != load.root.folder:
            by_folder.setdefault(binding.provider.folder, []).append(binding.filename)
    # The package's Python may start it with another PATH, but users start a command themselves.
    severity: Severity = "warning" if load.root.scheme == "site" else "error"
    for folder, filenames in by_folder.items():
        names = list(dict.fromkeys(filenames))
        message = (
            f"It needs {listing(names)}, and so runs only if {paths.display(folder)} is on PATH."
        )
        advice = "Put the program and its DLLs into one folder."
        code = Code.UNREACHABLE_LIBRARY
        yield Fault(code.finding(severity, load.root.name, message, advice, subjects=names))


def _delayed(resolution: Resolution, node: Node, binary: Binary, need: Need) -> Iterator[Fault]:
    shipped = []
    for candidate in resolution.tree.by_filename[need.name]:
        if candidate.origin is Origin.PACKAGE and candidate.can_serve(binary):
            shipped.append(candidate)
    if not shipped or resolution.platform.loader.is_system(need, binary):
        return
    if all(_may_have(resolution, load, shipped) for load in resolution.loads_of[node]):
        return
    provider = min(shipped, key=lambda each: distance(node, each))
    message = (
        f"It delay-loads {paths.display(provider.path)}, and Windows looks for that neither "
        "beside it nor in added folders. Unless its own code sees to it, the first call fails."
    )
    finding = Code.UNREACHABLE_LIBRARY.finding("warning", node.name, message, subjects=[need.name])
    route = resolution.platform.route(node.folder, provider.folder)
    assert route is not None
    yield fixable(finding, binary, Edit(add=(route,), link=(provider.filename,)))


def _may_have(resolution: Resolution, load: Load, libraries: list[Node]) -> bool:
    """Whether one of the libraries may be in the process by the time that the load is done."""
    if not load.binary.is_module or any(each in load.nodes for each in libraries):
        return True
    assert resolution.search.dll_routes is not None
    routes = resolution.search.dll_routes.before(load.root, resolution.tree)
    return not routes.is_complete or any(each in routes.preloaded for each in libraries)

"""Symbols that a shipped library defines, though the file that uses them does not need it."""

from collections.abc import Sequence

from wheelfix import paths
from wheelfix.binary.model import Edit, Kind
from wheelfix.binary.symbols import Import
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.resolve.graph import Load
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import Library, Scope, library_in
from wheelfix.rules import symbol_causes
from wheelfix.rules.fault import Fault, fixable


def explain(
    resolution: Resolution, load: Load, scope: Scope, user: Library, undefined: Sequence[Import]
) -> tuple[list[Fault], list[Import]]:
    """The faults for those undefined symbols that the package defines, and the other symbols."""
    outsiders = _outside(scope, resolution, load.arch)
    loader = resolution.platform.loader
    by_definers: dict[tuple[Library, ...], list[Import]] = {}
    rest = []
    for symbol in undefined:
        definers = []
        if not symbol.library:
            definers = [
                each for each in outsiders if loader.find_definer(symbol, [], [each.symbols])
            ]
        if not definers:
            rest.append(symbol)
        elif not any(each.binary.kind is Kind.EXECUTABLE for each in definers):
            # Otherwise it is a plugin, which that program loads.
            by_definers.setdefault(_without_copies(definers), []).append(symbol)

    faults = []
    for definers_of_group, symbols in by_definers.items():
        faults.append(_fault(resolution, load, user, definers_of_group, symbols))
    return faults, rest


def _outside(scope: Scope, resolution: Resolution, arch: str) -> list[Library]:
    """The package's binaries that are not in the scope, and are no other build of one that is."""
    loaded = {library.node for library in scope.libraries}
    names = {library.binary.soname for library in scope.libraries if not library.binary.is_module}
    outsiders = []
    for node in resolution.native:
        library = library_in(resolution, node, arch)
        if library and node not in loaded and library.binary.soname not in names - {""}:
            outsiders.append(library)
    return outsiders


def _without_copies(libraries: Sequence[Library]) -> tuple[Library, ...]:
    """Of identical files, the one that lies under the name that it gives itself."""

    def is_misnamed(library: Library) -> bool:
        return library.node.filename != paths.basename(library.binary.soname)

    kept: list[Library] = []
    for library in sorted(libraries, key=is_misnamed):
        if not any(library.node.is_same_as(other.node) for other in kept):
            kept.append(library)
    return tuple(kept)


def _fault(
    resolution: Resolution,
    load: Load,
    user: Library,
    definers: Sequence[Library],
    symbols: Sequence[Import],
) -> Fault:
    places = listing([paths.display(each.node.path) for each in definers])
    message = (
        f"It uses {symbol_causes.describe(resolution.platform, symbols)} from {places}, and is "
        "not linked to that."
    )
    subjects = [*(each.node.filename for each in definers), *(symbol.name for symbol in symbols)]
    finding = Code.UNDERLINKED.finding(
        symbol_causes.severity_in(load), user.node.name, message, subjects=subjects
    )
    if len(definers) > 1:
        return Fault(finding).left_alone("Link it to the right one of them.")
    (definer,) = definers
    if definer.binary.is_module or definer.binary.kind is not Kind.LIBRARY:
        return Fault(finding).left_alone(
            "Move what they share into a library, and link both to it."
        )
    if edit := _link(resolution, user, definer):
        return fixable(finding, user.binary, edit)
    return Fault(finding).left_alone("Move both files into one folder, and link them.")


def _link(resolution: Resolution, user: Library, definer: Library) -> Edit | None:
    platform = resolution.platform
    start, wanted = user.node, definer.node
    rpath = platform.route(start.folder, wanted.folder)
    if rpath is None or start.scheme != wanted.scheme:
        return None
    if name := platform.need_by_path(start.folder, wanted.path):
        return Edit(link=(name,))
    edit = Edit(link=(platform.need_through_rpaths(wanted.filename),))
    if wanted.folder in resolution.rpath_folders(start, user.binary).values():
        return edit
    return edit | Edit(add=(rpath,))

"""The resolve step: lay a package out among its siblings, and load each entry point."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wheelfix import paths
from wheelfix.binary.model import BinaryId, Edit, Kind
from wheelfix.options import Options
from wheelfix.package.base import File
from wheelfix.package.contents import Contents
from wheelfix.platforms.base import Platform
from wheelfix.resolve.assumptions import Assumptions
from wheelfix.resolve.entry_points import load_entry_points
from wheelfix.resolve.graph import Load
from wheelfix.resolve.python import PackagePython
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.search import Search
from wheelfix.resolve.surroundings import Surroundings
from wheelfix.resolve.tree import Node, Origin, Tree

Edits = Mapping[BinaryId, Edit]


def resolve(
    contents: Contents, surroundings: Surroundings, platform: Platform, options: Options
) -> Resolution:
    """Bind every need."""
    return _resolve(contents, surroundings, platform, options, PackagePython(contents), {})


def after_edits(before: Resolution, edits: Edits) -> Resolution:
    """The same package as it would resolve once these edits were made."""
    return _resolve(
        before.contents, before.surroundings, before.platform, before.options, before.python, edits
    )


def _resolve(
    contents: Contents,
    surroundings: Surroundings,
    platform: Platform,
    options: Options,
    python: PackagePython,
    edits: Edits,
) -> Resolution:
    own = [_own_node(file, contents, platform, edits) for file in contents.loader_files]
    native = [node for node in own if node.binaries]
    seen = [*own, *surroundings.nodes]
    archs = _archs_to_load(native, platform)
    known_folders = contents.folders | surroundings.folders
    dll_routes = None
    if platform.routes_in_python:
        from wheelfix.resolve.dll_routes import DllRoutes

        dll_routes = DllRoutes(contents, python, surroundings.folders, edits)

    def resolved_with(assumed: Sequence[Node]) -> Resolution:
        tree = Tree([*seen, *assumed], known_folders)
        search = Search(tree, platform.loader, options.exclude, dll_routes, surroundings.machine)
        loads: list[Load] = []
        for arch in archs:
            loads += load_entry_points(native, arch, search)
        return Resolution(
            contents=contents,
            surroundings=surroundings,
            platform=platform,
            options=options,
            edits=edits,
            native=native,
            python=python,
            search=search,
            loads=loads,
        )

    unprovided = _needed_from_siblings(native, platform, options) - _library_names(seen)
    unprovided -= surroundings.elsewhere.keys() | surroundings.never_assumed
    assumptions = Assumptions(native, contents.metadata, platform, known_folders, dll_routes)
    assumed = [*assumptions.for_names(unprovided), *assumptions.for_paths()]
    resolution = resolved_with(assumed)

    unprovided -= _library_names(assumed)
    if more := list(assumptions.for_inherited(unprovided, resolution.loads)):
        return resolved_with(assumed + more)
    return resolution


def _own_node(file: File, contents: Contents, platform: Platform, edits: Edits) -> Node:
    binaries = []
    for binary in contents.binaries.get(file.name, ()):
        if edit := edits.get(BinaryId(file.name, binary.arch)):
            binary = binary.edited(edit)
        if forwarded := contents.forwarded_needs.get(file.name):
            binary = replace(binary, needs=tuple(dict.fromkeys([*binary.needs, *forwarded])))
        binaries.append(binary)
    linkable_as = None
    if file.name not in contents.malformed:
        linkable_as = frozenset(each.machine for each in binaries if each.kind is Kind.LIBRARY)
    if not any(map(platform.runs, binaries)):
        binaries = []
    return Node(
        path=file.path,
        origin=Origin.PACKAGE,
        name=file.name,
        scheme=file.scheme,
        hash=file.hash,
        binaries=tuple(binaries),
        linkable_as=linkable_as,
    )


def _archs_to_load(native: Sequence[Node], platform: Platform) -> list[str]:
    """Those that the tags promise, and any variant of them that the package has code for."""
    archs: set[str] = set()
    for node in native:
        archs.update(binary.arch for binary in filter(platform.runs, node.binaries))
    return sorted(archs)


def _library_names(nodes: Sequence[Node]) -> set[str]:
    return {paths.name_key(node.filename) for node in nodes if node.linkable_as != frozenset()}


def _needed_from_siblings(native: Sequence[Node], platform: Platform, options: Options) -> set[str]:
    """The needed file names that neither the system, the interpreter nor the user provides."""
    names = set()
    for node in native:
        for binary in node.binaries:
            for need in binary.needs:
                if not platform.loader.is_system(need, binary):
                    names.add(paths.name_key(paths.basename(need.name)))
    wanted = set()
    for name in names:
        is_provided = platform.system_name(name) or platform.is_libpython(name)
        if not is_provided and not paths.matches_any(name, options.exclude):
            wanted.add(name)
    return wanted

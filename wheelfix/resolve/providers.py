"""Choosing the file that should answer a dependency which the loader did not find."""

from collections.abc import Sequence
from typing import NamedTuple

from wheelfix import paths
from wheelfix.platforms.rpaths import is_build_path
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Attempt, Binding, Rpath
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin


class Choice(NamedTuple):
    """The file to connect a dependency to."""

    nodes: list[Node]  # several only if they tie, or if each is an assumption
    is_tie: bool = False


def by_filename(resolution: Resolution, miss: Binding) -> Choice | None:
    """Choose a file with the name that the dependency asks for.

    The package's own files come first, then a sibling's that was seen, then one that is assumed.
    """
    candidates = _usable(resolution.tree.by_filename[miss.filename], miss)
    if len(candidates) > 1:
        # A file that is already loaded beside the requester has to stay the one with that name.
        candidates = _loaded_beside(resolution, miss.requester, candidates) or candidates
    if own := _with_origin(Origin.PACKAGE, candidates):
        return _nearest(own, miss)
    # A path that can be real on the user's machine says which library its author meant.
    if _is_real_for_users(miss.dependency.name):
        return None
    if seen := _likeliest_siblings(resolution, miss, _with_origin(Origin.SIBLING, candidates)):
        return _nearest(seen, miss)
    if assumed := _with_origin(Origin.ASSUMED, candidates):
        return Choice(assumed)
    return None


def by_soname(resolution: Resolution, miss: Binding) -> Choice | None:
    """Choose a file of the package whose soname is the dependency's name.

    For example, `libz.so.1.3` serves `libz.so.1`. It may be a private copy, so this is tried last.
    """
    candidates = _usable(resolution.tree.by_soname[miss.filename], miss)
    if not candidates or _system_path_names_it(miss):
        return None
    # Of identical files, take the one that others load already, or else the most specific name.
    needed = resolution.contents.dependency_names
    candidates.sort(key=lambda node: (node.filename not in needed, -len(node.filename)))
    return _nearest(candidates, miss)


def by_bundled_name(resolution: Resolution, miss: Binding) -> Choice | None:
    """Choose the package's copy of the library, which a bundler has renamed.

    A bundler that misses one of the files that need `libtbb.so.12` leaves it asking for that name,
    while the wheel has `libtbb-0d8fc6d2.so.12.2`.
    """
    if resolution.platform.routes_in_python or _system_path_names_it(miss):
        return None
    copies = []
    for node in resolution.native:
        original = paths.without_hash(node.filename)
        is_a_release = ".so." in miss.filename and original.startswith(f"{miss.filename}.")
        if original != node.filename and (original == miss.filename or is_a_release):
            copies.append(node)
    candidates = _usable(copies, miss)
    return _nearest(candidates, miss) if candidates else None


def system_places(resolution: Resolution, miss: Binding) -> list[str]:
    """The places outside the package where a user's machine might have this library."""
    folders = []
    for attempt in miss.attempts:
        if _may_serve_users(resolution, miss, attempt):
            folders.append(paths.folder_of(attempt.place))
    return list(dict.fromkeys(folders))


def distance(requester: Node, provider: Node) -> tuple[int, int]:
    """Count the folders up, and then those down, on the way from one file to another.

    The way up weighs more, so that `cuda/bin/tool` prefers `cuda/lib/x/libz.so` to `libz.so`.
    """
    ups, downs = paths.steps(requester.folder, provider.folder)
    return ups, len(downs)


def _usable(nodes: Sequence[Node], miss: Binding) -> list[Node]:
    usable = []
    for node in nodes:
        is_other = node is not miss.requester and node.origin is not Origin.HOST
        if is_other and node.can_serve(miss.binary):
            usable.append(node)
    return usable


def _with_origin(origin: Origin, nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if node.origin is origin]


def _loaded_beside(resolution: Resolution, requester: Node, nodes: Sequence[Node]) -> list[Node]:
    beside: set[Node] = set()
    for load in resolution.loads_of[requester]:
        beside.update(load.nodes)
    return [node for node in nodes if node in beside]


def _likeliest_siblings(resolution: Resolution, miss: Binding, seen: Sequence[Node]) -> list[Node]:
    if not seen:
        return []
    pointed_at = siblings.pointed_at(
        resolution.platform, miss.requester, miss.binary, miss.dependency
    )
    requires = resolution.contents.metadata.requires
    signs_best_first = (
        lambda node: node.folder in pointed_at,
        lambda node: siblings.is_declared(node.path, requires),
        lambda node: siblings.is_well_known(node.path),
        lambda node: not siblings.is_private(node) and not _system_path_names_it(miss),
    )
    for sign in signs_best_first:
        if nodes := list(filter(sign, seen)):
            return nodes
    return []


def _nearest(nodes: Sequence[Node], miss: Binding) -> Choice:
    def rank(node: Node) -> tuple[bool, tuple[int, int]]:
        return node.scheme != miss.requester.scheme, distance(miss.requester, node)

    best = min(map(rank, nodes))
    first, *others = (node for node in nodes if rank(node) == best)
    if all(map(first.is_same_as, others)):
        return Choice([first])
    return Choice([first, *others], is_tie=True)


def _may_serve_users(resolution: Resolution, miss: Binding, attempt: Attempt) -> bool:
    text = attempt.rpath.text if attempt.rpath else miss.dependency.name
    if resolution.platform.loader.is_sealed(attempt.path):
        return False
    if is_build_path(text):
        if attempt.rpath and _is_requested(resolution, miss, attempt.rpath):
            return True
        return paths.matches_any(text, resolution.options.keep_rpath)
    if not attempt.is_known:
        return text.startswith("/") or resolution.platform.loader.depends_on_machine(text)
    is_in_prefix_lib = paths.folder_of(paths.normalise(attempt.path)) == "lib"
    return text.startswith("/") or is_in_prefix_lib


def _is_requested(resolution: Resolution, miss: Binding, rpath: Rpath) -> bool:
    owners = [rpath.owner or load.root for load in resolution.loads_of[miss.requester]]
    return any(rpath.text in resolution.requested_rpaths(owner) for owner in owners)


def _is_real_for_users(path: str) -> bool:
    return path.startswith("/") and not is_build_path(path)


def _system_path_names_it(miss: Binding) -> bool:
    """Whether an rpath such as /opt/homebrew/opt/libomp/lib says where libomp should come from."""
    stem = paths.library_stem(miss.dependency.name)
    for attempt in miss.attempts:
        if attempt.rpath and _is_real_for_users(attempt.rpath.text):
            folders = attempt.rpath.text.split("/")
            if stem in folders or f"lib{stem}" in folders:
                return True
    return False

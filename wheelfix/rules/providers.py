"""Choosing the file that should answer a need which the loader did not find."""

from collections.abc import Sequence
from typing import NamedTuple

from wheelfix import paths
from wheelfix.loader import siblings, system, tokens
from wheelfix.loader.graph import Attempt, Binding
from wheelfix.loader.scene import Scene
from wheelfix.loader.tree import Node, Origin


class Choice(NamedTuple):
    nodes: list[Node]  # several only if they tie, or if each is an assumption
    is_tie: bool = False


def by_filename(scene: Scene, miss: Binding) -> Choice | None:
    """A file with the very name: ours first, then a sibling's."""
    name = paths.basename(miss.need.name)
    usable = _usable(scene.tree.by_filename[name], miss)
    # A file that is already loaded beside the requester has to stay the one with that name.
    if len(usable) > 1:
        beside = {node for load in scene.loads_of[miss.requester] for node in load.nodes()}
        usable = [node for node in usable if node in beside] or usable
    if own := [node for node in usable if node.origin is Origin.PACKAGE]:
        return _nearest(own, miss)
    # A path that can be real on the user's machine says which library its author meant.
    if miss.need.name.startswith("/") and not system.is_build_path(miss.need.name):
        return None
    if seen := _likeliest_siblings(scene, miss, usable):
        return _nearest(seen, miss)
    assumed = [node for node in usable if node.origin is Origin.ASSUMED]
    return Choice(assumed) if assumed else None


def _likeliest_siblings(scene: Scene, miss: Binding, nodes: Sequence[Node]) -> list[Node]:
    seen = [node for node in nodes if node.origin is Origin.SIBLING]
    pointed_at = siblings.pointed_at(miss.requester, miss.binary, miss.need)
    requires = scene.contents.metadata.requires
    strangers = [] if _system_path_names_it(miss) else seen
    return (
        [node for node in seen if node.folder in pointed_at]
        or [node for node in seen if siblings.is_declared(node.path, requires)]
        or [node for node in seen if siblings.is_well_known(node.path)]
        or [node for node in strangers if not siblings.is_private(node)]
    )


def by_soname(scene: Scene, miss: Binding) -> Choice | None:
    """One of our files that answers to the name. It may be a private copy, so it ranks last."""
    usable = _usable(scene.tree.by_soname[paths.basename(miss.need.name)], miss)
    if not usable or _system_path_names_it(miss):
        return None
    # Of identical files, take the one that others load already, or else the most specific name.
    needed = scene.contents.needed_names
    usable.sort(key=lambda node: (node.filename not in needed, -len(node.filename)))
    return _nearest(usable, miss)


def system_places(scene: Scene, miss: Binding) -> list[str]:
    """The places outside the package where a user's machine might have this library."""

    def may_serve(attempt: Attempt) -> bool:
        text = attempt.entry.text if attempt.entry else miss.need.name
        if system.is_build_path(text):
            owner = attempt.entry and attempt.entry.owner
            is_asked_for = owner and text in scene.requested(owner, miss.binary)
            return bool(is_asked_for) or system.matches_any(text, scene.options.keep_rpath)
        is_prefix_lib = paths.folder_of(paths.normalise(attempt.path)) == "lib"
        is_unknown = not attempt.is_known and tokens.depends_on_machine(text, miss.binary.format)
        return text.startswith("/") or is_prefix_lib or is_unknown

    folders = (paths.folder_of(attempt.place) for attempt in miss.attempts if may_serve(attempt))
    return list(dict.fromkeys(folders))


def distance(requester: Node, provider: Node) -> tuple[int, int]:
    """Folders up, then folders down: so each of two parallel trees keeps to itself."""
    ups, downs = paths.steps(requester.folder, provider.folder)
    return ups, len(downs)


def _usable(nodes: Sequence[Node], miss: Binding) -> list[Node]:
    return [
        node
        for node in nodes
        if node is not miss.requester
        and node.origin is not Origin.HOST
        and node.can_serve(miss.binary)
    ]


def _nearest(nodes: Sequence[Node], miss: Binding) -> Choice:
    def rank(node: Node) -> tuple[bool, tuple[int, int]]:
        return node.scheme != miss.requester.scheme, distance(miss.requester, node)

    best = min(map(rank, nodes))
    first, *others = (node for node in nodes if rank(node) == best)
    if all(first.is_same_as(other) for other in others):
        return Choice([first])
    return Choice([first, *others], is_tie=True)


def _system_path_names_it(miss: Binding) -> bool:
    """An entry such as /opt/homebrew/opt/libomp/lib says where its author wants libomp from."""
    stem = paths.library_stem(miss.need.name)
    entries = (attempt.entry.text for attempt in miss.attempts if attempt.entry)
    return any(
        text.startswith("/")
        and not system.is_build_path(text)
        and {stem, f"lib{stem}"} & set(text.split("/"))
        for text in entries
    )

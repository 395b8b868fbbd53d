"""Libraries that open others by name, which no list of needs shows and so no bundler copies."""

from collections.abc import Iterator

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.resolve import known_libraries
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node
from wheelfix.rules.fault import Fault, fixable
from wheelfix.rules.providers import distance


def check(resolution: Resolution) -> Iterator[Fault]:
    """A warning for each that cannot reach its companion, with a route if that is seen."""
    for node, binary in resolution.binaries():
        names = opened_by(resolution, node)
        if names and not any(paths.matches_any(name, resolution.options.exclude) for name in names):
            yield from _check_opener(resolution, node, binary, names)


def opened_by(resolution: Resolution, node: Node) -> list[str]:
    """The files of which a library has to find one at run time."""
    return known_libraries.companions_of(resolution.platform.bundler.original_name(node.filename))


def _check_opener(
    resolution: Resolution, node: Node, binary: Binary, names: list[str]
) -> Iterator[Fault]:
    seen: list[Node] = []
    for name in names:
        seen += resolution.tree.by_filename[name]
        seen += resolution.surroundings.lookup(name)
    searched = {node.folder, *resolution.rpath_folders(node, binary).values()}
    if any(companion.folder in searched for companion in seen):
        return

    def fault(message: str, advice: str = "") -> Fault:
        code = Code.MISSING_COMPANION
        return Fault(code.finding("warning", node.name, message, advice, subjects=names))

    for companion in sorted(seen, key=lambda each: distance(node, each)):
        rpath = resolution.platform.route(node.folder, companion.folder)
        if rpath and companion.scheme == node.scheme and companion.can_serve(binary):
            message = (
                f"It opens {companion.filename} when first used, and has no route to it in "
                f"{paths.display(companion.folder)}."
            )
            yield fixable(fault(message).finding, binary, Edit(add=(rpath,)))
            return
    wanted = names[0] if len(names) == 1 else f"one of {listing(names)}"
    yield fault(
        f"It opens {wanted} when first used, which was not shipped with it.",
        "Ship that beside it, or take both from the package that has them.",
    )

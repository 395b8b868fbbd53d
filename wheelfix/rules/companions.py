"""Libraries that open another one while they run, as MKL opens its kernels."""

from collections.abc import Iterator

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.resolve import layouts
from wheelfix.resolve.providers import distance
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node


def check(resolution: Resolution) -> Iterator[Fault]:
    """Warn of each library that cannot reach its companion, with a route if that is seen."""
    for node, binary in resolution.binaries():
        names = opened_by(resolution, node)
        if names and not any(paths.matches_any(name, resolution.options.exclude) for name in names):
            yield from _check_opener(resolution, node, binary, names)


def opened_by(resolution: Resolution, node: Node) -> list[str]:
    """The files of which a library has to find one at run time."""
    return layouts.companions_of(paths.without_hash(node.filename))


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
        return Fault(code, Effect.MAY_FAIL, node.name, message, advice, subjects=names)

    for companion in sorted(seen, key=lambda each: distance(node, each)):
        rpath = resolution.platform.route(node.folder, companion.folder)
        if rpath and companion.scheme == node.scheme and companion.can_serve(binary):
            message = (
                f"It opens {companion.filename} when first used, and has no rpath to "
                f"{paths.display(companion.folder)}."
            )
            yield fault(message).fixed_by(binary, Edit(add=(rpath,)))
            return
    wanted = names[0] if len(names) == 1 else f"one of {listing(names)}"
    yield fault(
        f"It opens {wanted} when first used, but that is not shipped with it.",
        "Ship both in one folder, or take both from the package that provides them.",
    )

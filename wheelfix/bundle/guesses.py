"""Keeping guesses out of a bundled wheel, whose tag promises that nothing is missing.

An rpath into another package is taken as a sign that every missing library lies there. That is good
enough for a warning, but not for leaving a library out.
"""

from collections.abc import Iterable
from dataclasses import replace

from wheelfix.bundle import build_machine
from wheelfix.options import Options
from wheelfix.package.contents import Contents
from wheelfix.platforms.base import Platform
from wheelfix.resolve import siblings
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.resolver import resolve
from wheelfix.resolve.surroundings import Surroundings
from wheelfix.resolve.tree import Node, Origin


def made_for(contents: Contents, surroundings: Surroundings, platform: Platform) -> dict[str, str]:
    """The file names that would be guessed at, each with its path on this machine or none."""
    resolution = resolve(contents, surroundings, platform, Options())
    guessed: dict[str, str] = {}
    for load in resolution.loads:
        for binding in load.bindings:
            if _is_guessed(resolution, binding.filename):
                guessed.setdefault(binding.filename, "")
                request = build_machine.direct_request(platform, load, binding)
                if found := build_machine.find(platform, request):
                    guessed[binding.filename] = str(found[0].path)
    return guessed


def ruled_out(filenames: Iterable[str], surroundings: Surroundings) -> Surroundings:
    """The surroundings in which no sibling is assumed to have these libraries."""
    # A name that some known file has is never guessed at. No route leads to these files.
    nodes = [Node(path=f"<not a sibling>/{name}", origin=Origin.HOST) for name in filenames]
    return replace(surroundings, nodes=[*surroundings.nodes, *nodes])


def is_guess(resolution: Resolution, node: Node) -> bool:
    """Whether a file was assumed, on evidence that falls short of certain."""
    requires = resolution.contents.metadata.requires
    return node.origin is Origin.ASSUMED and not siblings.is_plausible(node.path, requires)


def _is_guessed(resolution: Resolution, filename: str) -> bool:
    nodes = resolution.tree.by_filename[filename]
    return bool(nodes) and all(is_guess(resolution, node) for node in nodes)

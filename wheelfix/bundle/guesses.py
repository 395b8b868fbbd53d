"""Keeping guesses out of a bundled wheel, whose tag promises that nothing is missing.

An rpath into another package is taken as a sign that every missing library lies there. That is good
enough for a warning, but not for leaving a library out.
"""

from wheelfix import paths
from wheelfix.bundle import build_machine
from wheelfix.bundle.bundlers import BUNDLERS
from wheelfix.errors import RepairError
from wheelfix.options import Options
from wheelfix.package.contents import Contents
from wheelfix.platforms.base import Platform
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Binding
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.resolver import resolve
from wheelfix.resolve.surroundings import Surroundings
from wheelfix.resolve.tree import Origin


def made_for(contents: Contents, surroundings: Surroundings, platform: Platform) -> dict[str, str]:
    """Return the libraries that `check` would only guess to be a sibling's.

    Each file name maps to the library's path on this machine, or to an empty string.
    """
    if platform.bundler is None:
        return {}  # the bundle step refuses the wheel
    resolution = resolve(contents, surroundings, platform, Options())
    guessed: dict[str, str] = {}
    for load in resolution.loads:
        for binding in load.bindings:
            if _is_guessed(resolution, binding):
                key = paths.name_key(binding.filename)
                guessed.setdefault(key, "")
                request = build_machine.direct_request(platform, load, binding)
                if found := build_machine.find(BUNDLERS[platform.bundler], request):
                    guessed[key] = str(found[0].path)
    return guessed


def check_none_left(resolution: Resolution) -> None:
    """Raise `RepairError` if a dependency is only a guess, which a new rpath can bring about."""
    for load in resolution.loads:
        for binding in load.bindings:
            if _is_guessed(resolution, binding):
                raise RepairError(
                    f"wheelfix cannot confirm that another package has {binding.filename}",
                    "Pass that package's wheel with --with, or the library's name with --exclude.",
                )


def _is_guessed(resolution: Resolution, binding: Binding) -> bool:
    """Say whether every file for a dependency is assumed, on evidence that is not certain."""
    nodes = resolution.tree.by_filename[binding.filename]
    requires = resolution.contents.metadata.requires
    # If a dependency spells out its folder, the only doubt is whether users have the package.
    is_spelt = siblings.names_its_folder(resolution.platform, binding.dependency)
    if is_spelt and binding.provider and siblings.is_declared(binding.provider.path, requires):
        return False
    for node in nodes:
        if node.origin is not Origin.ASSUMED or siblings.is_plausible(node.path, requires):
            return False
    return bool(nodes)

"""All that differs between operating systems, and which wheel tags can be installed together."""

import functools
from collections.abc import Collection, Iterable

from packaging.tags import Tag, compatible_tags, cpython_tags

from wheelfix.package.metadata import Metadata
from wheelfix.platforms.android import Android
from wheelfix.platforms.base import Platform, Shipped
from wheelfix.platforms.ios import IOS
from wheelfix.platforms.linux import Linux
from wheelfix.platforms.macos import MacOS
from wheelfix.platforms.pyodide import Pyodide
from wheelfix.platforms.pythons import interpreter_tag, version_of
from wheelfix.platforms.windows import Windows

_PLATFORMS: tuple[type[Platform], ...] = (MacOS, Linux, Windows, Android, IOS, Pyodide)

_FOR_MANY_VERSIONS = ("none", "abi3", "abi3t")


def platform_of(platform_tags: Collection[str], shipped: Shipped | None = None) -> Platform | None:
    """Return the platform that tags such as `win_amd64` promise, if there is a model of it.

    What a package has `shipped` settles what its tags leave open.
    """
    for candidate in _PLATFORMS:
        if platform := candidate.from_tags(platform_tags, shipped or Shipped({})):
            return platform
    return None


def can_be_siblings(package: Metadata, other: Metadata) -> bool:
    """Say whether the other wheel could be installed beside the package."""
    return other.name != package.name and _share_environment(package.tags, other.tags)


def share_machine(package: Metadata, other: Metadata) -> bool:
    """Say whether one machine could run both, with whichever Pythons."""
    for ours in package.platform_tags:
        if any(_share_machine(ours, theirs) for theirs in other.platform_tags):
            return True
    return False


@functools.cache
def _share_environment(ours: frozenset[Tag], theirs: frozenset[Tag]) -> bool:
    for our in ours:
        for their in theirs:
            if _share_interpreter(our, their) and _share_machine(our.platform, their.platform):
                return True
    return False


def installable_on(version: tuple[int, int], abi: str | None, platforms: Iterable[str]) -> set[Tag]:
    """Return the tags that a Python can install. `abi` is CPython's, and None for any other."""
    platforms = list(platforms)
    if abi is None:
        return set(compatible_tags(version, None, platforms))
    interpreter = interpreter_tag(version)
    return {
        *cpython_tags(version, [abi], platforms),
        *compatible_tags(version, interpreter, platforms),
    }


def _share_interpreter(one: Tag, other: Tag) -> bool:
    for tag, candidate in ((one, other), (other, one)):
        if version := version_of(tag.abi):
            return candidate in installable_on(version, tag.abi, [candidate.platform])
    abis = {one.abi, other.abi}.difference(_FOR_MANY_VERSIONS)
    return len(abis) < 2


def _share_machine(our_tag: str, their_tag: str) -> bool:
    if their_tag == "any":
        return True
    ours, theirs = platform_of([our_tag]), platform_of([their_tag])
    return ours is not None and theirs is not None and ours.can_share_machine(theirs)

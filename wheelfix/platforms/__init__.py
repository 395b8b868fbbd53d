"""All that differs between operating systems, behind the one interface in `base`."""

from collections.abc import Collection, Mapping, Sequence

from wheelfix.binary.model import Binary
from wheelfix.platforms.base import Platform
from wheelfix.platforms.linux import Linux
from wheelfix.platforms.macos import MacOS
from wheelfix.platforms.windows import Windows

_PLATFORMS: tuple[type[Platform], ...] = (MacOS, Linux, Windows)


def platform_of(
    platform_tags: Collection[str], binaries: Mapping[str, Sequence[Binary]] | None = None
) -> Platform | None:
    """The platform that tags such as `manylinux_2_28_x86_64` promise, if there is a model of it.

    A package's `binaries`, by file name, settle what its tags leave open.
    """
    for candidate in _PLATFORMS:
        if platform := candidate.from_tags(platform_tags, binaries or {}):
            return platform
    return None

"""All that differs between operating systems, behind the one interface in `base`."""

from collections.abc import Collection, Mapping, Sequence

from wheelfix.binary.model import Binary
from wheelfix.platforms.base import Platform
from wheelfix.platforms.linux import Linux
from wheelfix.platforms.macos import MacOS

_PLATFORMS: tuple[type[Platform], ...] = (MacOS, Linux)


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


def why_no_model(platform_tags: Collection[str], *, has_binaries: bool) -> str:
    """What goes unexamined in a package that has no platform, or an empty string."""
    if any(tag.startswith("win") for tag in platform_tags):
        return "DLLs were not analysed: Windows has no search path in its files to repair."
    if has_binaries:
        tags = " and ".join(sorted(platform_tags))
        return f"Binaries were not analysed: the tag {tags} names no known loader."
    return ""

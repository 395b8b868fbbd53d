"""Which loader and architectures a package's tags promise."""

import re
from collections.abc import Collection, Iterable
from enum import Enum
from typing import NamedTuple

from wheelfix.binary.model import Binary, Format

_LINUX_TAG = re.compile(r"(many|musl|)linux(?:_\d+_\d+|\d+)?_(\w+)")
_MACOS_TAG = re.compile(r"macosx_\d+_\d+_(\w+)")
_ALIASES = {
    "universal2": ["arm64", "x86_64"],
    **{name: ["x86_64"] for name in ("intel", "fat64", "fat3", "universal")},
    **{name: ["armv7l"] for name in ("armv6l", "armv8l")},
    "i386": ["i686"],
}


class Loader(Enum):
    GLIBC = "glibc"
    MUSL = "musl"
    DYLD = "dyld"


class Platform(NamedTuple):
    loader: Loader
    archs: frozenset[str]
    shipped: frozenset[str] = frozenset()  # the file names of the package's binaries

    @property
    def format(self) -> Format:
        return Format.MACHO if self.loader is Loader.DYLD else Format.ELF

    def other_system(self, binary: Binary) -> str:
        """What the binary was built for, if that is not this platform's operating system."""
        if binary.format is not self.format:
            return "macOS" if binary.format is Format.MACHO else "an ELF system"
        libc = _libc_of(binary, self.shipped)
        has_other_libc = libc is not None and libc is not self.loader
        return binary.other_system or ("another C library" if has_other_libc else "")

    def runs(self, binary: Binary) -> bool:
        return binary.arch in self.archs and not self.other_system(binary)


def platform_of(
    tags: Collection[str], binaries: Iterable[Binary] = (), shipped: frozenset[str] = frozenset()
) -> Platform | None:
    """None where there is no model of the loader: Windows, `any`, and the rest."""
    names = [tag.rpartition("-")[2] for tag in tags]
    if macos := [match for name in names if (match := _MACOS_TAG.fullmatch(name))]:
        return Platform(Loader.DYLD, _architectures(match[1] for match in macos))
    linux = [match for name in names if (match := _LINUX_TAG.fullmatch(name))]
    if not linux:
        return None
    families = {match[1] for match in linux} - {""}
    if len(families) == 1:
        is_musl = families == {"musl"}
    else:
        is_musl = {_libc_of(binary, shipped) for binary in binaries} - {None} == {Loader.MUSL}
    archs = _architectures(match[2] for match in linux)
    return Platform(Loader.MUSL if is_musl else Loader.GLIBC, archs, shipped)


def can_share_environment(tags: Collection[str], others: Collection[str]) -> bool:
    """Whether wheels with these two sets of tags could be installed side by side."""
    return any(_tags_fit(tag, other) for tag in tags for other in others)


def _tags_fit(tag: str, other: str) -> bool:
    abis = {each.split("-")[1] for each in (tag, other)}
    if len(abis - {"none", "abi3"}) > 1:
        return False
    if other.endswith("-any"):
        return True
    ours, theirs = platform_of([tag]), platform_of([other])
    if not ours or not theirs or ours.format is not theirs.format:
        return False
    names_no_libc = "-linux_" in tag + other
    return bool(ours.archs & theirs.archs) and (names_no_libc or ours.loader is theirs.loader)


def _architectures(names: Iterable[str]) -> frozenset[str]:
    return frozenset(arch for name in names for arch in _ALIASES.get(name, [name]))


def _libc_of(binary: Binary, shipped: Collection[str]) -> Loader | None:
    """Android's C library has musl's name, and is as foreign to glibc."""
    for need in (need for need in binary.needs if need.name not in shipped):
        if need.name == "libc.so.6":
            return Loader.GLIBC
        if need.name == "libc.so" or need.name.startswith(("libc.musl-", "ld-musl-")):
            return Loader.MUSL
    return None

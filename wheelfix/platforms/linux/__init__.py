"""Linux, with glibc or musl."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from wheelfix import paths
from wheelfix.binary.elf.file import ARCHITECTURES
from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Binary, Need
from wheelfix.platforms.base import Flaw, Platform
from wheelfix.platforms.linux import flaws, libraries
from wheelfix.platforms.linux.auditwheel import Auditwheel
from wheelfix.platforms.linux.loaders import GLIBC, MUSL, LinuxLoader
from wheelfix.platforms.tokens import LOADER_PATH, ORIGIN

_TAG = re.compile(r"(?P<family>many|musl|)linux(?:_\d+_\d+|\d+)?_(?P<arch>\w+)")
_LOADER_OF_FAMILY = {"many": GLIBC, "musl": MUSL}
_ARCH_ALIASES = {"armv6l": "armv7l", "armv8l": "armv7l", "i386": "i686"}


class Linux(Platform):
    """The platform of `manylinux`, `musllinux` and plain `linux` tags."""

    bundler = Auditwheel()

    def __init__(
        self, archs: frozenset[str], loader: LinuxLoader, shipped: frozenset[str], names_libc: bool
    ) -> None:
        super().__init__(archs, loader)
        self._family = loader.family
        self._shipped = shipped  # the file names of the package's binaries
        self._names_libc = names_libc  # the tags do, so the loader is no guess

    @classmethod
    def from_tags(
        cls, platform_tags: Collection[str], binaries: Mapping[str, Sequence[Binary]]
    ) -> "Linux | None":
        archs = set()
        named = set()
        for match in filter(None, map(_TAG.fullmatch, platform_tags)):
            archs.add(_ARCH_ALIASES.get(match["arch"], match["arch"]))
            if match["family"]:
                named.add(_LOADER_OF_FAMILY[match["family"]])
        if not archs:
            return None
        shipped = frozenset(map(paths.basename, binaries))
        if len(named) == 1:
            return cls(frozenset(archs), named.pop(), shipped, names_libc=True)
        return cls(frozenset(archs), _likely_loader(binaries, shipped), shipped, names_libc=False)

    def can_share_machine(self, other: Platform) -> bool:
        if not isinstance(other, Linux) or self.archs.isdisjoint(other.archs):
            return False
        return self.loader is other.loader or not (self._names_libc and other._names_libc)

    def other_system(self, binary: Binary) -> str:
        if not isinstance(binary, ElfBinary):
            return f"a system that uses {binary.format}"
        if binary.other_system:
            return binary.other_system
        if _loader_of(binary, self._shipped) not in (None, self.loader):
            return "another C library"
        if binary.arch not in ARCHITECTURES:
            return f"another kind of processor (ELF {binary.arch})"
        return ""

    def flaws(self, file: str, binary: Binary) -> Iterator[Flaw]:
        assert isinstance(binary, ElfBinary)
        return flaws.find(file, binary)

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Flaw]:
        files = [(file, binary) for file, binary in load if isinstance(binary, ElfBinary)]
        return flaws.find_when_opened(files, is_glibc=self.loader is GLIBC)

    def system_name(self, filename: str) -> str | None:
        if libraries.is_provided(filename, self._family):
            return filename
        return None

    def is_driver(self, filename: str) -> bool:
        return bool(libraries.GPU_DRIVERS.fullmatch(filename))

    def is_libpython(self, filename: str) -> bool:
        return bool(libraries.LIBPYTHON.fullmatch(filename))

    def library_folder(self, path: str) -> str:
        return paths.folder_of(path)

    def route(self, start: str, folder: str) -> str | None:
        way = paths.route("", start, folder)
        if re.search(r"[:$\n]", way):  # separators and tokens, which nothing can escape
            return None
        return ORIGIN.spelling + way

    def own_spelling(self, rpath: str) -> str:
        return LOADER_PATH.expand(rpath, ORIGIN.spelling) or rpath

    def need_through_rpaths(self, filename: str) -> str:
        return filename

    def need_by_path(self, start: str, path: str) -> None:
        return None  # $ORIGIN in DT_NEEDED fails on musl, and on glibc with versioned symbols

    def can_drop(self, binary: Binary, need: Need) -> bool:
        assert isinstance(binary, ElfBinary)
        return need.name not in binary.versioned_needs  # a version is looked up by its file's name


def _likely_loader(
    binaries: Mapping[str, Sequence[Binary]], shipped: Collection[str]
) -> LinuxLoader:
    """glibc, unless the binaries ask only for musl."""
    asked_for = set()
    for in_file in binaries.values():
        for binary in in_file:
            asked_for.add(_loader_of(binary, shipped))
    if MUSL in asked_for and GLIBC not in asked_for:
        return MUSL
    return GLIBC


def _loader_of(binary: Binary, shipped: Collection[str]) -> LinuxLoader | None:
    """The C library that a binary needs. Android's has musl's name, and is as foreign to glibc."""
    for need in binary.needs:
        if need.name in shipped:
            continue
        if need.name == "libc.so.6":
            return GLIBC
        if need.name == "libc.so" or need.name.startswith(("libc.musl-", "ld-musl-")):
            return MUSL
    return None

"""Linux, with glibc or musl."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.binary.elf.file import ARCHITECTURES
from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Binary, Need
from wheelfix.platforms import modules, runtimes
from wheelfix.platforms.base import Flaw, Platform
from wheelfix.platforms.host import Host
from wheelfix.platforms.linux import dlopen, flaws, libraries
from wheelfix.platforms.linux.auditwheel import Auditwheel
from wheelfix.platforms.linux.loaders import GLIBC, MUSL, LinuxLoader
from wheelfix.platforms.linux.policy import GlibcVersion
from wheelfix.platforms.modules import ModuleName
from wheelfix.platforms.repeats import repeated_rpaths
from wheelfix.platforms.tokens import LOADER_PATH, ORIGIN

if TYPE_CHECKING:
    from wheelfix.package.environment import Environment

_TAG = re.compile(r"(?P<family>many|musl|)linux(?P<version>_\d+_\d+|\d+)?_(?P<arch>\w+)")
_LOADER_OF_FAMILY = {"many": GLIBC, "musl": MUSL}
_OLD_TAGS = {"1": "_2_5", "2010": "_2_12", "2014": "_2_17"}
# How the suffix of an extension module spells an architecture, where a tag spells it otherwise.
_IN_SUFFIX = {"i686": "i386", "armv7l": "arm", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}
_ARCH_ALIASES = {"armv6l": "armv7l", "armv8l": "armv7l", "i386": "i686"}


class Linux(Platform):
    """The platform of `manylinux`, `musllinux` and plain `linux` tags."""

    bundler = Auditwheel()
    has_modes = True
    routes_in_python = False

    def __init__(
        self,
        archs: frozenset[str],
        loader: LinuxLoader,
        shipped: frozenset[str],
        names_libc: bool,
        glibc: GlibcVersion | None = None,
    ) -> None:
        super().__init__(archs, loader)
        self._loader = loader
        self._shipped = shipped  # the file names of the package's binaries
        self._names_libc = names_libc  # the tags do, so the loader is no guess
        self._glibc = glibc  # the oldest that the tags promise

    @classmethod
    def from_tags(
        cls, platform_tags: Collection[str], binaries: Mapping[str, Sequence[Binary]]
    ) -> "Linux | None":
        archs = set()
        named = set()
        glibc_versions = []
        for match in filter(None, map(_TAG.fullmatch, platform_tags)):
            archs.add(_ARCH_ALIASES.get(match["arch"], match["arch"]))
            if match["family"]:
                named.add(_LOADER_OF_FAMILY[match["family"]])
            if match["family"] == "many" and match["version"]:
                glibc_versions += _glibc_version(match["version"])
        if not archs:
            return None
        shipped = frozenset(map(paths.basename, binaries))
        if len(named) == 1:
            return cls(
                frozenset(archs),
                named.pop(),
                shipped,
                names_libc=True,
                glibc=min(glibc_versions, default=None),
            )
        return cls(frozenset(archs), _likely_loader(binaries, shipped), shipped, names_libc=False)

    def can_share_machine(self, other: Platform) -> bool:
        if not isinstance(other, Linux) or self.archs.isdisjoint(other.archs):
            return False
        return self.loader is other.loader or not (self._names_libc and other._names_libc)

    def host(self, environment: "Environment", interpreter: Binary) -> Host:
        from wheelfix.platforms.linux.host import LinuxHost

        return LinuxHost(environment, interpreter, self._loader)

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
        yield from repeated_rpaths(file, binary, "warning")
        yield from flaws.small_pages(file, binary)
        if self._glibc:
            yield from flaws.newer_than_tag(file, binary, self._glibc, self._shipped)

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Flaw]:
        files = [(file, binary) for file, binary in load if isinstance(binary, ElfBinary)]
        if self.loader is MUSL:
            return dlopen.under_musl(files)
        return dlopen.under_glibc(files)

    def parse_module(self, filename: str) -> ModuleName | None:
        return modules.parse_shared_object(filename)

    def imports_from(self, module: ModuleName) -> bool:
        if not module.machine:
            return True
        arch, _, system = module.machine.partition("-")
        if not any(arch in (ours, _IN_SUFFIX.get(ours)) for ours in self.archs):
            return False
        if self.loader is MUSL:
            # Python on musl said `gnu` too, in some builds as late as 3.12.
            return system.startswith(("linux-musl", "linux-gnu"))
        return system.startswith("linux-gnu")

    def plain_symbol(self, name: str) -> str:
        return name

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        return (in_python and runtimes.is_pythons(name)) or libraries.may_define(name, loaded)

    def system_name(self, filename: str) -> str | None:
        if libraries.is_provided(filename, self._loader.family):
            return filename
        return None

    def is_driver(self, filename: str) -> bool:
        return bool(libraries.GPU_DRIVERS.fullmatch(filename))

    def is_runtime(self, filename: str) -> bool:
        return False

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
        return not binary.requires_versions_of(need)


def _glibc_version(in_tag: str) -> list[GlibcVersion]:
    """The version in `_2_17` or `2014`, or none for a year that no tag has."""
    if match := re.fullmatch(r"_(\d+)_(\d+)", _OLD_TAGS.get(in_tag, in_tag)):
        return [(int(match[1]), int(match[2]))]
    return []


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

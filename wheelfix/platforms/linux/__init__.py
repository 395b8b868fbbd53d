"""Linux, with glibc or musl."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.binary.elf.file import ARCHITECTURES
from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Binary, Dependency, Kind
from wheelfix.faults import Effect, Fault
from wheelfix.platforms.base import Imports, MinimumGlibc, ModuleName, Platform, Shipped
from wheelfix.platforms.host import Host
from wheelfix.platforms.linux import faults, libraries, minimum
from wheelfix.platforms.linux.libraries import GlibcVersion
from wheelfix.platforms.linux.loaders import GLIBC, MUSL, LinuxLoader
from wheelfix.platforms.rpaths import ORIGIN, repeated_rpaths

if TYPE_CHECKING:
    from wheelfix.package.interpreter import Interpreter

_TAG = re.compile(r"(?P<family>many|musl|)linux(?P<version>_\d+_\d+|\d+)?_(?P<arch>\w+)")
_MUSL_SUFFIX = re.compile(r"-linux-musl\w*\.so$")
_LOADER_OF_FAMILY = {"many": GLIBC, "musl": MUSL}
_OLD_TAGS = {"1": "_2_5", "2010": "_2_12", "2014": "_2_17"}
# How the suffix of an extension module spells an architecture, where a tag spells it otherwise.
_IN_SUFFIX = {"i686": "i386", "armv7l": "arm", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}
_IN_PYPYS_SUFFIX = {"i686": "x86", "ppc64le": "ppc_64", "ppc64": "ppc_64"}
_ARCH_ALIASES = {"armv6l": "armv7l", "armv8l": "armv7l", "i386": "i686"}


class Linux(Platform):
    """The platform of `manylinux`, `musllinux` and plain `linux` tags.

    A repair never puts $ORIGIN in DT_NEEDED: it fails on musl, and on glibc with symbol versions.
    """

    binary_format = ElfBinary.format
    library_variable = "LD_LIBRARY_PATH"
    bundler = "auditwheel"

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
    def from_tags(cls, platform_tags: Collection[str], shipped: Shipped) -> "Linux | None":
        archs = set()
        named = set()
        glibc_versions = []
        for match in filter(None, map(_TAG.fullmatch, platform_tags)):
            archs.add(_ARCH_ALIASES.get(match["arch"], match["arch"]))
            if match["family"]:
                named.add(_LOADER_OF_FAMILY[match["family"]])
            if match["family"] == "many" and match["version"]:
                spelling = _OLD_TAGS.get(match["version"], match["version"])
                if version := re.fullmatch(r"_(\d+)_(\d+)", spelling):
                    glibc_versions.append((int(version[1]), int(version[2])))
        if not archs:
            return None
        filenames = frozenset(map(paths.basename, shipped.binaries))
        if len(named) == 1:
            return cls(
                frozenset(archs),
                named.pop(),
                filenames,
                names_libc=True,
                glibc=min(glibc_versions, default=None),
            )
        loader = _likely_loader(shipped.binaries, filenames)
        return cls(frozenset(archs), loader, filenames, names_libc=False)

    def can_share_machine(self, other: Platform) -> bool:
        if not isinstance(other, Linux) or self.archs.isdisjoint(other.archs):
            return False
        return self.loader is other.loader or not (self._names_libc and other._names_libc)

    def installs(self, other: Platform) -> bool:
        if not isinstance(other, Linux) or not self.can_share_machine(other):
            return False
        return self._glibc is None or other._glibc is None or other._glibc <= self._glibc

    def host(self, interpreter: "Interpreter", program: Binary) -> Host:
        from wheelfix.platforms.linux.host import LinuxHost

        return LinuxHost(interpreter, program, self._loader)

    def other_system(self, binary: Binary) -> str:
        if not isinstance(binary, ElfBinary):
            return super().other_system(binary)
        if binary.other_system:
            return binary.other_system
        if _loader_of(binary, self._shipped) not in (None, self.loader):
            return "another C library"
        if binary.arch not in ARCHITECTURES:
            return f"another kind of processor (ELF {binary.arch})"
        return ""

    def flaws(self, file: str, binary: Binary) -> Iterator[Fault]:
        assert isinstance(binary, ElfBinary)
        yield from repeated_rpaths(file, binary, Effect.LOADS)
        yield from faults.small_pages(file, binary)

    def too_new(self, file: str, binary: Binary, imports: Imports) -> Iterator[Fault]:
        assert isinstance(binary, ElfBinary)
        if self._glibc is None:
            return
        if needed := minimum.minimum_glibc(binary, imports, self._shipped, self._glibc):
            yield minimum.newer_than_tag(
                file, binary.arch, needed, self._glibc, is_target=self.is_target
            )

    def minimum_glibc(self, binary: Binary, imports: Imports) -> MinimumGlibc | None:
        assert isinstance(binary, ElfBinary)
        if self.loader is MUSL:
            return None
        return minimum.minimum_glibc(binary, imports, self._shipped, libraries.OLDEST_TAG)

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Fault]:
        files = [(file, binary) for file, binary in load if isinstance(binary, ElfBinary)]
        if self.loader is MUSL:
            yield from faults.opened_with_musl(files)
            return
        known_glibc = self._glibc if self.is_target else None
        for fault in faults.opened_with_glibc(files):
            yield faults.allowed_by_old_glibc(fault, known_glibc, "The target's")

    def imports_from(self, module: ModuleName) -> bool:
        if not module.machine:
            return True
        arch, _, system = module.machine.partition("-")
        spellings = {*self.archs, *map(_IN_SUFFIX.get, self.archs)}
        if module.abi.startswith("pypy"):
            spellings.update(map(_IN_PYPYS_SUFFIX.get, self.archs))
        if arch not in spellings:
            return False
        if self.loader is MUSL:
            # Python on musl said `gnu` too, in some builds as late as 3.12.
            return system.startswith(("linux-musl", "linux-gnu"))
        return system.startswith("linux-gnu")

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        if super().system_may_define(name, loaded, in_python):
            return True
        return libraries.may_define(name, self._loader.name, loaded)

    def system_name(self, filename: str) -> str | None:
        if libraries.is_provided(filename, self._loader.family):
            return filename
        return None

    def may_have(self, name: str) -> bool:
        filenames = [name, *(f"lib{name}.so.{version}" for version in range(7))]
        return any(map(self.system_name, filenames)) or self.is_libpython(name)

    def guarantees(self, dependency: Dependency, binary: Binary) -> bool:
        assert isinstance(binary, ElfBinary)
        if binary.kind is not Kind.EXECUTABLE and libraries.is_in_every_python(dependency.name):
            return True
        if not self._names_libc:
            return libraries.is_part_of_libc(dependency.name)
        if self.loader is MUSL:
            return True
        versions = []
        for library, version, is_weak in binary.required_versions:
            if library == dependency.name and not is_weak:
                versions.append(version)
        glibc = max(self._glibc or libraries.OLDEST_SUPPORTED, libraries.OLDEST_SUPPORTED)
        return libraries.tag_has(versions, binary.arch, glibc)

    def is_driver(self, filename: str) -> bool:
        return bool(libraries.GPU_DRIVERS.fullmatch(filename))

    def is_for_desktops(self, filename: str) -> bool:
        return libraries.is_for_desktops(filename)

    def is_libpython(self, filename: str) -> bool:
        return bool(libraries.LIBPYTHON.fullmatch(filename))

    def route(self, start: str, folder: str) -> str | None:
        return elf_route(start, folder)

    def can_drop(self, binary: Binary, dependency: Dependency) -> bool:
        assert isinstance(binary, ElfBinary)
        return not binary.requires_versions_of(dependency)


def elf_route(start: str, folder: str) -> str | None:
    """Return the rpath from one folder to another, if an ELF search path can hold it."""
    way = paths.route("", start, folder)
    if re.search(r"[:$\n]", way):  # separators and tokens, which nothing can escape
        return None
    return ORIGIN.spelling + way


def _likely_loader(
    binaries: Mapping[str, Sequence[Binary]], shipped: Collection[str]
) -> LinuxLoader:
    """Return glibc, unless the binaries ask only for musl, by a dependency or by their names."""
    asked_for = set()
    for name, in_file in binaries.items():
        named_for = MUSL if _MUSL_SUFFIX.search(name) else None
        for binary in in_file:
            asked_for.add(_loader_of(binary, shipped) or named_for)
    if MUSL in asked_for and GLIBC not in asked_for:
        return MUSL
    return GLIBC


def _loader_of(binary: Binary, shipped: Collection[str]) -> LinuxLoader | None:
    """Return the loader of the C library that a binary depends on, if it has one.

    Android's C library has musl's name, and is just as foreign to glibc.
    """
    for dependency in binary.dependencies:
        if dependency.name in shipped:
            continue
        if dependency.name == "libc.so.6":
            return GLIBC
        if dependency.name == "libc.so" or dependency.name.startswith(("libc.musl-", "ld-musl-")):
            return MUSL
    return None

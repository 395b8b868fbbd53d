"""Where this Linux machine keeps its libraries, and how to install those that it lacks."""

import mmap
import os
import re
import shutil
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wheelfix import paths
from wheelfix.actions import SystemInstall
from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Binary, Dependency
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.package.interpreter import Interpreter
from wheelfix.platforms.host import Host, HostPlace, from_variable, system_packages
from wheelfix.platforms.linux.faults import allowed_by_old_glibc
from wheelfix.platforms.linux.libraries import GPU_DRIVERS
from wheelfix.platforms.linux.loaders import MUSL, LinuxLoader

_CACHE = Path("/etc/ld.so.cache")
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER = struct.Struct("=20xI24x")  # the number of entries
_CACHE_ENTRY = struct.Struct("=4xII12x")  # where its name and its path start
_GLIBC_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_BUILT_IN_FOLDER = re.compile(rb"(/[\w./+-]*lib[\w./+-]*)/\0")
_MUSL_FOLDERS = ("/lib", "/usr/local/lib", "/usr/lib")
_VARIABLE = "LD_LIBRARY_PATH"
_SONAME = re.compile(r"lib[\w.+-]+\.so(\.\d+)+", re.ASCII)
_MANAGERS = ("apt-get", "dnf", "apk")
# The names in Debian 13 or Ubuntu 24.04. Most renamed packages need no row, since apt follows an
# old name if exactly one package provides it.
_RENAMED_IN_APT = {"libasound2": "libasound2t64", "libopenmpi3": "libopenmpi40"}


class LinuxHost(Host):
    """The search of glibc or musl beyond the rpaths of a package."""

    def __init__(self, interpreter: Interpreter, program: Binary, loader: LinuxLoader) -> None:
        super().__init__(interpreter, program)
        self._loader = loader

    def before_rpaths(self, dependency: Dependency, binary: Binary) -> Iterator[HostPlace]:
        if self._variable_comes_first(binary) and self._loader.searched_name(dependency):
            yield from from_variable(_VARIABLE, dependency.name)

    def after_rpaths(
        self, dependency: Dependency, binary: Binary, in_python: bool
    ) -> Iterator[HostPlace]:
        assert isinstance(binary, ElfBinary)
        if not self._loader.searched_name(dependency):
            return
        if in_python and self._loader.shares_rpaths(binary):
            for folder in self._interpreters_folders:
                yield HostPlace(f"{folder}/{dependency.name}")
        if not self._variable_comes_first(binary):
            yield from from_variable(_VARIABLE, dependency.name)
        if not binary.ignores_default_folders:
            for path in self._cache.get(dependency.name, ()):
                yield HostPlace(path)
            for folder in self._default_folders:
                yield HostPlace(f"{folder}/{dependency.name}")

    def find_library(self, stem: str) -> bool:
        # ctypes would start ldconfig, the compiler and the linker for each name.
        if self.finds(f"lib{stem}.so"):
            return True
        return any(name.startswith(f"lib{stem}.") for name in self._listed_libraries)

    def judge(self, fault: Fault, binary: Binary) -> Fault | None:
        assert isinstance(binary, ElfBinary)
        if fault.code is Code.PAGE_SIZE:
            if binary.largest_page < mmap.PAGESIZE:
                return replace(fault, effect=Effect.FAILS)
            return None
        return allowed_by_old_glibc(fault, self._glibc, "This machine's")

    def system_install(self, filenames: Sequence[str]) -> SystemInstall | None:
        manager = next(filter(shutil.which, _MANAGERS), None)
        if manager is None:
            return None
        table = system_packages("apt-get")
        packages: dict[tuple[str, ...], None] = {}
        libraries = []
        for name in filenames:
            # A name without a version is one that `ctypes.util.find_library` was given.
            soname = next((each for each in table if each.startswith(f"{name}.")), name)
            if manager == "apt-get" and soname in table:
                renamed = _RENAMED_IN_APT.get(table[soname])
                packages[(renamed, table[soname]) if renamed else (table[soname],)] = None
            elif soname in table or _may_be_packaged(soname):
                libraries.append(soname)
        if not packages and not libraries:
            return None
        return SystemInstall(manager, tuple(packages), libraries=tuple(libraries))

    def for_find_library(self, stem: str) -> SystemInstall | None:
        name = f"lib{stem}.so"
        if install := self.system_install([name]):
            return install
        return SystemInstall("apt-get", (), libraries=(name,)) if shutil.which("apt-get") else None

    def _variable_comes_first(self, binary: Binary) -> bool:
        return self._loader is MUSL or not self._loader.shares_rpaths(binary)

    @cached_property
    def _interpreters_folders(self) -> list[str]:
        """The rpaths that everything in the process inherits, as conda's `lib` is."""
        if not self._loader.shares_rpaths(self._program):
            return []
        program_folder = str(self.interpreter.program.parent)
        folders = (self._loader.expand(rpath, program_folder) for rpath in self._program.rpaths)
        return [os.path.normpath(folder) for folder in folders if folder]

    @cached_property
    def _default_folders(self) -> Sequence[str]:
        if self._loader is not MUSL:
            # Each distribution builds its own into the loader.
            built_in = _BUILT_IN_FOLDER.findall(self._content_of(r"ld(-|64\.|\.)"))
            return list(map(os.fsdecode, dict.fromkeys(built_in))) or _GLIBC_FOLDERS
        for listing in Path("/etc").glob("ld-musl-*.path"):
            return list(filter(None, re.split("[:\n]", os.fsdecode(listing.read_bytes()))))
        return _MUSL_FOLDERS

    @cached_property
    def _cache(self) -> Mapping[str, Sequence[str]]:
        """The paths that ldconfig has noted for each name. As in glibc, damage means none."""
        by_name = defaultdict(list)
        if self._loader is not MUSL:
            with suppress(OSError, ValueError, struct.error):
                for name, path in _cache_entries(_CACHE.read_bytes()):
                    by_name[name].append(path)
        return by_name

    @cached_property
    def _listed_libraries(self) -> list[str]:
        """The names among which `find_library` looks. musl has no cache."""
        names = list(self._cache)
        for folder in self._default_folders if self._loader is MUSL else ():
            with suppress(OSError):
                names += os.listdir(folder)
        return names

    @cached_property
    def _glibc(self) -> tuple[int, int] | None:
        if match := re.search(rb"release version (\d+)\.(\d+)", self._content_of("libc[.-]")):
            return int(match[1]), int(match[2])
        return None

    def _content_of(self, pattern: str) -> bytes:
        """Read the interpreter's library whose name starts with the pattern, if it has one."""
        for path in map(Path, self.interpreter.mapped):
            if re.match(pattern, path.name):
                with suppress(OSError):
                    return path.read_bytes()
        return b""


def _may_be_packaged(soname: str) -> bool:
    """Say whether a system could have a library, which is not so of a bundler's or a driver's."""
    is_bundled = paths.without_hash(soname) != soname
    return bool(_SONAME.fullmatch(soname)) and not is_bundled and not GPU_DRIVERS.fullmatch(soname)


def _cache_entries(data: bytes) -> Iterator[tuple[str, str]]:
    data = data[data.index(_CACHE_MAGIC) :]  # an older format may come first

    def text_at(start: int) -> str:
        return os.fsdecode(data[start : data.index(0, start)])

    (count,) = _CACHE_HEADER.unpack_from(data)
    entries = data[_CACHE_HEADER.size :][: count * _CACHE_ENTRY.size]
    for name, path in _CACHE_ENTRY.iter_unpack(entries):
        yield text_at(name), text_at(path)

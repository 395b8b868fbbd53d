"""Where this Linux machine keeps its libraries."""

import mmap
import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Binary, Need
from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.package.environment import Environment
from wheelfix.platforms.host import Host, HostPlace, from_variable
from wheelfix.platforms.linux import system_packages
from wheelfix.platforms.linux.loaders import MUSL, LinuxLoader

_CACHE = Path("/etc/ld.so.cache")
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER = struct.Struct("=20xI24x")  # the number of entries
_CACHE_ENTRY = struct.Struct("=4xII12x")  # where its name and its path start
_GLIBC_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_BUILT_IN_FOLDER = re.compile(rb"(/[\w./+-]*lib[\w./+-]*)/\0")
_MUSL_FOLDERS = ("/lib", "/usr/local/lib", "/usr/lib")
_FIRST_TO_REFUSE_EXECUTABLE_STACKS = (2, 41)
_VARIABLE = "LD_LIBRARY_PATH"


class LinuxHost(Host):
    """The search of glibc or musl beyond the rpaths of a package."""

    def __init__(self, environment: Environment, interpreter: Binary, loader: LinuxLoader) -> None:
        super().__init__(environment, interpreter)
        self._loader = loader

    def before_rpaths(self, need: Need, binary: Binary) -> Iterator[HostPlace]:
        if self._variable_comes_first(binary) and self._loader.searched_name(need):
            yield from from_variable(_VARIABLE, need.name)

    def after_rpaths(self, need: Need, binary: Binary, in_python: bool) -> Iterator[HostPlace]:
        assert isinstance(binary, ElfBinary)
        if not self._loader.searched_name(need):
            return
        if in_python and self._loader.shares_rpaths(binary):
            yield from (HostPlace(f"{folder}/{need.name}") for folder in self._interpreters_folders)
        if not self._variable_comes_first(binary):
            yield from from_variable(_VARIABLE, need.name)
        if not binary.ignores_default_folders:
            yield from map(HostPlace, self._cache.get(need.name, ()))
            yield from (HostPlace(f"{folder}/{need.name}") for folder in self._default_folders)

    def is_a_file(self, need: Need, binary: Binary) -> bool:
        return True

    def judge(self, flaw: Finding, binary: Binary) -> Finding | None:
        assert isinstance(binary, ElfBinary)
        if flaw.code == str(Code.NEWER_THAN_TAG):
            return None  # its versions are held against the real libraries
        if flaw.code == str(Code.PAGE_SIZE):
            return replace(flaw, severity="error") if binary.largest_page < mmap.PAGESIZE else None
        is_lenient = self._glibc is not None and self._glibc < _FIRST_TO_REFUSE_EXECUTABLE_STACKS
        if flaw.code == str(Code.EXECUTABLE_STACK) and is_lenient:
            message = f"{flaw.message} This machine's is older."
            return replace(flaw, severity="warning", message=message)
        return flaw

    def install_command(self, filenames: Sequence[str]) -> tuple[str, ...]:
        return system_packages.install_command(filenames)

    def _variable_comes_first(self, binary: Binary) -> bool:
        return self._loader is MUSL or not self._loader.shares_rpaths(binary)

    @cached_property
    def _interpreters_folders(self) -> list[str]:
        """The rpaths that everything in the process inherits, as conda's `lib` is."""
        if not self._loader.shares_rpaths(self._interpreter):
            return []
        home = str(self.environment.program.parent)
        folders = (self._loader.expand(rpath, home) for rpath in self._interpreter.rpaths)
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
    def _glibc(self) -> tuple[int, int] | None:
        if match := re.search(rb"release version (\d+)\.(\d+)", self._content_of("libc[.-]")):
            return int(match[1]), int(match[2])
        return None

    def _content_of(self, pattern: str) -> bytes:
        """That of the interpreter's library whose name starts so, and otherwise nothing."""
        for path in map(Path, self.environment.mapped):
            if re.match(pattern, path.name):
                with suppress(OSError):
                    return path.read_bytes()
        return b""


def _cache_entries(data: bytes) -> Iterator[tuple[str, str]]:
    data = data[data.index(_CACHE_MAGIC) :]  # an older format may come first

    def text_at(start: int) -> str:
        return os.fsdecode(data[start : data.index(0, start)])

    (count,) = _CACHE_HEADER.unpack_from(data)
    entries = data[_CACHE_HEADER.size :][: count * _CACHE_ENTRY.size]
    for name, path in _CACHE_ENTRY.iter_unpack(entries):
        yield text_at(name), text_at(path)

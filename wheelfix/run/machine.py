"""Reading the libraries of this machine, each at most once in a run."""

import functools
import os
from contextlib import suppress
from pathlib import Path

from wheelfix import binary
from wheelfix.binary.model import Binary, Kind, best_for
from wheelfix.binary.symbols import SymbolTable
from wheelfix.blob import FileBlob
from wheelfix.errors import MalformedBinaryError
from wheelfix.package.environment import Environment
from wheelfix.platforms.base import Platform
from wheelfix.resolve.machine import ThisMachine
from wheelfix.resolve.tree import Node, Origin


class MachineFiles:
    """The binaries outside one environment's packages."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._machines: dict[str, ThisMachine] = {}  # by loader
        self.file_at = functools.cache(_file_at)

    def as_seen_by(self, platform: Platform) -> ThisMachine | None:
        """This machine, or None if the package is for another than the interpreter's."""
        program = self.file_at(str(self._environment.program))
        interpreter = next(filter(platform.runs, program.binaries), None) if program else None
        if interpreter is None:
            return None
        if platform.loader.name not in self._machines:
            host = platform.host(self._environment, interpreter)
            self._machines[platform.loader.name] = ThisMachine(host, self.file_at)
        return self._machines[platform.loader.name]


class _HostFile:
    """A binary of this machine, whose symbols are read only if a rule asks."""

    owner = None

    def __init__(self, path: Path, binaries: tuple[Binary, ...]) -> None:
        self._path = path
        self._binaries = binaries
        self._read: dict[str, tuple[Binary | None, SymbolTable | None]] = {}

    def read(self, arch: str) -> tuple[Binary | None, SymbolTable | None]:
        if arch not in self._read:
            found, symbols = best_for(arch, self._binaries), None
            with suppress(MalformedBinaryError, OSError):
                content = FileBlob(self._path)
                if found and (file_format := binary.format_of(content)):
                    symbols = file_format.symbols(content, found.arch)
            self._read.setdefault(arch, (found, symbols))
        return self._read[arch]


def _file_at(path: str) -> Node | None:
    if not os.path.isfile(path):
        return None
    with suppress(MalformedBinaryError, OSError):
        content = FileBlob(Path(path))
        if file_format := binary.format_of(content):
            binaries = file_format.read(content, os.path.basename(path))
            return Node(
                path=Path(path).as_posix(),
                origin=Origin.HOST,
                binaries=binaries,
                linkable_as=frozenset(b.machine for b in binaries if b.kind is Kind.LIBRARY),
                seen_file=_HostFile(Path(path), binaries),
            )
    return None

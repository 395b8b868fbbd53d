"""The read step: check every file of a package, and keep what the rules need."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from wheelfix import binary, paths
from wheelfix.binary.model import Binary, BinaryId, Fingerprint, SymbolTable
from wheelfix.errors import MalformedBinaryError
from wheelfix.package.base import File, Package, Rewritten
from wheelfix.package.contents import Contents, is_source
from wheelfix.package.wheel import Wheel
from wheelfix.source.calls import has_a_loader
from wheelfix.workers import Workers, check_stop

if TYPE_CHECKING:
    from wheelfix.source.files import Parsed

# Below this size the interpreter's own work dominates, and threads would only fight over its lock.
_WORTH_A_THREAD = 64 << 10

Value = TypeVar("Value")


def read(package: Package, workers: Workers) -> Contents:
    """Read a package's binaries and their symbols. Raises `InputError` if any file is damaged."""
    reader = _Reader(package, workers)
    reader.read_all(list(package.files_to_read()))
    return reader.contents(parsed={})


def read_again(
    rewritten: Rewritten, before: Contents, edited: Collection[str], workers: Workers
) -> tuple[Contents, Mapping[str, Fingerprint]]:
    """Read a changed package, and take the fingerprints of its `edited` binaries.

    Files that are proved to be identical would read the same again, so they come from `before`.
    """
    written, identical = rewritten.package, rewritten.identical
    reader = _Reader(
        written,
        workers,
        fingerprinted=edited,
        binaries=_only(identical, before.binaries),
        symbols={key: table for key, table in before.symbols.items() if key.file in identical},
        malformed=_only(identical, before.malformed),
        sources=_only(identical, before.sources),
    )
    reader.read_all([file for file in written.files if file.name not in identical])
    return reader.contents(before.parsed), reader.fingerprints


@dataclass
class _Reader:
    """Gathers what is read, by file name."""

    package: Package
    workers: Workers
    fingerprinted: Collection[str] = ()
    binaries: dict[str, tuple[Binary, ...]] = field(default_factory=dict)
    symbols: dict[BinaryId, SymbolTable] = field(default_factory=dict)
    malformed: dict[str, str] = field(default_factory=dict)
    sources: dict[str, bytes] = field(default_factory=dict)
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)

    def read_all(self, files: Sequence[File]) -> None:
        """Read each large file as a task of its own, and all the small ones as one task."""
        small = [file for file in files if not self._is_worth_a_thread(file)]
        large = [file for file in files if self._is_worth_a_thread(file)]
        large.sort(key=lambda file: file.size, reverse=True)
        self.workers.map(self._read_each, [small, *([file] for file in large)])

    def _read_each(self, files: Sequence[File]) -> None:
        for file in files:
            self._read(file)

    def contents(self, parsed: "Parsed") -> Contents:
        # Sorted, since threads finish in any order.
        return Contents(
            package=self.package,
            binaries=dict(sorted(self.binaries.items())),
            symbols=self.symbols,
            malformed=dict(sorted(self.malformed.items())),
            sources=dict(sorted(self.sources.items())),
            parsed=parsed,
        )

    def _is_worth_a_thread(self, file: File) -> bool:
        is_packed = isinstance(self.package, Wheel)  # only inflating and hashing run side by side
        return is_packed and file.size >= _WORTH_A_THREAD and not is_source(file)

    def _read(self, file: File) -> None:
        check_stop()
        content = self.package.open_checked(file, self.workers.pieces)
        if is_source(file):
            source = content.read(0, content.size)
            if not paths.is_test(file.path) and has_a_loader(source):
                self.sources[file.name] = source
        elif file_format := binary.format_of(content):
            try:
                if binaries := file_format.read(content, paths.basename(file.path)):
                    self.binaries[file.name] = binaries
                for each in binaries:
                    # Its dependencies can be judged even if its symbols are damaged.
                    with suppress(MalformedBinaryError):
                        table = file_format.symbols(content, each.arch)
                        self.symbols[BinaryId(file.name, each.arch)] = table
                        _ = table.imports  # always judged, so parse them while others inflate
                if file.name in self.fingerprinted:
                    self.fingerprints[file.name] = file_format.fingerprint(content)
            except MalformedBinaryError as error:
                self.malformed[file.name] = str(error)


def _only(names: Collection[str], by_name: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in by_name.items() if name in names}

"""What wheelfix must be able to do with a binary format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from wheelfix.binary.model import Binary, Edit, Machine
from wheelfix.binary.symbols import SymbolTable
from wheelfix.blob import Blob

MAGIC_SIZE = 4

# Checksums of the parts of a file that no edit may change, by a name for each part.
Fingerprint = dict[str, int]


class Format(ABC):
    """A binary format. Its methods raise `MalformedBinaryError` for a damaged file."""

    @property
    @abstractmethod
    def magics(self) -> tuple[bytes, ...]:
        """The bytes that a file of this format can start with."""

    @abstractmethod
    def read(self, content: Blob, filename: str) -> tuple[Binary, ...]:
        """What a loader could load from the file: a binary for each architecture, or nothing."""

    @abstractmethod
    def linkable_as(self, content: Blob) -> frozenset[Machine]:
        """The machines for which the file can serve a need. Only its headers are read."""

    @abstractmethod
    def symbols(self, content: Blob, arch: str) -> SymbolTable:
        """The symbols of the binary for one architecture."""

    @abstractmethod
    def edit(self, copy: Path, filename: str, edits: Mapping[Binary, Edit]) -> Blob:
        """The file's content after the edits. `copy` is a scratch copy, which may be changed."""

    @abstractmethod
    def fingerprint(self, content: Blob) -> Fingerprint:
        """Checksums that survive a correct edit, and no other."""

"""PE files."""

from collections.abc import Mapping
from pathlib import Path

from wheelfix.binary.format import Fingerprint, Format
from wheelfix.binary.model import Binary, Edit, Machine
from wheelfix.binary.pe import file, read
from wheelfix.binary.pe.model import NEVER_EDITED, PeBinary
from wheelfix.binary.pe.symbols import PeSymbols
from wheelfix.binary.reading import checksum
from wheelfix.blob import Blob
from wheelfix.errors import RepairError


class Pe(Format):
    """The format of Windows. A file holds one architecture, and is never edited."""

    magics = (file.MAGIC,)

    def read(self, content: Blob, filename: str) -> tuple[Binary, ...]:
        pe = _loadable(content)
        if pe is None:
            return ()
        return (read.describe(pe, filename),)

    def linkable_as(self, content: Blob) -> frozenset[Machine]:
        pe = _loadable(content)
        if pe is None:
            return frozenset()
        return frozenset([Machine(PeBinary.format, read.arch(pe))])

    def symbols(self, content: Blob, arch: str) -> PeSymbols:
        """What the file imports and exports."""
        return PeSymbols(file.PeFile(content))

    def edit(self, copy: Path, filename: str, edits: Mapping[Binary, Edit]) -> Blob:
        raise RepairError(f"{filename} was left alone: {NEVER_EDITED}")

    def fingerprint(self, content: Blob) -> Fingerprint:
        return {"the whole file": checksum(content)}


def _loadable(content: Blob) -> file.PeFile | None:
    # Two letters are a weak magic: text and MS-DOS programs start with them too.
    if file.header_offset(content) is None:
        return None
    pe = file.PeFile(content)
    return pe if read.is_native_code(pe) else None

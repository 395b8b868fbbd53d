"""ELF files."""

from collections.abc import Mapping
from pathlib import Path

from wheelfix.binary.elf import file, fingerprint, patchelf, read
from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.elf.symbols import ElfSymbols
from wheelfix.binary.format import Fingerprint, Format
from wheelfix.binary.model import Binary, Edit, Machine
from wheelfix.blob import Blob, FileBlob


class Elf(Format):
    """The format of Linux. A file holds one architecture."""

    magics = (file.MAGIC,)

    def read(self, content: Blob, filename: str) -> tuple[Binary, ...]:
        elf = file.ElfFile(content)
        if not read.is_loadable(elf):
            return ()
        return (read.describe(elf, filename),)

    def linkable_as(self, content: Blob) -> frozenset[Machine]:
        return frozenset([Machine(ElfBinary.format, file.ElfFile(content).arch)])

    def symbols(self, content: Blob, arch: str) -> ElfSymbols:
        return ElfSymbols(file.ElfFile(content))

    def edit(self, copy: Path, filename: str, edits: Mapping[Binary, Edit]) -> Blob:
        for binary, edit in edits.items():
            assert isinstance(binary, ElfBinary)
            patchelf.apply(copy, binary, edit)
        return FileBlob(copy)

    def fingerprint(self, content: Blob) -> Fingerprint:
        return fingerprint.fingerprint(content)

"""Mach-O files."""

from collections.abc import Mapping
from pathlib import Path

from wheelfix.binary.format import Fingerprint, Format
from wheelfix.binary.macho import edit, file, fingerprint, read
from wheelfix.binary.macho.model import MachOBinary
from wheelfix.binary.macho.symbols import MachOSymbols
from wheelfix.binary.model import Binary, Edit, Machine, plain_arch
from wheelfix.blob import Blob, FileBlob


class MachO(Format):
    """The format of macOS. A fat file holds a slice for each of several architectures."""

    magics = (file.THIN_MAGIC, *file.FAT_ENTRIES)

    def read(self, content: Blob, filename: str) -> tuple[Binary, ...]:
        return tuple(read.describe(image, filename) for image in file.slices(content))

    def linkable_as(self, content: Blob) -> frozenset[Machine]:
        machines = set()
        for image in file.slices(content):
            if image.file_type == file.MH_DYLIB:
                machines.add(Machine(MachOBinary.format, plain_arch(image.arch)))
        return frozenset(machines)

    def symbols(self, content: Blob, arch: str) -> MachOSymbols:
        (image,) = (image for image in file.slices(content) if image.arch == arch)
        return MachOSymbols(image)

    def edit(self, copy: Path, filename: str, edits: Mapping[Binary, Edit]) -> Blob:
        wanted = {}
        for binary, changes in edits.items():
            assert isinstance(binary, MachOBinary)
            wanted[binary.arch] = binary.edited(changes)
        return edit.apply(FileBlob(copy), filename, wanted)

    def fingerprint(self, content: Blob) -> Fingerprint:
        return fingerprint.fingerprint(content)

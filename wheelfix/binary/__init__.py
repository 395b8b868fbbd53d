"""ELF and Mach-O files: reading them into one model, and applying edits."""

from wheelfix.binary import elf, elf_fingerprint, macho, macho_format
from wheelfix.binary.model import Binary, Format
from wheelfix.blob import Blob

_MAGIC_SIZE = 4


def read(content: Blob, filename: str) -> tuple[Binary, ...]:
    """What a loader could load from this file: one image for each architecture, or nothing."""
    magic = content.read(0, _MAGIC_SIZE)
    if magic == elf.MAGIC:
        return elf.read(content, filename)
    return macho.read(content, filename) if magic in macho.MAGICS else ()


def linkable_as(content: Blob) -> frozenset[tuple[Format, str]]:
    """The formats and architectures in which this file can satisfy a need. Reads only headers."""
    if content.read(0, _MAGIC_SIZE) == elf.MAGIC:
        return frozenset([(Format.ELF, elf.ElfFile(content).arch)])
    images = macho_format.slices(content)
    return frozenset((Format.MACHO, i.arch) for i in images if i.file_type == macho_format.MH_DYLIB)


def fingerprint(content: Blob) -> dict[str, int]:
    """Checksums of the parts that no edit may change, by a name for each part."""
    if content.read(0, _MAGIC_SIZE) == elf.MAGIC:
        return elf_fingerprint.fingerprint(content)
    return macho.fingerprint(content)

"""Checksums of an ELF file's code, data and symbols that survive a correct edit and no other.

They guard against accidents, and are compared only within one process.
"""

from wheelfix.binary.elf import versions
from wheelfix.binary.elf.file import (
    DT_NEEDED,
    DT_RPATH,
    DT_RUNPATH,
    DT_SONAME,
    PT_LOAD,
    SHT_NOBITS,
    ElfFile,
)
from wheelfix.binary.format import Fingerprint
from wheelfix.binary.reading import checksum, decode, table, window
from wheelfix.blob import Blob
from wheelfix.errors import MalformedBinaryError

SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_DYNAMIC = 0, 1, 2, 3, 6
SHT_DYNSYM, SHT_VERNEED = 11, 0x6FFFFFFE
SHF_ALLOC = 2
STT_SECTION = 3

# Tables that hold names or section numbers, which an edit rewrites.
_REWRITTEN = {SHT_NULL, SHT_SYMTAB, SHT_STRTAB, SHT_DYNAMIC, SHT_NOBITS, SHT_VERNEED}


def fingerprint(content: Blob) -> Fingerprint:
    """A checksum for each section, and for what the headers say of the whole."""
    elf = ElfFile(content)
    sections = elf.sections
    if elf.section_names >= len(sections):
        raise MalformedBinaryError("its section headers are damaged")
    names = sections[elf.section_names]

    tags = {tag for tag, values in elf.tags.items() if values}
    parts = {
        "the entry point": elf.entry_point,
        "the dynamic tags": sum(tags - {DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME}),
        "the segment alignment": int(is_aligned(elf)),
        "the symbol versions": len(versions.required(elf)),
    }
    for section in sorted(sections, key=lambda section: section.offset):
        if section.type in _REWRITTEN or not section.size:
            continue
        name = decode(content.read(names.offset + section.name, 256).partition(b"\0")[0])
        # What counts is what the loader maps at the section's address.
        is_mapped = section.flags & SHF_ALLOC
        offset = elf.offset_of(section.address) if is_mapped else section.offset
        if section.type == SHT_DYNSYM:
            parts["the symbols"] = _symbols(elf, offset, section.size)
            continue
        # Code and data must also stay where they are. Tables that only tags point to may move.
        is_fixed = is_mapped and section.type == SHT_PROGBITS and name != ".interp"
        seed = section.address & 0xFFFFFFFF if is_fixed else 0
        key = f"the section {name}"
        parts[key] = parts.get(key, 0) + checksum(window(content, offset, section.size), seed)
    return parts


def is_aligned(elf: ElfFile) -> bool:
    """glibc before 2.35 wants each segment's offset and address equal, modulo its alignment."""
    loads = [segment for segment in elf.segments if segment.type == PT_LOAD and segment.align]
    return all((segment.offset - segment.address) % segment.align == 0 for segment in loads)


def _symbols(elf: ElfFile, offset: int, size: int) -> int:
    # A symbol's name, type, and all else but its section's number, which may change.
    layout = elf.layout("I8sBs2x", "IBs2x16s")
    info = 2 if elf.bits == 32 else 1
    strings = elf.strings().read(0, elf.strings().size)
    digest = 0
    for row in table(layout, elf.content, offset, size // layout.size):
        name = strings[row[0] : strings.find(0, row[0])]
        # These two kinds of symbol follow their section when it moves.
        if name != b"_DYNAMIC" and row[info] & 0xF != STT_SECTION:
            digest = hash((digest, name, row[1:]))
    return digest

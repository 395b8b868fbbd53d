"""The layout of ELF files, read as the loader reads it: through the program headers."""

from collections import defaultdict
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from wheelfix.binary.reading import decode, table, unpack, window
from wheelfix.blob import Blob
from wheelfix.errors import MalformedBinaryError

MAGIC = b"\x7fELF"

ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_TLS, PT_GNU_STACK = 1, 2, 3, 7, 0x6474E551
PF_X = 1
DT_NULL, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 0, 1, 5, 10, 14, 15, 29
DT_HASH, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_FLAGS = 4, 6, 7, 8, 30
DT_GNU_HASH, DT_RELACOUNT, DT_FLAGS_1, DT_FILTER = 0x6FFFFEF5, 0x6FFFFFF9, 0x6FFFFFFB, 0x7FFFFFFF
DT_VERSYM, DT_VERDEF, DT_VERNEED = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
DF_STATIC_TLS = 0x10
DF_1_NOOPEN, DF_1_NODEFLIB, DF_1_PIE = 0x40, 0x800, 0x08000000
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_DYNAMIC = 0, 1, 2, 3, 6
SHT_NOBITS, SHT_DYNSYM, SHT_VERNEED = 8, 11, 0x6FFFFFFE
SHF_ALLOC = 2
STT_SECTION = 3

_MAX_TAGS = 8192
_MAX_STRING = 1 << 20
_MAX_TEXT = 4 << 20

# (e_machine, word size, byte order), named as wheel tags name them.
_ARCHITECTURES = {
    (3, 32, "<"): "i686",
    (62, 64, "<"): "x86_64",
    (40, 32, "<"): "armv7l",
    (183, 64, "<"): "aarch64",
    (21, 64, ">"): "ppc64",
    (21, 64, "<"): "ppc64le",
    (22, 64, ">"): "s390x",
    (243, 64, "<"): "riscv64",
    (258, 64, "<"): "loongarch64",
}
ARCHITECTURES = frozenset(_ARCHITECTURES.values())

_MAX_VERSIONS = 0x8000  # a symbol refers to its version in 15 bits
_VER_FLG_BASE, _VER_FLG_WEAK = 1, 2


class Segment(NamedTuple):
    """A program header."""

    type: int
    offset: int
    address: int
    size: int
    memory_size: int
    flags: int
    align: int


class Section(NamedTuple):
    """A section header."""

    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int


class Requirement(NamedTuple):
    """A version that a dependency has to define."""

    library: str
    version: str
    is_weak: bool


class ElfFile:
    """An ELF file of any word size and byte order. Its tables are read when first used."""

    def __init__(self, content: Blob) -> None:
        self.content = content
        _, word_size, byte_order, _, self.os_abi = unpack(Struct("4s4B8x"), content, 0)
        if word_size not in (1, 2) or byte_order not in (1, 2):
            raise MalformedBinaryError("its ELF header names no word size or byte order")
        self.bits = 32 * word_size
        self._order = "<>"[byte_order - 1]
        (
            self.type, machine, self.entry_point, self._segments_at,
            self.sections_at, self._segment_count, self.section_count, self.section_names,
        ) = unpack(self.layout("2H4x3I8xH2x2H", "2H4x3Q8xH2x2H"), content, 16)  # fmt: skip
        self.arch = _ARCHITECTURES.get((machine, self.bits, self._order), f"machine {machine}")
        self.section_layout = self.layout("6I16x", "2I4Q24x")
        self._text_read = 0

    @cached_property
    def segments(self) -> list[Segment]:
        """The program headers."""
        layout = self.layout("3I4x4I", "2I2Q8x3Q")
        segments = []
        for row in table(layout, self.content, self._segments_at, self._segment_count):
            if self.bits == 64:  # which has the flags second
                segment_type, flags, *extent, align = row
                row = (segment_type, *extent, flags, align)
            segments.append(Segment(*row))
        return segments

    @property
    def mapped_size(self) -> int:
        """How long the file has to be to hold its program headers, and all that they map."""
        size: int = self._segments_at + self._segment_count * self.layout("32x", "56x").size
        if size <= self.content.size:
            for segment in self.segments:
                if segment.type == PT_LOAD and segment.size:
                    size = max(size, segment.offset + segment.size)
        return size

    @cached_property
    def sections(self) -> list[Section]:
        """The section headers."""
        rows = table(self.section_layout, self.content, self.sections_at, self.section_count)
        return [Section(*row) for row in rows]

    @cached_property
    def tags(self) -> defaultdict[int, list[int]]:
        """The values of each dynamic tag, in order."""
        tags: defaultdict[int, list[int]] = defaultdict(list)
        layout = self.layout("2I", "2Q")
        dynamic = self.segment(PT_DYNAMIC)
        if dynamic is None:
            return tags
        count = min(dynamic.size // layout.size, _MAX_TAGS)
        for tag, value in table(layout, self.content, dynamic.offset, count):
            if tag == DT_NULL:
                break
            tags[tag].append(value)
        return tags

    def segment(self, segment_type: int) -> Segment | None:
        """The last segment of a type, which is the one that the loader heeds."""
        for segment in reversed(self.segments):
            if segment.type == segment_type:
                return segment
        return None

    def has_flag(self, tag: int, flag: int) -> bool:
        """Whether a tag of flags has this one set."""
        return any(flags & flag for flags in self.tags[tag])

    def text_of(self, tag: int) -> str:
        """The string that the last such tag points to, or an empty one without the tag."""
        if not self.tags[tag]:
            return ""
        return self.string(self.tags[tag][-1])

    def layout(self, narrow: str, wide: str = "") -> Struct:
        """A record's layout in this file, given its 32-bit form and any other 64-bit form."""
        return Struct(self._order + (wide if wide and self.bits == 64 else narrow))

    def offset_of(self, address: int) -> int:
        """Where in the file the bytes lie that are mapped at an address."""
        for segment in self.segments:
            if segment.type == PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise MalformedBinaryError("it points at an address that no segment maps")

    @cached_property
    def strings(self) -> Blob:
        """The dynamic string table."""
        if not self.tags[DT_STRTAB] or not self.tags[DT_STRSZ]:
            raise MalformedBinaryError("it has no dynamic string table")
        offset = self.offset_of(self.tags[DT_STRTAB][-1])
        return window(self.content, offset, self.tags[DT_STRSZ][-1])

    def string(self, offset: int) -> str:
        """One string of the dynamic string table."""
        for limit in (256, _MAX_STRING):
            text, terminator, _ = self.strings.read(offset, limit).partition(b"\0")
            if terminator:
                self._text_read += len(text)
                if self._text_read > _MAX_TEXT:
                    break
                return decode(text)
        raise MalformedBinaryError("a name in it has no end")


def required_versions(elf: ElfFile) -> dict[int, Requirement]:
    """The required versions, by the number that symbols refer to them by."""
    requirements = {}
    if not elf.tags[DT_VERNEED]:
        return {}
    library_layout = elf.layout("2xH3I")
    version_layout = elf.layout("4x2H2I")
    records_left = _MAX_VERSIONS
    library_at = elf.offset_of(elf.tags[DT_VERNEED][-1])
    while True:
        count, library_name, to_versions, to_next = unpack(library_layout, elf.content, library_at)
        records_left -= count + 1
        if records_left < 0:
            raise MalformedBinaryError("it requires implausibly many symbol versions")
        library = elf.string(library_name)
        version_at = library_at + to_versions
        for _ in range(count):
            flags, number, name, to_next_version = unpack(version_layout, elf.content, version_at)
            is_weak = bool(flags & _VER_FLG_WEAK)
            requirements[number & 0x7FFF] = Requirement(library, elf.string(name), is_weak)
            version_at += to_next_version
        if not to_next:
            return requirements
        library_at += to_next


def defined_versions(elf: ElfFile) -> dict[int, str]:
    """The versions that the file defines, by the number that symbols refer to them by."""
    names = {}
    if not elf.tags[DT_VERDEF]:
        return {}
    layout = elf.layout("2x2H6x2I")
    offset = elf.offset_of(elf.tags[DT_VERDEF][-1])
    for _ in range(_MAX_VERSIONS):
        flags, number, to_name, to_next = unpack(layout, elf.content, offset)
        if not flags & _VER_FLG_BASE:  # that one only repeats the file's name
            (name,) = unpack(elf.layout("I"), elf.content, offset + to_name)
            names[number & 0x7FFF] = elf.string(name)
        if not to_next:
            return names
        offset += to_next
    raise MalformedBinaryError("it defines implausibly many symbol versions")


def is_aligned(elf: ElfFile) -> bool:
    """Whether each segment's offset and address are congruent, as glibc before 2.35 demands."""
    loads = [segment for segment in elf.segments if segment.type == PT_LOAD and segment.align]
    return all((segment.offset - segment.address) % segment.align == 0 for segment in loads)

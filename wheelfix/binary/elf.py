"""Reading an ELF file as the loader does: through its program headers."""

from collections import defaultdict
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from wheelfix.binary.model import Binary, Format, Kind, Need, decode
from wheelfix.binary.reading import is_extension_module, table, unpack, window
from wheelfix.blob import Blob
from wheelfix.errors import MalformedBinaryError

MAGIC = b"\x7fELF"

ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
DT_NULL, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 0, 1, 5, 10, 14, 15, 29
DT_FLAGS_1, DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFFFB, 0x6FFFFFFE, 0x6FFFFFFF
DF_1_PIE = 0x08000000
SHT_NOBITS = 8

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
_OTHER_SYSTEMS = {2: "NetBSD", 6: "Solaris", 9: "FreeBSD", 12: "OpenBSD"}


class Segment(NamedTuple):
    type: int
    offset: int
    address: int
    size: int
    align: int


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int


class ElfFile:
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
        layout = self.layout("3I4xI8xI", "I4x2Q8xQ8xQ")
        rows = table(layout, self.content, self._segments_at, self._segment_count)
        return [Segment(*row) for row in rows]

    @cached_property
    def sections(self) -> list[Section]:
        rows = table(self.section_layout, self.content, self.sections_at, self.section_count)
        return [Section(*row) for row in rows]

    @cached_property
    def tags(self) -> defaultdict[int, list[int]]:
        tags: defaultdict[int, list[int]] = defaultdict(list)
        layout = self.layout("2I", "2Q")
        for segment in [segment for segment in self.segments if segment.type == PT_DYNAMIC][-1:]:
            count = min(segment.size // layout.size, _MAX_TAGS)
            for tag, value in table(layout, self.content, segment.offset, count):
                if tag == DT_NULL:
                    break
                tags[tag].append(value)
        return tags

    def layout(self, narrow: str, wide: str) -> Struct:
        return Struct(self._order + (narrow if self.bits == 32 else wide))

    def offset_of(self, address: int) -> int:
        for segment in self.segments:
            if segment.type == PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise MalformedBinaryError("it points at an address that no segment maps")

    def strings(self) -> Blob:
        if not self.tags[DT_STRTAB] or not self.tags[DT_STRSZ]:
            raise MalformedBinaryError("it has no dynamic string table")
        offset = self.offset_of(self.tags[DT_STRTAB][-1])
        return window(self.content, offset, self.tags[DT_STRSZ][-1])

    def string(self, offset: int) -> str:
        for limit in (256, _MAX_STRING):
            text, terminator, _ = self.strings().read(offset, limit).partition(b"\0")
            if terminator:
                self._text_read += len(text)
                if self._text_read > _MAX_TEXT:
                    break
                return decode(text)
        raise MalformedBinaryError("a name in it has no end")

    def versioned_needs(self) -> set[str]:
        if not self.tags[DT_VERNEED] or not self.tags[DT_VERNEEDNUM]:
            return set()
        offset = self.offset_of(self.tags[DT_VERNEED][-1])
        names = []
        for _ in range(min(self.tags[DT_VERNEEDNUM][-1], _MAX_TAGS)):
            name, to_next = unpack(self.layout("4xI4xI", "4xI4xI"), self.content, offset)
            names.append(name)
            offset += to_next
        return {self.string(name) for name in sorted(names)}


def read(content: Blob, filename: str) -> tuple[Binary, ...]:
    elf = ElfFile(content)
    # Object files, static executables and debug information ask nothing of the loader.
    if elf.type not in (ET_EXEC, ET_DYN) or not elf.tags:
        return ()
    soname = "".join(map(elf.string, elf.tags[DT_SONAME][-1:]))
    search_path = "".join(map(elf.string, (elf.tags[DT_RUNPATH] or elf.tags[DT_RPATH])[-1:]))
    versioned = elf.versioned_needs()
    needed = [elf.string(offset) for offset in elf.tags[DT_NEEDED]]
    kind = _kind(elf, soname, filename)
    binary = Binary(
        format=Format.ELF,
        arch=elf.arch,
        kind=kind,
        soname=soname,
        needs=tuple(Need(name, versioned=name in versioned) for name in needed),
        entries=tuple(search_path.split(":")) if search_path else (),
        is_module=kind is Kind.LIBRARY and is_extension_module(filename, elf.strings()),
        other_system=_OTHER_SYSTEMS.get(elf.os_abi, ""),
        runpath=bool(elf.tags[DT_RUNPATH]),
        fragile=_fragility(elf, kind),
    )
    return (binary,)


def _fragility(elf: ElfFile, kind: Kind) -> str:
    if not elf.section_count:
        return "it has no section headers, which patchelf needs"
    # A self-extracting program finds its payload at the end of the file, where an edit may append.
    if kind is Kind.EXECUTABLE:
        ends = [part.offset + part.size for part in elf.segments]
        ends += [part.offset + part.size for part in elf.sections if part.type != SHT_NOBITS]
        ends.append(elf.sections_at + elf.section_count * elf.section_layout.size)
        if elf.content.read(max(ends), 4096).strip(b"\0"):
            return "data is appended to it, which it may no longer find after an edit"
    return ""


def _kind(elf: ElfFile, soname: str, filename: str) -> Kind:
    if elf.type == ET_EXEC or any(flags & DF_1_PIE for flags in elf.tags[DT_FLAGS_1]):
        return Kind.EXECUTABLE
    # Older linkers do not flag position-independent executables, and some libraries can be run.
    has_interpreter = any(segment.type == PT_INTERP for segment in elf.segments)
    is_program = has_interpreter and not soname and ".so" not in filename
    return Kind.EXECUTABLE if is_program else Kind.LIBRARY

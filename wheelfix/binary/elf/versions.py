"""The symbol versions that an ELF file requires of its needs, and those that it defines."""

from typing import NamedTuple

from wheelfix.binary.elf import file as fmt
from wheelfix.binary.elf.file import ElfFile
from wheelfix.binary.reading import unpack
from wheelfix.errors import MalformedBinaryError

_MAX_VERSIONS = 0x8000  # a symbol refers to its version in 15 bits
_VER_FLG_BASE, _VER_FLG_WEAK = 1, 2


class Requirement(NamedTuple):
    """A version that a needed library has to define."""

    library: str
    version: str
    is_weak: bool


def required(elf: ElfFile) -> dict[int, Requirement]:
    """The required versions, by the number that symbols refer to them by."""
    requirements = {}
    if not elf.tags[fmt.DT_VERNEED]:
        return {}
    library_layout = elf.layout("2xH3I", "2xH3I")
    version_layout = elf.layout("4x2H2I", "4x2H2I")
    records_left = _MAX_VERSIONS
    library_at = elf.offset_of(elf.tags[fmt.DT_VERNEED][-1])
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


def defined(elf: ElfFile) -> dict[int, str]:
    """The versions that the file defines, by the number that symbols refer to them by."""
    names = {}
    if not elf.tags[fmt.DT_VERDEF]:
        return {}
    layout = elf.layout("2x2H6x2I", "2x2H6x2I")
    offset = elf.offset_of(elf.tags[fmt.DT_VERDEF][-1])
    for _ in range(_MAX_VERSIONS):
        flags, number, to_name, to_next = unpack(layout, elf.content, offset)
        if not flags & _VER_FLG_BASE:  # that one only repeats the file's name
            (name,) = unpack(elf.layout("I", "I"), elf.content, offset + to_name)
            names[number & 0x7FFF] = elf.string(name)
        if not to_next:
            return names
        offset += to_next
    raise MalformedBinaryError("it defines implausibly many symbol versions")

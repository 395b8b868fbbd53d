"""Reading an ELF file into the model."""

from wheelfix.binary.elf import file as fmt
from wheelfix.binary.elf.file import ElfFile
from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Kind, Need
from wheelfix.binary.reading import is_extension_module

_OTHER_SYSTEMS = {2: "NetBSD", 6: "Solaris", 9: "FreeBSD", 12: "OpenBSD"}


def describe(elf: ElfFile, filename: str) -> ElfBinary:
    """What a loader reads in a dynamically linked file."""
    soname = elf.text_of(fmt.DT_SONAME)
    kind = _kind(elf, soname, filename)
    return ElfBinary(
        arch=elf.arch,
        kind=kind,
        soname=soname,
        needs=tuple(Need(elf.string(offset)) for offset in elf.tags[fmt.DT_NEEDED]),
        rpaths=_rpaths(elf),
        is_module=kind is Kind.LIBRARY and is_extension_module(filename, elf.strings()),
        other_system=_OTHER_SYSTEMS.get(elf.os_abi, ""),
        has_runpath=bool(elf.tags[fmt.DT_RUNPATH]),
        versioned_needs=frozenset(elf.versioned_needs()),
        fragility=_fragility(elf, kind),
    )


def _rpaths(elf: ElfFile) -> tuple[str, ...]:
    # DT_RUNPATH cancels DT_RPATH, even if it is empty.
    tag = fmt.DT_RUNPATH if elf.tags[fmt.DT_RUNPATH] else fmt.DT_RPATH
    search_path = elf.text_of(tag)
    if not search_path:
        return ()
    return tuple(search_path.split(":"))


def _kind(elf: ElfFile, soname: str, filename: str) -> Kind:
    if elf.type == fmt.ET_EXEC or any(flags & fmt.DF_1_PIE for flags in elf.tags[fmt.DT_FLAGS_1]):
        return Kind.EXECUTABLE
    # Older linkers do not flag position-independent executables, and some libraries can be run.
    if elf.segment(fmt.PT_INTERP) and not soname and ".so" not in filename:
        return Kind.EXECUTABLE
    return Kind.LIBRARY


def _fragility(elf: ElfFile, kind: Kind) -> str:
    if not elf.section_count:
        return "it has no section headers, which patchelf needs"
    # A self-extracting program finds its payload at the end of the file, where an edit may append.
    if kind is Kind.EXECUTABLE and elf.content.read(_end_of_image(elf), 4096).strip(b"\0"):
        return "data is appended to it, which it may no longer find after an edit"
    return ""


def _end_of_image(elf: ElfFile) -> int:
    """The offset after the last byte that any header accounts for."""
    end: int = elf.sections_at + elf.section_count * elf.section_layout.size
    for segment in elf.segments:
        end = max(end, segment.offset + segment.size)
    for section in elf.sections:
        if section.type != fmt.SHT_NOBITS:
            end = max(end, section.offset + section.size)
    return end

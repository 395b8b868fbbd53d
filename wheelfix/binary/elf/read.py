"""Reading an ELF file into the model."""

from wheelfix.binary.elf import file as fmt
from wheelfix.binary.elf import memory, versions
from wheelfix.binary.elf.file import ElfFile
from wheelfix.binary.elf.model import ElfBinary, Stack
from wheelfix.binary.model import Kind, Need
from wheelfix.binary.reading import has_data_after, is_extension_module

_OTHER_SYSTEMS = {2: "NetBSD", 6: "Solaris", 9: "FreeBSD", 12: "OpenBSD"}


def is_loadable(elf: ElfFile) -> bool:
    """Whether it is a library or a program, and not an object file or debug information."""
    if elf.type in (fmt.ET_EXEC, fmt.ET_DYN) and any(elf.tags.values()):
        return True
    if elf.type != fmt.ET_EXEC or elf.segment(fmt.PT_DYNAMIC):
        return False
    # A static program. Its debug information has the same headers, but no code behind them.
    for segment in elf.segments:
        if segment.type == fmt.PT_LOAD and 0 <= elf.entry_point - segment.address < segment.size:
            return True
    return False


def describe(elf: ElfFile, filename: str) -> ElfBinary:
    """What a loader reads in the file."""
    soname = elf.text_of(fmt.DT_SONAME)
    kind = _kind(elf, soname, filename)
    needed = list(map(elf.string, elf.tags[fmt.DT_NEEDED]))
    filtees = list(map(elf.string, elf.tags[fmt.DT_FILTER]))
    return ElfBinary(
        arch=elf.arch,
        kind=kind,
        soname=soname,
        needs=tuple(map(Need, needed + filtees)),
        rpaths=_rpaths(elf),
        is_module=kind is Kind.LIBRARY and is_extension_module(filename, elf.strings()),
        other_system=_OTHER_SYSTEMS.get(elf.os_abi, ""),
        has_runpath=bool(elf.tags[fmt.DT_RUNPATH]),
        required_versions=frozenset(versions.required(elf).values()),
        stack=memory.stack(elf) if kind is Kind.LIBRARY else Stack.PLAIN,
        static_tls_size=memory.static_tls_size(elf),
        largest_page=memory.largest_page(elf),
        filtees=frozenset(filtees),
        ignores_default_folders=elf.has_flag(fmt.DT_FLAGS_1, fmt.DF_1_NODEFLIB),
        refuses_dlopen=elf.has_flag(fmt.DT_FLAGS_1, fmt.DF_1_NOOPEN),
        fragility=_fragility(elf),
    )


def _rpaths(elf: ElfFile) -> tuple[str, ...]:
    # DT_RUNPATH cancels DT_RPATH, even if it is empty.
    tag = fmt.DT_RUNPATH if elf.tags[fmt.DT_RUNPATH] else fmt.DT_RPATH
    search_path = elf.text_of(tag)
    if not search_path:
        return ()
    return tuple(search_path.split(":"))


def _kind(elf: ElfFile, soname: str, filename: str) -> Kind:
    if elf.type == fmt.ET_EXEC or elf.has_flag(fmt.DT_FLAGS_1, fmt.DF_1_PIE):
        return Kind.EXECUTABLE
    # Older linkers do not flag position-independent executables, and some libraries can be run.
    if elf.segment(fmt.PT_INTERP) and not soname and ".so" not in filename:
        return Kind.EXECUTABLE
    return Kind.LIBRARY


def _fragility(elf: ElfFile) -> str:
    if not elf.section_count:
        return "it has no section headers, which patchelf needs"
    # A payload is found from the end of the file, and an edit may append to that.
    if has_data_after(elf.content, _end_of_image(elf)):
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

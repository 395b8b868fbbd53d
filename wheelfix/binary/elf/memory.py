"""What an ELF file asks of the process's memory: its stack, its thread storage and its pages."""

import re

from wheelfix.binary.elf import file as fmt
from wheelfix.binary.elf.file import ElfFile
from wheelfix.binary.elf.model import Stack
from wheelfix.binary.reading import table
from wheelfix.blob import CHUNK_SIZE, Window, contains

_EXECUTABLE_BY_DEFAULT = ("i686", "x86_64")
# Code without which no trampoline can be put on the stack.
_TRAMPOLINE_CODE = {
    # gcc stores `jmp *%r11; nop` as one constant, and LLVM `movabs ..., %r10` as a short one.
    "x86_64": re.compile(rb"\x49\xff\xe3\x90|\x66\x41?\xc7.{1,6}\x49\xba", re.DOTALL),
    # Any new code has to be flushed from the instruction cache: `ic ivau`.
    "aarch64": re.compile(rb"[\x20-\x3f]\x75\x0b\xd5"),
}
_LONGEST_MATCH = 16
# The relocation that asks for a variable's fixed offset from the thread pointer.
_STATIC_TLS_RELOCATION = {"x86_64": 18, "aarch64": 1030, "ppc64le": 73, "s390x": 56, "riscv64": 11}
_LARGEST_PAGE = 64 << 10


def stack(elf: ElfFile) -> Stack:
    """What kind of stack the file asks for, and whether its code can do without."""
    header = elf.segment(fmt.PT_GNU_STACK)
    if header is None and elf.arch not in _EXECUTABLE_BY_DEFAULT:
        return Stack.PLAIN
    if header is not None and not header.flags & fmt.PF_X:
        return Stack.PLAIN
    if _may_build_trampolines(elf):
        return Stack.EXECUTABLE
    return Stack.NEEDLESSLY_EXECUTABLE


def _may_build_trampolines(elf: ElfFile) -> bool:
    pattern = _TRAMPOLINE_CODE.get(elf.arch)
    if pattern is None:
        return True
    if elf.tags[fmt.DT_STRTAB] and contains(elf.strings(), b"__clear_cache\0"):
        return True
    for segment in elf.segments:
        if segment.type == fmt.PT_LOAD and segment.flags & fmt.PF_X:
            code = Window(elf.content, segment.offset, segment.offset + segment.size)
            for offset in range(0, code.size, CHUNK_SIZE):
                if pattern.search(code.read(offset, CHUNK_SIZE + _LONGEST_MATCH)):
                    return True
    return False


def static_tls_size(elf: ElfFile) -> int:
    """The bytes of thread-local storage that it needs at a fixed place in every thread.

    DF_STATIC_TLS is no proof: it is also set for using another library's variable that way.
    """
    storage = elf.segment(fmt.PT_TLS)
    wanted_type = _STATIC_TLS_RELOCATION.get(elf.arch)
    if storage is None or wanted_type is None or not elf.tags[fmt.DT_RELA]:
        return 0
    # Not every linker sets the flag for aarch64.
    if elf.arch != "aarch64" and not elf.has_flag(fmt.DT_FLAGS, fmt.DF_STATIC_TLS):
        return 0
    layout = elf.layout("4xI4x", "8xQ8x")
    relative_count = sum(elf.tags[fmt.DT_RELACOUNT][-1:])  # these come first, and are most
    count = sum(elf.tags[fmt.DT_RELASZ][-1:]) // layout.size - relative_count
    offset = elf.offset_of(elf.tags[fmt.DT_RELA][-1]) + relative_count * layout.size
    for (info,) in table(layout, elf.content, offset, max(count, 0)):
        if info & 0xFFFFFFFF == wanted_type and _is_own_symbol(elf, info >> 32):
            return storage.memory_size
    return 0


def _is_own_symbol(elf: ElfFile, index: int) -> bool:
    if index == 0 or not elf.tags[fmt.DT_SYMTAB]:
        return True
    layout = elf.layout("14xH", "6xH16x")
    offset = elf.offset_of(elf.tags[fmt.DT_SYMTAB][-1]) + index * layout.size
    return any(section for (section,) in table(layout, elf.content, offset, 1))


def largest_page(elf: ElfFile) -> int:
    """The largest page size, up to 64 KiB, with which every segment can be mapped."""
    size = _LARGEST_PAGE
    for segment in elf.segments:
        if segment.type == fmt.PT_LOAD:
            while segment.align % size or (segment.address - segment.offset) % size:
                size //= 2
    return size

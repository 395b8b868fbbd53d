"""Editing ELF files with patchelf, and the checksums of all that an edit must not change."""

import functools
import subprocess
import sys
from pathlib import Path

from wheelfix.binary.elf import file as fmt
from wheelfix.binary.elf.file import ElfFile
from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Edit, Fingerprint
from wheelfix.binary.reading import checksum, decode, encode, table, window
from wheelfix.blob import Blob
from wheelfix.errors import MalformedBinaryError, RepairError

# Tables that hold names or section numbers, which an edit rewrites.
_REWRITTEN = {
    fmt.SHT_NULL,
    fmt.SHT_SYMTAB,
    fmt.SHT_STRTAB,
    fmt.SHT_DYNAMIC,
    fmt.SHT_NOBITS,
    fmt.SHT_VERNEED,
}


@functools.cache
def executable() -> Path:
    """Find the program of the patchelf package. One on PATH may be old enough to do damage."""
    # importlib.metadata would tell the same, but it takes longer to import than most edits take.
    for folder in map(Path, sys.path):
        for record in folder.glob("patchelf-*.dist-info/RECORD"):
            for row in decode(record.read_bytes()).splitlines():
                path = folder / row.partition(",")[0]
                if path.match("bin/patchelf") and path.is_file():
                    return path.resolve()
    raise RepairError(
        "editing ELF files needs the patchelf package, which is not installed with wheelfix",
        "On Linux or macOS, reinstall wheelfix. Windows has no patchelf: repair elsewhere.",
    )


def apply(path: Path, binary: ElfBinary, edit: Edit) -> None:
    """Make the edit in the file at `path`. Its folder is used for scratch files."""
    arguments: list[str | bytes] = []

    def literal(text: str) -> str:
        """Some options read a file when their value starts with @, so always give them one."""
        holder = path.with_name(f"{path.name}.{len(arguments)}")
        holder.write_bytes(encode(text))
        return f"@{holder}"

    for name in dict.fromkeys(edit.drop):
        arguments += ["--remove-needed", literal(name)]
    for name in dict.fromkeys(edit.link):
        arguments += ["--add-needed", literal(name)]
    if edit.protect_stack:
        arguments += ["--clear-execstack"]
    for old, new in dict(edit.rename).items():
        arguments += ["--replace-needed", encode(old), encode(new)]

    edited = binary.edited(edit)
    if (edited.rpaths, edited.has_runpath) != (binary.rpaths, binary.has_runpath):
        if edited.has_runpath:
            arguments += ["--set-rpath", literal(":".join(edited.rpaths))]
        elif edited.rpaths:
            # Without --force-rpath, patchelf turns DT_RPATH into DT_RUNPATH.
            arguments += ["--force-rpath", "--set-rpath", literal(":".join(edited.rpaths))]
        else:
            arguments += ["--remove-rpath"]

    result = subprocess.run([executable(), *arguments, path], capture_output=True, check=False)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip() or f"status {result.returncode}"
        raise RepairError(f"patchelf failed: {reason}")


def fingerprint(content: Blob) -> Fingerprint:
    """A checksum for each section, and for what the headers say of the whole.

    They guard against accidents, and are compared only within one process.
    """
    elf = ElfFile(content)
    sections = elf.sections
    if elf.section_names >= len(sections):
        raise MalformedBinaryError("its section headers are damaged")
    names = sections[elf.section_names]

    tags = {tag for tag, values in elf.tags.items() if values}
    parts = {
        "the entry point": elf.entry_point,
        "the dynamic tags": sum(
            tags - {fmt.DT_NEEDED, fmt.DT_RPATH, fmt.DT_RUNPATH, fmt.DT_SONAME}
        ),
        "the segment alignment": int(fmt.is_aligned(elf)),
        "the symbol versions": len(fmt.required_versions(elf)),
    }
    for section in sorted(sections, key=lambda section: section.offset):
        if section.type in _REWRITTEN or not section.size:
            continue
        name = decode(content.read(names.offset + section.name, 256).partition(b"\0")[0])
        # What counts is what the loader maps at the section's address.
        is_mapped = section.flags & fmt.SHF_ALLOC
        offset = elf.offset_of(section.address) if is_mapped else section.offset
        if section.type == fmt.SHT_DYNSYM:
            parts["the symbols"] = _symbols(elf, offset, section.size)
            continue
        # Code and data must also stay where they are. Tables that only tags point to may move.
        is_fixed = is_mapped and section.type == fmt.SHT_PROGBITS and name != ".interp"
        seed = section.address & 0xFFFFFFFF if is_fixed else 0
        key = f"the section {name}"
        parts[key] = parts.get(key, 0) + checksum(window(content, offset, section.size), seed)
    return parts


def _symbols(elf: ElfFile, offset: int, size: int) -> int:
    # A symbol's name, type, and all else but its section's number, which may change.
    layout = elf.layout("I8sBs2x", "IBs2x16s")
    info = 2 if elf.bits == 32 else 1
    strings = elf.strings.read(0, elf.strings.size)
    digest = 0
    for row in table(layout, elf.content, offset, size // layout.size):
        name = strings[row[0] : strings.find(0, row[0])]
        # These two kinds of symbol follow their section when it moves.
        if name != b"_DYNAMIC" and row[info] & 0xF != fmt.STT_SECTION:
            digest = hash((digest, name, row[1:]))
    return digest

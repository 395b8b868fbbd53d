"""Binary files: one model of what a loader reads in them, and a subpackage for each format."""

import os
from contextlib import suppress
from pathlib import Path

from wheelfix.binary.elf import Elf
from wheelfix.binary.macho import MachO
from wheelfix.binary.model import MAGIC_SIZE, Binary, Format
from wheelfix.binary.pe import Pe
from wheelfix.binary.wasm import Wasm
from wheelfix.blob import Blob, FileBlob
from wheelfix.errors import MalformedBinaryError

_FORMATS = (Elf(), MachO(), Pe(), Wasm())
_MAGICS = tuple(magic for each in _FORMATS for magic in each.magics)


def format_of(content: Blob) -> Format | None:
    """The format that a file starts like, or None for any other file."""
    magic = content.read(0, MAGIC_SIZE)
    for candidate in _FORMATS:
        if magic.startswith(candidate.magics):
            return candidate
    return None


def binaries_in(path: Path) -> tuple[Binary, ...]:
    """The binaries of a file on disk. One that is absent or damaged has none."""
    with suppress(OSError, MalformedBinaryError):
        content = FileBlob(path)
        if file_format := format_of(content):
            return file_format.read(content, path.name)
    return ()


def starts_like_a_binary(path: str) -> bool:
    """Say whether `format_of` knows a file on disk. This is several times as quick as a `Blob`."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        return os.read(descriptor, MAGIC_SIZE).startswith(_MAGICS)
    finally:
        os.close(descriptor)

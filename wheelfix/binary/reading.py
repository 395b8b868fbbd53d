"""Bounds-checked reads, and other helpers for the readers of all formats."""

import re
from collections.abc import Iterator
from struct import Struct
from typing import Any

from wheelfix.blob import CHUNK_SIZE, Blob, Window, chunks, contains
from wheelfix.compression import zlib
from wheelfix.errors import MalformedBinaryError

# Unlike other reasons why a file cannot be read, this one proves that it does not load.
CUT_SHORT = "it is cut short"

_MAX_TABLE_SIZE = 512 << 20
_ABI_TAG = re.compile(r"\.(cpython-\d|abi3|pypy\d|graalpy)[^.]*\.so$|\.abi3\.so$")


def window(content: Blob, offset: int, size: int) -> Blob:
    """A part of the file, which must lie wholly inside it."""
    if offset < 0 or size < 0 or offset + size > content.size:
        raise MalformedBinaryError("it points outside itself")
    return Window(content, offset, offset + size)


def require_size(content: Blob, size: int) -> None:
    """Raise `MalformedBinaryError` if the file ends before the part that a loader maps does."""
    if content.size < size:
        raise MalformedBinaryError(CUT_SHORT)


def unpack(layout: Struct, content: Blob, offset: int) -> tuple[Any, ...]:
    """The fields of one record."""
    return layout.unpack(window(content, offset, layout.size).read(0, layout.size))


def table(layout: Struct, content: Blob, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
    """The fields of each of `count` records."""
    rows = window(content, offset, count * layout.size)
    for chunk in chunks(rows, CHUNK_SIZE // layout.size * layout.size):
        yield from layout.iter_unpack(chunk)


def copy_table(content: Blob, offset: int, size: int) -> bytes:
    """Read a whole table into memory. The offset of an empty one is not checked."""
    if not size:
        return b""
    if size > _MAX_TABLE_SIZE:
        raise MalformedBinaryError("its symbol tables are implausibly large")
    return window(content, offset, size).read(0, size)


def checksum(content: Blob, start: int = 0) -> int:
    """The CRC-32 of the content."""
    for chunk in chunks(content):
        start = zlib.crc32(chunk, start)
    return start


def has_data_after(content: Blob, offset: int) -> bool:
    """Whether anything but padding lies between the offset and the end of the file."""
    return any(chunk.strip(b"\0") for chunk in chunks(Window(content, offset, content.size)))


def is_extension_module(filename: str, symbol_names: Blob) -> bool:
    """Whether the name has an ABI tag, or the file defines the `PyInit_` function for its name."""
    if _ABI_TAG.search(filename):
        return True
    stem = filename.removesuffix(".so")
    return stem != filename and contains(symbol_names, encode(f"PyInit_{stem}\0"))


def round_up(value: int, multiple: int) -> int:
    """The first multiple that is not below `value`."""
    return -(-value // multiple) * multiple


def decode(name: bytes) -> str:
    """A name from a binary as text, which `encode` turns back into the same bytes."""
    return name.decode("utf-8", "surrogateescape")


def encode(name: str) -> bytes:
    """The bytes that `decode` made this name from."""
    return name.encode("utf-8", "surrogateescape")

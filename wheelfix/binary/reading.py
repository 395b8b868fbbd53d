"""Bounds-checked reads, and the little else that the ELF and Mach-O readers share."""

import re
from collections.abc import Iterator
from struct import Struct
from typing import Any

from zlib_ng import zlib_ng

from wheelfix.binary.model import encode
from wheelfix.blob import CHUNK_SIZE, Blob, Window, chunks, contains
from wheelfix.errors import MalformedBinaryError

_ABI_TAG = re.compile(r"\.(cpython-\d|abi3|pypy\d|graalpy)[^.]*\.so$|\.abi3\.so$")


def window(content: Blob, offset: int, size: int) -> Blob:
    if offset < 0 or size < 0 or offset + size > content.size:
        raise MalformedBinaryError("it points outside itself")
    return Window(content, offset, offset + size)


def unpack(layout: Struct, content: Blob, offset: int) -> tuple[Any, ...]:
    return layout.unpack(window(content, offset, layout.size).read(0, layout.size))


def table(layout: Struct, content: Blob, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
    rows = window(content, offset, count * layout.size)
    for chunk in chunks(rows, CHUNK_SIZE // layout.size * layout.size):
        yield from layout.iter_unpack(chunk)


def checksum(content: Blob, start: int = 0) -> int:
    for chunk in chunks(content):
        start = zlib_ng.crc32(chunk, start)
    return start


def is_extension_module(filename: str, symbol_names: Blob) -> bool:
    if _ABI_TAG.search(filename):
        return True
    stem = filename.removesuffix(".so")
    return stem != filename and contains(symbol_names, encode(f"PyInit_{stem}\0"))

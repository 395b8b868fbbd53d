"""The two ways in which a Mach-O slice lists its imports: bind opcodes, and chained fixups."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from wheelfix.binary.reading import decode
from wheelfix.errors import MalformedBinaryError

_DONE, _ORDINAL, _LONG_ORDINAL, _SPECIAL_ORDINAL, _SYMBOL = 0x00, 0x10, 0x20, 0x30, 0x40
_THREADED = 0xD0
_BINDING_OPCODES = (0x90, 0xA0, 0xB0, 0xC0)
# How many numbers follow each of the opcodes that say where to bind, and not what.
_OPERAND_COUNTS = {0x50: 0, 0x60: 1, 0x70: 1, 0x80: 1, 0x90: 0, 0xA0: 1, 0xB0: 0, 0xC0: 2}
_WEAK_IMPORT = 1

_FIXUPS_HEADER = struct.Struct("<8x5I")
# For each format of import: its layout, the bits of its ordinal, and the first bit of its name.
_IMPORT_FORMATS = {1: ("<I", 8, 9), 2: ("<I4x", 8, 9), 3: ("<Q8x", 16, 32)}
_MAX_NAME = 1 << 16


class Bind(NamedTuple):
    """One import. A positive ordinal counts the slice's libraries from one."""

    name: str
    ordinal: int
    is_weak: bool


def from_opcodes(opcodes: bytes, *, is_lazy: bool) -> Iterator[Bind]:
    """The imports in a stream of opcodes. A lazy stream goes on after each DONE."""
    current = Bind("", 0, is_weak=False)
    is_new = False
    at = 0
    while at < len(opcodes):
        opcode, immediate = opcodes[at] & 0xF0, opcodes[at] & 0x0F
        at += 1
        if opcode in _OPERAND_COUNTS:
            for _ in range(_OPERAND_COUNTS[opcode]):
                _, at = number_at(opcodes, at)
            if is_new and opcode in _BINDING_OPCODES:
                yield current
                is_new = False
            continue
        is_new = True
        if opcode == _SYMBOL:
            name, at = string_at(opcodes, at)
            current = Bind(decode(name), current.ordinal, bool(immediate & _WEAK_IMPORT))
        elif opcode == _ORDINAL:
            current = current._replace(ordinal=immediate)
        elif opcode == _LONG_ORDINAL:
            ordinal, at = number_at(opcodes, at)
            current = current._replace(ordinal=ordinal)
        elif opcode == _SPECIAL_ORDINAL:
            current = current._replace(ordinal=-(-immediate % 16))
        elif opcode == _THREADED and immediate == 0:
            _, at = number_at(opcodes, at)
        elif opcode == _DONE and not is_lazy:
            return
        elif opcode not in (_DONE, _THREADED):
            raise MalformedBinaryError("it has an unknown bind opcode")


def from_chained_fixups(fixups: bytes) -> Iterator[Bind]:
    """The imports in the payload of LC_DYLD_CHAINED_FIXUPS."""
    if not fixups:
        return
    try:
        rows_at, names_at, count, row_format, is_compressed = _FIXUPS_HEADER.unpack_from(fixups)
        layout, ordinal_bits, name_shift = _IMPORT_FORMATS[row_format]
        rows = struct.iter_unpack(layout, fixups[rows_at:][: count * struct.calcsize(layout)])
    except (struct.error, KeyError):
        raise MalformedBinaryError("its chained fixups are damaged") from None
    if is_compressed:
        raise MalformedBinaryError("its symbol names are compressed, which dyld does not accept")
    for (row,) in rows:
        name, _ = string_at(fixups, names_at + (row >> name_shift))
        ordinal = signed_ordinal(row % (1 << ordinal_bits), bits=ordinal_bits)
        yield Bind(decode(name), ordinal, bool(row >> ordinal_bits & 1))


def signed_ordinal(field: int, *, bits: int) -> int:
    """A library's ordinal, of which the top few values stand for the negative, special ones."""
    if field > (1 << bits) - 16:
        return field - (1 << bits)
    return field


def number_at(data: bytes, at: int) -> tuple[int, int]:
    """An LEB128 number, and the offset after it."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise MalformedBinaryError("a number in its symbol tables has no end")


def string_at(data: bytes, at: int) -> tuple[bytes, int]:
    """A terminated string, and the offset after it."""
    end = data.find(0, min(at, len(data)), min(at, len(data)) + _MAX_NAME)
    if end < 0:
        raise MalformedBinaryError("a symbol's name has no end")
    return data[at:end], end + 1

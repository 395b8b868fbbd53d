"""The sections of a WebAssembly module, and the encoding of what is in them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wheelfix.binary.reading import copy_table, decode, encode, require_size
from wheelfix.blob import Blob
from wheelfix.errors import MalformedBinaryError

MAGIC = b"\0asm"
HEADER = MAGIC + b"\1\0\0\0"  # with the version

CUSTOM, IMPORT, EXPORT = 0, 2, 7
# The subsections of dylink.0, which are laid out as sections are.
NEEDED, IMPORT_INFO, RUNTIME_PATH = 2, 4, 5

_DYLINK = b"\x08dylink.0"
_LONGEST_NUMBER = 10  # bytes, for 64 bits
_MOST_SECTIONS = 1000  # a linker writes about twenty
_MOST_ITEMS = 1_000_000  # no engine accepts more imports or exports


class Section(NamedTuple):
    """Where a section lies in its file."""

    id: int
    start: int
    body: int  # the offset after its id and its size
    end: int


class Reader:
    """Reads one value after another from the body of a section."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.offset = 0

    def take(self, size: int) -> bytes:
        """Read so many bytes."""
        self.offset += size
        if self.offset > len(self._data):
            raise MalformedBinaryError("one of its sections ends too early")
        return self._data[self.offset - size : self.offset]

    def number(self) -> int:
        """Read an unsigned integer in LEB128, which has seven bits in each byte."""
        value = 0
        for index in range(_LONGEST_NUMBER):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                return value
        raise MalformedBinaryError("it has a number that never ends")

    def name(self) -> str:
        """Read a string."""
        return decode(self.take(self.number()))

    def items(self, most: int = _MOST_ITEMS) -> range:
        """Read the length of a list, and return a range to read its items with."""
        count = self.number()
        if count > most:
            raise MalformedBinaryError(f"one of its lists has more than {most:,} entries")
        return range(count)


def sections(content: Blob) -> Iterator[Section]:
    """Yield the sections of a module."""
    return _sections_between(content, len(HEADER), content.size)


def subsections(content: Blob, dylink: Section) -> Iterator[Section]:
    """Yield the parts of dylink.0."""
    return _sections_between(content, dylink.body, dylink.end)


def list_in(content: Blob, candidates: Iterable[Section], kind: int) -> bytes:
    """Copy the body of a section that holds a list. Without that section, the list is empty."""
    for section in candidates:
        if section.id == kind:
            return copy_table(content, section.body, section.end - section.body)
    return b"\0"


def _sections_between(content: Blob, start: int, end: int) -> Iterator[Section]:
    for _ in range(_MOST_SECTIONS + 1):
        if start == end:
            return
        section = _section_at(content, start)
        require_size(content, section.end)
        if section.end > end:
            raise MalformedBinaryError("its dylink.0 section is damaged")
        yield section
        start = section.end
    raise MalformedBinaryError(f"it has more than {_MOST_SECTIONS:,} sections")


def _section_at(content: Blob, start: int) -> Section:
    # The padding ends a number that the end of the file cuts off.
    reader = Reader(content.read(start, 1 + _LONGEST_NUMBER) + bytes(2))
    (kind,), size = reader.take(1), reader.number()
    body = start + reader.offset
    return Section(kind, start, body, body + size)


def dylink_of(content: Blob) -> Section | None:
    """Return the section that makes a module a shared library, with the body after its name."""
    start = content.read(0, len(HEADER) + _LONGEST_NUMBER + len(_DYLINK))
    if not start.startswith(HEADER + bytes([CUSTOM])) or _DYLINK not in start:
        return None
    first = next(sections(content))
    body = first.body + len(_DYLINK)
    if body > first.end or content.read(first.body, len(_DYLINK)) != _DYLINK:
        return None
    return first._replace(body=body)


def encode_dylink(subsections: Iterable[bytes]) -> bytes:
    """Return a whole dylink.0 section."""
    return bytes([CUSTOM]) + _with_size(_DYLINK + b"".join(subsections))


def encode_names(kind: int, names: Iterable[str]) -> bytes:
    """Return a whole subsection that lists strings."""
    items = [_with_size(encode(name)) for name in names]
    return bytes([kind]) + _with_size(_encode_number(len(items)) + b"".join(items))


def _with_size(data: bytes) -> bytes:
    return _encode_number(len(data)) + data


def _encode_number(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        value, low_bits = divmod(value, 0x80)
        encoded.append(0x80 | low_bits)
    return bytes([*encoded, value])

"""A PE file's headers, and its content by address, as the loader maps it."""

from bisect import bisect_right
from collections.abc import Iterator
from enum import IntEnum
from operator import attrgetter
from struct import Struct
from typing import Any, NamedTuple

from wheelfix.binary.reading import require_size, table, unpack, window
from wheelfix.blob import Blob
from wheelfix.errors import MalformedBinaryError

MAGIC = b"MZ"
_SIGNATURE = b"PE\0\0"
_DOS_HEADER = Struct("<60xI")
# The machine, the number of sections, the size of the optional header, and the characteristics.
_FILE_HEADER = Struct("<4xHH12xHH")
_OPTIONAL_START = Struct("<HBB")  # the magic, and the major and minor version of the linker
_PE32, _PE32_PLUS = 0x10B, 0x20B
# The entry point, the image base, the headers' size, the subsystem, and the number of directories.
_OPTIONAL_HEADERS = {
    _PE32: Struct("<16xI8xI28xI4xH22xI"),
    _PE32_PLUS: Struct("<16xI4xQ28xI4xH38xI"),
}
_DIRECTORY = Struct("<II")
_MAX_DIRECTORIES = 16
_SECTION = Struct("<8xIIII16x")
_IMAGE_FILE_DLL = 0x2000

_STEP = 512  # how much is looked at in one go for the end of a string or a table
_MAX_STRING_SIZE = 1 << 16
_MAX_READ_SIZE = 1 << 27
_BY_START = attrgetter("start")


class Directory(IntEnum):
    """The tables that the optional header points to, of those that matter here."""

    EXPORTS = 0
    IMPORTS = 1
    RESOURCES = 2
    LOAD_CONFIG = 10
    DELAY_IMPORTS = 13
    DOTNET = 14


class Section(NamedTuple):
    """A range of addresses. What the file does not store of it is zero."""

    start: int
    stop: int
    stored: Blob


def header_offset(content: Blob) -> int | None:
    """Where the PE signature is, or None if the file has none."""
    if content.size < _DOS_HEADER.size or content.read(0, len(MAGIC)) != MAGIC:
        return None
    offset: int = unpack(_DOS_HEADER, content, 0)[0]
    if content.read(offset, len(_SIGNATURE)) != _SIGNATURE:
        return None
    return offset


class PeFile:
    """The headers of a PE file, and reads by relative virtual address."""

    def __init__(self, content: Blob) -> None:
        self.size = content.size
        offset = header_offset(content)
        if offset is None:
            raise MalformedBinaryError("it has no PE signature")
        self.machine, section_count, optional_size, flags = unpack(_FILE_HEADER, content, offset)
        self.is_dll = bool(flags & _IMAGE_FILE_DLL)

        offset += _FILE_HEADER.size
        magic, major, minor = unpack(_OPTIONAL_START, content, offset)
        self.linker_version: tuple[int, int] = major, minor
        if magic not in _OPTIONAL_HEADERS:
            raise MalformedBinaryError("it is neither a 32-bit nor a 64-bit image")
        self.is_64_bit = magic == _PE32_PLUS
        layout = _OPTIONAL_HEADERS[magic]
        fields = unpack(layout, content, offset)
        self.entry_point, self.image_base, headers_size, self.subsystem, count = fields
        directories = table(_DIRECTORY, content, offset + layout.size, min(count, _MAX_DIRECTORIES))
        self._directories = dict(enumerate(directories))

        headers = window(content, 0, min(headers_size, content.size))
        self._sections = [Section(0, headers.size, headers)]
        self._sections += _sections(content, offset + optional_size, section_count)
        self._sections.sort(key=_BY_START)

    def directory(self, which: Directory) -> range | None:
        """The addresses of a table, or None if the file lacks it."""
        address, size = self._directories.get(which, (0, 0))
        if not address:
            return None
        return range(address, address + size)

    def section_at(self, address: int) -> Section:
        """The section that holds an address."""
        section = self._sections[bisect_right(self._sections, address, key=_BY_START) - 1]
        if not section.start <= address < section.stop:
            raise MalformedBinaryError("it points outside its sections")
        return section

    def read(self, address: int, size: int) -> bytes:
        """The bytes at an address, which must all lie in one section."""
        if size == 0:
            return b""
        section = self.section_at(address)
        if address + size > section.stop or size > min(self.size, _MAX_READ_SIZE):
            raise MalformedBinaryError("one of its tables is too large")
        return section.stored.read(address - section.start, size).ljust(size, b"\0")

    def unpack(self, layout: Struct, address: int) -> tuple[Any, ...]:
        """The fields of one record."""
        return layout.unpack(self.read(address, layout.size))

    def records(self, layout: Struct, address: int, limit: int) -> Iterator[tuple[Any, ...]]:
        """The records of a table of unknown length. The caller must stop within `limit` of them."""
        stop = min(self.section_at(address).stop, address + limit * layout.size)
        while count := min(stop - address, _STEP) // layout.size:
            yield from layout.iter_unpack(self.read(address, count * layout.size))
            address += count * layout.size
        raise MalformedBinaryError("one of its tables has no end")

    def string(self, address: int, limit: int = _MAX_STRING_SIZE) -> bytes:
        """The bytes from an address up to the next zero."""
        section = self.section_at(address)
        for size in (min(_STEP, limit), limit):
            data = section.stored.read(address - section.start, size)
            text, zero, _ = data.partition(b"\0")
            if zero or len(data) < size:
                return text
        raise MalformedBinaryError("one of its names has no end")


def _sections(content: Blob, offset: int, count: int) -> Iterator[Section]:
    for size, address, stored_size, stored_at in table(_SECTION, content, offset, count):
        size = size or stored_size
        if not stored_at or not stored_size:
            stored_at = stored_size = 0
        if size:
            require_size(content, stored_at + min(size, stored_size))
            stored = window(content, stored_at, min(size, stored_size))
            # The loader maps the padding of a section too, and tools put new names there.
            padded = min(stored_size, content.size - stored_at)
            if padded > size:
                stored = window(content, stored_at, padded)
            yield Section(address, address + max(size, padded), stored)

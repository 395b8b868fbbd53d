"""Bytes that are read in pieces, so that no file has to fit in memory."""

from bisect import bisect_right
from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import accumulate
from pathlib import Path
from typing import Protocol

CHUNK_SIZE = 1 << 20
_PAGE_SIZE = 16 << 10
_MOST_PAGES = 16


class Blob(Protocol):
    """Content of a known size that can be read at any offset."""

    size: int

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset`, or fewer at the end."""


class MemoryBlob:
    """Bytes that are in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class FileBlob:
    """A file on disk that does not change. It is open only during a read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = path.stat().st_size
        self._pages: dict[int, bytes] = {}  # a binary's tables are read a few bytes at a time

    def read(self, offset: int, size: int) -> bytes:
        number, start = divmod(offset, _PAGE_SIZE)
        if start + size > _PAGE_SIZE:
            return self._read_from_disk(offset, size)
        page = self._pages.get(number)
        if page is None:
            if len(self._pages) >= _MOST_PAGES:
                self._pages.clear()
            page = self._pages[number] = self._read_from_disk(offset - start, _PAGE_SIZE)
        return page[start : start + size]

    def _read_from_disk(self, offset: int, size: int) -> bytes:
        with open(self._path, "rb") as file:
            file.seek(min(offset, self.size))
            return file.read(size)


class Window:
    """The part of another blob from `start` to `stop`."""

    def __init__(self, blob: Blob, start: int, stop: int) -> None:
        self._blob = blob
        self._start = start
        self.size = max(0, min(stop, blob.size) - start)

    def read(self, offset: int, size: int) -> bytes:
        return self._blob.read(self._start + offset, max(0, min(size, self.size - offset)))


class Joined:
    """Several blobs, end to end."""

    def __init__(self, *parts: Blob | bytes) -> None:
        self._parts = [MemoryBlob(part) if isinstance(part, bytes) else part for part in parts]
        self._starts = list(accumulate((part.size for part in self._parts), initial=0))
        self.size = self._starts[-1]

    def read(self, offset: int, size: int) -> bytes:
        pieces = []
        index = bisect_right(self._starts, offset) - 1
        while size > 0 and index < len(self._parts):
            pieces.append(self._parts[index].read(max(0, offset - self._starts[index]), size))
            size -= len(pieces[-1])
            index += 1
        return b"".join(pieces)


def chunks(blob: Blob, chunk_size: int = CHUNK_SIZE) -> Iterator[bytes]:
    """The whole content, in order."""
    for offset in range(0, blob.size, chunk_size):
        yield blob.read(offset, chunk_size)


def chunks_read_ahead(blob: Blob, pool: Executor) -> Iterator[bytes]:
    """Like `chunks`, but the pool reads (and so inflates) the next while the caller uses one."""
    pending = pool.submit(blob.read, 0, CHUNK_SIZE)
    for next_offset in range(CHUNK_SIZE, blob.size, CHUNK_SIZE):
        chunk = pending.result()
        pending = pool.submit(blob.read, next_offset, CHUNK_SIZE)
        yield chunk
    yield pending.result()


def equal(one: Blob, other: Blob) -> bool:
    """Whether two blobs hold the same bytes."""
    return one.size == other.size and all(map(bytes.__eq__, chunks(one), chunks(other)))


def contains(blob: Blob, needle: bytes) -> bool:
    """Whether the bytes occur anywhere in the blob."""
    return any(
        needle in blob.read(offset, CHUNK_SIZE + len(needle))
        for offset in range(0, blob.size, CHUNK_SIZE)
    )


def save(blob: Blob, path: Path) -> None:
    """Write the content to a file."""
    with path.open("wb") as file:
        file.writelines(chunks(blob))

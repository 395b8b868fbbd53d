"""Compressing a new member on every core."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelfix.blob import Blob, FileBlob, chunks
from wheelfix.package import record
from wheelfix.package.zip.records import RAW_DEFLATE

# On shared libraries, zlib-ng's level 4 comes within 2% of level 6 in three quarters of the time.
_LEVEL = 4
# A fixed piece size makes the output the same on any number of threads.
_PIECE_SIZE = 1 << 20
_PIECES_IN_FLIGHT = 8
_DICTIONARY_SIZE = 32 << 10
_EMPTY_FINAL_BLOCK = b"\x03\x00"


class Deflated(NamedTuple):
    packed: Blob
    size: int
    crc: int
    hash: str


def deflate(content: Blob, algorithm: str, scratch: Path, pool: Executor) -> Deflated:
    """Compress into the file `scratch`, and take both checksums in the same pass."""
    crc = 0

    def written_pieces() -> Iterator[bytes]:
        nonlocal crc
        with scratch.open("xb") as file:
            for piece, packed in _in_flight(content, pool):
                crc = zlib_ng.crc32(piece, crc)
                yield piece
                file.write(packed.result())
            file.write(_EMPTY_FINAL_BLOCK)

    digest = record.hash_of(written_pieces(), algorithm)
    return Deflated(FileBlob(scratch), content.size, crc, digest)


def _in_flight(content: Blob, pool: Executor) -> Iterator[tuple[bytes, Future[bytes]]]:
    queue: deque[tuple[bytes, Future[bytes]]] = deque()
    previous = b""
    for piece in chunks(content, _PIECE_SIZE):
        queue.append((piece, pool.submit(_deflate_piece, piece, previous)))
        previous = piece[-_DICTIONARY_SIZE:]
        if len(queue) > _PIECES_IN_FLIGHT:
            yield queue.popleft()
    yield from queue


def _deflate_piece(piece: bytes, previous: bytes) -> bytes:
    """Deflate so that pieces join into one stream: no final block, and ending on a byte."""
    deflater = zlib_ng.compressobj(_LEVEL, wbits=RAW_DEFLATE, zdict=previous)
    return deflater.compress(piece) + deflater.flush(zlib_ng.Z_SYNC_FLUSH)

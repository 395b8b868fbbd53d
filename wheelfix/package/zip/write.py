"""A zip writer that copies untouched members byte for byte, and deflates new ones in parallel."""

import hashlib
import struct
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO, NamedTuple

from wheelfix.blob import Blob, FileBlob, chunks
from wheelfix.compression import zlib
from wheelfix.package import record
from wheelfix.package.zip import records as fmt
from wheelfix.package.zip.read import ZipReader
from wheelfix.package.zip.records import Member

# On shared libraries, zlib-ng's level 4 comes within 2% of level 6 in three quarters of the time.
_LEVEL = 4
# A fixed piece size makes the output the same on any number of threads.
_PIECE_SIZE = 1 << 20
_PIECES_IN_FLIGHT = 8
_DICTIONARY_SIZE = 32 << 10
_EMPTY_FINAL_BLOCK = b"\x03\x00"

_DEFLATE_VERSION = 20
_ZIP64_VERSION = 45
# Java and others read the 32-bit fields as signed, so go wide early, as Python's zipfile does.
_ZIP64_FROM = 1 << 31


class Deflated(NamedTuple):
    """Compressed content, with the size and the checksums of the original."""

    packed: Blob
    size: int
    crc: int
    hash: str


def deflate(content: Blob, algorithm: str, scratch: Path, pool: Executor) -> Deflated:
    """Compress into a new file in the folder `scratch`, and take both checksums on the way."""
    hasher = hashlib.new(algorithm)
    crc = 0
    previous = b""
    in_flight: deque[Future[bytes]] = deque()
    with NamedTemporaryFile(dir=scratch, delete=False) as file:
        for piece in chunks(content, _PIECE_SIZE):
            in_flight.append(pool.submit(_deflate_piece, piece, previous))
            previous = piece[-_DICTIONARY_SIZE:]
            hasher.update(piece)
            crc = zlib.crc32(piece, crc)
            if len(in_flight) > _PIECES_IN_FLIGHT:
                file.write(in_flight.popleft().result())
        for packed in in_flight:
            file.write(packed.result())
        file.write(_EMPTY_FINAL_BLOCK)
    digest = record.format_hash(algorithm, hasher.digest())
    return Deflated(FileBlob(Path(file.name)), content.size, crc, digest)


def _deflate_piece(piece: bytes, previous: bytes) -> bytes:
    """Deflate so that pieces join into one stream: no final block, and ending on a byte."""
    deflater = zlib.compressobj(_LEVEL, wbits=fmt.RAW_DEFLATE, zdict=previous)
    return deflater.compress(piece) + deflater.flush(zlib.Z_SYNC_FLUSH)


class ZipWriter:
    """Writes members to a file in the order of the calls, and then their directory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._directory: list[bytes] = []

    def copy(self, source: ZipReader, members: Sequence[Member]) -> None:
        """Write members of another archive exactly as they are stored there."""
        offset = self._file.tell()
        for member in members:
            self._directory.append(_central_header(member, offset))
            offset += source.end_of(member) - member.offset
        self._file.writelines(chunks(source.stored_form(members)))

    def add(self, like: Member, content: Deflated, timestamp: int | None) -> None:
        """Write `content` with the name, mode and (unless given) time of the member `like`."""
        member = like._replace(
            needs_version=_DEFLATE_VERSION,
            flags=like.flags & fmt.FLAG_UTF8,
            method=fmt.DEFLATED,
            crc=content.crc,
            packed_size=content.packed.size,
            size=content.size,
            extra=b"",
        )
        if timestamp is not None:
            member = fmt.stamped(member, timestamp)
        self._directory.append(_central_header(member, self._file.tell()))
        self._file.write(_local_header(member))
        self._file.writelines(chunks(content.packed))

    def finish(self, comment: bytes) -> None:
        """Write the directory, and the records that end the archive."""
        start = self._file.tell()
        self._file.writelines(self._directory)
        stop = self._file.tell()
        count, size = len(self._directory), stop - start
        if count >= 0xFFFF or stop >= _ZIP64_FROM:
            self._file.write(
                fmt.END64.pack(
                    fmt.END64_MAGIC, fmt.END64.size - 12, _ZIP64_VERSION, _ZIP64_VERSION, 0, 0,
                    count, count, size, start,
                )
            )  # fmt: skip
            self._file.write(fmt.END64_LOCATOR.pack(fmt.END64_LOCATOR_MAGIC, 0, stop, 1))
            count, start = min(count, 0xFFFF), min(start, fmt.SEE_ZIP64)
        self._file.write(fmt.END.pack(fmt.END_MAGIC, 0, 0, count, count, size, start, len(comment)))
        self._file.write(comment)


def _zip64_field(values: list[int]) -> bytes:
    return struct.pack(f"<2H{len(values)}Q", fmt.EXTRA_ZIP64, 8 * len(values), *values)


def _local_header(member: Member) -> bytes:
    name = fmt.encode_name(member.name)
    version, packed_size, size, extra = member.needs_version, member.packed_size, member.size, b""
    if max(size, packed_size) >= _ZIP64_FROM:
        extra = _zip64_field([size, packed_size])
        version, packed_size, size = _ZIP64_VERSION, fmt.SEE_ZIP64, fmt.SEE_ZIP64
    header = fmt.LOCAL_HEADER.pack(
        fmt.LOCAL_MAGIC, version, member.flags, member.method, member.time, member.date,
        member.crc, packed_size, size, len(name), len(extra),
    )  # fmt: skip
    return header + name + extra


def _central_header(member: Member, offset: int) -> bytes:
    name = fmt.encode_name(member.name)
    version, extra = member.needs_version, member.extra
    size, packed_size = member.size, member.packed_size
    if max(size, packed_size, offset) >= _ZIP64_FROM:
        version = max(version, _ZIP64_VERSION)
        extra = _zip64_field([size, packed_size, offset]) + extra
        size = packed_size = offset = fmt.SEE_ZIP64
    header = fmt.CENTRAL_HEADER.pack(
        fmt.CENTRAL_MAGIC, member.made_by, version, member.flags, member.method,
        member.time, member.date, member.crc, packed_size, size,
        len(name), len(extra), len(member.comment), 0,
        member.internal_attributes, member.external_attributes, offset,
    )  # fmt: skip
    return header + name + extra + member.comment

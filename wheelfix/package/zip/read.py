"""A zip reader that exposes compressed bytes and refuses ambiguous or oversized archives.

`zipfile` takes three times as long to parse the directory, reads it before its size can be
limited, and does not keep each field as it is stored, which a faithful copy needs.
"""

import os
import struct
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wheelfix.blob import CHUNK_SIZE, Blob, Joined, Window
from wheelfix.compression import zlib
from wheelfix.errors import InputError
from wheelfix.package.atomic import Stamp
from wheelfix.package.zip import records as fmt
from wheelfix.package.zip.records import Member

_MAX_MEMBERS = 500_000
_MAX_DIRECTORY_SIZE = 128 << 20
_MAX_MEMBER_SIZE = 32 << 30
_MAX_TOTAL_SIZE = 128 << 30
_MAX_NAME_LENGTH = 4096
_MAX_NAME_DEPTH = 128
_NEWEST_ZIP_VERSION = 63
_MAX_LOCAL_HEADER = fmt.LOCAL_HEADER.size + 2 * 0xFFFF

# Each feed takes the interpreter's lock twice, and each checkpoint may keep the rest of one.
_FEED_SIZE = 128 << 10
_CACHED_BLOCKS = 8
_MAX_CHECKPOINTS = 48


class SharedFile:
    """An open file that several threads read as a blob."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=64 << 10)
        self._lock = threading.Lock()
        self.stamp = Stamp(path, os.fstat(self._file.fileno()))
        self.size = self.stamp.status.st_size

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(min(offset, self.size))
            return self._file.read(size)

    @property
    def was_modified(self) -> bool:
        """Whether the file has been written to since it was opened."""
        return not self.stamp.is_unwritten(os.fstat(self._file.fileno()))

    def close(self) -> None:
        self._file.close()


class ZipReader:
    """The members of an archive. Making one raises `InputError` if its directory is unsound."""

    def __init__(self, archive: Blob) -> None:
        self._archive = archive
        count, start, stop, self.comment = _find_directory(archive)
        self.members: dict[str, Member] = {}
        try:
            entries = list(_parse_directory(archive.read(start, stop - start), count))
        except struct.error:
            raise InputError("the zip directory is damaged") from None
        for member in entries:
            _check_member(member)
            # Some tools list a folder once for each time that they add to it.
            if member.name in self.members and not member.name.endswith("/"):
                raise InputError(f"the name {member.name} is given twice")
            self.members.setdefault(member.name, member)
        if sum(member.size for member in self.members.values()) > _MAX_TOTAL_SIZE:
            raise InputError(f"it unpacks to more than the limit of {_MAX_TOTAL_SIZE >> 30} GiB")
        self._ends = _member_ends(entries, start)

    def end_of(self, member: Member) -> int:
        """The offset at which the next member, or the directory, starts."""
        return self._ends[member.offset]

    def stored_form(self, members: Iterable[Member]) -> Blob:
        """The members as they lie in the file: local header, compressed bytes and descriptor."""
        spans: list[list[int]] = []
        for member in members:
            if not spans or spans[-1][1] != member.offset:
                spans.append([member.offset, 0])
            spans[-1][1] = self.end_of(member)
        return Joined(*(Window(self._archive, start, stop) for start, stop in spans))

    def open(self, member: Member) -> Blob:
        """The member's content, which is inflated as it is read."""
        header = self._archive.read(
            member.offset, fmt.LOCAL_HEADER.size + len(fmt.encode_name(member.name))
        )
        start = member.offset + self._header_size(member, header)
        packed = Window(self._archive, start, start + member.packed_size)
        return packed if member.method == fmt.STORED else _InflatedBlob(packed, member)

    def read(self, member: Member) -> bytes:
        """The whole of a member that is known to fit in memory."""
        size = min(self.end_of(member) - member.offset, _MAX_LOCAL_HEADER + member.packed_size)
        stored = self._archive.read(member.offset, size)
        start = self._header_size(member, stored)
        packed = stored[start : start + member.packed_size]
        return packed if member.method == fmt.STORED else _inflate_whole(packed, member)

    def _header_size(self, member: Member, header: bytes) -> int:
        """Check a member's local header against the directory, and return the header's size."""
        name = fmt.encode_name(member.name)
        magic, _, flags, method, _, _, *declared, name_size, extra_size = (
            fmt.LOCAL_HEADER.unpack_from(header)
        )
        # Streaming installers believe the local header and others the directory.
        agrees = (magic, method, name_size) == (fmt.LOCAL_MAGIC, member.method, len(name))
        if not flags & fmt.FLAG_DESCRIPTOR and fmt.SEE_ZIP64 not in declared:
            agrees &= declared == [member.crc, member.packed_size, member.size]
        if (
            not agrees
            or not header.startswith(name, fmt.LOCAL_HEADER.size)
            or flags & fmt.FLAG_ENCRYPTED
        ):
            raise InputError(
                f"the header of {member.name} and the zip directory disagree on its name, "
                "size, checksum or encoding"
            )
        size: int = fmt.LOCAL_HEADER.size + name_size + extra_size
        if member.offset + size + member.packed_size > self.end_of(member):
            raise InputError(f"{member.name} overlaps the next member")
        return size


def _find_directory(archive: Blob) -> tuple[int, int, int, bytes]:
    """Return the member count, the directory's start and stop, and the archive's comment."""
    tail_start = max(0, archive.size - fmt.END.size - 0xFFFF)
    tail = archive.read(tail_start, archive.size - tail_start)
    position = tail.rfind(fmt.END_MAGIC, 0, max(0, len(tail) - fmt.END.size + 4))
    if position < 0:
        if archive.read(0, 4) == fmt.LOCAL_MAGIC:
            raise InputError("the zip file is truncated", "Download or build it again.")
        raise InputError("it is not a zip file")
    *_, count, size, start, comment_size = fmt.END.unpack_from(tail, position)
    comment = tail[position + fmt.END.size :][:comment_size]
    stop = tail_start + position

    end64 = stop - fmt.END64_LOCATOR.size - fmt.END64.size
    records = archive.read(end64, stop - end64) if end64 >= 0 else b""
    if records[fmt.END64.size :].startswith(fmt.END64_LOCATOR_MAGIC):
        *_, count, size, start = fmt.END64.unpack_from(records)
        stop = end64

    if count > _MAX_MEMBERS:
        raise InputError(f"it has {count:,} members, and the limit is {_MAX_MEMBERS:,}")
    if size > _MAX_DIRECTORY_SIZE:
        raise InputError(f"its zip directory is over the limit of {_MAX_DIRECTORY_SIZE >> 20} MiB")
    if start + size != stop:
        raise InputError("the zip file is truncated or damaged: its directory is out of place")
    return count, start, stop, comment


def _parse_directory(directory: bytes, count: int) -> Iterator[Member]:
    position = 0
    for _ in range(count):
        (
            magic, made_by, needs_version, flags, method, time, date, crc, packed_size, size,
            name_size, extra_size, comment_size, _, internal, external, offset,
        ) = fmt.CENTRAL_HEADER.unpack_from(directory, position)  # fmt: skip
        if magic != fmt.CENTRAL_MAGIC:
            raise InputError("the zip directory is damaged")
        name_at = position + fmt.CENTRAL_HEADER.size
        extra_at = name_at + name_size
        comment_at = extra_at + extra_size
        position = comment_at + comment_size
        extra = directory[extra_at:comment_at]
        if extra:
            extra, (size, packed_size, offset) = _take_zip64(extra, [size, packed_size, offset])
        yield Member(
            fmt.decode_name(directory[name_at:extra_at]),
            made_by, needs_version, flags, method, time, date, crc, packed_size, size,
            internal, external, offset, extra, directory[comment_at:position],
        )  # fmt: skip
    if position != len(directory):
        raise InputError("the zip directory is damaged: it does not hold what it declares")


def _take_zip64(extra: bytes, values: list[int]) -> tuple[bytes, list[int]]:
    """Fill in the values that did not fit 32 bits, and return the other extra fields."""
    others = b""
    for tag, field in fmt.extra_fields(extra):
        if tag != fmt.EXTRA_ZIP64:
            others += field
            continue
        layout = f"<{values.count(fmt.SEE_ZIP64)}Q"
        wide = iter(struct.unpack_from(layout, field, fmt.EXTRA_HEADER.size))
        values = [next(wide) if value == fmt.SEE_ZIP64 else value for value in values]
    return others, values


def _check_member(member: Member) -> None:
    name = member.name
    path = name.replace("\\", "/")
    if len(name) > _MAX_NAME_LENGTH or path.count("/") > _MAX_NAME_DEPTH:
        raise InputError(
            f"the path {name[:80]}... is over the limit of {_MAX_NAME_LENGTH} characters "
            f"or {_MAX_NAME_DEPTH} nested folders"
        )
    if path[:1] in "/" or path[1:2] == ":" or "/../" in f"/{path}/" or "\0" in name:
        raise InputError(f"the path {name} escapes the install folder")
    if member.flags & fmt.FLAG_ENCRYPTED:
        raise InputError(f"{name} is encrypted")
    if member.flags & fmt.FLAG_PATCH:
        raise InputError(f"{name} is marked as a patch to another file")
    if member.method not in (fmt.STORED, fmt.DEFLATED):
        raise InputError(f"{name} uses compression method {member.method}, not deflate")
    if member.needs_version & 0xFF > _NEWEST_ZIP_VERSION:
        raise InputError(f"{name} needs a version of the zip format that does not exist")
    if member.size > _MAX_MEMBER_SIZE:
        raise InputError(f"{name} is over the size limit of {_MAX_MEMBER_SIZE >> 30} GiB")
    if member.method == fmt.STORED and member.packed_size != member.size:
        raise InputError(f"{name} is not of the size that it declares")


def _member_ends(members: list[Member], directory_start: int) -> dict[int, int]:
    """Map each member's offset to the next one's, refusing members that share bytes."""
    ends = {}
    end = directory_start
    for member in sorted(members, key=lambda member: member.offset, reverse=True):
        if member.offset + fmt.LOCAL_HEADER.size + member.packed_size > end:
            raise InputError(f"{member.name} overlaps the next member")
        ends[member.offset] = end
        end = member.offset
    return ends


def _inflate_whole(packed: bytes, member: Member) -> bytes:
    inflater = zlib.decompressobj(fmt.RAW_DEFLATE)
    data = _inflate(inflater, packed, member.size + 1, member)
    _check_size(len(data), member.size, inflater.eof, member)
    return data


class _Cursor:
    """An inflater that is about to produce `block`, having consumed `position` packed bytes."""

    def __init__(self, inflater: Any, block: int = 0, position: int = 0) -> None:
        self.inflater = inflater
        self.block = block
        self.position = position

    def copy(self) -> "_Cursor":
        return _Cursor(self.inflater.copy(), self.block, self.position)


class _InflatedBlob:
    """A deflated member as a blob, for one thread at a time.

    Deflate cannot seek, and a binary's tables point backwards. So the inflater's state is saved
    at intervals, and a read resumes from the last checkpoint before it.
    """

    def __init__(self, packed: Blob, member: Member) -> None:
        self.size = member.size
        self._packed = packed
        self._member = member
        self._cursor = _Cursor(zlib.decompressobj(fmt.RAW_DEFLATE))
        self._interval = self.size // CHUNK_SIZE // _MAX_CHECKPOINTS + 1
        self._checkpoints: list[_Cursor] = []
        self._cache: dict[int, bytes] = {}

    def read(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.size)
        pieces = []
        while offset < stop:
            block, start = divmod(offset, CHUNK_SIZE)
            pieces.append(self._block(block)[start : start + stop - offset])
            offset += len(pieces[-1])
        return b"".join(pieces)

    def _block(self, block: int) -> bytes:
        if block not in self._cache and self._checkpoints:
            nearest = self._checkpoints[min(block // self._interval, len(self._checkpoints) - 1)]
            if not nearest.block <= self._cursor.block <= block:
                self._cursor = nearest.copy()
        while block not in self._cache:
            self._advance()
        return self._cache[block]

    def _advance(self) -> None:
        cursor = self._cursor
        if cursor.block == len(self._checkpoints) * self._interval:
            self._checkpoints.append(cursor.copy())
        remaining = self.size - cursor.block * CHUNK_SIZE
        is_last = remaining <= CHUNK_SIZE
        # Asking for one byte too many is what exposes a member larger than it declares.
        data = self._produce(remaining + 1 if is_last else CHUNK_SIZE)
        ended_in_time = cursor.inflater.eof or not is_last
        _check_size(len(data), min(remaining, CHUNK_SIZE), ended_in_time, self._member)
        if len(self._cache) >= _CACHED_BLOCKS:
            del self._cache[next(iter(self._cache))]
        self._cache[cursor.block] = data
        cursor.block += 1

    def _produce(self, wanted: int) -> bytes:
        cursor = self._cursor
        pieces = []
        while wanted and not cursor.inflater.eof:
            packed = self._packed.read(cursor.position, _FEED_SIZE)
            piece = _inflate(cursor.inflater, packed, wanted, self._member)
            if not packed and not piece:
                break
            cursor.position += len(packed) - len(cursor.inflater.unconsumed_tail)
            pieces.append(piece)
            wanted -= len(piece)
        return b"".join(pieces)


def _inflate(inflater: Any, packed: bytes, limit: int, member: Member) -> bytes:
    try:
        data: bytes = inflater.decompress(packed, limit)
    except zlib.error:
        raise InputError(f"the compressed data of {member.name} is damaged") from None
    return data


def _check_size(actual: int, expected: int, ended: bool, member: Member) -> None:
    if actual > expected:
        raise InputError(f"{member.name} is larger than the {member.size:,} bytes it declares")
    if actual < expected or not ended:
        raise InputError(f"{member.name} is truncated")

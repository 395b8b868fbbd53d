"""Random access to deflated members, in bounded memory."""

from typing import Any

from zlib_ng import zlib_ng

from wheelfix.blob import CHUNK_SIZE, Blob
from wheelfix.errors import InputError
from wheelfix.package.zip.records import RAW_DEFLATE, Member

_FEED_SIZE = 256 << 10
_CACHED_BLOCKS = 16
_MAX_CHECKPOINTS = 48


def inflate_whole(packed: bytes, member: Member) -> bytes:
    inflater = zlib_ng.decompressobj(RAW_DEFLATE)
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


class InflatedBlob:
    """A deflated member as a blob, for one thread at a time.

    Deflate cannot seek, and a binary's tables point backwards. So the inflater's state is saved
    at intervals, and a read resumes from the last checkpoint before it.
    """

    def __init__(self, packed: Blob, member: Member) -> None:
        self.size = member.size
        self._packed = packed
        self._member = member
        self._cursor = _Cursor(zlib_ng.decompressobj(RAW_DEFLATE))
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
    except zlib_ng.error:  # type: ignore[misc]  # its stub declares an instance
        raise InputError(f"the compressed data of {member.name} is damaged") from None
    return data


def _check_size(actual: int, expected: int, ended: bool, member: Member) -> None:
    if actual > expected:
        raise InputError(f"{member.name} is larger than the {member.size:,} bytes it declares")
    if actual < expected or not ended:
        raise InputError(f"{member.name} is truncated")

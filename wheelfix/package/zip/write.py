"""A zip writer that copies untouched members byte for byte."""

import struct
from collections.abc import Sequence
from typing import BinaryIO

from wheelfix.blob import chunks
from wheelfix.package.zip import records as fmt
from wheelfix.package.zip.deflate import Deflated
from wheelfix.package.zip.read import ZipReader
from wheelfix.package.zip.records import Member

_DEFLATE_VERSION = 20
_ZIP64_VERSION = 45
# Java and others read the 32-bit fields as signed, so go wide early, as Python's zipfile does.
_ZIP64_FROM = 1 << 31


class ZipWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._directory: list[bytes] = []

    def copy(self, source: ZipReader, members: Sequence[Member]) -> None:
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

"""Checking and making ad-hoc code signatures (xnu's cs_blobs.h). All fields are big-endian."""

import hashlib
import struct
from collections.abc import Mapping
from struct import Struct
from typing import NamedTuple

from wheelfix.binary.macho.file import MH_EXECUTE, Slice
from wheelfix.binary.macho.model import Signer
from wheelfix.binary.reading import encode
from wheelfix.blob import Blob, Window, chunks

ALIGNMENT = 16

_SUPERBLOB = Struct(">3I")
_INDEX_ENTRY = _BLOB_HEADER = Struct(">2I")
_DIRECTORY = Struct(">9I4B")
_DIRECTORY_TAIL = Struct(">4I4Q")  # the fields that later versions added, up to 0x20400
_SUPERBLOB_MAGIC, _DIRECTORY_MAGIC = 0xFADE0CC0, 0xFADE0C02

_DIRECTORY_SLOTS = frozenset([0, *range(0x1000, 0x1005)])
_ENTITLEMENT_SLOTS = (5, 7)  # as XML and as DER
_CMS_SLOT = 0x10000
_FLAG_AD_HOC = 0x2
_EXEC_SEGMENT_MAIN = 0x1

_SHA256 = 2
_HASHES = {1: ("sha1", 20), _SHA256: ("sha256", 32), 3: ("sha256", 20), 4: ("sha384", 48)}
_MAX_SIGNATURE_SIZE = 128 << 20
_MAX_BLOBS = 64


class _Fields(NamedTuple):
    magic: int
    length: int
    version: int
    flags: int
    hash_offset: int
    identifier_offset: int
    special_slots: int
    code_slots: int
    code_limit: int
    hash_size: int
    hash_type: int
    platform: int
    log2_page_size: int


class _Directory(NamedTuple):
    """A CodeDirectory: a header, then hashes of the other blobs, then hashes of the pages."""

    fields: _Fields
    data: bytes

    @classmethod
    def parse(cls, data: bytes) -> "_Directory | None":
        if len(data) < _DIRECTORY.size:
            return None
        fields = _Fields(*_DIRECTORY.unpack_from(data))
        special_start = fields.hash_offset - fields.special_slots * fields.hash_size
        is_sound = (
            fields.magic == _DIRECTORY_MAGIC
            and fields.hash_type in _HASHES
            and fields.hash_size == _HASHES[fields.hash_type][1]
            and 9 <= fields.log2_page_size <= 20
            and _DIRECTORY.size <= fields.identifier_offset < special_start
            and fields.hash_offset <= len(data)
        )
        return cls(fields, data) if is_sound else None

    @property
    def identifier(self) -> bytes:
        return self.data[self.fields.identifier_offset :].partition(b"\0")[0]

    def page_count(self, code_size: int) -> int:
        return -(-code_size >> self.fields.log2_page_size)

    def size_for(self, code_size: int) -> int:
        return self.fields.hash_offset + self.page_count(code_size) * self.fields.hash_size

    def rehashed(self, code: Blob, blobs: Mapping[int, bytes]) -> bytes:
        """Return this directory with new hashes of `code` and `blobs`, and nothing else changed."""
        algorithm, hash_size = _HASHES[self.fields.hash_type]
        fields = self.fields._replace(
            length=self.size_for(code.size),
            code_slots=self.page_count(code.size),
            code_limit=code.size,
        )
        data = bytearray(_DIRECTORY.pack(*fields) + self.data[_DIRECTORY.size : fields.hash_offset])
        for slot, blob in blobs.items():
            if 0 < slot <= fields.special_slots:
                at = fields.hash_offset - slot * hash_size
                data[at : at + hash_size] = hashlib.new(algorithm, blob).digest()[:hash_size]
        page_size = 1 << fields.log2_page_size
        for chunk in chunks(code):
            for at in range(0, len(chunk), page_size):
                data += hashlib.new(algorithm, chunk[at : at + page_size]).digest()[:hash_size]
        return bytes(data)

    def is_true_of(self, code: Blob, blobs: Mapping[int, bytes]) -> bool:
        # The length field is left out, since a directory may be padded.
        return self.data[8:].startswith(self.rehashed(code, blobs)[8:])


def inspect(image: Slice) -> tuple[Signer, bool]:
    """Who signed the slice, and whether the hashes hold. Certificates are not checked."""
    span = image.signature_span()
    if span is None:
        return Signer.NOBODY, True
    blobs = _read_blobs(image)
    directories = _directories(blobs)
    code = Window(image.content, 0, span[0])
    valid = bool(directories) and all(d.is_true_of(code, blobs) for d in directories.values())
    return (Signer.IDENTITY if _has_identity(blobs) else Signer.AD_HOC), valid


class Template(NamedTuple):
    """A signature without its hashes. Its size must be known first, since that is hashed too."""

    blobs: dict[int, bytes]
    directories: dict[int, _Directory]
    code_size: int

    @classmethod
    def for_slice(cls, image: Slice, filename: str, code_size: int) -> "Template":
        """The slice's own ad-hoc signature if it has a readable one, and otherwise a new one."""
        blobs = _read_blobs(image)
        directories = _directories(blobs)
        if directories and not _has_identity(blobs):
            return cls(blobs, directories, code_size)
        # Start afresh. A certificate, and the team and requirements that go with it, cannot stay.
        identifier = directories[0].identifier if directories else encode(filename)
        kept = {slot: blobs[slot] for slot in _ENTITLEMENT_SLOTS if slot in blobs}
        directory = _new_directory(image, identifier, special_slots=max(kept, default=0))
        return cls({0: directory.data, **kept}, {0: directory}, code_size)

    @property
    def size(self) -> int:
        """The size of the finished signature."""
        sizes = {slot: len(blob) for slot, blob in self.blobs.items()}
        sizes |= {slot: each.size_for(self.code_size) for slot, each in self.directories.items()}
        return _SUPERBLOB.size + _INDEX_ENTRY.size * len(sizes) + sum(sizes.values())

    def sign(self, code: Blob) -> bytes:
        """The finished signature."""
        rehashed = {slot: d.rehashed(code, self.blobs) for slot, d in self.directories.items()}
        blobs = self.blobs | rehashed
        index = b""
        offset = _SUPERBLOB.size + _INDEX_ENTRY.size * len(blobs)
        for slot, blob in blobs.items():
            index += _INDEX_ENTRY.pack(slot, offset)
            offset += len(blob)
        head = _SUPERBLOB.pack(_SUPERBLOB_MAGIC, offset, len(blobs))
        return b"".join([head, index, *blobs.values()])


def _read_blobs(image: Slice) -> dict[int, bytes]:
    """The signature's parts by slot; none if it is absent or unreadable."""
    offset, size = image.signature_span() or (0, 0)
    if size > _MAX_SIGNATURE_SIZE or offset + size > image.content.size:
        return {}
    data = image.content.read(offset, size)
    blobs = {}
    try:
        magic, _, count = _SUPERBLOB.unpack_from(data)
        if magic != _SUPERBLOB_MAGIC or count > _MAX_BLOBS:
            return {}
        for index in range(count):
            slot, at = _INDEX_ENTRY.unpack_from(data, _SUPERBLOB.size + index * _INDEX_ENTRY.size)
            _, length = _BLOB_HEADER.unpack_from(data, at)
            size -= length
            if length < _BLOB_HEADER.size or at + length > len(data) or size < 0:
                return {}
            blobs[slot] = data[at : at + length]
    except struct.error:
        return {}
    return blobs


def _directories(blobs: Mapping[int, bytes]) -> dict[int, _Directory]:
    """Every CodeDirectory, since the kernel picks the strongest; none if any is unreadable."""
    parsed = {slot: _Directory.parse(blobs[slot]) for slot in blobs if slot in _DIRECTORY_SLOTS}
    sound = {slot: directory for slot, directory in parsed.items() if directory}
    return sound if 0 in sound and len(sound) == len(parsed) else {}


def _has_identity(blobs: Mapping[int, bytes]) -> bool:
    # `codesign --sign -` writes an empty CMS blob.
    return len(blobs.get(_CMS_SLOT, b"")) > _BLOB_HEADER.size


def _new_directory(image: Slice, identifier: bytes, special_slots: int) -> _Directory:
    hash_size = _HASHES[_SHA256][1]
    identifier_offset = _DIRECTORY.size + _DIRECTORY_TAIL.size
    body = identifier + b"\0" + bytes(special_slots * hash_size)
    fields = _Fields(
        magic=_DIRECTORY_MAGIC,
        length=0,
        version=0x20400,
        flags=_FLAG_AD_HOC,
        hash_offset=identifier_offset + len(body),
        identifier_offset=identifier_offset,
        special_slots=special_slots,
        code_slots=0,
        code_limit=0,
        hash_size=hash_size,
        hash_type=_SHA256,
        platform=0,
        log2_page_size=12,
    )
    text = image.segment(b"__TEXT")
    executable_range = (text.offset, text.size) if text else (0, 0)
    flags = _EXEC_SEGMENT_MAIN if image.file_type == MH_EXECUTE else 0
    tail = _DIRECTORY_TAIL.pack(0, 0, 0, 0, 0, *executable_range, flags)
    return _Directory(fields, _DIRECTORY.pack(*fields) + tail + body)

"""A checker of code signatures, and a signer that makes the kinds that zig does not."""

import hashlib
import struct

_ALGORITHMS = {1: hashlib.sha1, 2: hashlib.sha256}


def _big(data, offset):
    return int.from_bytes(data[offset : offset + 4], "big")


def _little(data, offset, size=4):
    return int.from_bytes(data[offset : offset + size], "little")


def slices(data):
    if data[:4] == b"\xca\xfe\xba\xbe":
        spans = [struct.unpack_from(">3I", data, 16 + 20 * i) for i in range(_big(data, 4))]
    elif data[:4] == b"\xca\xfe\xba\xbf":
        spans = [struct.unpack_from(">2QI", data, 16 + 32 * i) for i in range(_big(data, 4))]
    else:
        return [data]
    assert all(offset % 2**align == 0 for offset, _, align in spans)
    return [data[offset : offset + size] for offset, size, _ in spans]


def commands(data):
    """The type and offset of each load command."""
    offset = 32
    for _ in range(_little(data, 16)):
        yield _little(data, offset), offset
        offset += _little(data, offset + 4)


def _signature_command(data):
    return next((offset for kind, offset in commands(data) if kind == 0x1D), None)


def _linkedit(data):
    return next(
        at for kind, at in commands(data) if kind == 0x19 and b"__LINKEDIT" in data[at : at + 24]
    )


def blobs(data):
    """The parts of a thin file's signature, by slot."""
    command = _signature_command(data)
    if command is None:
        return {}
    signature = data[_little(data, command + 8) :][: _little(data, command + 12)]
    assert _big(signature, 0) == 0xFADE0CC0
    assert _big(signature, 4) <= len(signature)
    index = [struct.unpack_from(">2I", signature, 12 + 8 * i) for i in range(_big(signature, 8))]
    return {slot: signature[at : at + _big(signature, at + 4)] for slot, at in index}


def faults(data):
    """Everything that is wrong with the signatures of a thin or fat file."""
    return [fault for each in slices(data) for fault in _slice_faults(each)]


def _slice_faults(data):
    command = _signature_command(data)
    if command is None:
        if _little(data, 4) == 0x0100000C:
            yield "arm64 is unsigned"
        return
    start, size = _little(data, command + 8), _little(data, command + 12)
    sections = [
        _little(data, at + 72 + 80 * i + 48)
        for kind, at in commands(data)
        if kind == 0x19
        for i in range(_little(data, at + 64))
        if _little(data, at + 72 + 80 * i + 40, 8)
    ]
    if 32 + _little(data, 20) > min(filter(None, sections)):
        yield "the commands overlap a section"
    linkedit = _linkedit(data)
    memory_size, offset, file_size = struct.unpack_from("<3Q", data, linkedit + 32)
    if start % 16 or not start + size == offset + file_size == len(data) or memory_size < file_size:
        yield "the signature is not the end of __LINKEDIT"
    parts = blobs(data)
    for directory in (blob for blob in parts.values() if _big(blob, 0) == 0xFADE0C02):
        hashes, special, count, limit = (_big(directory, at) for at in (16, 24, 28, 32))
        width, algorithm, page = directory[36], _ALGORITHMS[directory[37]], 2 ** directory[39]
        if limit != start:
            yield "codeLimit is wrong"
        pages = [data[at : min(at + page, limit)] for at in range(0, limit, page)]
        if directory[hashes:][: count * width] != b"".join(algorithm(p).digest() for p in pages):
            yield "a page hash is wrong"
        for slot in parts.keys() & range(1, 100):
            recorded = directory[hashes - slot * width :][:width]
            if slot > special or recorded != algorithm(parts[slot]).digest():
                yield f"the hash of slot {slot} is wrong"


def blob(magic, payload):
    return struct.pack(">2I", magic, 8 + len(payload)) + payload


def signed(data, hash_types=(2,), others=None, page_shift=12, code_limit=None):
    """Replace a thin file's signature. `others` are further blobs by slot."""
    others = others or {}
    data = bytearray(data)
    command, linkedit = _signature_command(data), _linkedit(data)
    start = _little(data, command + 8)
    limit = code_limit or start

    def superblob():
        parts = {}
        for slot, hash_type in zip([0, 0x1000], hash_types, strict=False):
            digest = _ALGORITHMS[hash_type]
            width, special = digest().digest_size, max([0, *others.keys() & range(100)])
            names = b"com.example.fixture\0" + b"".join(
                digest(others[n]).digest() if n in others else bytes(width)
                for n in range(special, 0, -1)
            )
            pages = [data[:limit][at : at + 2**page_shift] for at in range(0, limit, 2**page_shift)]
            flags = 0 if len(others.get(0x10000, b"")) > 8 else 2
            head = struct.pack(
                ">7I4B48x", 0x20400, flags, 88 + len(names), 88, special, len(pages),
                limit, width, hash_type, 0, page_shift,
            )  # fmt: skip
            parts[slot] = blob(
                0xFADE0C02, head + names + b"".join(digest(p).digest() for p in pages)
            )
        parts |= others
        index, body = b"", b""
        for slot, part in sorted(parts.items()):
            index += struct.pack(">2I", slot, 12 + 8 * len(parts) + len(body))
            body += part
        return blob(0xFADE0CC0, struct.pack(">I", len(parts)) + index + body)

    size = len(superblob())
    struct.pack_into("<I", data, command + 12, size)
    struct.pack_into("<Q", data, linkedit + 48, start + size - _little(data, linkedit + 40, 8))
    return bytes(data[:start]) + superblob()


def unsigned(data):
    """As `codesign --remove-signature` leaves a thin file."""
    data = bytearray(data)
    command, linkedit = _signature_command(data), _linkedit(data)
    start = _little(data, command + 8)
    assert command + 16 == 32 + _little(data, 20)
    struct.pack_into("<Q", data, linkedit + 48, start - _little(data, linkedit + 40, 8))
    struct.pack_into("<2I", data, 16, _little(data, 16) - 1, _little(data, 20) - 16)
    data[command : command + 16] = bytes(16)
    return bytes(data[:start])


ENTITLEMENTS = {5: blob(0xFADE7171, b"<plist>allow-jit</plist>"), 7: blob(0xFADE7172, b"der")}
DEVELOPER_ID = {2: blob(0xFADE0C01, bytes(4)), 0x10000: blob(0xFADE0B01, b"a certificate" * 20)}


def with_sdk(data, major):
    """The same thin file, saying that it was built with another SDK."""
    data = bytearray(data)
    command = next(at for kind, at in commands(data) if kind == 0x32)
    struct.pack_into("<I", data, command + 16, major << 16)
    return signed(bytes(data))

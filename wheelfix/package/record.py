"""RECORD: the hash and size of every file in a package."""

import base64
import csv
import hashlib
import io
import posixpath
import re
import string
from collections.abc import Callable, Iterable
from typing import NamedTuple

from wheelfix.blob import Blob, chunks
from wheelfix.errors import InputError

_DIGEST_SIZES = {
    "md5": 16, "sha1": 20, "sha224": 28, "sha256": 32, "sha384": 48, "sha512": 64,
    "sha3_256": 32, "sha3_384": 48, "sha3_512": 64, "blake2s": 32, "blake2b": 64,
}  # fmt: skip
_DEFAULT_ALGORITHM = "sha256"
_USUAL_HASH = re.compile(r"sha256=[\w-]{43}")
_URL_SAFE = str.maketrans("+/", "-_")


class Row(NamedTuple):
    """One line of RECORD."""

    name: str
    hash: str = ""
    size: str = ""

    @property
    def algorithm(self) -> str:
        """The name of the hash's algorithm, which is `sha256` if the row has no hash."""
        return self.hash.partition("=")[0] or _DEFAULT_ALGORITHM

    def describing(self, content: Blob) -> "Row":
        """Make the row that this file would have with `content`, keeping the algorithm."""
        return Row(self.name, hash_of(chunks(content), self.algorithm), str(content.size))

    def agrees_with(self, actual_hash: str, size: int) -> bool:
        """Whether a file with this hash and size is the one that the row describes."""
        return self.hash == actual_hash and self.size in ("", str(size))

    def matches(self, content: Blob) -> bool:
        """Hash the content, and say whether it is what the row describes."""
        return self.agrees_with(self.describing(content).hash, content.size)


def hash_of(pieces: Iterable[bytes], algorithm: str) -> str:
    """The hash of the joined pieces, spelt as in RECORD."""
    hasher = hashlib.new(algorithm)
    for piece in pieces:
        hasher.update(piece)
    return format_hash(algorithm, hasher.digest())


def format_hash(algorithm: str, digest: bytes) -> str:
    """Spell a digest as RECORD does, as in `sha256=47DEQpj8HBSa-_TImW...`."""
    return f"{algorithm}={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"


def _standard(text: str) -> str:
    """Some published wheels pad their hashes, or write them in hexadecimal or standard base64."""
    algorithm, _, digest = text.partition("=")
    if len(digest) == 2 * _DIGEST_SIZES.get(algorithm, -1) and not digest.strip(string.hexdigits):
        return format_hash(algorithm, bytes.fromhex(digest))
    return text.rstrip("=").translate(_URL_SAFE)


def plain_name(name: str) -> str:
    r"""Normalise a path, so that `./a/b`, `a//b` and `a\b` all become `a/b`."""
    return posixpath.normpath(name.replace("\\", "/"))


def parse(data: bytes, true_name: Callable[[str], str]) -> dict[str, Row]:
    """Parse a RECORD, and return its rows by file name.

    `true_name` turns a path as RECORD spells it into the name that the package knows the file by.
    Raises `InputError` if RECORD is unreadable or contradicts itself.
    """
    rows: dict[str, Row] = {}
    reader = csv.reader(io.StringIO(data.decode("utf-8-sig", "surrogateescape"), newline=""))
    try:
        for fields in reader:
            if len(fields) == 3 and _USUAL_HASH.fullmatch(fields[1]):
                row = Row(true_name(fields[0]), fields[1], fields[2].strip())
            elif "".join(fields).strip():
                row = _unusual_row(fields, true_name, reader.line_num)
            else:
                continue
            earlier = rows.setdefault(row.name, row)
            if not earlier.hash:
                rows[row.name] = row
            elif row.hash and row.hash != earlier.hash:
                raise InputError(f"RECORD lists {row.name} twice, with different hashes")
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} of RECORD is not CSV: {error}") from None
    return rows


def _unusual_row(fields: list[str], true_name: Callable[[str], str], line: int) -> Row:
    """Parse a row that is not simply a path, a standard SHA-256 hash and a size."""
    if len(fields) < 2 or "".join(fields[3:]).strip():
        raise InputError(f"line {line} of RECORD is not path,hash,size")
    row = Row(true_name(fields[0]), *map(str.strip, fields[1:3]))
    if not row.hash:
        return row
    if row.algorithm not in _DIGEST_SIZES:
        raise InputError(f"line {line} of RECORD has an unknown algorithm")
    return row._replace(hash=_standard(row.hash))


def serialise(rows: Iterable[Row]) -> bytes:
    """The content of a RECORD with these rows."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode("utf-8", "surrogateescape")

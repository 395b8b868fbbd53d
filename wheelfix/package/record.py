"""RECORD: the hash and size of every file in a package."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterable
from typing import NamedTuple

from wheelfix.blob import Blob, chunks
from wheelfix.errors import InputError

_ALGORITHMS = {name for name in hashlib.algorithms_guaranteed if not name.startswith("shake")}
_DEFAULT_ALGORITHM = "sha256"


class Row(NamedTuple):
    name: str
    hash: str = ""
    size: str = ""

    @property
    def algorithm(self) -> str:
        return self.hash.partition("=")[0] or _DEFAULT_ALGORITHM

    def describing(self, content: Blob) -> "Row":
        """The true row for `content`, hashed with this row's algorithm."""
        return Row(self.name, hash_of(chunks(content), self.algorithm), str(content.size))

    def agrees_with(self, actual_hash: str, size: int) -> bool:
        return self.hash.rstrip("=") == actual_hash and self.size in ("", str(size))

    def matches(self, content: Blob) -> bool:
        return self.agrees_with(self.describing(content).hash, content.size)


def hash_of(pieces: Iterable[bytes], algorithm: str) -> str:
    hasher = hashlib.new(algorithm)
    for piece in pieces:
        hasher.update(piece)
    return f"{algorithm}={base64.urlsafe_b64encode(hasher.digest()).decode().rstrip('=')}"


def parse(data: bytes) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    reader = csv.reader(io.StringIO(data.decode("utf-8-sig", "surrogateescape"), newline=""))
    try:
        for fields in filter(None, reader):
            if len(fields) != len(Row._fields):
                raise InputError(f"line {reader.line_num} of RECORD is not path,hash,size")
            row = Row(*fields)
            if row.algorithm not in _ALGORITHMS:
                raise InputError(f"line {reader.line_num} of RECORD names no known hash algorithm")
            earlier = rows.setdefault(row.name, row)
            if not earlier.hash:
                rows[row.name] = row
            elif row.hash and row != earlier:
                raise InputError(f"RECORD lists {row.name} twice, with different hashes")
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} of RECORD is not CSV: {error}") from None
    return rows


def serialise(rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode("utf-8", "surrogateescape")

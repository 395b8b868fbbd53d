"""A wheel file as a package."""

import posixpath
import re
import stat
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wheelfix import paths
from wheelfix.blob import CHUNK_SIZE, Blob, MemoryBlob, chunks_read_ahead
from wheelfix.codes import Code
from wheelfix.compression import zlib
from wheelfix.errors import InputError
from wheelfix.faults import Effect, Fault
from wheelfix.package import record
from wheelfix.package.base import File
from wheelfix.package.metadata import parse_filename
from wheelfix.package.zip.read import SharedFile, ZipReader
from wheelfix.package.zip.records import Member

_IN_DATA = re.compile(r"[^/]*\.data/(\w+)/")
_SCHEMES = {
    "purelib": "site",
    "platlib": "site",
    "scripts": "scripts",
    "headers": "headers",
    "data": "data",
}
_CACHE_SIZE = 32 << 20
_READ_WHOLE = 16 << 20  # larger members are streamed
_DAMAGED = "The wheel was damaged or edited after it was built. Download or build it again."


class Wheel:
    """The wheel at `path`, open for reading. Raises `InputError` if it is not a sound wheel.

    Its project and tags come from its name. Pass `filename` if it has a temporary one.
    """

    def __init__(self, path: Path, filename: str | None = None) -> None:
        self.path = path
        self._cache: dict[str, Blob] = {}
        self.archive = SharedFile(path)
        self.stamp = self.archive.stamp
        try:
            self.zip = ZipReader(self.archive)
            identity = parse_filename(filename or path.name)
            self.dist_info = self._find_dist_info()
            self.record_name = f"{self.dist_info}/RECORD"
            self.rows = self._read_record()
            self.files = self._list_files()
            self.metadata = replace(identity, document=self._read_metadata())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the file. This may be called more than once."""
        self.archive.close()

    def files_to_read(self) -> Iterable[File]:
        return self.files

    def open(self, file: File) -> Blob:
        return self._cache.get(file.name) or self.zip.open(self.zip.members[file.name])

    def open_checked(self, file: File, pool: Executor) -> Blob:
        member = self.zip.members[file.name]
        content: Blob
        pieces: Iterable[bytes]
        if max(member.size, member.packed_size) <= _READ_WHOLE:
            data = self.zip.read(member)
            content, pieces = MemoryBlob(data), [data]
        else:
            content = self.zip.open(member)
            pieces = chunks_read_ahead(content, pool)
        row = self.rows.get(file.name) or record.Row(file.name)
        actual = record.hash_of(_crc_checked(pieces, member), row.algorithm)
        if file.hash and not row.agrees_with(actual, content.size):
            raise InputError(f"{file.name} does not match its hash and size in RECORD", _DAMAGED)
        if file.name in self._names_to_cache:
            self._cache[file.name] = content
        return content

    def faults(self) -> list[Fault]:
        message = "RECORD has no hash for this file, so it could not be checked."
        advice = "Make sure that it belongs there. A repair that rewrites the wheel lists it."
        return [
            Fault(Code.NOT_IN_RECORD, Effect.LOADS, file.name, message, advice)
            for file in self.unrecorded()
        ]

    def record_signatures(self) -> list[str]:
        names = (f"{self.record_name}.jws", f"{self.record_name}.p7s")
        return [name for name in names if name in self.zip.members]

    def why_not_editable(self, name: str) -> str:
        return ""

    def unrecorded(self) -> list[File]:
        """The files for which RECORD should have a hash, and has none."""
        exempt = {self.record_name, *self.record_signatures()}
        return [file for file in self.files if not file.hash and file.name not in exempt]

    @cached_property
    def _names_to_cache(self) -> set[str]:
        """The files to keep in memory once checked. Python source may all be read again."""
        return within_budget(file for file in self.files if file.name.endswith(".py"))

    def _find_dist_info(self) -> str:
        tops = {name.partition("/")[0] for name in self.zip.members if "/" in name}
        found = sorted(top for top in tops if top.endswith(".dist-info"))
        if not found:
            raise InputError("it has no .dist-info folder, and so no RECORD")
        if len(found) > 1:
            raise InputError(f"it has several .dist-info folders: {', '.join(found)}")
        return found[0]

    def _read_record(self) -> dict[str, record.Row]:
        member = self.zip.members.get(self.record_name)
        if member is None:
            raise InputError(f"it has no {self.record_name}", _DAMAGED)
        plausible_size = CHUNK_SIZE + sum(2 * len(name) + 256 for name in self.zip.members)
        if max(member.size, member.packed_size) > plausible_size:
            raise InputError("its RECORD is far larger than its members can account for")
        data = b"".join(_crc_checked([self.zip.read(member)], member))
        rows = record.parse(data, self._member_named)
        strays = [rows.pop(name) for name in sorted(rows.keys() - self.zip.members.keys())]
        absent = [row.name for row in strays if row.hash and not row.name.endswith("/")]
        if absent:
            more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
            raise InputError(f"RECORD lists {absent[0]}{more}, which the wheel lacks", _DAMAGED)
        return rows

    def _member_named(self, name: str) -> str:
        """Find the member that a path in RECORD means, such as `pkg/a.py` for `./pkg/a.py`."""
        if name in self.zip.members:
            return name
        return self._by_plain_name.get(record.plain_name(name), name)

    @cached_property
    def _by_plain_name(self) -> dict[str, str]:
        return {record.plain_name(name): name for name in self.zip.members}

    def _read_metadata(self) -> bytes:
        member = self.zip.members.get(f"{self.dist_info}/METADATA")
        if member is None:
            return b""
        return self.zip.open(member).read(0, CHUNK_SIZE)

    def _list_files(self) -> list[File]:
        files = []
        by_path: dict[str, File] = {}
        for name, member in self.zip.members.items():
            if name.endswith("/"):
                continue
            row = self.rows.get(name)
            known_hash = row.hash if row and name != self.record_name else ""
            # pip heeds the permissions only if the mode also says "regular file".
            mode = member.external_attributes >> 16
            executable = stat.S_ISREG(mode) and bool(mode & 0o111)
            file = File(name, *_install_path(name), member.size, known_hash, executable)
            twin = by_path.setdefault(file.path, file)
            if twin is not file and twin.hash != file.hash:
                raise InputError(f"a name is given twice: {twin.name} and {name} install as one")
            files.append(file)
        return files


def within_budget(files: Iterable[File]) -> set[str]:
    """Return the names of the first files, as many as fit in the cache together."""
    names = set()
    total = 0
    for file in files:
        total += file.size
        if total <= _CACHE_SIZE:
            names.add(file.name)
    return names


def _install_path(name: str) -> tuple[str, str]:
    """Return a member's install path and scheme. Those in `NAME.data/` are moved on install."""
    if "./" in name or "//" in name:
        name = posixpath.normpath(name)
    if (match := _IN_DATA.match(name)) and (scheme := _SCHEMES.get(match[1])):
        return paths.join(paths.SCHEME_ROOTS[scheme], name[match.end() :]), scheme
    return f"{paths.SITE}/{name}", "site"


def _crc_checked(pieces: Iterable[bytes], member: Member) -> Iterator[bytes]:
    """Pass the pieces on, and raise `InputError` after the last if their CRC is wrong."""
    crc = 0
    for piece in pieces:
        crc = zlib.crc32(piece, crc)
        yield piece
    if crc != member.crc:
        raise InputError(f"{member.name} does not match its checksum (CRC)", _DAMAGED)

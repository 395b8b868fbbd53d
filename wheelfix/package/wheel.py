"""A wheel file as a package."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from pathlib import Path

from zlib_ng import zlib_ng

from wheelfix import paths
from wheelfix.blob import CHUNK_SIZE, Blob, MemoryBlob, chunks_read_ahead
from wheelfix.errors import InputError
from wheelfix.findings import Code, Finding, warning
from wheelfix.package import record, repack
from wheelfix.package.base import File, Metadata, canonical, expand_tags
from wheelfix.package.zipformat import Member
from wheelfix.package.zipread import SharedFile, ZipReader

_FILENAME = re.compile(r"([\w.]+)-[\w.!+]+(?:-\d[\w.]*)?-([\w.]+-[\w.]+-[\w.]+)\.whl")
_IN_DATA = re.compile(r"[^/]*\.data/(\w+)/")
_SCHEMES = {"purelib": "site", "platlib": "site"} | {s: s for s in ("scripts", "headers", "data")}
_KEPT_BYTES = 32 << 20
_READ_WHOLE = 16 << 20  # larger members are streamed
_DAMAGED = "The wheel was damaged or edited after it was built. Download or build it again."


def parse_filename(filename: str) -> tuple[str, frozenset[str]]:
    """The project's name and the wheel's tags."""
    match = _FILENAME.fullmatch(filename)
    if not match:
        raise InputError(
            "it is not named like a wheel (name-version-python-abi-platform.whl)",
            "The name says which platform the wheel is for. If it was renamed, rename it back.",
        )
    return canonical(match[1]), expand_tags([match[2]])


class Wheel:
    """A wheel at `path`, whose repaired form belongs at `destination` and takes its name."""

    def __init__(self, path: Path, destination: Path | None = None) -> None:
        self.path = path
        self.destination = destination or path
        self._kept: dict[str, Blob] = {}
        self._archive = SharedFile(path)
        try:
            self.zip = ZipReader(self._archive)
            name, tags = parse_filename(self.destination.name)
            self._dist_info = self._find_dist_info()
            self.record_name = f"{self._dist_info}/RECORD"
            self.rows = self._read_record()
            self.files = self._list_files()
            self._worth_keeping = _worth_keeping(self.files)
            self.metadata = Metadata.parse(name, tags, self._read_metadata())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._archive.close()

    def open(self, file: File) -> Blob:
        return self._kept.get(file.name) or self.zip.open(self.zip.members[file.name])

    def open_checked(self, file: File) -> Blob:
        member = self.zip.members[file.name]
        content, pieces = self._read_through(member)
        row = self.rows.get(file.name) or record.Row(file.name)
        actual = record.hash_of(_crc_checked(pieces, member), row.algorithm)
        if file.hash and not row.agrees_with(actual, content.size):
            raise InputError(f"{file.name} does not match its hash and size in RECORD", _DAMAGED)
        if file.name in self._worth_keeping:
            self._kept[file.name] = content
        return content

    def findings(self) -> list[Finding]:
        return [
            warning(
                Code.NOT_IN_RECORD,
                file.name,
                "RECORD has no hash for this file, so it could not be checked.",
                "Make sure that it belongs there. A repair that rewrites the wheel lists it.",
            )
            for file in self.unrecorded()
        ]

    def record_signatures(self) -> list[str]:
        names = (f"{self.record_name}.jws", f"{self.record_name}.p7s")
        return [name for name in names if name in self.zip.members]

    def why_not_editable(self, name: str) -> str:
        return ""

    def draft(self, pool: Executor) -> AbstractContextManager[repack.WheelDraft]:
        return repack.draft(self, pool)

    def unrecorded(self) -> list[File]:
        exempt = {self.record_name, *self.record_signatures()}
        return [file for file in self.files if not file.hash and file.name not in exempt]

    @property
    def was_modified(self) -> bool:
        return self._archive.was_modified

    def _read_through(self, member: Member) -> tuple[Blob, Iterable[bytes]]:
        """The member for random access, and the whole of it in order."""
        if max(member.size, member.packed_size) <= _READ_WHOLE:
            data = self.zip.read(member)
            return MemoryBlob(data), [data]
        content = self.zip.open(member)
        return content, chunks_read_ahead(content)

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
        if member.size > CHUNK_SIZE + sum(2 * len(name) + 256 for name in self.zip.members):
            raise InputError("its RECORD is far larger than its members can account for")
        _, pieces = self._read_through(member)
        rows = record.parse(b"".join(_crc_checked(pieces, member)))
        strays = [rows.pop(name) for name in sorted(rows.keys() - self.zip.members.keys())]
        absent = [row.name for row in strays if row.hash and not row.name.endswith("/")]
        if absent:
            more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
            raise InputError(f"RECORD lists {absent[0]}{more}, which the wheel lacks", _DAMAGED)
        return rows

    def _read_metadata(self) -> bytes:
        member = self.zip.members.get(f"{self._dist_info}/METADATA")
        return self.zip.open(member).read(0, CHUNK_SIZE) if member else b""

    def _list_files(self) -> list[File]:
        files = []
        by_path: dict[str, File] = {}
        for name, member in self.zip.members.items():
            if name.endswith("/"):
                continue
            row = self.rows.get(name)
            known_hash = row.hash if row and name != self.record_name else ""
            executable = bool(member.external_attributes >> 16 & 0o111)
            file = File(name, *_install_path(name), member.size, known_hash, executable)
            twin = by_path.setdefault(file.path, file)
            if twin is not file and twin.hash != file.hash:
                raise InputError(f"a name is given twice: {twin.name} and {name} install as one")
            files.append(file)
        return files


def _worth_keeping(files: Sequence[File]) -> set[str]:
    """Libraries to keep in memory once read, so that an edit need not inflate them again."""
    large = [
        file for file in files if file.size > CHUNK_SIZE and paths.looks_like_library(file.path)
    ]
    totals = itertools.accumulate(file.size for file in large)
    return {file.name for file, total in zip(large, totals, strict=True) if total <= _KEPT_BYTES}


def _install_path(name: str) -> tuple[str, str]:
    if "./" in name or "//" in name:
        name = posixpath.normpath(name)
    if (match := _IN_DATA.match(name)) and (scheme := _SCHEMES.get(match[1])):
        return paths.join(paths.SCHEME_ROOTS[scheme], name[match.end() :]), scheme
    return f"{paths.SITE}/{name}", "site"


def _crc_checked(pieces: Iterable[bytes], member: Member) -> Iterator[bytes]:
    crc = 0
    for piece in pieces:
        crc = zlib_ng.crc32(piece, crc)
        yield piece
    if crc != member.crc:
        raise InputError(f"{member.name} does not match its checksum (CRC)", _DAMAGED)

"""A wheel file as a package."""

import itertools
import operator
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from zlib_ng import zlib_ng

from wheelfix import paths
from wheelfix.blob import CHUNK_SIZE, Blob, MemoryBlob, chunks, equal, save
from wheelfix.errors import InputError, RepairError, UsageError, VerificationError
from wheelfix.findings import Code, Finding, warning
from wheelfix.package import atomic, record
from wheelfix.package.base import Changes, File, Metadata, canonical, expand_tags, required_projects
from wheelfix.package.zipformat import Member
from wheelfix.package.zipread import SharedFile, ZipReader
from wheelfix.package.zipwrite import ZipWriter

_FILENAME = re.compile(r"([\w.]+)-[\w.!+]+(?:-\d[\w.]*)?-([\w.]+-[\w.]+-[\w.]+)\.whl")
_IN_DATA = re.compile(r"[^/]*\.data/(\w+)/")
_SCHEMES = {"purelib": "site", "platlib": "site"} | {s: s for s in ("scripts", "headers", "data")}
_KEPT_BYTES = 32 << 20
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
            self._zip = ZipReader(self._archive)
            name, tags = parse_filename(self.destination.name)
            self._dist_info = self._find_dist_info()
            self._record_name = f"{self._dist_info}/RECORD"
            self._rows = self._read_record()
            self.files = self._list_files()
            self._worth_keeping = _worth_keeping(self.files)
            self.metadata = Metadata(name, tags, required_projects(self._read_metadata()))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._archive.close()

    def open(self, file: File) -> Blob:
        return self._kept.get(file.name) or self._open(self._zip.members[file.name])

    def open_checked(self, file: File) -> Blob:
        member = self._zip.members[file.name]
        content = self._open(member)
        row = self._rows.get(file.name) or record.Row(file.name)
        actual = record.hash_of(_crc_checked(content, member), row.algorithm)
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
            for file in self._unrecorded()
        ]

    def record_signatures(self) -> list[str]:
        names = (f"{self._record_name}.jws", f"{self._record_name}.p7s")
        return [name for name in names if name in self._zip.members]

    def why_not_editable(self, file: File) -> str:
        return ""

    @contextmanager
    def stage(self, changes: Changes, pool: Executor) -> Iterator["StagedWheel"]:
        # Through a symbolic link, the wheel to replace is the one that it points to.
        target = self.destination.resolve() if self.destination == self.path else self.destination
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic.temporary_beside(target) as path:
            if changes:
                self._repack(changes, path, pool)
            else:
                save(self._archive, path)
            syncing = pool.submit(atomic.sync, path)  # the disk works while we verify
            try:
                written = Wheel(path, self.destination)
            except InputError as error:
                raise VerificationError(str(error)) from None
            with closing(written):
                yield StagedWheel(
                    self, written, target, self._check_copied(written, changes), syncing
                )

    def _open(self, member: Member) -> Blob:
        if max(member.size, member.packed_size) <= CHUNK_SIZE:
            return MemoryBlob(self._zip.read(member))
        return self._zip.open(member)

    def _find_dist_info(self) -> str:
        tops = {name.partition("/")[0] for name in self._zip.members if "/" in name}
        found = sorted(top for top in tops if top.endswith(".dist-info"))
        if not found:
            raise InputError("it has no .dist-info folder, and so no RECORD")
        if len(found) > 1:
            raise InputError(f"it has several .dist-info folders: {', '.join(found)}")
        return found[0]

    def _read_record(self) -> dict[str, record.Row]:
        member = self._zip.members.get(self._record_name)
        if member is None:
            raise InputError(f"it has no {self._record_name}", _DAMAGED)
        if member.size > CHUNK_SIZE + sum(2 * len(name) + 256 for name in self._zip.members):
            raise InputError("its RECORD is far larger than its members can account for")
        rows = record.parse(b"".join(_crc_checked(self._open(member), member)))
        strays = [rows.pop(name) for name in sorted(rows.keys() - self._zip.members.keys())]
        absent = [row.name for row in strays if row.hash and not row.name.endswith("/")]
        if absent:
            more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
            raise InputError(f"RECORD lists {absent[0]}{more}, which the wheel lacks", _DAMAGED)
        return rows

    def _read_metadata(self) -> bytes:
        member = self._zip.members.get(f"{self._dist_info}/METADATA")
        return self._open(member).read(0, CHUNK_SIZE) if member else b""

    def _list_files(self) -> list[File]:
        files = []
        by_path: dict[str, File] = {}
        for name, member in self._zip.members.items():
            if name.endswith("/"):
                continue
            row = self._rows.get(name)
            known_hash = row.hash if row and name != self._record_name else ""
            executable = bool(member.external_attributes >> 16 & 0o111)
            file = File(name, *_install_path(name), member.size, known_hash, executable)
            twin = by_path.setdefault(file.path, file)
            if twin is not file and twin.hash != file.hash:
                raise InputError(f"a name is given twice: {twin.name} and {name} install as one")
            files.append(file)
        return files

    def _unrecorded(self) -> list[File]:
        exempt = {self._record_name, *self.record_signatures()}
        return [file for file in self.files if not file.hash and file.name not in exempt]

    def _repack(self, changes: Changes, path: Path, pool: Executor) -> None:
        timestamp = _source_date_epoch()
        rows = dict(self._rows)
        for file in self._unrecorded():
            rows[file.name] = record.Row(file.name).describing(self.open(file))
        rows[self._record_name] = record.Row(self._record_name)
        hashed = {
            name: pool.submit(rows[name].describing, new) for name, new in changes.items() if new
        }
        rows |= {name: future.result() for name, future in hashed.items()}
        rows = {name: row for name, row in rows.items() if name in hashed or name not in changes}
        changes = {**changes, self._record_name: MemoryBlob(record.serialise(rows.values()))}

        with path.open("xb") as output:
            writer = ZipWriter(output, pool)
            runs = itertools.groupby(self._zip.members.values(), lambda each: each.name in changes)
            for is_changed, members in runs:
                if not is_changed:
                    writer.copy(self._zip, list(members))
                for member in members:
                    if (content := changes[member.name]) is not None:
                        writer.add(member, content, timestamp)
            writer.finish(self._zip.comment)

    def _check_copied(self, written: "Wheel", changes: Changes) -> frozenset[str]:
        """Prove that the other members are the bytes that were read and checked, and name them."""
        old, new = (
            [
                member
                for name, member in wheel._zip.members.items()
                if name not in changes and name != self._record_name
            ]
            for wheel in (self, written)
        )
        if self._archive.was_modified:
            raise RepairError("another program changed the wheel meanwhile")
        if list(map(_description, old)) != list(map(_description, new)):
            raise VerificationError("members that were to be copied changed, moved or went")
        if not equal(self._zip.stored_form(old), written._zip.stored_form(new)):
            raise VerificationError("the bytes of members that were to be copied changed")
        if changes and written._unrecorded():
            raise VerificationError(f"RECORD lacks {written._unrecorded()[0].name}")
        rows = written._rows
        return frozenset(
            each.name for each in old if rows.get(each.name) == self._rows.get(each.name)
        )


@dataclass(frozen=True)
class StagedWheel:
    source: Wheel
    package: Wheel
    target: Path
    identical: frozenset[str]
    syncing: Future[None]

    def commit(self) -> Path:
        self.syncing.result()
        # Windows renames neither from nor over an open file.
        self.source.close()
        self.package.close()
        atomic.replace(self.package.path, self.target)
        return self.source.destination


# All of a directory entry but its offset, and the zip version that a large offset asks for.
_description = operator.attrgetter(*set(Member._fields) - {"offset", "needs_version"})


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


def _crc_checked(content: Blob, member: Member) -> Iterator[bytes]:
    crc = 0
    for chunk in chunks(content):
        crc = zlib_ng.crc32(chunk, crc)
        yield chunk
    if crc != member.crc:
        raise InputError(f"{member.name} does not match its checksum (CRC)", _DAMAGED)


def _source_date_epoch() -> int | None:
    value = os.environ.get("SOURCE_DATE_EPOCH", "")
    try:
        return int(value) if value else None
    except ValueError:
        raise UsageError(f"SOURCE_DATE_EPOCH is {value!r}, not a whole number of seconds") from None

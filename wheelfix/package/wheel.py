"""A wheel file as a package."""

import os
import posixpath
import re
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from zlib_ng import zlib_ng

from wheelfix import paths
from wheelfix.blob import CHUNK_SIZE, Blob, MemoryBlob, chunks, save
from wheelfix.errors import InputError, UsageError, VerificationError
from wheelfix.findings import Code, Finding, warning
from wheelfix.package import atomic, record
from wheelfix.package.base import Changes, File, Metadata, canonical, expand_tags, required_projects
from wheelfix.package.zipformat import Member, timestamp_of
from wheelfix.package.zipread import SharedFile, ZipReader
from wheelfix.package.zipwrite import ZipWriter

_FILENAME = re.compile(r"([\w.]+)-[\w.!+]+(?:-\d[\w.]*)?-([\w.]+-[\w.]+-[\w.]+)\.whl")
_SCHEMES = {"purelib": "site", "platlib": "site"} | {s: s for s in ("scripts", "headers", "data")}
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
        self._archive = SharedFile(path)
        try:
            self._zip = ZipReader(self._archive)
            name, tags = parse_filename(self.destination.name)
            self._dist_info = self._find_dist_info()
            self._record_name = f"{self._dist_info}/RECORD"
            self._rows = self._read_record()
            self.files = self._list_files()
            self.metadata = Metadata(name, tags, required_projects(self._read_metadata()))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._archive.close()

    @property
    def timestamp(self) -> int:
        """When the wheel was built, by its own account."""
        return timestamp_of(self._zip.members[self._record_name])

    def open(self, file: File) -> Blob:
        return self._open(self._zip.members[file.name])

    def open_checked(self, file: File) -> Blob:
        member = self._zip.members[file.name]
        content = self._open(member)
        row = self._rows.get(file.name) or record.Row(file.name)
        actual = record.hash_of(_crc_checked(content, member), row.algorithm)
        if file.hash and not row.agrees_with(actual, content.size):
            raise InputError(f"{file.name} does not match its hash and size in RECORD", _DAMAGED)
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
            try:
                written = Wheel(path, self.destination)
            except InputError as error:
                raise VerificationError(str(error)) from None
            with closing(written):
                self._check_untouched(written, changes)
                yield StagedWheel(self, written, target)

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
        absent = [row.name for row in rows.values() if row.hash and not self._has(row.name)]
        if absent:
            more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
            raise InputError(f"RECORD lists {absent[0]}{more}, which the wheel lacks", _DAMAGED)
        return {name: row for name, row in rows.items() if name in self._zip.members}

    def _has(self, name: str) -> bool:
        return name in self._zip.members or name.endswith("/")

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
        for name, content in changes.items():
            if content is None:
                rows.pop(name, None)
            else:
                rows[name] = rows[name].describing(content)
        changes = {**changes, self._record_name: MemoryBlob(record.serialise(rows.values()))}

        with path.open("xb") as output:
            writer = ZipWriter(output, pool)
            for name, member in self._zip.members.items():
                if name not in changes:
                    writer.copy(self._zip, member)
                elif (content := changes[name]) is not None:
                    writer.add(member, content, timestamp)
            writer.finish(self._zip.comment)

    def _check_untouched(self, written: "Wheel", changes: Changes) -> None:
        def untouched(wheel: Wheel) -> list[Member]:
            return [
                member._replace(offset=0, needs_version=0)
                for name, member in wheel._zip.members.items()
                if name not in changes and name != self._record_name
            ]

        if untouched(self) != untouched(written):
            raise VerificationError("members that were to be copied changed or moved")
        if changes and written._unrecorded():
            raise VerificationError(f"RECORD lacks {written._unrecorded()[0].name}")


@dataclass(frozen=True)
class StagedWheel:
    source: Wheel
    package: Wheel
    target: Path

    def commit(self) -> Path:
        # Windows renames neither from nor over an open file.
        self.source.close()
        self.package.close()
        atomic.replace(self.package.path, self.target)
        return self.source.destination


def _install_path(name: str) -> tuple[str, str]:
    name = posixpath.normpath(name)
    top, _, rest = name.partition("/")
    if top.endswith(".data"):
        folder, _, rest = rest.partition("/")
        if rest and (scheme := _SCHEMES.get(folder)):
            return paths.join(paths.SCHEME_ROOTS[scheme], rest), scheme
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

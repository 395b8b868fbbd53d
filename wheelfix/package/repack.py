"""Writing a changed wheel beside its destination, and moving it into place."""

import itertools
import operator
import os
import tempfile
from collections.abc import Collection, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelfix.blob import Blob, MemoryBlob, equal, save
from wheelfix.errors import InputError, RepairError, UsageError, VerificationError
from wheelfix.package import atomic, record
from wheelfix.package.deflate import Deflated, deflate
from wheelfix.package.zipformat import Member
from wheelfix.package.zipwrite import ZipWriter

if TYPE_CHECKING:
    from wheelfix.package.wheel import Wheel

# All of a directory entry but its offset, and the zip version that a large offset asks for.
_description = operator.attrgetter(*set(Member._fields) - {"offset", "needs_version"})


@contextmanager
def draft(wheel: "Wheel", pool: Executor) -> Iterator["WheelDraft"]:
    with ExitStack() as cleanup:
        yield WheelDraft(wheel, pool, cleanup)


class WheelDraft:
    def __init__(self, wheel: "Wheel", pool: Executor, cleanup: ExitStack) -> None:
        self._wheel = wheel
        self._pool = pool
        self._cleanup = cleanup
        self._scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wheelfix-")))
        self._new: dict[str, Deflated] = {}

    def replace(self, name: str, content: Blob) -> None:
        algorithm = self._wheel.rows.get(name, record.Row(name)).algorithm
        scratch = self._scratch / str(self._wheel.zip.members[name].offset)
        self._new[name] = deflate(content, algorithm, scratch, self._pool)

    def stage(self, removed: Collection[str]) -> "StagedWheel":
        wheel = self._wheel
        # Through a symbolic link, the wheel to replace is the one that it points to.
        is_in_place = wheel.destination == wheel.path
        target = wheel.destination.resolve() if is_in_place else wheel.destination
        target.parent.mkdir(parents=True, exist_ok=True)
        path = self._cleanup.enter_context(atomic.temporary_beside(target))
        if self._new:
            self.replace(wheel.record_name, MemoryBlob(self._record(removed)))
            self._write(path, removed)
        else:
            save(wheel.zip.archive, path)
        syncing = self._pool.submit(atomic.sync, path)  # the disk works while we verify
        try:
            written = self._cleanup.enter_context(closing(type(wheel)(path, wheel.destination)))
        except InputError as error:
            raise VerificationError(str(error)) from None
        identical = self._check_copied(written, {*self._new, *removed})
        return StagedWheel(wheel, written, target, identical, syncing)

    def _record(self, removed: Collection[str]) -> bytes:
        wheel = self._wheel
        rows = wheel.rows | {wheel.record_name: record.Row(wheel.record_name)}
        for file in wheel.unrecorded():
            rows[file.name] = record.Row(file.name).describing(wheel.open(file))
        for name, new in self._new.items():
            rows[name] = record.Row(name, new.hash, str(new.size))
        return record.serialise(row for row in rows.values() if row.name not in removed)

    def _write(self, path: Path, removed: Collection[str]) -> None:
        source = self._wheel.zip
        timestamp = _source_date_epoch()
        members = (member for member in source.members.values() if member.name not in removed)
        with path.open("xb") as output:
            writer = ZipWriter(output)
            for is_new, run in itertools.groupby(members, lambda each: each.name in self._new):
                if is_new:
                    for member in run:
                        writer.add(member, self._new[member.name], timestamp)
                else:
                    writer.copy(source, list(run))
            writer.finish(source.comment)

    def _check_copied(self, written: "Wheel", changed: Collection[str]) -> frozenset[str]:
        """Prove that the other members are the bytes that were read and checked, and name them."""
        wheel = self._wheel
        old, new = (
            [member for name, member in each.zip.members.items() if name not in changed]
            for each in (wheel, written)
        )
        if wheel.was_modified:
            raise RepairError("another program changed the wheel meanwhile")
        if list(map(_description, old)) != list(map(_description, new)):
            raise VerificationError("members that were to be copied changed, moved or went")
        if not equal(wheel.zip.stored_form(old), written.zip.stored_form(new)):
            raise VerificationError("the bytes of members that were to be copied changed")
        if changed and written.unrecorded():
            raise VerificationError(f"RECORD lacks {written.unrecorded()[0].name}")
        names = (member.name for member in old)
        return frozenset(name for name in names if written.rows.get(name) == wheel.rows.get(name))


class StagedWheel(NamedTuple):
    source: "Wheel"
    package: "Wheel"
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


def _source_date_epoch() -> int | None:
    value = os.environ.get("SOURCE_DATE_EPOCH", "")
    try:
        return int(value) if value else None
    except ValueError:
        raise UsageError(f"SOURCE_DATE_EPOCH is {value!r}, not a whole number of seconds") from None

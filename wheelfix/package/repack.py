"""Writing a changed wheel beside its destination, and moving it into place."""

import itertools
import operator
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from wheelfix import paths
from wheelfix.blob import CHUNK_SIZE, Blob, MemoryBlob, equal, save
from wheelfix.errors import InputError, RepairError, UsageError, VerificationError
from wheelfix.package import atomic, record
from wheelfix.package.base import Changes, Rewritten
from wheelfix.package.wheel import Wheel, within_budget
from wheelfix.package.zip.records import FLAG_UTF8, Member
from wheelfix.package.zip.write import Deflated, ZipWriter, deflate
from wheelfix.workers import Workers

# What copying a member keeps of its entry. The offset changes, and a large one needs ZIP64.
_kept_fields = operator.attrgetter(*set(Member._fields) - {"offset", "needs_version"})
_UNIX = 3 << 8  # in `made_by`: the attributes hold a mode


class WritableWheel(Wheel):
    """The wheel at `path`, which a repair writes to `destination`. The two may be the same.

    With `--bundle`, a wheel passes through several scratch copies. Each is given the wheel that
    the user named as its `original`, since that is the one which the commit may replace.
    """

    def __init__(
        self, path: Path, destination: Path, original: "WritableWheel | None" = None
    ) -> None:
        super().__init__(path, destination.name)
        self.destination = destination
        self.original: WritableWheel = original or self

    @property
    def is_in_place(self) -> bool:
        return self.destination == self.path

    @cached_property
    def _names_to_cache(self) -> set[str]:
        """Keep large libraries in memory too, so that an edit need not inflate them again."""
        large = (file for file in self.files if file.size > CHUNK_SIZE)
        libraries = (file for file in large if paths.looks_like_library(file.path))
        return super()._names_to_cache | within_budget(libraries)

    def succeeded_by(self, path: Path) -> "WritableWheel":
        """Open a scratch copy of this wheel. A bundler may have given it a new name."""
        return WritableWheel(path, self.destination.with_name(path.name), self)

    @contextmanager
    def rewrite(
        self, changes: Changes, workers: Workers, elsewhere: Path | None = None
    ) -> Iterator[Rewritten]:
        """Write the new wheel under a hidden name, beside its destination or `elsewhere`."""
        original = self.original
        destination = elsewhere or self.destination
        replaces_original = destination == original.path
        # Through a symbolic link, the wheel to replace is the one that it points to.
        target = destination.resolve() if replaces_original else destination
        target.parent.mkdir(parents=True, exist_ok=True)

        with atomic.temporary_beside(target) as path:
            if changes.content or changes.removed:
                _write(self, changes, path, workers)
                changed = {*changes.content, *changes.removed, self.record_name}
            else:
                save(self.archive, path)
                changed = set()
            syncing = workers.pieces.submit(atomic.sync, path)  # the disk works while we verify
            try:
                written = Wheel(path, destination.name)
            except InputError as error:
                raise VerificationError(str(error)) from None

            def commit() -> Path:
                syncing.result()
                if original.is_in_place and not original.stamp.is_current:
                    raise RepairError(
                        "another program replaced or removed the wheel meanwhile",
                        "Run the repair again once the build has finished.",
                    )
                # Windows renames neither from nor over an open file.
                if replaces_original:
                    original.close()
                written.close()
                atomic.replace(path, target)
                return destination

            with closing(written):
                yield Rewritten(written, _check_copied(self, written, changed), commit)


def _write(wheel: Wheel, changes: Changes, path: Path, workers: Workers) -> None:
    """Write a wheel with the changes, copying its other members without inflating them."""
    timestamp = _source_date_epoch()
    # New members are compressed into scratch files first, since RECORD may come before them.
    with TemporaryDirectory(prefix="wheelfix-") as scratch, path.open("xb") as output:

        def compress(name: str, content: Blob) -> Deflated:
            algorithm = wheel.rows.get(name, record.Row(name)).algorithm
            return deflate(content, algorithm, Path(scratch), workers.pieces)

        compressed = workers.map(lambda item: compress(*item), changes.content.items())
        new = dict(zip(changes.content, compressed, strict=True))
        new_record = MemoryBlob(_new_record(wheel, new, changes.removed))
        new[wheel.record_name] = compress(wheel.record_name, new_record)

        writer = ZipWriter(output)
        members = _members(wheel, changes)
        for is_new, run in itertools.groupby(members, lambda member: member.name in new):
            if is_new:
                for member in run:
                    writer.add(member, new[member.name], timestamp)
            else:
                writer.copy(wheel.zip, list(run))
        writer.finish(wheel.zip.comment)


def _new_record(wheel: Wheel, new: Mapping[str, Deflated], removed: Collection[str]) -> bytes:
    rows = wheel.rows | {wheel.record_name: record.Row(wheel.record_name)}
    for file in wheel.unrecorded():
        rows[file.name] = record.Row(file.name).describing(wheel.open(file))
    for name in sorted(new):
        rows[name] = record.Row(name, new[name].hash, str(new[name].size))
    return record.serialise(row for row in rows.values() if row.name not in removed)


def _members(wheel: Wheel, changes: Changes) -> list[Member]:
    """List the new wheel's members in order, each with its mode."""
    old = wheel.zip.members
    added = []
    for name in sorted(changes.content.keys() - old.keys()):
        member = old[wheel.record_name]._replace(name=name, flags=FLAG_UTF8, comment=b"")
        added.append(_with_mode(member, 0o100644))

    # Added files go before .dist-info, which should come last.
    members = list(old.values())
    position = [name.startswith(f"{wheel.dist_info}/") for name in old].index(True)
    members[position:position] = added
    return [
        _with_mode(member, 0o100755) if member.name in changes.executable else member
        for member in members
        if member.name not in changes.removed
    ]


def _with_mode(member: Member, mode: int) -> Member:
    return member._replace(made_by=_UNIX | member.made_by & 0xFF, external_attributes=mode << 16)


def _check_copied(wheel: Wheel, written: Wheel, changed: Collection[str]) -> set[str]:
    """Check that all but the `changed` members were copied byte for byte.

    Returns the names of those whose row in RECORD is the same too, and so need no second reading.
    """
    old = [member for name, member in wheel.zip.members.items() if name not in changed]
    new = [member for name, member in written.zip.members.items() if name not in changed]
    if wheel.archive.was_modified:
        raise RepairError("another program changed the wheel meanwhile")
    if list(map(_kept_fields, old)) != list(map(_kept_fields, new)):
        raise VerificationError("members that were to be copied changed, moved or went")
    if not equal(wheel.zip.stored_form(old), written.zip.stored_form(new)):
        raise VerificationError("the bytes of members that were to be copied changed")
    if changed and written.unrecorded():
        raise VerificationError(f"RECORD lacks {written.unrecorded()[0].name}")
    names = (member.name for member in old)
    return {name for name in names if written.rows.get(name) == wheel.rows.get(name)}


def _source_date_epoch() -> int | None:
    value = os.environ.get("SOURCE_DATE_EPOCH")
    if not value:
        return None
    try:
        return int(value)
    except ValueError:
        raise UsageError(f"SOURCE_DATE_EPOCH is {value!r}, not a whole number of seconds") from None

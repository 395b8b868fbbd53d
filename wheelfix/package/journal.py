"""Replacing several installed files so that an interrupted run can be finished by the next.

New files wait in a hidden folder in site-packages. Writing the future RECORD there is the point of
no return: before it the folder is rubbish, and after it `finish` can be repeated until it is done.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wheelfix.blob import Blob, FileBlob, MemoryBlob, save
from wheelfix.package import atomic, record
from wheelfix.package.metadata import project_of


class Journal:
    """The unfinished repair of one distribution, if it has one."""

    def __init__(self, dist_info: Path) -> None:
        self._site = dist_info.parent
        self._record = dist_info / "RECORD"
        self._folder = self._site / f".wheelfix-{project_of(dist_info.name)}"
        self._future_record = self._folder / "RECORD"

    @property
    def is_unfinished(self) -> bool:
        """Whether a repair was committed and not completed."""
        return self._future_record.exists()

    def stage(self, name: str, content: Blob, *, make_executable: bool) -> Path:
        """Write a file's new content aside, and say where."""
        self._folder.mkdir(exist_ok=True)
        path = self._staged(name)
        save(content, path)
        atomic.sync(path)
        if (self._site / name).exists():
            atomic.copy_permissions(self._site / name, path)
        if make_executable:
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)  # for whoever may read it
        return path

    def commit(self, rows: Iterable[record.Row]) -> None:
        """Pass the point of no return, with the rows of the future RECORD, and finish."""
        atomic.write(self._future_record, record.serialise(rows))
        self.finish()

    def finish(self) -> None:
        """Complete a committed repair, or discard one that was not."""
        if self.is_unfinished:
            self._move_into_place()
        shutil.rmtree(self._folder, ignore_errors=True)

    def discard(self) -> None:
        """Remove what was staged, unless it was committed."""
        if not self.is_unfinished:
            self.finish()

    def _move_into_place(self) -> None:
        rows = record.parse(self._record.read_bytes())
        future = record.parse(self._future_record.read_bytes())
        for name, new in future.items():
            old = rows.get(name)
            target, staged = self._site / name, self._staged(name)
            # The hashes keep this from touching a package that was reinstalled in the meantime.
            if _holds(staged, new) and _holds(target, old) and target.parent.is_dir():
                _remove_bytecode(target)
                os.replace(staged, target)
                atomic.sync_folder(target.parent)
            if new != old and _holds(target, new):
                rows[name] = new
        kept = (row for name, row in rows.items() if name in future or (self._site / name).exists())
        written = self._folder / "RECORD.final"
        save(MemoryBlob(record.serialise(kept)), written)
        atomic.replace(written, self._record)

    def _staged(self, name: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(name)).hexdigest()


def _holds(path: Path, row: record.Row | None) -> bool:
    """Whether the file is what the row says, or is absent where there is no row."""
    if row is None:
        return not os.path.lexists(path)
    return path.is_file() and row.matches(FileBlob(path))


def _remove_bytecode(source: Path) -> None:
    cache = source.parent / "__pycache__"
    if source.suffix == ".py" and cache.is_dir():
        for path in cache.iterdir():
            if path.name.startswith(f"{source.stem}.") and path.suffix == ".pyc":
                path.unlink()


@contextmanager
def locked(dist_info: Path) -> Iterator[None]:
    """Wait for any other wheelfix. The lock leaves no file behind, and dies with its process."""
    if sys.platform == "win32":
        import msvcrt

        with (dist_info / "METADATA").open("rb") as file:
            file.seek(1 << 30)  # beyond the end, so that readers are not shut out
            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
            yield
    else:
        import fcntl

        descriptor = os.open(dist_info, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

"""Replacing several installed files so that an interrupted run can be finished by the next.

New files wait in a hidden folder in site-packages. Writing the future RECORD there is the point of
no return: before it the folder is rubbish, and after it `finish` can be repeated until it is done.
A move that the system refuses is different from a kill: the earlier ones are then taken back.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from wheelfix.blob import Blob, FileBlob, MemoryBlob, save
from wheelfix.package import atomic, bytecode, record
from wheelfix.package.dist_info import parse_record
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
        """Write a file's new content into the journal, and return the path that it has there."""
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
        """Write the future RECORD, which is the point of no return, and move the files in."""
        atomic.write(self._future_record, record.serialise(rows))
        try:
            self.finish()
        except OSError:
            self._future_record.unlink()  # every file is back in its place
            raise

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
        rows = parse_record(self._record.read_bytes(), self._site)
        future = parse_record(self._future_record.read_bytes(), self._site)
        with ExitStack() as undo:
            for name, new in future.items():
                old = rows.get(name)
                target, staged = self._site / name, self._staged(name)
                # The hashes keep this from touching a package that was reinstalled meanwhile.
                if _holds(staged, new) and _holds(target, old) and target.parent.is_dir():
                    _move(staged, target, undo)
                if new != old and _holds(target, new):
                    rows[name] = new
            for name in rows.keys() - future.keys():
                if not os.path.exists(self._site / name):
                    del rows[name]
            written = self._folder / "RECORD.final"
            save(MemoryBlob(record.serialise(rows.values())), written)
            atomic.replace(written, self._record)
            undo.pop_all()

    def _staged(self, name: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(name)).hexdigest()


def _holds(path: Path, row: record.Row | None) -> bool:
    """Whether the file is what the row says, or is absent where there is no row."""
    if row is None:
        return not os.path.lexists(path)
    return path.is_file() and row.matches(FileBlob(path))


def _move(staged: Path, target: Path, undo: ExitStack) -> None:
    """Put one file in its place, and tell `undo` how to take that back."""
    bytecode.remove(target)
    if os.path.lexists(target):
        backup = staged.with_suffix(".old")
        backup.unlink(missing_ok=True)
        try:
            os.link(target, backup, follow_symlinks=False)
        except (OSError, NotImplementedError):
            shutil.copy2(target, backup, follow_symlinks=False)
        os.replace(staged, target)
        undo.callback(os.replace, backup, target)
    else:
        os.replace(staged, target)
        undo.callback(target.unlink)
    atomic.sync_folder(target.parent)

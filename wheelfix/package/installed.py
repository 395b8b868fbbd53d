"""An installed distribution as a package."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from packaging.tags import Tag

from wheelfix import binary, paths
from wheelfix.blob import CHUNK_SIZE, Blob, FileBlob, MemoryBlob
from wheelfix.codes import Code
from wheelfix.errors import InputError
from wheelfix.faults import Effect, Fault
from wheelfix.package import bytecode, conda, record
from wheelfix.package.base import Changes, File, Rewritten
from wheelfix.package.contents import is_source
from wheelfix.package.dist_info import is_editable, payload, read, rows_of, tags
from wheelfix.package.editable import missing_folder
from wheelfix.package.interpreter import Interpreter
from wheelfix.package.journal import Journal
from wheelfix.package.metadata import Metadata, project_of
from wheelfix.package.site import install_path
from wheelfix.workers import Workers, check_stop

_SYSTEM_INSTALLERS = ("brew", "debian", "dpkg", "rpm")
_OWN_ENVIRONMENT = "Install it with pip in a virtual environment, and repair it there."


class UnlistedError(InputError):
    """A distribution does not list its files, as is normal for the way it was installed."""


class Installed:
    """A distribution that is installed in an environment.

    `rewrite` passes `rows` and `staged` to see the distribution as it will be: they are the future
    RECORD, and the places where the new files wait.

    Files that only its `stale` .dist-info folders list can still be imported. So they are
    analysed with the rest, but never edited. The bytecode that the installer compiled is a third of
    the files, and only a repair has to know of it, so a check turns off `with_caches`.
    """

    is_in_place = True

    def __init__(
        self,
        dist_info: Path,
        interpreter: Interpreter,
        stale: Sequence[Path] = (),
        rows: Mapping[str, record.Row] | None = None,
        staged: Mapping[str, Path] | None = None,
        *,
        with_caches: bool = True,
    ) -> None:
        self.dist_info = dist_info
        self.site = dist_info.parent
        self._folder = str(self.site)
        self.interpreter = interpreter
        self._stale = stale
        self._staged = staged or {}
        self._journal = Journal(dist_info)
        if folder := missing_folder(dist_info):
            raise UnlistedError(
                f"it is an editable install, and its source at {folder} is gone",
                "Put that back, or install it again from where it is now.",
            )
        if is_editable(dist_info):
            raise UnlistedError(
                "it is an editable install, whose files belong to its source tree",
                "Build a wheel, and repair that.",
            )
        if not (dist_info / "RECORD").is_file():
            raise UnlistedError(
                "it has no RECORD, so it is probably managed by the system", _OWN_ENVIRONMENT
            )
        self._rows = rows or rows_of(dist_info)
        self._with_caches = with_caches
        self._leftovers = self._find_leftovers()
        self.files = list(self._list_files())
        project = project_of(dist_info.name)
        self.metadata = Metadata(project, self._read_tags(), self._read("METADATA"))

    def files_to_read(self) -> Iterator[File]:
        """Yield the binaries. Only its first bytes tell one, since a loader takes any name."""
        for file in self.files:
            check_stop()
            location = self._location(file.name)
            if file.name.endswith(".pyc") and not file.hash:
                continue  # the installer compiled it
            if is_source(file) and os.access(location, os.R_OK):
                continue  # it is read if a rule asks, whereas one that cannot be read fails here
            if binary.starts_like_a_binary(location):
                yield file

    def open(self, file: File) -> Blob:
        check_stop()
        if file.size > CHUNK_SIZE:
            return FileBlob(Path(self._location(file.name)))
        with open(self._location(file.name), "rb", buffering=0) as stream:
            return MemoryBlob(stream.readall())

    def open_checked(self, file: File, pool: Executor) -> Blob:
        """Check only the files that a repair staged, since users may edit what they install."""
        content = self.open(file)
        if file.name in self._staged and not self._rows[file.name].matches(content):
            raise InputError(f"{file.name} does not match its hash and size in RECORD")
        return content

    def faults(self) -> list[Fault]:
        if not self._journal.is_unfinished:
            return []
        message = "An earlier repair was interrupted, so RECORD may be out of date."
        return [Fault(Code.INTERRUPTED_REPAIR, Effect.LOADS, "", message, "Run the repair again.")]

    def record_signatures(self) -> list[str]:
        return []  # the installer has rewritten RECORD already

    def why_not_editable(self, name: str) -> str:
        if self._owner_objection:
            return self._owner_objection
        folder = (self.site / name).parent.resolve()
        is_inside = folder.is_relative_to(self.site)
        if self.site not in self.interpreter.outside:
            is_inside |= folder.is_relative_to(self.interpreter.prefix)
        if not is_inside or folder.stat().st_dev != self.site.stat().st_dev:
            return "It was left alone: it lies outside the environment, or on another file system."
        for each in (folder, self.site, self.dist_info):
            if not os.access(each, os.W_OK) or not each.stat().st_mode & 0o222:
                return f"It was left alone: {each} is read-only. {_OWN_ENVIRONMENT}"
        if name in self._leftovers:
            return "It was left alone: only a stale .dist-info lists it. Reinstall the package."
        if stuck := bytecode.would_outlive(self.site / name):
            return f"It was left alone: Python would still run {stuck}, which cannot be deleted."
        if name.endswith("__init__.py") and (other := self._other_owner(name)):
            return f"It was left alone: {other} installs {name} too, and would undo the change."
        if name not in self._rows:
            if os.path.lexists(self.site / name):
                return f"It was left alone: {name} belongs to something else."
        elif not self._rows[name].matches(FileBlob(Path(self._location(name)))):
            return (
                "It was left alone: it has changed since it was installed, and no longer matches "
                "RECORD. Reinstall the package first."
            )
        return ""

    @contextmanager
    def rewrite(self, changes: Changes, workers: Workers) -> Iterator[Rewritten]:
        """Stage the new files in the journal, from which the commit moves them into place."""
        rows = {name: row for name, row in self._rows.items() if name not in changes.removed}
        staged: dict[str, Path] = {}

        def stage(name: str) -> record.Row:
            content, is_executable = changes.content[name], name in changes.executable
            staged[name] = self._journal.stage(name, content, make_executable=is_executable)
            return self._rows.get(name, record.Row(name)).describing(content)

        def commit() -> Path:
            self._journal.commit(rows.values())
            return self.site

        try:
            for row in workers.map(stage, changes.content):
                rows[row.name] = row
            written = Installed(self.dist_info, self.interpreter, self._stale, rows, staged)
            identical = {file.name for file in written.files} - staged.keys()
            yield Rewritten(written, identical, commit)
        finally:
            self._journal.discard()

    @property
    def is_repackaged(self) -> bool:
        """Whether its installer relocates, strips or splits files after RECORD is written."""
        return self._installer in ("conda", *_SYSTEM_INSTALLERS)

    @cached_property
    def _installer(self) -> str:
        return self._read("INSTALLER").decode(errors="replace").strip()

    @cached_property
    def _owner_objection(self) -> str:
        """Why no file may be edited, as when conda or the system owns them; otherwise empty."""
        installer = self._installer
        prefixes = [self.interpreter.prefix, *self.site.parents[:3]]  # --path may be another's
        if installer == "conda" or conda.is_listed(self.dist_info, prefixes):
            return f"It was left alone: conda owns this package. {_OWN_ENVIRONMENT}"
        if self.site in self.interpreter.outside and installer not in _SYSTEM_INSTALLERS:
            if self.site in self.interpreter.given:
                return ""
            return (
                f"It was left alone: only PYTHONPATH leads to it. Pass --path {self.site} "
                "to repair it there."
            )
        if self.interpreter.is_externally_managed or installer in _SYSTEM_INSTALLERS:
            return f"It was left alone: this environment is externally managed. {_OWN_ENVIRONMENT}"
        if not self.site.is_relative_to(self.interpreter.prefix) and self.interpreter.is_virtual:
            return (
                f"It was left alone: it is installed in {self.site}, which other environments "
                "share. Pass --python for the interpreter that it belongs to."
            )
        return ""

    def _other_owner(self, name: str) -> str:
        """Return another project that installs this file too, or an empty string."""
        for folder in self.site.glob("*.dist-info"):
            project = project_of(folder.name)
            is_mentioned = os.fsencode(name) in read(folder, "RECORD")
            if project != self.metadata.name and is_mentioned and name in rows_of(folder):
                return project
        return ""

    def _read(self, name: str) -> bytes:
        return read(self.dist_info, name)

    def _find_leftovers(self) -> dict[str, record.Row]:
        leftovers = {}
        for folder in self._stale:
            for row in payload(folder):
                if row.name not in self._rows:
                    leftovers[row.name] = row
        return leftovers

    def _read_tags(self) -> frozenset[Tag]:
        specific = [tag for tag in tags(self.dist_info) if tag.platform != "any"]
        # WHEEL often says `any` where only the file's name was given a platform.
        return frozenset(specific or [Tag("py3", "none", self.interpreter.platform)])

    def _location(self, name: str) -> str:
        """Return where a file lies. To make a `Path` for each would cost more than to open it."""
        if name in self._staged:
            return str(self._staged[name])
        if name.startswith("/") or ":" in name:
            return os.path.join(self._folder, name)  # it may be absolute
        return f"{self._folder}/{name}"

    def _list_files(self) -> Iterator[File]:
        for name, row in {**self._rows, **self._leftovers}.items():
            location = self._location(name)
            if name.endswith(".pyc"):
                is_compiled_here = not row.hash and "__pycache__/" in name
                if is_compiled_here and not self._with_caches:
                    continue
                if not os.access(location, os.R_OK):
                    continue  # another user's cache
            path = install_path(self.site, name)
            try:
                status = os.stat(location)
            except PermissionError:
                raise  # the file may well be there, and be broken
            except (OSError, ValueError):
                continue
            if stat.S_ISREG(status.st_mode) and not path.startswith(("/", "../")):
                scheme = "site" if paths.in_site(path) else "data"
                yield File(
                    name, path, scheme, status.st_size, row.hash, bool(status.st_mode & 0o111)
                )

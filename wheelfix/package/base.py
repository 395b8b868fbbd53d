"""What wheels and installed distributions have in common."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from wheelfix.blob import Blob
from wheelfix.faults import Fault
from wheelfix.package.metadata import Metadata
from wheelfix.workers import Workers


class File(NamedTuple):
    """One file of a package."""

    name: str  # as the package lists it, such as `pkg-1.0.data/scripts/tool`
    path: str  # its install path
    scheme: str  # `site`, `scripts`, `headers` or `data`
    size: int
    hash: str  # from RECORD, and empty where that has none
    executable: bool


class Package(Protocol):
    """A wheel or an installed distribution, open for reading."""

    @property
    def metadata(self) -> Metadata:
        """Its name, tags and requirements."""

    @property
    def files(self) -> Sequence[File]:
        """Its files, in its own order."""

    def files_to_read(self) -> Iterable[File]:
        """The files that the read step opens: every binary, and all that is checked for damage."""

    def open(self, file: File) -> Blob:
        """Open a file without checking it."""

    def open_checked(self, file: File, pool: Executor) -> Blob:
        """Open a file, and raise `InputError` if it is damaged. `pool` may help to inflate it."""

    def faults(self) -> list[Fault]:
        """What is wrong with the packaging itself."""

    def record_signatures(self) -> list[str]:
        """The files that sign RECORD, which any change would void."""

    def why_not_editable(self, name: str) -> str:
        """The reason that this file must be left alone or cannot be made, or an empty string."""


class Changes(NamedTuple):
    """What `rewrite` is to do to a package. Files are given by name."""

    content: Mapping[str, Blob]  # of each file that is added or replaced
    executable: Collection[str] = ()  # those of them that become executable
    removed: Collection[str] = ()


class Rewritten(NamedTuple):
    """A changed package that is on disk, but not yet where it would be used."""

    package: Package  # opened afresh from what was written
    identical: Collection[str]  # the files that are, byte for byte, what was read before
    commit: Callable[[], Path]  # puts the package in its place, and returns that place


class WritablePackage(Package, Protocol):
    """A package that is open for repair."""

    @property
    def is_in_place(self) -> bool:
        """Whether a repair replaces the package itself, so that a healthy one is not written."""

    def rewrite(self, changes: Changes, workers: Workers) -> AbstractContextManager[Rewritten]:
        """Write the changed package aside, with a new RECORD, so that it can be verified.

        Nothing is replaced before the commit, and leaving the context without one discards what
        was written. The new content is read only while the context is being entered.

            with package.rewrite(Changes({"pkg/a.py": MemoryBlob(b"")}), workers) as rewritten:
                if is_sound(rewritten.package):
                    rewritten.commit()
        """

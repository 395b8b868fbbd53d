"""What wheels and installed distributions have in common."""

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from wheelfix.blob import Blob
from wheelfix.findings import Finding


class File(NamedTuple):
    name: str  # as the package lists it
    path: str  # its install path
    scheme: str
    size: int
    hash: str  # from RECORD, and empty where that has none
    executable: bool


class Metadata(NamedTuple):
    name: str
    tags: frozenset[str]
    requires: frozenset[str]
    always_requires: frozenset[str]  # without any extra

    @classmethod
    def parse(cls, name: str, tags: frozenset[str], document: bytes) -> "Metadata":
        """`document` is the file METADATA."""
        lines = header_values(document, "Requires-Dist")
        always = [line for line in lines if not re.search(r";.*\bextra\b", line)]
        return cls(name, tags, _projects(lines), _projects(always))


class Package(Protocol):
    @property
    def metadata(self) -> Metadata: ...

    @property
    def files(self) -> Sequence[File]: ...

    def open(self, file: File) -> Blob:
        """The file's content, unchecked."""

    def open_checked(self, file: File) -> Blob:
        """The file's content. Raises InputError if the package is damaged there."""

    def findings(self) -> list[Finding]:
        """What is wrong with the packaging itself."""

    def record_signatures(self) -> list[str]:
        """The files that sign RECORD, which any change would void."""

    def why_not_editable(self, name: str) -> str:
        """The reason that this file must be left alone, or an empty string."""

    def draft(self, pool: Executor) -> AbstractContextManager["Draft"]:
        """A place to gather changes. Leaving the context discards what was not committed."""


class Draft(Protocol):
    def replace(self, name: str, content: Blob) -> None:
        """Take a file's new content, which need not outlive the call. Any thread may call."""

    def stage(self, removed: Collection[str]) -> "Staged":
        """Write the changed package aside."""


class Staged(Protocol):
    @property
    def package(self) -> Package:
        """What was written, read back from disk."""

    @property
    def identical(self) -> Collection[str]:
        """The files that are known to be, byte for byte, what was read before."""

    def commit(self) -> Path:
        """Put it in place, and say where."""


def canonical(name: str) -> str:
    """A project's name as the packaging specifications normalise it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def project_of(dist_info: str) -> str:
    return canonical(dist_info.removesuffix(".dist-info").rsplit("-", 1)[0])


def expand_tags(tags: Iterable[str]) -> frozenset[str]:
    """`py2-none-any` and `py3-none-any` for `py2.py3-none-any`."""
    return frozenset(
        "-".join(parts)
        for tag in tags
        for parts in itertools.product(*(each.split(".") for each in tag.lower().split("-")))
    )


def header_values(document: bytes, field: str) -> list[str]:
    """The values of one field of METADATA or WHEEL."""
    text = document.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return re.findall(rf"^{field}:[ \t]*(\S.*?)[ \t]*$", text.partition("\n\n")[0], re.M | re.I)


def _projects(requirements: Iterable[str]) -> frozenset[str]:
    return frozenset(canonical(re.split(r"[^\w.-]", line)[0]) for line in requirements)


def bytecode_owner(name: str) -> str | None:
    """`pkg/a.py` for `pkg/__pycache__/a.cpython-311.pyc`."""
    match = re.fullmatch(r"(.*/)?__pycache__/([^/.]+)\.[^/]+\.pyc", name)
    return f"{match[1] or ''}{match[2]}.py" if match else None

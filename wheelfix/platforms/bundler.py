"""What `--bundle` needs to know of a platform's bundler."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wheelfix.blob import Blob
from wheelfix.options import Options


class Exclusion(NamedTuple):
    """A library that a bundler must not copy."""

    filename: str  # as it is needed
    files: tuple[Path, ...]  # what that name leads to on this machine, with links followed


class Bundler(ABC):
    """A Python program that copies external libraries into a wheel."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What users call it."""

    @property
    @abstractmethod
    def search_variable(self) -> str:
        """The environment variable with more folders for it to look in."""

    @property
    @abstractmethod
    def sets_tag(self) -> bool:
        """Whether it has work to do even if there is nothing to copy."""

    @property
    @abstractmethod
    def sees_what_is_provided(self) -> bool:
        """Whether it leaves out the wheel's and the system's libraries without being told."""

    @abstractmethod
    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        """Where it looks for a library, in order. `named` are the paths that the binaries give."""

    @abstractmethod
    def command(
        self, excluded: Sequence[Exclusion], namespaces: Sequence[str], options: Options
    ) -> list[str]:
        """What follows `python -m`, to copy every external library but the `excluded`.

        `namespaces` are the packages that other distributions install into too.
        """

    @abstractmethod
    def tool_folders(self) -> list[Path]:
        """The folders that must come first on its PATH."""

    @abstractmethod
    def original_name(self, filename: str) -> str:
        """The name that a library had before it was copied in."""

    @abstractmethod
    def keeps_fingerprints(self, options: Options) -> bool:
        """Whether its edits can be held to the fingerprints that wheelfix holds its own to."""

    def is_own_change(self, before: bytes, after: bytes) -> bool:
        """Whether a Python file has changed only as this bundler changes them."""
        return False

    @abstractmethod
    def check_output(self, file: str, content: Blob) -> None:
        """Raise `RepairError` if a binary that it wrote has damage that it is known to do."""


def places_from_variable(variable: str, filename: str) -> list[str]:
    """The file's path in each folder that an environment variable lists."""
    folders = filter(None, os.environ.get(variable, "").split(os.pathsep))
    return [os.path.abspath(os.path.join(folder, filename)) for folder in folders]

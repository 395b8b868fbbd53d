"""This machine, which is the judge of what is installed on it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from wheelfix.binary.model import Binary, Need
from wheelfix.findings import Finding

if TYPE_CHECKING:
    from wheelfix.package.environment import Environment


class HostPlace(NamedTuple):
    """A path on this machine at which the loader looks for a library."""

    path: str
    variable: str = ""  # the environment variable that makes it look there


class Host(ABC):
    """What this machine's loader adds to the rpaths, for the interpreter of one environment."""

    def __init__(self, environment: "Environment", interpreter: Binary) -> None:
        self.environment = environment
        self._interpreter = interpreter

    @abstractmethod
    def before_rpaths(self, need: Need, binary: Binary) -> Iterator[HostPlace]:
        """Where it looks first."""

    @abstractmethod
    def after_rpaths(self, need: Need, binary: Binary, in_python: bool) -> Iterator[HostPlace]:
        """Where it looks if no rpath of the package leads to the library."""

    @abstractmethod
    def is_a_file(self, need: Need, binary: Binary) -> bool:
        """Whether the system can have this library only as a file in one of those places."""

    @abstractmethod
    def judge(self, flaw: Finding, binary: Binary) -> Finding | None:
        """A flaw that some machines would object to as this one sees it, or None if it is moot."""

    @abstractmethod
    def install_command(self, filenames: Sequence[str]) -> tuple[str, ...]:
        """The command that installs those of the libraries whose system packages are known."""


def from_variable(variable: str, filename: str) -> Iterator[HostPlace]:
    """The file's place in each folder that an environment variable lists."""
    for folder in filter(None, os.environ.get(variable, "").split(os.pathsep)):
        yield HostPlace(os.path.abspath(os.path.join(folder, filename)), variable)

"""The machine that wheelfix runs on, against which installed packages are checked."""

import functools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheelfix.actions import Action, SystemInstall
from wheelfix.binary.model import Binary, Dependency
from wheelfix.faults import Fault

if TYPE_CHECKING:
    from wheelfix.package.interpreter import Interpreter

_MANAGERS = ("apt-get", "brew")  # the columns of system_packages.txt


class HostPlace(NamedTuple):
    """A path on this machine at which the loader looks for a library."""

    path: str
    variable: str = ""  # the environment variable that makes it look there


class Host(ABC):
    """What this machine's loader adds to the rpaths, for the interpreter of one environment."""

    def __init__(self, interpreter: "Interpreter", program: Binary) -> None:
        self.interpreter = interpreter
        self._program = program

    def before_rpaths(self, dependency: Dependency, binary: Binary) -> Iterable[HostPlace]:
        """List where the loader looks before it tries any rpath."""
        return ()

    @abstractmethod
    def after_rpaths(
        self, dependency: Dependency, binary: Binary, in_python: bool
    ) -> Iterable[HostPlace]:
        """List where the loader looks if no rpath of the package leads to the library."""

    def finds(self, filename: str) -> bool:
        """Say whether Python could open a library by this name alone."""
        dependency = Dependency(filename)
        places = [
            *self.before_rpaths(dependency, self._program),
            *self.after_rpaths(dependency, self._program, in_python=True),
        ]
        return any(os.path.isfile(place.path) for place in places)

    def find_library(self, stem: str) -> bool:
        """Say whether `ctypes.util.find_library` would find a library, such as `pq`."""
        # The environment's Python may search folders of its own, as conda's does.
        return self.finds(f"lib{stem}.so") or _is_on_this_machine(stem)

    def is_a_file(self, dependency: Dependency, binary: Binary) -> bool:
        """Say whether the system can have this library only as a file in one of those places."""
        return True

    def judge(self, fault: Fault, binary: Binary) -> Fault | None:
        """Return a fault as it applies to this machine, or None if it does not."""
        return fault

    def system_install(self, filenames: Sequence[str]) -> SystemInstall | None:
        """Return the action that installs those libraries which the system may have."""
        return None

    def for_find_library(self, stem: str) -> Action | None:
        """Return the action after which `ctypes.util.find_library(stem)` finds a library."""
        return self.system_install([f"lib{stem}.so"])


@functools.cache
def system_packages(manager: str) -> dict[str, str]:
    """Return a package manager's package for each library, by the library's name on Linux."""
    packages = {}
    for line in Path(__file__).with_name("system_packages.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            library, *names = line.split()
            if (name := names[_MANAGERS.index(manager)]) != "-":
                packages[library] = name
    return packages


@functools.cache
def _is_on_this_machine(stem: str) -> bool:
    import ctypes.util

    # The name comes from a package, and must not pass for a path or an option.
    return bool(re.fullmatch(r"\w[\w.+-]*", stem, re.ASCII) and ctypes.util.find_library(stem))


def from_variable(variable: str, filename: str) -> Iterator[HostPlace]:
    """Yield the file's place in each folder that an environment variable lists."""
    for folder in os.environ.get(variable, "").split(os.pathsep):
        if folder:
            yield HostPlace(os.path.abspath(os.path.join(folder, filename)), variable)

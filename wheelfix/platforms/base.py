"""The interface of a platform. Rules ask it, and never test a format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from wheelfix.binary.model import Binary, Edit, Need
from wheelfix.findings import Finding
from wheelfix.platforms.bundler import Bundler
from wheelfix.platforms.host import Host
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.modules import ModuleName

if TYPE_CHECKING:
    from wheelfix.package.environment import Environment


class Flaw(NamedTuple):
    """Something in one binary that its platform objects to, and the edit that mends it."""

    binary: Binary
    finding: Finding
    edit: Edit | None = None


class Platform(ABC):
    """An operating system, on the architectures that one package's tags promise."""

    def __init__(self, archs: frozenset[str], loader: Loader) -> None:
        self.archs = archs
        self.loader = loader

    # Tags

    @classmethod
    @abstractmethod
    def from_tags(
        cls, platform_tags: Collection[str], binaries: Mapping[str, Sequence[Binary]]
    ) -> "Platform | None":
        """This platform as the tags describe it, or None if they are another's."""

    @abstractmethod
    def can_share_machine(self, other: "Platform") -> bool:
        """Whether one machine could run packages for both platforms."""

    @abstractmethod
    def host(self, environment: "Environment", interpreter: Binary) -> Host:
        """This machine, given an interpreter that the platform runs."""

    # One binary at a time

    @abstractmethod
    def other_system(self, binary: Binary) -> str:
        """What the binary was built for, if that is not this operating system."""

    def runs(self, binary: Binary) -> bool:
        """Whether some machine that the tags promise can run the binary."""
        return binary.machine.arch in self.archs and not self.other_system(binary)

    @abstractmethod
    def flaws(self, file: str, binary: Binary) -> Iterator[Flaw]:
        """What is wrong with a binary that this platform runs, whatever lies around it."""

    @abstractmethod
    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Flaw]:
        """What goes wrong when Python opens the first of these files, and so loads them all."""

    @property
    @abstractmethod
    def has_modes(self) -> bool:
        """Whether a program runs only if its file is marked as executable."""

    @abstractmethod
    def parse_module(self, filename: str) -> ModuleName | None:
        """The parts of the name, if it is one that an extension module can have here."""

    @abstractmethod
    def imports_from(self, module: ModuleName) -> bool:
        """Whether the machine that a module's name spells is this platform."""

    # Symbols

    @abstractmethod
    def plain_symbol(self, name: str) -> str:
        """A symbol's name without what the platform's compilers put before every name."""

    @abstractmethod
    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        """Whether every process has the symbol, or the `loaded` system libraries could."""

    # Libraries that are not the package's

    @abstractmethod
    def system_name(self, filename: str) -> str | None:
        """The need by which a binary gets the system's library of this name, if it has one."""

    @abstractmethod
    def is_driver(self, filename: str) -> bool:
        """Whether the library comes with a device's driver, so that no wheel may ship it."""

    @abstractmethod
    def is_runtime(self, filename: str) -> bool:
        """Whether the library is a compiler's runtime that most machines have, but no new one."""

    @abstractmethod
    def is_libpython(self, filename: str) -> bool:
        """Whether the library is Python itself, which only some interpreters have."""

    @abstractmethod
    def library_folder(self, path: str) -> str:
        """The folder that a person would say the library at `path` lies in."""

    # Spelling a repair

    @property
    @abstractmethod
    def routes_in_python(self) -> bool:
        """Whether binaries have no rpaths, so that a package's Python must add each folder."""

    @abstractmethod
    def route(self, start: str, folder: str) -> str | None:
        """The rpath that leads from the folder `start` to `folder`, if one can be spelt."""

    @abstractmethod
    def own_spelling(self, rpath: str) -> str:
        """The rpath with another platform's word for "this folder" changed to ours."""

    @abstractmethod
    def need_through_rpaths(self, filename: str) -> str:
        """The need that makes the loader look for this file in each rpath."""

    @abstractmethod
    def need_by_path(self, start: str, path: str) -> str | None:
        """The need that leads from the folder `start` straight to a file, where that is safe."""

    @abstractmethod
    def can_drop(self, binary: Binary, need: Need) -> bool:
        """Whether the need can be taken out, if something else supplies its symbols."""

    @property
    @abstractmethod
    def bundler(self) -> Bundler:
        """The tool that copies external libraries into a wheel."""

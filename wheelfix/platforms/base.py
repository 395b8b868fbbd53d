"""The interface of a platform. Rules ask it, and never test a format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency, Import
from wheelfix.faults import Fault
from wheelfix.findings import Assumption
from wheelfix.package.base import File
from wheelfix.platforms import runtimes
from wheelfix.platforms.host import Host
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.rpaths import LOADER_PATH, ORIGIN

if TYPE_CHECKING:
    from wheelfix.package.interpreter import Interpreter

_SHARED_OBJECT = re.compile(
    r"""
    (?P<stem>[^.]+)
    (?:\.(?:
        cpython-(?P<cpython>\d+[a-z]*) | (?P<pypy>pypy\d+-pp\d+) | (?P<other>abi3t?|graalpy[\w-]*?)
    )(?:-(?P<machine>[^.]+))?)?
    \.so
    """,
    re.VERBOSE,
)


class ModuleName(NamedTuple):
    """What the file name of an extension module says about the Python that can import it."""

    stem: str
    abi: str  # as a wheel's tag would spell it, and empty where the name leaves it open
    machine: str  # as the name spells it, and empty where it does not

    def init_functions(self, folder: str) -> tuple[str, str]:
        """Return the names that Python looks for in the file. The second is new in 3.15."""
        name = paths.basename(folder) if self.stem == "__init__" else self.stem
        ending = f"_{name}" if name.isascii() else f"U_{name.encode('punycode').decode()}"
        ending = ending.replace("-", "_")
        return f"PyInit{ending}", f"PyModExport{ending}"


class Imports(NamedTuple):
    """The symbols that a binary takes from others."""

    symbols: Sequence[Import]
    is_left_to_system: Callable[[Import], bool]  # nothing that is loaded with it defines this one


class MinimumGlibc(NamedTuple):
    """The oldest release of glibc that a binary loads with, and what sets it."""

    release: tuple[int, int]
    versions: Sequence[str]  # such as GLIBC_2.34
    unversioned: Sequence[str]  # the symbols of that release that it uses without a version
    symbols: Sequence[Import]  # all that are too new


class Shipped(NamedTuple):
    """What a package holds."""

    binaries: Mapping[str, Sequence[Binary]]  # by file name
    files: Sequence[File] = ()  # in the package's order


class NoRoute(NamedTuple):
    """Why no rpath can lead to a folder, and what to do about it."""

    reason: str  # a clause
    advice: str


class Platform(ABC):
    """An operating system, on the architectures that one package's tags promise.

    A subclass sets `binary_format`, writes `from_tags` and `imports_from`, and brings a `Loader`.
    The other members have defaults that suit a system like Unix.
    """

    binary_format: str  # the `Binary.format` of its files
    imports_globally = False  # an imported module shares its symbols, even without RTLD_GLOBAL
    library_variable = ""  # the environment variable with more folders for its loader to search
    bundler: str | None = None  # a key of `bundle.bundlers.BUNDLERS`. None refuses --bundle
    other_bundler = "that platform's own tool"  # which that refusal points to
    python: tuple[int, int] | None = None  # the version of CPython, if it has only one
    why_not_editable = ""  # a sentence, if no edit of a binary can help
    no_route = NoRoute(  # for where `route` has none
        "an rpath cannot express the name of that folder",
        "Rename the folder so that it has no colon or dollar sign.",
    )
    has_modes = True  # a program runs only if its file is marked as executable
    routes_in_python = False  # binaries have no rpaths, so a package's Python adds each directory
    is_target = False  # it is the machine that --plat names, and not the oldest of a tag's many

    def __init__(self, archs: frozenset[str], loader: Loader) -> None:
        self.archs = archs
        self.loader = loader

    # Tags and machines

    @classmethod
    @abstractmethod
    def from_tags(cls, platform_tags: Collection[str], shipped: Shipped) -> "Platform | None":
        """Return this platform as the tags describe it, or None if they are another's."""

    def can_share_machine(self, other: "Platform") -> bool:
        """Say whether one machine could run packages for both platforms."""
        return type(other) is type(self) and not self.archs.isdisjoint(other.archs)

    def installs(self, other: "Platform") -> bool:
        """Say whether this platform's oldest machine accepts a wheel for the other."""
        return self.can_share_machine(other)

    def host(self, interpreter: "Interpreter", program: Binary) -> Host | None:
        """Return this machine as the interpreter sees it, or None if there is no model of that."""
        return None

    # One binary at a time

    def other_system(self, binary: Binary) -> str:
        """Name what the binary was built for, if that is not this operating system."""
        if binary.format != self.binary_format:
            return f"a system that uses {binary.format}"
        return ""

    def runs(self, binary: Binary) -> bool:
        """Say whether some machine that the tags promise can run the binary."""
        return binary.machine.arch in self.archs and not self.other_system(binary)

    def flaws(self, file: str, binary: Binary) -> Iterable[Fault]:
        """Find the faults that a binary shows on its own. Each must have its `arch`."""
        return ()

    def too_new(self, file: str, binary: Binary, imports: Imports) -> Iterable[Fault]:
        """Find that a binary uses symbols which the oldest promised system does not have."""
        return ()

    def minimum_glibc(self, binary: Binary, imports: Imports) -> MinimumGlibc | None:
        """Return the oldest glibc that a binary loads with, if the platform has such a thing."""
        return None

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterable[Fault]:
        """Find the faults that show when Python opens the first file, and so loads them all."""
        return ()

    def opens_on_install(self, path: str) -> bool:
        """Say whether the installer loads the file at this path, and fails if it cannot."""
        return False

    def assumptions(self) -> Iterable[Assumption]:
        """Say what the model takes for granted in every package that has binaries."""
        return ()

    # Extension modules

    def parse_module(self, filename: str) -> ModuleName | None:
        """Split a file name, if it is one that an extension module can have here."""
        return _parse_shared_object(filename)

    @abstractmethod
    def imports_from(self, module: ModuleName) -> bool:
        """Say whether the machine in a module's file name is this platform."""

    # Symbols

    def plain_symbol(self, name: str) -> str:
        """Strip the prefix that the platform's compilers give every symbol."""
        return name

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        """Say whether the process itself, or the `loaded` system libraries, may have a symbol."""
        return in_python and runtimes.is_pythons(self.plain_symbol(name))

    # Libraries that are not the package's

    def system_name(self, filename: str) -> str | None:
        """Return the dependency that gets the system's library of this name, if it has one."""
        return None

    def may_have(self, name: str) -> bool:
        """Say whether Python may find a library on the system by its file name, or by its stem."""
        return True

    def guarantees(self, dependency: Dependency, binary: Binary) -> bool:
        """Say whether the tags guarantee a system library, in a version that suits the binary."""
        return True

    def is_driver(self, filename: str) -> bool:
        """Say whether the library comes with a device's driver, so that no wheel may ship it."""
        return False

    def is_for_desktops(self, filename: str) -> bool:
        """Say whether the tags allow a system library that a minimal system does not have."""
        return False

    def is_runtime(self, filename: str) -> bool:
        """Say whether it is a compiler's runtime that most machines have, but a new one lacks."""
        return False

    def is_libpython(self, filename: str) -> bool:
        """Say whether the library is Python itself, and only some interpreters have it."""
        return False

    def python_of(self, filename: str) -> tuple[int, int] | None:
        """Return the one version of Python that has a library, where modules must link to it."""
        return None

    def library_folder(self, path: str) -> str:
        """Return the folder that a person would say the library at `path` lies in."""
        return paths.folder_of(path)

    # Spelling a repair

    def route(self, start: str, folder: str) -> str | None:
        """Return the rpath that leads from the folder `start` to `folder`, if one can be spelt."""
        return paths.route(ORIGIN.spelling, start, folder)

    def own_spelling(self, rpath: str) -> str:
        """Change another platform's token for "this folder" in an rpath to this platform's."""
        return LOADER_PATH.expand(rpath, ORIGIN.spelling) or rpath

    def name_through_rpaths(self, filename: str) -> str:
        """Return the dependency that makes the loader look for this file in each rpath."""
        return filename

    def name_by_path(self, start: str, path: str) -> str | None:
        """Return a dependency that leads from the folder `start` to a file, where that is safe."""
        return None

    def can_drop(self, binary: Binary, dependency: Dependency) -> bool:
        """Say whether a dependency can be removed, if something else supplies its symbols."""
        return False


def _parse_shared_object(filename: str) -> ModuleName | None:
    """Split a name that ends in `.so`, if some Python would import a file of that name."""
    if not filename.endswith(".so"):
        return None  # as for most of a package's files, and far cheaper than the pattern
    match = _SHARED_OBJECT.fullmatch(filename)
    if match is None:
        return None
    if match["cpython"]:
        abi = f"cp{match['cpython']}"
    elif match["pypy"]:
        abi = match["pypy"].replace("-", "_")
    elif (match["other"] or "").startswith("abi3"):
        abi = match["other"]
    else:
        return ModuleName(match["stem"], "", "")
    return ModuleName(match["stem"], abi, match["machine"] or "")

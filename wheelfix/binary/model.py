"""What all binary formats have in common: a binary, its symbols, edits as data, and `Format`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import ClassVar, NamedTuple

from wheelfix.blob import Blob

# A processor that can run the variant prefers it, and takes the plain code where there is none.
_VARIANTS = {"x86_64h": "x86_64"}

MAGIC_SIZE = 4

# Checksums of the parts of a file that no edit may change, by a name for each part.
Fingerprint = dict[str, int]


def plain_arch(arch: str) -> str:
    """Return `x86_64` for its variant `x86_64h`, and any other architecture as it is."""
    return _VARIANTS.get(arch, arch)


class Kind(Enum):
    """How a binary can be loaded."""

    LIBRARY = "library"
    PLUGIN = "plugin"  # it can be opened by its path, but cannot be a dependency
    EXECUTABLE = "executable"


class Machine(NamedTuple):
    """A format and an architecture. Only binaries for one machine can be linked together."""

    format: str
    arch: str


class Dependency(NamedTuple):
    """A library that a binary asks the loader for."""

    name: str
    weak: bool = False  # the binary loads without it


class BinaryId(NamedTuple):
    """One binary of a package: a file's name, and an architecture within that file."""

    file: str
    arch: str


class Overflow(NamedTuple):
    """By how many bytes an edit does not fit, and how to build the file with more room."""

    size: int
    advice: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Edit:
    """Changes to one binary. Any edit, even an empty one, drops repeated rpaths and re-signs."""

    remove: tuple[str, ...] = ()  # rpaths
    pin: tuple[str, ...] = ()  # rpaths that go before the added ones
    add: tuple[str, ...] = ()  # rpaths
    rename: tuple[tuple[str, str], ...] = ()  # dependencies
    drop: tuple[str, ...] = ()  # dependencies
    link: tuple[str, ...] = ()  # new dependencies
    protect_stack: bool = False  # stop asking for an executable one
    respell_repeats: bool = False  # give a repeated dependency another spelling of its path
    stay_isolated: bool = False  # go on shutting out inherited rpaths, even with none of its own

    def __or__(self, other: "Edit") -> "Edit":
        return Edit(
            remove=self.remove + other.remove,
            pin=self.pin + other.pin,
            add=self.add + other.add,
            rename=self.rename + other.rename,
            drop=self.drop + other.drop,
            link=self.link + other.link,
            protect_stack=self.protect_stack or other.protect_stack,
            respell_repeats=self.respell_repeats or other.respell_repeats,
            stay_isolated=self.stay_isolated or other.stay_isolated,
        )

    def new_rpaths(self, old: tuple[str, ...]) -> tuple[str, ...]:
        """The rpaths after this edit. New ones go last, so what was found is still found first."""
        kept = [rpath for rpath in old if rpath not in self.remove]
        return tuple(dict.fromkeys([*kept, *self.pin, *self.add]))

    def describe(self) -> tuple[str, ...]:
        """A phrase for each change."""
        phrases = []
        removed = ", ".join(rpath or "''" for rpath in self.remove)
        if len(self.remove) == 1:
            phrases.append(f"remove the rpath {removed}")
        elif self.remove:
            phrases.append(f"remove the rpaths {removed}")
        for rpath in self.pin + self.add:
            phrases.append(f"add the rpath {rpath}")
        for old, new in self.rename:
            phrases.append(f"rewrite the dependency {old} to {new}")
        for name in self.drop:
            phrases.append(f"drop the dependency {name}")
        for name in self.link:
            phrases.append(f"add the dependency {name}")
        return tuple(phrases)


@dataclass(frozen=True, slots=True, kw_only=True)
class Binary(ABC):
    """The code for one architecture in one file. Each format adds its own fields in a subclass."""

    format: ClassVar[str]

    arch: str
    kind: Kind
    soname: str  # the name that it gives itself, and empty without one
    dependencies: tuple[Dependency, ...]
    rpaths: tuple[str, ...]
    is_module: bool  # a Python extension module
    other_system: str = ""  # the operating system, where it is not the format's usual one
    delay_loaded: tuple[Dependency, ...] = ()  # loaded at the first call, and by another search
    toolset: tuple[int, int] = (0, 0)  # the version of its linker, where the format records that

    @property
    def machine(self) -> Machine:
        """The format and the architecture."""
        return Machine(self.format, plain_arch(self.arch))

    @property
    def travels_as_data(self) -> bool:
        """Whether packages for other machines commonly carry such a file, and never load it."""
        return False

    @abstractmethod
    def edited(self, edit: Edit) -> "Binary":
        """Predict what reading the file will give once the edit is made."""

    @abstractmethod
    def why_not_editable(self, *, may_replace_signature: bool) -> str:
        """Say in a sentence why the file must be left alone, or return an empty string."""

    def overflow(self, edit: Edit) -> Overflow | None:
        """How much room the edit lacks, or None if it fits. Only Mach-O has a fixed amount."""
        return None

    @property
    def has_broken_signature(self) -> bool:
        """Whether its signature does not match its content, in a format whose loader checks."""
        return False


def best_for(arch: str, binaries: Sequence[Binary]) -> Binary | None:
    """Pick the binary of a file that a processor would run: `x86_64h` falls back to `x86_64`."""
    for wanted in (arch, plain_arch(arch)):
        for binary in binaries:
            if binary.arch == wanted:
                return binary
    return None


class Import(NamedTuple):
    """A symbol that a binary takes from another."""

    name: str
    library: str = ""  # the dependency that it is expected from, where the binary says
    version: str = ""
    is_weak: bool = False  # it may stay undefined


class SymbolTable(ABC):
    """One binary's symbols, which are parsed when first asked for.

    A table holds its own copy of the bytes that it needs, and so outlives its file. Its methods
    raise `MalformedBinaryError` if those are damaged.
    """

    @property
    @abstractmethod
    def imports(self) -> Sequence[Import]:
        """The symbols that it needs in order to load, which leaves out weak and delayed ones."""

    @property
    @abstractmethod
    def exports(self) -> Collection[str]:
        """The names that it defines for others, or passes on from another library."""

    @property
    def reexported(self) -> Sequence[str]:
        """The dependencies whose exports count as its own."""
        return ()

    @property
    def forwarders(self) -> Mapping[str, Import]:
        """The exports that come from another library, which is loaded only if they are imported."""
        return {}

    def versions_of(self, name: str) -> Collection[str]:
        """The versions at which it exports a name; none where any version will do."""
        return ()

    def lacks_version(self, version: str) -> bool:
        """Whether it defines symbol versions, but not this one, such as `GLIBCXX_3.4.30`."""
        return False

    def provides(self, symbol: Import) -> bool:
        """Whether a loader that finds this table would bind the import to it."""
        return symbol.name in self.exports


class Format(ABC):
    """A binary format. Its methods raise `MalformedBinaryError` for a damaged file."""

    @property
    @abstractmethod
    def magics(self) -> tuple[bytes, ...]:
        """The bytes that a file of this format can start with."""

    @abstractmethod
    def read(self, content: Blob, filename: str) -> tuple[Binary, ...]:
        """Parse a file into a binary for each architecture. An object file, say, gives none."""

    @abstractmethod
    def linkable_as(self, content: Blob) -> frozenset[Machine]:
        """The machines for which the file can be a dependency. Only its headers are read."""

    @abstractmethod
    def symbols(self, content: Blob, arch: str) -> SymbolTable:
        """The symbols of the binary for one architecture."""

    @abstractmethod
    def edit(self, copy: Path, filename: str, edits: Mapping[Binary, Edit]) -> Blob:
        """The file's content after the edits. `copy` is a scratch copy, which may be changed."""

    @abstractmethod
    def fingerprint(self, content: Blob) -> Fingerprint:
        """Take checksums of the parts that no edit may change, to compare before and after one."""

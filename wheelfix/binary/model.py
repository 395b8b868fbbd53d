"""What all binary formats have in common, and edits to it as data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

# A processor that can run the variant prefers it, and takes the plain code where there is none.
_VARIANTS = {"x86_64h": "x86_64"}


def plain_arch(arch: str) -> str:
    """The architecture that this one is a variant of, or else itself."""
    return _VARIANTS.get(arch, arch)


class Kind(Enum):
    """How a binary can be loaded."""

    LIBRARY = "library"
    PLUGIN = "plugin"  # it can be opened by its path, but cannot serve a need
    EXECUTABLE = "executable"


class Machine(NamedTuple):
    """A format and an architecture. Only binaries for one machine can be linked together."""

    format: str
    arch: str


class Need(NamedTuple):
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
    rename: tuple[tuple[str, str], ...] = ()  # needs
    drop: tuple[str, ...] = ()  # needs
    link: tuple[str, ...] = ()  # new needs
    protect_stack: bool = False  # stop asking for an executable one
    respell_repeats: bool = False  # give a repeated need another spelling of the same path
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
    needs: tuple[Need, ...]
    rpaths: tuple[str, ...]
    is_module: bool  # a Python extension module
    other_system: str = ""  # the operating system, where it is not the format's usual one
    delayed_needs: tuple[Need, ...] = ()  # loaded at the first call, and by another search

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
        """The binary as it will read once the edit is made."""

    @abstractmethod
    def why_not_editable(self, *, may_replace_signature: bool) -> str:
        """The harm that any edit would do, as a sentence, or an empty string."""

    @abstractmethod
    def overflow(self, edit: Edit) -> Overflow | None:
        """How much room the edit lacks, or None if it fits."""

    @property
    @abstractmethod
    def has_broken_signature(self) -> bool:
        """Whether it carries a signature that does not match its content."""


def best_for(arch: str, binaries: Sequence[Binary]) -> Binary | None:
    """Of one file's binaries, that which a processor of this architecture would take."""
    for wanted in (arch, plain_arch(arch)):
        for binary in binaries:
            if binary.arch == wanted:
                return binary
    return None

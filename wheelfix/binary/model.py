"""One model for ELF and Mach-O, and edits to it as data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple


class Format(Enum):
    ELF = "ELF"
    MACHO = "Mach-O"

    @property
    def origin(self) -> str:
        """The loader's word for the folder that a file lies in."""
        return "$ORIGIN" if self is Format.ELF else "@loader_path"


class Kind(Enum):
    LIBRARY = "library"
    PLUGIN = "plugin"  # a Mach-O bundle: dlopen takes it, a load command does not
    EXECUTABLE = "executable"


class Signer(Enum):
    NOBODY = "nobody"
    AD_HOC = "ad hoc"
    IDENTITY = "Developer ID"


class Need(NamedTuple):
    name: str
    weak: bool = False
    versioned: bool = False  # symbol versions are required of it


@dataclass(frozen=True, slots=True, kw_only=True)
class Binary:
    """An ELF file, or one slice of a Mach-O file."""

    format: Format
    arch: str
    kind: Kind
    soname: str  # SONAME or install name, and empty without one
    needs: tuple[Need, ...]
    entries: tuple[str, ...]  # the search path
    is_module: bool  # a Python extension module
    other_system: str = ""  # the operating system, where it is not Linux or macOS
    runpath: bool = False  # ELF: the entries are DT_RUNPATH, not DT_RPATH
    signer: Signer = Signer.NOBODY
    signature_valid: bool = True
    fragile: str = ""  # why an edit would do harm
    room: int = 0  # Mach-O: bytes that the load commands can grow by

    @property
    def must_be_signed(self) -> bool:
        return self.format is Format.MACHO and self.arch.startswith("arm64")


@dataclass(frozen=True, slots=True, kw_only=True)
class Edit:
    """Changes to one binary. Any edit, even an empty one, drops repeated entries and re-signs."""

    remove: tuple[str, ...] = ()
    pin: tuple[str, ...] = ()  # entries that go before the added ones
    add: tuple[str, ...] = ()
    rename: tuple[tuple[str, str], ...] = ()
    drop: tuple[str, ...] = ()  # needs
    keep_empty_runpath: bool = False  # even an empty DT_RUNPATH shuts out inherited paths

    def __or__(self, other: "Edit") -> "Edit":
        return Edit(
            remove=self.remove + other.remove,
            pin=self.pin + other.pin,
            add=self.add + other.add,
            rename=self.rename + other.rename,
            drop=self.drop + other.drop,
            keep_empty_runpath=self.keep_empty_runpath or other.keep_empty_runpath,
        )

    def apply(self, binary: Binary) -> Binary:
        # New entries go last, so that what was found before is still found first.
        kept = [entry for entry in binary.entries if entry not in self.remove]
        entries = tuple(dict.fromkeys([*kept, *self.pin, *self.add]))
        needs = tuple(need for need in self._renamed(binary) if need.name not in self.drop)
        keeps_tag = bool(entries) or self.keep_empty_runpath or not binary.entries
        edited = replace(binary, entries=entries, needs=needs, runpath=binary.runpath and keeps_tag)
        if binary.format is Format.ELF:
            return edited
        signed = binary.signer is not Signer.NOBODY or binary.must_be_signed
        return replace(
            edited,
            signer=Signer.AD_HOC if signed else Signer.NOBODY,
            signature_valid=True,
            room=binary.room + _command_bytes(binary) - _command_bytes(edited),
        )

    def _renamed(self, binary: Binary) -> Iterator[Need]:
        renamed = dict(self.rename)
        taken = {need.name for need in binary.needs} - renamed.keys()
        for need in binary.needs:
            name = renamed.get(need.name, need.name)
            # dyld rejects two commands with one name, so a second one is spelt differently.
            while binary.format is Format.MACHO and need.name in renamed and name in taken:
                name = "/./".join(name.rsplit("/", 1))
            taken.add(name)
            yield need._replace(name=name)

    def describe(self) -> tuple[str, ...]:
        removed = ", ".join(entry or "''" for entry in self.remove)
        noun = "entry" if len(self.remove) == 1 else "entries"
        return (
            *([f"remove the {noun} {removed}"] if self.remove else []),
            *(f"add the entry {entry}" for entry in self.pin + self.add),
            *(f"rewrite the need {old} to {new}" for old, new in self.rename),
            *(f"drop the need {name}" for name in self.drop),
        )


def _command_bytes(binary: Binary) -> int:
    """The size of the Mach-O load commands that hold the binary's entries and needs."""
    sizes = [12 + len(encode(entry)) for entry in binary.entries]
    sizes += [24 + len(encode(need.name)) for need in binary.needs]
    return sum(round_up(size + 1, 8) for size in sizes)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def decode(text: bytes) -> str:
    return text.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")

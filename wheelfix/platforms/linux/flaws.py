"""What Linux objects to in one ELF file."""

from collections.abc import Iterator

from wheelfix.binary.elf.model import ElfBinary
from wheelfix.platforms.base import Flaw
from wheelfix.platforms.repeats import repeated_rpaths


def find(file: str, binary: ElfBinary) -> Iterator[Flaw]:
    """Every flaw of the binary."""
    yield from repeated_rpaths(file, binary, "warning")

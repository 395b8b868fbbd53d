"""What Linux objects to in one ELF file."""

from collections.abc import Iterator, Sequence

from wheelfix.binary.elf.model import ElfBinary
from wheelfix.codes import Code
from wheelfix.platforms.base import Flaw
from wheelfix.platforms.repeats import repeated_rpaths


def find(file: str, binary: ElfBinary) -> Iterator[Flaw]:
    """Every flaw of the binary."""
    yield from repeated_rpaths(file, binary, "warning")


def find_when_opened(load: Sequence[tuple[str, ElfBinary]], *, is_glibc: bool) -> Iterator[Flaw]:
    """What `dlopen` objects to in the files of one load, though a program could start with them."""
    for file, binary in load:
        if is_glibc and binary.refuses_dlopen:
            message = "It was linked with -z nodlopen, so Python cannot load it."
            finding = Code.NOT_LOADABLE.finding(
                "error", file, message, "Link it without that flag."
            )
            yield Flaw(binary, finding)

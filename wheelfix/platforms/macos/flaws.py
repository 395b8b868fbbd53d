"""What macOS objects to in one Mach-O slice."""

from collections.abc import Iterator
from dataclasses import replace

from wheelfix.binary.macho.model import MachOBinary, Signer
from wheelfix.binary.model import Edit
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.platforms.base import Flaw
from wheelfix.platforms.repeats import repeated, repeated_rpaths

_MAY_REFUSE = ", which macOS 15.4 and later can refuse to load"


def find(file: str, binary: MachOBinary) -> Iterator[Flaw]:
    """Every flaw of the binary."""
    yield from repeated_rpaths(file, binary, "error", _MAY_REFUSE)
    yield from _bad_signature(file, binary)
    yield from _repeated_needs(file, binary)


def _bad_signature(file: str, binary: MachOBinary) -> Iterator[Flaw]:
    if binary.has_broken_signature:
        cause = f"Its {binary.arch} code signature does not match the file"
    elif binary.must_be_signed and binary.signer is Signer.NOBODY:
        cause = f"Its {binary.arch} code has no signature"
    else:
        return
    finding = Code.INVALID_SIGNATURE.finding("error", file, f"{cause}, so macOS will not run it.")
    yield Flaw(replace(finding, fix=("sign it ad hoc",)), Edit())


def _repeated_needs(file: str, binary: MachOBinary) -> Iterator[Flaw]:
    """Symbols bind to a library by its position, so a repeat cannot be taken out."""
    if names := repeated(need.name for need in binary.needs):
        message = f"It names {listing(names)} more than once{_MAY_REFUSE}."
        advice = "Link to it only once."
        yield Flaw(Code.DUPLICATE_NEED.finding("warning", file, message, advice, subjects=names))

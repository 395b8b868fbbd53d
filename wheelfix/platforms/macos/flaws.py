"""What macOS objects to in one Mach-O slice."""

from collections.abc import Iterator
from dataclasses import replace

from wheelfix.binary.macho.model import MachOBinary, Signer, Version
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
    yield from _missing_uuid(file, binary)


def newer_than_tag(file: str, binary: MachOBinary, promised: Version) -> Iterator[Flaw]:
    """A flaw if it was built for a later macOS than the oldest that the tags promise."""
    if binary.arch.startswith("arm64"):
        promised = max(promised, (11, 0))  # the first macOS for arm64
    if binary.oldest_macos is None or _as_in_tag(binary.oldest_macos) <= promised:
        return
    needed = "{}.{}".format(*binary.oldest_macos)
    true_tag = "macosx_{}_{}".format(*_as_in_tag(binary.oldest_macos))
    message = (
        f"Its {binary.arch} code is built for macOS {needed}, and the tag promises "
        f"{promised[0]}.{promised[1]}. Its true tag is {true_tag}."
    )
    advice = "Set MACOSX_DEPLOYMENT_TARGET when you build it, or correct the tag."
    subjects = [f"macOS {needed}"]
    yield Flaw(
        binary, Code.NEWER_THAN_TAG.finding("warning", file, message, advice, subjects=subjects)
    )


def _as_in_tag(version: Version) -> Version:
    """From macOS 11 on, a tag cannot say more than the major version."""
    if version >= (11, 0):
        return version[0], 0
    return version


def _bad_signature(file: str, binary: MachOBinary) -> Iterator[Flaw]:
    if binary.has_broken_signature:
        cause = f"Its {binary.arch} code signature does not match the file"
    elif binary.must_be_signed and binary.signer is Signer.NOBODY:
        cause = f"Its {binary.arch} code has no signature"
    else:
        return
    finding = Code.INVALID_SIGNATURE.finding("error", file, f"{cause}, so macOS will not run it.")
    yield Flaw(binary, replace(finding, fix=("sign it ad hoc",)), Edit())


def _repeated_needs(file: str, binary: MachOBinary) -> Iterator[Flaw]:
    """Symbols bind to a library by its position, so a repeat is respelt and not taken out."""
    names = repeated(need.name for need in binary.needs)
    if not names:
        return
    cause = f"It names {listing(names)} more than once"
    advice = "Link to it only once."
    if not _is_held_to_rules_of(binary, sdk=15):
        message = f"{cause}, which macOS allows only because its SDK is old."
        yield Flaw(
            binary, Code.DUPLICATE_NEED.finding("warning", file, message, advice, subjects=names)
        )
        return
    finding = Code.DUPLICATE_NEED.finding("error", file, f"{cause}{_MAY_REFUSE}.", subjects=names)
    if all("/" in name for name in names):
        finding = replace(finding, fix=("spell each repeat with /./",))
        yield Flaw(binary, finding, Edit(respell_repeats=True))
    else:
        yield Flaw(binary, replace(finding, advice=advice))


def _missing_uuid(file: str, binary: MachOBinary) -> Iterator[Flaw]:
    if not binary.has_uuid and binary.sdk >= (12, 0):
        message = f"Its {binary.arch} code has no LC_UUID, without which dyld refuses it."
        advice = "Link it without -no_uuid."
        yield Flaw(binary, Code.NOT_LOADABLE.finding("error", file, message, advice))


def _is_held_to_rules_of(binary: MachOBinary, *, sdk: int) -> bool:
    """dyld excuses files from older SDKs, and takes one that names no SDK for the newest."""
    return binary.sdk >= (sdk, 0) or binary.sdk == (0, 0)

"""Reading a slice of a Mach-O file into the model."""

from wheelfix.binary.macho import codesign
from wheelfix.binary.macho import file as fmt
from wheelfix.binary.macho.file import Slice
from wheelfix.binary.macho.model import MachOBinary, Signer, Version
from wheelfix.binary.model import Kind, Need
from wheelfix.binary.reading import is_extension_module
from wheelfix.blob import Blob, Joined, Window

_KINDS = {fmt.MH_EXECUTE: Kind.EXECUTABLE, fmt.MH_DYLIB: Kind.LIBRARY, fmt.MH_BUNDLE: Kind.PLUGIN}
_PLATFORM_MACOS = 1
_LC_VERSION_MIN_OTHER = (0x25, 0x2F, 0x30)  # iOS, tvOS and watchOS


def describe(image: Slice, filename: str) -> MachOBinary:
    """What a loader reads in one slice."""
    signer, signature_valid = codesign.inspect(image)
    kind = _KINDS[image.file_type]
    oldest_macos, sdk = _versions(image)
    needs = []
    for command in image.commands:
        if command.type in fmt.NEED_COMMANDS:
            needs.append(Need(command.text, weak=command.is_weak))
    return MachOBinary(
        arch=image.arch,
        kind=kind,
        soname=_install_name(image),
        needs=tuple(needs),
        rpaths=tuple(command.text for command in image.find(fmt.LC_RPATH)),
        is_module=kind is not Kind.EXECUTABLE and is_extension_module(filename, _names(image)),
        other_system=_other_system(image),
        oldest_macos=oldest_macos,
        sdk=sdk,
        has_uuid=bool(image.find(fmt.LC_UUID)),
        signer=signer,
        signature_valid=signature_valid,
        room=_room(image, signer),
    )


def _install_name(image: Slice) -> str:
    for command in image.find(fmt.LC_ID_DYLIB):
        return command.text
    return ""


def _versions(image: Slice) -> tuple[Version | None, Version]:
    """The oldest macOS that the slice is for, and its SDK."""
    for command in image.find(fmt.LC_BUILD_VERSION):
        platform, oldest, sdk = command.fields("<3I")
        if platform == _PLATFORM_MACOS:
            return _version(oldest), _version(sdk)
    for command in image.find(fmt.LC_VERSION_MIN_MACOSX):
        oldest, sdk = command.fields("<2I")
        return _version(oldest), _version(sdk)
    return None, (0, 0)


def _version(packed: int) -> Version:
    return packed >> 16, packed >> 8 & 0xFF


def _room(image: Slice, signer: Signer) -> int:
    room = image.content_start() - image.commands_end
    if signer is not Signer.NOBODY:
        return room
    # Like Apple's tools, leave room for a signature's command. Only arm64 needs it now.
    room -= fmt.SIGNATURE_COMMAND.size
    if image.arch.startswith("arm64"):
        return room
    return max(room, 0)


def _other_system(image: Slice) -> str:
    platforms = [command.fields("<I")[0] for command in image.find(fmt.LC_BUILD_VERSION)]
    if _PLATFORM_MACOS in platforms:
        return ""
    if platforms or any(map(image.find, _LC_VERSION_MIN_OTHER)):
        return "another Apple system"
    return ""


def _names(image: Slice) -> Blob:
    for command in image.find(fmt.LC_SYMTAB):
        offset, size = command.fields("<2I", 16)
        return Window(image.content, offset, offset + size)
    return Joined()

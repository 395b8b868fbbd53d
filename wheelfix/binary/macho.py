"""Reading a Mach-O file, thin or fat, into the model."""

from struct import Struct

from zlib_ng import zlib_ng

from wheelfix.binary import codesign
from wheelfix.binary import macho_format as fmt
from wheelfix.binary.macho_format import Command, Slice
from wheelfix.binary.model import Binary, Format, Kind, Need, Signer, round_up
from wheelfix.binary.reading import checksum, is_extension_module
from wheelfix.blob import Blob, Joined, Window

MAGICS = frozenset([fmt.THIN_MAGIC, *fmt.FAT_ENTRIES])

_KINDS = {fmt.MH_EXECUTE: Kind.EXECUTABLE, fmt.MH_DYLIB: Kind.LIBRARY, fmt.MH_BUNDLE: Kind.PLUGIN}
_PLATFORM_MACOS = 1
_LC_VERSION_MIN_OTHER = (0x25, 0x2F, 0x30)  # iOS, tvOS and watchOS
_DYLIB_USE = Struct("<12xI8xI")  # marker, flags
_DYLIB_USE_MARKER = 0x1A741800
_DYLIB_USE_WEAK = 1


def read(content: Blob, filename: str) -> tuple[Binary, ...]:
    return tuple(_describe(image, filename) for image in fmt.slices(content))


def _describe(image: Slice, filename: str) -> Binary:
    signer, signature_valid = codesign.inspect(image)
    room = image.content_start() - image.commands_end
    if signer is Signer.NOBODY:
        # Like Apple's tools, leave room for a signature's command. Only arm64 needs it now.
        room -= fmt.SIGNATURE_COMMAND.size
        room = room if image.arch.startswith("arm64") else max(room, 0)
    kind = _KINDS[image.file_type]
    return Binary(
        format=Format.MACHO,
        arch=image.arch,
        kind=kind,
        soname="".join(command.text for command in image.find(fmt.LC_ID_DYLIB)[:1]),
        needs=tuple(
            Need(command.text, weak=_is_weak(command))
            for command in image.commands
            if command.type in fmt.NEED_COMMANDS
        ),
        entries=tuple(command.text for command in image.find(fmt.LC_RPATH)),
        is_module=kind is not Kind.EXECUTABLE and is_extension_module(filename, _names(image)),
        other_system="" if _is_for_macos(image) else "another Apple system",
        signer=signer,
        signature_valid=signature_valid,
        room=room,
    )


def _is_weak(command: Command) -> bool:
    # In the newer dylib_use_command, flags override the command's type.
    if command.text_offset == _DYLIB_USE.size:
        marker, flags = command.fields(_DYLIB_USE.format, 0)
        if marker == _DYLIB_USE_MARKER:
            return bool(flags & _DYLIB_USE_WEAK)
    return command.type == fmt.LC_LOAD_WEAK_DYLIB


def _is_for_macos(image: Slice) -> bool:
    platforms = [command.fields("<I")[0] for command in image.find(fmt.LC_BUILD_VERSION)]
    if platforms:
        return _PLATFORM_MACOS in platforms
    return not any(map(image.find, _LC_VERSION_MIN_OTHER))


def _names(image: Slice) -> Blob:
    for command in image.find(fmt.LC_SYMTAB):
        offset, size = command.fields("<2I", 16)
        return Window(image.content, offset, offset + size)
    return Joined()


def fingerprint(content: Blob) -> dict[str, int]:
    parts = {}
    for image in fmt.slices(content):
        end = (image.signature_span() or [image.content.size])[0]
        body = Window(image.content, image.content_start(), end)
        # A first signature pads the file to its own alignment.
        padded = Joined(body, bytes(round_up(end, codesign.ALIGNMENT) - end))
        parts[f"the {image.arch} code, data or symbols"] = checksum(padded)
        commands = b"".join(map(_unchanging_part, image.commands))
        parts[f"the other {image.arch} load commands"] = zlib_ng.crc32(commands)
    return parts


def _unchanging_part(command: Command) -> bytes:
    if command.type in (fmt.LC_RPATH, fmt.LC_CODE_SIGNATURE):
        return b""
    if command.type in fmt.NEED_COMMANDS:
        return command.data[:4] + command.data[8 : command.text_offset]
    if segment := command.segment(b"__LINKEDIT"):
        return fmt.SEGMENT.pack(*segment._replace(size=0, memory_size=0))
    return command.data

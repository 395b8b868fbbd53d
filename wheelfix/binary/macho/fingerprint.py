"""Checksums of a Mach-O file that survive a correct edit and no other."""

from zlib_ng import zlib_ng

from wheelfix.binary.format import Fingerprint
from wheelfix.binary.macho import codesign
from wheelfix.binary.macho import file as fmt
from wheelfix.binary.macho.file import Command
from wheelfix.binary.reading import checksum, round_up
from wheelfix.blob import Blob, Joined, Window


def fingerprint(content: Blob) -> Fingerprint:
    """For each slice, a checksum of its body and one of the load commands that no edit touches."""
    parts = {}
    for image in fmt.slices(content):
        end, _ = image.signature_span() or (image.content.size, 0)
        body = Window(image.content, image.content_start(), end)
        # A first signature pads the file to its own alignment.
        padded = Joined(body, bytes(round_up(end, codesign.ALIGNMENT) - end))
        parts[f"the {image.arch} code, data or symbols"] = checksum(padded)
        others = b"".join(map(_unchanging_part, image.commands))
        parts[f"the other {image.arch} load commands"] = zlib_ng.crc32(others)
        needs = (command for command in image.commands if command.type in fmt.NEED_COMMANDS)
        for ordinal, command in enumerate(needs, 1):
            all_but_name = command.data[:4] + command.data[8 : command.text_offset]
            parts[f"the {image.arch} dependency number {ordinal}"] = zlib_ng.crc32(all_but_name)
    return parts


def _unchanging_part(command: Command) -> bytes:
    if command.type in (fmt.LC_RPATH, fmt.LC_CODE_SIGNATURE, *fmt.NEED_COMMANDS):
        return b""
    if segment := command.segment(b"__LINKEDIT"):
        return fmt.SEGMENT.pack(*segment._replace(size=0, memory_size=0))
    return command.data

"""Rewriting the load commands of a Mach-O file, and the checksums of all that must not change."""

import struct
from collections.abc import Iterator, Mapping

from wheelfix.binary.macho import codesign
from wheelfix.binary.macho import file as fmt
from wheelfix.binary.macho.file import Command, Slice
from wheelfix.binary.macho.model import MORE_PADDING, MachOBinary, Signer
from wheelfix.binary.model import Fingerprint
from wheelfix.binary.reading import checksum, encode, has_data_after, round_up
from wheelfix.blob import Blob, Joined, Window
from wheelfix.compression import zlib
from wheelfix.errors import RepairError

_PAGE_SIZE = 0x4000
_DEPENDENCY_HEAD = struct.pack("<6I", fmt.LC_LOAD_DYLIB, 0, 24, 2, 0, 0)  # any version will do
_RPATH_HEAD = struct.pack("<3I", fmt.LC_RPATH, 0, 12)


def apply(content: Blob, filename: str, wanted: Mapping[str, MachOBinary]) -> Blob:
    """Return the edited file. `wanted` says, by architecture, what each slice is to become."""

    def edited(part: Blob) -> Blob:
        image = fmt.loadable_slice(part)
        if image is None or image.arch not in wanted:
            return part
        return _edit_slice(image, filename, wanted[image.arch])

    entries = fmt.fat_entries(content)
    parts = (Window(content, entry.offset, entry.offset + entry.size) for entry in entries)
    try:
        if not entries:
            return edited(content)
        return _lay_out_fat(content, entries, list(map(edited, parts)))
    except struct.error:
        raise RepairError("a new offset or size does not fit its field") from None


def _edit_slice(image: Slice, filename: str, wanted: MachOBinary) -> Blob:
    commands = list(_edited_commands(image, wanted))
    if wanted.signer is Signer.NOBODY:
        return _with_commands(image, commands, image.content.size)
    return _signed(image, commands, filename)


def _edited_commands(image: Slice, wanted: MachOBinary) -> Iterator[Command]:
    """Yield the new load commands. Dependencies keep their order, since symbols bind by it."""
    dependencies = iter(wanted.dependencies)
    unwritten = list(wanted.rpaths)
    for command in image.commands:
        if command.type in fmt.DEPENDENCY_COMMANDS:
            name = next(dependencies).name
            if name == command.text:
                yield command
            else:
                yield _with_text(command.data[: command.text_offset], name)
        elif command.type != fmt.LC_RPATH:
            yield command
        elif unwritten[:1] == [command.text]:
            del unwritten[0]
            yield command
    for dependency in dependencies:
        yield _with_text(_DEPENDENCY_HEAD, dependency.name)
    for rpath in unwritten:
        yield _with_text(_RPATH_HEAD, rpath)


def _with_text(head: bytes, text: str) -> Command:
    data = head + encode(text)
    size = round_up(len(data) + 1, 8)
    data = data[:4] + struct.pack("<I", size) + data[8:].ljust(size - 8, b"\0")
    return Command(int.from_bytes(head[:4], "little"), data)


def _with_commands(image: Slice, commands: list[Command], stop: int) -> Blob:
    """The slice up to `stop`, with new load commands and the space they free zeroed."""
    packed = b"".join(command.data for command in commands)
    fields = list(image.header)
    fields[4:6] = len(commands), len(packed)
    head = (fmt.HEADER.pack(*fields) + packed).ljust(image.commands_end, b"\0")
    if len(head) > image.content_start():
        raise RepairError(
            f"its header padding is {len(head) - image.content_start()} bytes too small",
            MORE_PADDING,
        )
    return Joined(head, Window(image.content, len(head), stop))


def _signed(image: Slice, commands: list[Command], filename: str) -> Blob:
    size = image.content.size
    offset, space = image.signature_span() or (round_up(size, codesign.ALIGNMENT), 0)
    linkedit = image.segment(b"__LINKEDIT")
    if linkedit is None or not 0 < linkedit.offset <= offset <= round_up(size, codesign.ALIGNMENT):
        raise RepairError("its signature lies outside __LINKEDIT, so the file is damaged")
    template = codesign.Template.for_slice(image, filename, offset)

    rest: Blob = Window(image.content, offset + space, size)
    if template.size > space or offset + space > size:
        if size > linkedit.offset + linkedit.size:
            raise RepairError("its signature cannot grow, because __LINKEDIT is not at the end")
        space, rest = round_up(template.size, codesign.ALIGNMENT), Joined()
        commands = list(_with_signature_space(commands, offset, space))

    code = _with_commands(image, commands, offset)
    code = Joined(code, bytes(offset - code.size))
    return Joined(code, template.sign(code).ljust(space, b"\0"), rest)


def _with_signature_space(commands: list[Command], offset: int, space: int) -> Iterator[Command]:
    for command in commands:
        if segment := command.segment(b"__LINKEDIT"):
            size = offset + space - segment.offset
            memory_size = max(segment.memory_size, round_up(size, _PAGE_SIZE))
            head = fmt.SEGMENT.pack(*segment._replace(size=size, memory_size=memory_size))
            yield command._replace(data=head + command.data[len(head) :])
        elif command.type != fmt.LC_CODE_SIGNATURE:
            yield command
    layout = fmt.SIGNATURE_COMMAND
    yield Command(
        fmt.LC_CODE_SIGNATURE, layout.pack(fmt.LC_CODE_SIGNATURE, layout.size, offset, space)
    )


def _lay_out_fat(content: Blob, entries: list[fmt.FatEntry], parts: list[Blob]) -> Blob:
    """Keep each slice at its offset, unless the one before has grown into it."""
    magic = content.read(0, 4)
    layout = fmt.FAT_ENTRIES[magic]
    old_end = end = fmt.FAT_HEADER.size + len(entries) * layout.size
    placed = list(entries)
    body: list[Blob | bytes] = []
    for index, entry in sorted(enumerate(entries), key=lambda pair: pair[1].offset):
        part = parts[index]
        offset = entry.offset if end <= entry.offset else round_up(end, 1 << entry.log2_align)
        placed[index] = entry._replace(offset=offset, size=part.size)
        body += [bytes(offset - end), part]
        end, old_end = offset + part.size, entry.offset + entry.size
    if end != old_end and has_data_after(content, old_end):
        raise RepairError("data is appended to it, which the new signature would move")
    head = fmt.FAT_HEADER.pack(magic, len(placed))
    head += b"".join(layout.pack(*entry) for entry in placed)
    return Joined(head, *body, Window(content, old_end, content.size))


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
        parts[f"the other {image.arch} load commands"] = zlib.crc32(others)
        dependencies = (each for each in image.commands if each.type in fmt.DEPENDENCY_COMMANDS)
        for ordinal, command in enumerate(dependencies, 1):
            all_but_name = command.data[:4] + command.data[8 : command.text_offset]
            parts[f"the {image.arch} dependency number {ordinal}"] = zlib.crc32(all_but_name)
    return parts


def _unchanging_part(command: Command) -> bytes:
    if command.type in (fmt.LC_RPATH, fmt.LC_CODE_SIGNATURE, *fmt.DEPENDENCY_COMMANDS):
        return b""
    if segment := command.segment(b"__LINKEDIT"):
        return fmt.SEGMENT.pack(*segment._replace(size=0, memory_size=0))
    return command.data

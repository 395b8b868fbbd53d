"""Binary files: one model of what a loader reads in them, and a subpackage for each format."""

from wheelfix.binary.elf import Elf
from wheelfix.binary.format import MAGIC_SIZE, Format
from wheelfix.binary.macho import MachO
from wheelfix.binary.pe import Pe
from wheelfix.blob import Blob

_FORMATS = (Elf(), MachO(), Pe())


def format_of(content: Blob) -> Format | None:
    """The format that a file starts like, or None for any other file."""
    magic = content.read(0, MAGIC_SIZE)
    for candidate in _FORMATS:
        if magic.startswith(candidate.magics):
            return candidate
    return None

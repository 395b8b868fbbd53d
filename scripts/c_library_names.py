"""Write the list of symbols that glibc or musl has, for any architecture and version.

The names come from the tables that the ziglang package links against, and not from this machine.
"""

import io
import re
import struct
import textwrap
from pathlib import Path

import ziglang

LIBC = Path(ziglang.__file__).parent / "lib" / "libc"
LIST = Path(__file__).parents[1] / "wheelfix" / "platforms" / "c_library.txt"
HEADER = "# The symbols of glibc and musl. Made by scripts/c_library_names.py.\n"
LAST = 0x80  # in a byte of a list or a number


def read_name(file: io.BytesIO) -> str:
    return b"".join(iter(lambda: file.read(1), b"\0")).decode()


def skip_number(file: io.BytesIO) -> None:
    while file.read(1)[0] & LAST:
        pass


def glibc_names() -> set[str]:
    file = io.BytesIO((LIBC / "glibc" / "abilists").read_bytes())
    for _ in range(file.read(1)[0]):  # libraries
        read_name(file)
    file.read(3 * file.read(1)[0])  # versions
    for _ in range(file.read(1)[0]):  # targets
        read_name(file)

    names = set()
    has_size = False  # functions come first, and then the lists of variables
    while count := file.read(2):
        starts_symbol = True
        for _ in range(struct.unpack("<H", count)[0]):
            if starts_symbol:
                names.add(read_name(file))
            skip_number(file)  # its targets
            if has_size:
                skip_number(file)
            starts_symbol = bool(file.read(1)[0] & LAST)  # its library
            while not file.read(1)[0] & LAST:  # its versions
                pass
        has_size = True
    return names


def musl_names() -> set[str]:
    return set(re.findall(r"^(\w+):$", (LIBC / "musl" / "libc.S").read_text(), re.MULTILINE))


if __name__ == "__main__":
    names = sorted(glibc_names() | musl_names())
    LIST.write_text(HEADER + textwrap.fill(" ".join(names), 100) + "\n")

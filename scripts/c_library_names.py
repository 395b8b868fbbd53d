"""Write the lists of the symbols that glibc and musl have, and of when glibc got each.

The names come from the tables that the ziglang package links against, and not from this machine.
"""

import io
import re
import struct
from collections import defaultdict
from pathlib import Path

import name_lists
import ziglang

LIBC = Path(ziglang.__file__).parent / "lib" / "libc"
HEADER = "Symbols, under the C libraries that have them. Made by scripts/c_library_names.py."
RELEASES = "Symbols, under the glibc release that added them. Made by scripts/c_library_names.py."
OLDEST_TAG = (2, 5)
NEW_IN_MUSL = ("posix_getdents", "renameat2")  # added after 1.2.5, which ziglang has
LAST = 0x80  # in a byte of a list or a number


def read_name(file: io.BytesIO) -> str:
    return b"".join(iter(lambda: file.read(1), b"\0")).decode()


def skip_number(file: io.BytesIO) -> None:
    while file.read(1)[0] & LAST:
        pass


def glibc_names() -> dict[str, tuple[int, int]]:
    """Return each name with the first release that had it, on whichever architecture."""
    file = io.BytesIO((LIBC / "glibc" / "abilists").read_bytes())
    for _ in range(file.read(1)[0]):  # libraries
        read_name(file)
    versions = [struct.unpack("BBx", file.read(3)) for _ in range(file.read(1)[0])]
    for _ in range(file.read(1)[0]):  # targets
        read_name(file)

    names = {}
    has_size = False  # functions come first, and then the lists of variables
    while count := file.read(2):
        starts_symbol = True
        for _ in range(struct.unpack("<H", count)[0]):
            if starts_symbol:
                name = read_name(file)
            skip_number(file)  # its targets
            if has_size:
                skip_number(file)
            starts_symbol = bool(file.read(1)[0] & LAST)  # its library
            index = 0
            while not index & LAST:
                (index,) = file.read(1)
                version = versions[index & ~LAST]
                names[name] = min(version, names.get(name, version))
        has_size = True
    return names


def musl_names() -> set[str]:
    names = re.findall(r"^(\w+):$", (LIBC / "musl" / "libc.S").read_text(), re.MULTILINE)
    return {*names, *NEW_IN_MUSL}


def large_file_aliases(glibc: set[str], musl: set[str]) -> set[str]:
    """Return glibc's names such as `fopen64`, which musl's loader binds to its plain `fopen`."""
    aliases = set()
    for name in glibc:
        is_for_float64 = name.endswith("f64") and name.removesuffix("f64") in musl
        if name.endswith(("64", "64_r")) and name.replace("64", "") in musl and not is_for_float64:
            aliases.add(name)
    return aliases


if __name__ == "__main__":
    releases = glibc_names()
    glibc, musl = set(releases), musl_names()
    musl |= large_file_aliases(glibc, musl)
    name_lists.write("c_library.txt", HEADER, {"glibc": glibc, "musl": musl})

    added = defaultdict(set)
    for name, release in releases.items():
        if release > OLDEST_TAG:
            added["{}.{}".format(*release)].add(name)
    name_lists.write("glibc_releases.txt", RELEASES, added)

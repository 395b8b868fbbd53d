"""Files that are passed through unexamined, and architectures that the tags promise in vain."""

from collections.abc import Iterator

from wheelfix.binary import elf
from wheelfix.binary.model import Binary, Format
from wheelfix.findings import Code, Finding, listing, note, warning
from wheelfix.loader.platform import Platform
from wheelfix.package.contents import Contents


def check(contents: Contents, platform: Platform | None) -> Iterator[Finding]:
    if platform is None:
        yield from _no_model(contents)
        return
    for name, reason in contents.malformed.items():
        yield note(Code.NOT_ANALYSED, name, f"It starts like a binary, but {reason}.")
    for name, binaries in contents.binaries.items():
        systems = [platform.other_system(binary) or _other_device(binary) for binary in binaries]
        archs = {binary.arch for binary in binaries}
        if all(systems):
            yield note(Code.NOT_ANALYSED, name, f"It is built for {systems[0]}.")
        elif lacking := platform.archs - archs:
            yield warning(
                Code.MISSING_ARCHITECTURE,
                name,
                f"The tag promises {listing(sorted(lacking))}, and this file has only "
                f"{listing(sorted(archs))}.",
                "Build it for every architecture in the tag, or correct the tag.",
            )


def _no_model(contents: Contents) -> Iterator[Finding]:
    platforms = sorted({tag.rpartition("-")[2] for tag in contents.metadata.tags})
    if any(name.startswith("win") for name in platforms):
        message = "DLLs were not analysed: Windows has no search path in its files to repair."
        yield note(Code.NOT_ANALYSED, "", message)
    elif contents.binaries:
        message = f"Binaries were not analysed: the tag {listing(platforms)} names no known loader."
        yield note(Code.NOT_ANALYSED, "", message)


def _other_device(binary: Binary) -> str:
    is_other = binary.format is Format.ELF and binary.arch not in elf.ARCHITECTURES
    return f"another kind of processor (ELF {binary.arch})" if is_other else ""

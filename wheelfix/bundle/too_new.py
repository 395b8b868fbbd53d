"""The files and the symbols for which auditwheel refuses a tag. It names neither."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from wheelfix.binary.model import Import
from wheelfix.bundle.build_machine import Externals
from wheelfix.environment.siblings import read_host_file
from wheelfix.errors import MalformedBinaryError
from wheelfix.faults import Effect, Fault
from wheelfix.platforms import platform_of
from wheelfix.platforms.base import Imports, Shipped
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.system import imports_of


def faults(tag: str, given: Resolution, externals: Externals) -> Iterator[Fault]:
    """Yield a fault for each file of the wheel, and each library to copy, that is too new."""
    platform = platform_of([tag], Shipped(given.contents.binaries))
    if platform is None:
        return
    advice = f"Build it in the image for {tag}, or pass --plat with the true tag."
    for node, binary in given.binaries():
        for fault in platform.too_new(node.name, binary, imports_of(given, node, binary)):
            yield replace(fault, effect=Effect.BLOCKS_RUN, advice=advice)

    advice = f"Bundle a build of it that was made for {tag}, or pass --plat with the true tag."
    for path, binary in externals.copies:
        imports = Imports(_symbols_of(str(path), binary.arch), is_left_to_system=lambda _: False)
        for fault in platform.too_new(str(path), binary, imports):
            yield replace(fault, effect=Effect.BLOCKS_RUN, advice=advice)


def _symbols_of(path: str, arch: str) -> list[Import]:
    node = read_host_file(path)
    _, table = node.seen_file.read(arch) if node and node.seen_file else (None, None)
    with suppress(MalformedBinaryError):
        if table:
            return list(table.imports)
    return []

"""The files of a package that Python can import."""

from contextlib import suppress

from wheelfix.binary.model import BinaryId
from wheelfix.errors import MalformedBinaryError
from wheelfix.platforms.modules import ModuleName
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node


def modules_of(resolution: Resolution) -> dict[Node, ModuleName]:
    """The native files that are named like extension modules, whatever they export."""
    modules = {}
    for node, binary in resolution.binaries():
        if binary.is_module and (name := resolution.platform.parse_module(node.filename)):
            modules[node] = name
    return modules


def has_init_function(resolution: Resolution, node: Node, name: ModuleName) -> bool:
    """Whether it really is a module. setuptools gives the same suffix to libraries for ctypes."""
    wanted = {f"{prefix}_{name.stem}" for prefix in ("PyInit", "PyModExport")}
    for binary in node.binaries:
        table = resolution.contents.symbols.get(BinaryId(node.name, binary.arch))
        with suppress(MalformedBinaryError):
            if table and not wanted.isdisjoint(
                map(resolution.platform.plain_symbol, table.exports)
            ):
                return True
    return False

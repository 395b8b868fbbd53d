"""What a package asks of a system that is not at hand: a tag's oldest, or the one of --plat."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from wheelfix import paths
from wheelfix.binary.model import Binary, Import
from wheelfix.codes import Code
from wheelfix.errors import MalformedBinaryError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption, listing
from wheelfix.platforms.base import Imports
from wheelfix.resolve.graph import State
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import Scope, library_in
from wheelfix.resolve.tree import Node


def check(resolution: Resolution) -> Iterator[Fault]:
    """Find the binaries that need a newer system than is promised, or a fuller one."""
    if resolution.surroundings.machine:
        return  # its real libraries are the judge
    for node, binary in resolution.binaries():
        imports = imports_of(resolution, node, binary)
        yield from resolution.platform.too_new(node.name, binary, imports)
    if resolution.platform.is_target:
        yield from _desktop_libraries(resolution)


def assumptions(resolution: Resolution) -> Iterator[Assumption]:
    """Say what the model of the platform leaves unjudged."""
    if resolution.native:
        yield from resolution.platform.assumptions()


def imports_of(resolution: Resolution, node: Node, binary: Binary) -> Imports:
    """Return a binary's imports. It has none if its symbols cannot be read."""
    symbols: Sequence[Import] = ()
    if library := library_in(resolution, node, binary.arch):
        with suppress(MalformedBinaryError):
            symbols = library.symbols.imports
    return Imports(symbols, partial(_is_left_to_system, resolution, node))


def _is_left_to_system(resolution: Resolution, node: Node, symbol: Import) -> bool:
    """Say whether there is a load of the file in which no library is seen to define a symbol."""
    is_reserved = symbol.name.startswith("__")  # so that no unseen library would have it either
    for load in resolution.loads_of[node]:
        scope = Scope(resolution, load)
        if is_reserved or not scope.unseen:
            with suppress(MalformedBinaryError):
                if not any(table.provides(symbol) for table in scope.tables):
                    return True
    return False


def _desktop_libraries(resolution: Resolution) -> Iterator[Fault]:
    by_file: defaultdict[str, list[str]] = defaultdict(list)
    for binding in resolution.distinct_bindings():
        name = binding.filename
        is_absent = binding.state is State.SYSTEM and resolution.platform.is_for_desktops(name)
        if is_absent and not paths.matches_any(name, resolution.options.exclude):
            by_file[binding.requester.name].append(name)
    for file, names in by_file.items():
        message = (
            f"It needs {listing(names)} from the system. The tag allows that, but a slim image "
            "or AWS Lambda has no such library."
        )
        advice = "Use a headless build of the package, or pass --exclude for what the target has."
        yield Fault(Code.SYSTEM_PATH, Effect.MAY_FAIL, file, message, advice, subjects=names)

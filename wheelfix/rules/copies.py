"""Libraries of which one process can load two copies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.resolve.graph import Load
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin


def check(resolution: Resolution) -> Iterator[Fault]:
    """A warning for each library that can be loaded from several places."""
    for arch in sorted(resolution.platform.archs):
        loads = [load for load in resolution.loads if load.arch == arch]
        for name, copies in _copies_that_meet(loads):
            if all(node.origin is Origin.ASSUMED for node in copies):
                continue  # several guesses at one file
            places = listing(sorted(paths.display(node.path) for node in copies))
            message = (
                f"One process can load {name} from {places}. It then has two copies with "
                "separate state, or uses whichever it loads first."
            )
            advice = "Link everything against one copy."
            yield Fault(Code.TWO_COPIES, Effect.LOADS, "", message, advice, subjects=[name])


def _copies_that_meet(loads: Sequence[Load]) -> Iterator[tuple[str, set[Node]]]:
    # Extension modules all end up in one interpreter. Any other top-level binary may be used alone.
    interpreter: list[Load] = []
    processes = [interpreter]
    for load in loads:
        if load.binary.is_module:
            interpreter.append(load)
        else:
            processes.append([load])
    for process in processes:
        for name, nodes in _files_by_library(process).items():
            if len(nodes) > 1:
                yield name, nodes

    # Copies with one file name may be alternatives, as in a release tree and a debug tree.
    # Under different names they are flattened links, which one program can well load together.
    libraries = [load for load in loads if load.binary.kind is not Kind.EXECUTABLE]
    for name, nodes in _files_by_library(libraries).items():
        if len({paths.name_key(node.filename) for node in nodes}) > 1:
            yield name, nodes


def _files_by_library(loads: Iterable[Load]) -> dict[str, set[Node]]:
    """The files that these loads need, by the name that each gives itself."""
    needed: defaultdict[str, set[Node]] = defaultdict(set)
    for load in loads:
        needed[load.arch].update(load.nodes[1:])
    copies = defaultdict(set)
    for arch, nodes in needed.items():
        for node in nodes:
            binary = node.binary(arch)
            name = paths.basename(binary.soname) if binary and binary.soname else node.filename
            copies[paths.name_key(name)].add(node)
    return dict(sorted(copies.items()))

"""The names of OpenMP runtimes, and the rule against loading two into one process."""

import re
from collections.abc import Iterator

from wheelfix import paths
from wheelfix.binary.model import Binary, Kind
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin

# LLVM's and Intel's, which stop a process that starts a second of either.
_EXCLUSIVE = ("libomp", "libomp140", "libiomp5", "libiomp5md")
_STEMS = (
    *_EXCLUSIVE,
    "libgomp",
    "vcomp",
    "vcomp90",
    "vcomp100",
    "vcomp110",
    "vcomp120",
    "vcomp140",
)
_HASHES = re.compile(r"(-[0-9a-f]{8,})+$")  # that bundlers add


def is_runtime(filename: str) -> bool:
    """Say whether a file is named like an OpenMP runtime, even if a bundler added a hash."""
    return _stem(filename) in _STEMS


def check(resolution: Resolution) -> Iterator[Fault]:
    """Yield one fault if the package loads a runtime of its own, and a sibling has another."""
    for own, binary in _own_runtimes(resolution).items():
        others = []
        for other in _siblings_runtimes(resolution):
            if other.can_serve(binary) and _would_clash(resolution, own, other):
                others.append(other)
        if not others:
            continue
        places = sorted(paths.display(other.path) for other in others)
        outcome = "Each then keeps its own threads and settings."
        if any(_are_exclusive(own, other) for other in others):
            outcome = 'That can crash it, or stop it with "OMP: Error #15".'
        message = (
            f"One process can load the OpenMP runtime {paths.display(own.path)} beside "
            f"{listing(places, most=3)}. {outcome}"
        )
        advice = "Link against the other package's runtime, and do not ship your own."
        subjects = [paths.display(own.path), *places]
        yield Fault(Code.TWO_OPENMP_RUNTIMES, Effect.LOADS, "", message, advice, subjects=subjects)
        return


def _own_runtimes(resolution: Resolution) -> dict[Node, Binary]:
    """Return the runtimes that the package ships and loads, each with a binary that loads it."""
    runtimes = {}
    for load in resolution.loads:
        if load.binary.kind is Kind.EXECUTABLE:
            continue  # it has a process to itself
        for node in load.nodes[1:]:
            if node.origin is Origin.PACKAGE and is_runtime(node.filename):
                runtimes[node] = load.binary
    return runtimes


def _siblings_runtimes(resolution: Resolution) -> Iterator[Node]:
    environment = resolution.surroundings
    for filename in sorted(filter(is_runtime, environment.filenames())):
        yield from environment.lookup(filename)


def _would_clash(resolution: Resolution, own: Node, other: Node) -> bool:
    """Say whether both runtimes would be loaded, by packages that are meant to be used together."""
    # Only dyld loads a second file of a name that is loaded already.
    is_same_name = paths.name_key(own.filename) == paths.name_key(other.filename)
    if own.path == other.path or (is_same_name and not own.filename.endswith(".dylib")):
        return False
    owner = other.seen_file.owner if other.seen_file else None
    if owner and owner.name in resolution.contents.metadata.always_requires:
        return True
    # A wheel was named for a reason, but an environment holds all sorts of packages.
    return not other.is_from_environment and _are_exclusive(own, other)


def _are_exclusive(own: Node, other: Node) -> bool:
    return _stem(own.filename) in _EXCLUSIVE and _stem(other.filename) in _EXCLUSIVE


def _stem(filename: str) -> str:
    return _HASHES.sub("", filename.lower().partition(".")[0])

"""Choosing the files to load, so that every binary takes part in some load."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, Kind
from wheelfix.resolve.graph import Load
from wheelfix.resolve.search import Search
from wheelfix.resolve.tree import Node, NodesByName


def load_entry_points(native: Sequence[Node], arch: str, search: Search) -> Iterator[Load]:
    """Load modules and executables, and then the libraries that those did not reach."""
    binaries: dict[Node, Binary] = {}
    roots = []
    for node in native:
        if binary := node.binary(arch):
            binaries[node] = binary
            if binary.is_module or binary.kind is not Kind.LIBRARY:
                roots.append(node)
    unreached = _Unreached(binaries)
    while unreached.binaries:
        for root in roots or unreached.needed_by_none():
            load = search.load(root, arch)
            yield load
            unreached.remove(load.nodes)
        roots = []


class _Unreached:
    """The binaries that no load has taken in yet, and which of them need which."""

    def __init__(self, binaries: Mapping[Node, Binary]) -> None:
        self.binaries = dict(binaries)
        self._position = {node: position for position, node in enumerate(binaries)}
        by_filename = NodesByName()
        for node in binaries:
            by_filename.add(node.filename, node)

        self._needed: dict[Node, set[Node]] = {node: set() for node in binaries}
        self._requesters: Counter[Node] = Counter()
        for node, binary in binaries.items():
            for need in binary.needs:
                self._needed[node].update(by_filename[paths.basename(need.name)])
            self._needed[node].discard(node)
            self._requesters.update(self._needed[node])
        self._unneeded = {node for node in binaries if not self._requesters[node]}

    def needed_by_none(self) -> list[Node]:
        """Those that no other one needs; or, where they all need each other, the first."""
        if not self._unneeded:
            return [next(iter(self.binaries))]
        return sorted(self._unneeded, key=self._position.__getitem__)

    def remove(self, nodes: Iterable[Node]) -> None:
        """Strike off the files of a load."""
        for node in filter(self.binaries.__contains__, nodes):
            del self.binaries[node]
            self._unneeded.discard(node)
            for needed in self._needed[node]:
                self._requesters[needed] -= 1
                if not self._requesters[needed] and needed in self.binaries:
                    self._unneeded.add(needed)

"""The trie in which a Mach-O slice lists its exports."""

from collections.abc import Collection, Iterator

from wheelfix.binary.macho.binds import number_at, string_at
from wheelfix.binary.reading import decode, encode
from wheelfix.errors import MalformedBinaryError

_MAX_NAME = 1 << 16


class ExportTrie(Collection[str]):
    """The exported names. Looking one up reads only the nodes on its way."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._nodes: dict[int, tuple[bool, list[tuple[bytes, int]]]] = {}

    def __contains__(self, name: object) -> bool:
        if not self._data or not isinstance(name, str):
            return False
        rest, offset = encode(name), 0
        visited = set()
        while rest or not self._node(offset)[0]:
            if offset in visited:
                raise MalformedBinaryError("its export trie is not a tree")
            visited.add(offset)
            # Apple's linker writes an empty label for a name that is the start of other names.
            for label, child in self._node(offset)[1]:
                if rest.startswith(label):
                    rest, offset = rest[len(label) :], child
                    break
            else:
                return False
        return True

    def __iter__(self) -> Iterator[str]:
        pending = [(b"", 0)] if self._data else []
        visited = set()
        while pending:
            prefix, offset = pending.pop()
            if offset in visited or len(prefix) > _MAX_NAME:
                raise MalformedBinaryError("its export trie is not a tree")
            visited.add(offset)
            is_export, edges = self._node(offset)
            if is_export:
                yield decode(prefix)
            for label, child in edges:
                pending.append((prefix + label, child))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _node(self, offset: int) -> tuple[bool, list[tuple[bytes, int]]]:
        """Whether a name ends at this node, and the label and offset of each child."""
        if offset not in self._nodes:
            export_size, at = number_at(self._data, offset)
            at += export_size + 1
            if at > len(self._data):
                raise MalformedBinaryError("its export trie points outside itself")
            edges = []
            for _ in range(self._data[at - 1]):
                label, at = string_at(self._data, at)
                child, at = number_at(self._data, at)
                edges.append((label, child))
            self._nodes[offset] = export_size > 0, edges
        return self._nodes[offset]

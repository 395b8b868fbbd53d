"""Copying many names out of a PE file at once, to be decoded later."""

from bisect import bisect_left
from collections.abc import Iterable

from wheelfix.binary.pe.file import PeFile
from wheelfix.binary.reading import decode
from wheelfix.errors import MalformedBinaryError

# Names may share their ends, but only a damaged file gets this many times its bytes out of that.
_MAX_SHARING = 8


class Names:
    """The strings at some addresses. Linkers keep them together, so a section needs one read."""

    def __init__(self, pe: PeFile, addresses: Iterable[int]) -> None:
        self._pieces: list[tuple[list[int], bytes]] = []
        self._size = 0
        pending = sorted(set(addresses))
        while pending:
            count = bisect_left(pending, pe.section_at(pending[0]).stop)
            together, pending = pending[:count], pending[count:]
            first, last = together[0], together[-1]
            data = pe.read(first, last - first) + pe.string(last) + b"\0"
            self._pieces.append((together, data))
            self._size += len(data)
            if self._size > pe.size:
                raise MalformedBinaryError("its sections overlap")

    def by_address(self) -> dict[int, str]:
        """Each of the strings."""
        names = {}
        allowance = _MAX_SHARING * self._size
        for addresses, data in self._pieces:
            for address in addresses:
                start = address - addresses[0]
                name = data[start : data.index(0, start)]
                allowance -= len(name)
                if allowance < 0:
                    raise MalformedBinaryError("its names overlap")
                names[address] = decode(name)
        return names

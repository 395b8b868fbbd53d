"""The symbols that a binary takes from others and offers to them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple


class Import(NamedTuple):
    """A symbol that a binary takes from another."""

    name: str
    library: str = ""  # the need that it is expected from, where the binary says
    version: str = ""
    is_weak: bool = False  # it may stay undefined


class SymbolTable(ABC):
    """One binary's symbols, which are parsed when first asked for.

    A table holds its own copy of the bytes that it needs, and so outlives its file. Its methods
    raise `MalformedBinaryError` if those are damaged.
    """

    @property
    @abstractmethod
    def imports(self) -> Sequence[Import]:
        """What it must be given. Weak and delay-loaded imports are left out."""

    @property
    @abstractmethod
    def exports(self) -> Collection[str]:
        """The names that it defines for others, or passes on from another library."""

    @property
    def reexported(self) -> Sequence[str]:
        """The needs whose exports count as its own."""
        return ()

    @property
    def forwarders(self) -> Mapping[str, Import]:
        """The exports that come from another library, which is loaded only if they are imported."""
        return {}

    def versions_of(self, name: str) -> Collection[str]:
        """The versions at which it exports a name; none where any version will do."""
        return ()

    def lacks_version(self, version: str) -> bool:
        """Whether it gives its symbols versions, and this is none of them."""
        return False

    def provides(self, symbol: Import) -> bool:
        """Whether a loader that finds this table would bind the import to it."""
        return symbol.name in self.exports

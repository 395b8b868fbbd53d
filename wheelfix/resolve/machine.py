"""The machine that a package is installed on: its loader's search, and the files found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from wheelfix.binary.model import Binary
from wheelfix.platforms.host import Host, HostPlace
from wheelfix.resolve.tree import Node


class SystemFile(NamedTuple):
    """The file with which this machine serves a need."""

    node: Node
    variable: str = ""  # the environment variable that it is found through


@dataclass(frozen=True)
class ThisMachine:
    """A `Host`, with the means to look at its files."""

    host: Host
    file_at: Callable[[str], Node | None]

    @cached_property
    def interpreter(self) -> list[Node]:
        """The program and the libraries that Python starts with, if those are known."""
        return list(filter(None, map(self.file_at, self.host.environment.mapped)))

    def loaded_as(self, name: str, requester: Binary) -> SystemFile | None:
        """The library of the interpreter that answers to a name."""
        for node in self.interpreter:
            if name in node.sonames and node.can_serve(requester):
                return SystemFile(node)
        return None

    def first_of(self, places: Iterable[HostPlace], requester: Binary) -> SystemFile | None:
        """The library in the first of the places that has one for the requester."""
        for place in places:
            if (node := self.file_at(place.path)) and node.can_serve(requester):
                return SystemFile(node, place.variable)
        return None

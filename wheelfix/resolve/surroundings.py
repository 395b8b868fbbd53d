"""What is known to lie around a package: its siblings, and the machine that it is installed on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from wheelfix.binary.model import Binary
from wheelfix.platforms.host import Host, HostPlace
from wheelfix.resolve.tree import Node

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


class SystemFile(NamedTuple):
    """The file with which this machine serves a dependency."""

    node: Node
    variable: str = ""  # the environment variable that it is found through


@dataclass(frozen=True)
class ThisMachine:
    """A `Host`, with the means to look at its files."""

    host: Host
    file_at: Callable[[str], Node | None]

    @cached_property
    def python_libraries(self) -> list[Node]:
        """The program and the libraries that Python starts with, if those are known."""
        return list(filter(None, map(self.file_at, self.host.interpreter.mapped)))

    def loaded_as(self, name: str, requester: Binary) -> SystemFile | None:
        """The library of the interpreter that answers to a name."""
        for node in self.python_libraries:
            if name in node.sonames and node.can_serve(requester):
                return SystemFile(node)
        return None

    def first_of(self, places: Iterable[HostPlace], requester: Binary) -> SystemFile | None:
        """The library in the first of the places that has one for the requester."""
        for place in places:
            if (node := self.file_at(place.path)) and node.can_serve(requester):
                return SystemFile(node, place.variable)
        return None


def _nothing(filename: str) -> Sequence[Node]:
    return ()


def _not_installed(project: str) -> str:
    return ""


def _may_have(module: str) -> bool:
    return True


def _not_required(project: str) -> Mapping[str, "SpecifierSet"]:
    return {}


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """The siblings that were seen, and for an installed distribution its machine."""

    nodes: Sequence[Node] = ()  # files outside the package that are named like a dependency
    folders: frozenset[str] = frozenset()  # the siblings' folders, whose content is known
    lookup: Callable[[str], Sequence[Node]] = _nothing  # the siblings' files of any other name
    filenames: Callable[[], set[str]] = set  # of all the siblings' libraries
    never_assumed: frozenset[str] = frozenset()  # file names that are not to be guessed at
    # The rest is known only of an installed distribution.
    is_installed: bool = False
    machine: ThisMachine | None = None  # if it can run the package
    versions: Callable[[str], str] = _not_installed  # of any project, and empty if it is absent
    # The versions of a project that each installed distribution allows.
    declared_versions: Callable[[str], Mapping[str, "SpecifierSet"]] = _not_required
    has_module: Callable[[str], bool] = _may_have  # whether a top-level name can be imported
    site_in_prefix: str = ""  # the real path from the prefix to site-packages
    existing_rpaths: frozenset[str] = frozenset()  # absolute ones that lead somewhere
    elsewhere: Mapping[str, str] = field(default_factory=dict)  # by name, in other site-packages

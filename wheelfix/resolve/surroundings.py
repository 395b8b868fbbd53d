"""What is known to lie around a package."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from wheelfix.resolve.machine import ThisMachine
from wheelfix.resolve.tree import Node


def _nothing(filename: str) -> Sequence[Node]:
    return ()


def _not_installed(project: str) -> str:
    return ""


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """The siblings that were seen, and for an installed distribution its machine."""

    nodes: Sequence[Node] = ()  # files outside the package that have a needed name
    folders: frozenset[str] = frozenset()  # the siblings' folders, whose content is known
    lookup: Callable[[str], Sequence[Node]] = _nothing  # the siblings' files of any other name
    never_assumed: frozenset[str] = frozenset()  # file names that are not to be guessed at
    # The rest is known only of an installed distribution.
    is_installed: bool = False
    machine: ThisMachine | None = None  # if it can run the package
    versions: Callable[[str], str] = _not_installed  # of any project, and empty if it is absent
    site_in_prefix: str = ""  # the real path from the prefix to site-packages
    existing_rpaths: frozenset[str] = frozenset()  # absolute ones that lead somewhere
    elsewhere: Mapping[str, str] = field(default_factory=dict)  # name: a place no route reaches

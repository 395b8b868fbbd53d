"""The result of loading one entry point: what each need binds to, and how."""

from enum import Enum
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Need
from wheelfix.loader.tree import Node


class State(Enum):
    FOUND = "found"
    SYSTEM = "system"
    EXCLUDED = "excluded"
    MISSING = "missing"


class Entry(NamedTuple):
    """A search entry in effect, which may be inherited from another file."""

    text: str
    owner: Node
    folder: str | None  # None where it depends on the machine or the working directory


class Attempt(NamedTuple):
    path: str
    entry: Entry | None
    failure: str
    is_known: bool  # the path is an install path or absolute, not text for the machine to expand

    @property
    def place(self) -> str:
        return paths.display(paths.normalise(self.path)) if self.is_known else self.path


class Binding(NamedTuple):
    requester: Node
    binary: Binary
    need: Need
    state: State
    target: Node | None = None
    entry: Entry | None = None
    reused: bool = False  # matched by name with a library already loaded
    attempts: tuple[Attempt, ...] = ()

    @property
    def is_fatal(self) -> bool:
        return self.state is State.MISSING and not self.need.weak


class Load(NamedTuple):
    """A fresh process that loads `root` and nothing else."""

    root: Node
    binary: Binary
    bindings: tuple[Binding, ...]

    @property
    def succeeds(self) -> bool:
        return not any(binding.is_fatal for binding in self.bindings)

    def nodes(self) -> list[Node]:
        targets = (binding.target for binding in self.bindings if binding.target)
        return list(dict.fromkeys([self.root, *targets]))

"""The result of loading one top-level binary: what each dependency binds to, and how."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency
from wheelfix.resolve.surroundings import SystemFile
from wheelfix.resolve.tree import Node


class State(Enum):
    """What became of a dependency."""

    FOUND = "found"
    SYSTEM = "system"
    EXCLUDED = "excluded"
    MISSING = "missing"


class Rpath(NamedTuple):
    """An rpath in effect, which may be inherited from another file."""

    text: str
    owner: Node | None  # None for the top-level binary, so that loads can share what inherits it
    folder: str | None  # None where it depends on the machine or the working directory
    is_certain: bool = True  # a DLL directory may only be taken to be added


class Attempt(NamedTuple):
    """A place where the loader looked in vain."""

    path: str
    rpath: Rpath | None
    failure: str
    is_known: bool  # the path is an install path or absolute, not text for the machine to expand

    @property
    def place(self) -> str:
        """The path as a report shows it."""
        if self.is_known:
            return paths.display(paths.normalise(self.path))
        return self.path


class Binding(NamedTuple):
    """One dependency of one binary, as one load settled it."""

    requester: Node
    binary: Binary
    dependency: Dependency
    state: State
    provider: Node | None = None
    rpath: Rpath | None = None  # the one that led to the provider
    reused: bool = False  # matched by name with a library already loaded
    differs_in_case: bool = False  # found only because case was ignored
    attempts: tuple[Attempt, ...] = ()
    system_file: SystemFile | None = None  # known only of an installed package

    @property
    def filename(self) -> str:
        """The name of the needed file, without any folder."""
        return paths.basename(self.dependency.name)

    @property
    def is_fatal(self) -> bool:
        """Whether it makes the load fail."""
        return self.state is State.MISSING and not self.dependency.weak


@dataclass(frozen=True, slots=True, eq=False)
class LoadStep:
    """The binding of one binary's dependencies. Loads in which that goes alike share one step."""

    node: Node
    binary: Binary
    bindings: tuple[Binding, ...]
    providers: tuple[Node, ...]
    succeeds: bool


@dataclass(frozen=True, eq=False)
class Load:
    """A fresh process that loads `root` and nothing else."""

    root: Node
    arch: str  # of the processor, which may be a variant of the binary's
    binary: Binary
    steps: tuple[LoadStep, ...]
    nodes: tuple[Node, ...]  # the files that it loads, in order, `root` first

    @property
    def bindings(self) -> Iterator[Binding]:
        """Every dependency of every binary, in the loader's order."""
        for step in self.steps:
            yield from step.bindings

    @cached_property
    def succeeds(self) -> bool:
        """Whether every library that it cannot do without is found."""
        return all(step.succeeds for step in self.steps)

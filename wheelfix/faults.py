"""What a rule finds wrong, and the change that repairs it.

Faults are what the whole program passes around. Only a report turns them into `Finding`s.
"""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from wheelfix.actions import Action
from wheelfix.binary.model import Binary, BinaryId, Dependency, Edit
from wheelfix.codes import Code


class Effect(Enum):
    """The answer to "does it load?". `wheelfix.severity` decides how much that matters."""

    FAILS = auto()  # the file does not load
    MAY_FAIL = auto()  # it fails on some machines, in some orders of import, or at a later call
    LOADS = auto()  # it loads, and something about it is unsafe or untidy
    BLOCKS_RUN = auto()  # wheelfix cannot do what it was asked to
    NONE = auto()  # nothing is wrong


class FileChange(NamedTuple):
    """A change to a file as a whole. A file that the package lacks is made."""

    name: str
    content: bytes | None = None  # None keeps it
    make_executable: bool = False


class Mitigation(NamedTuple):
    """Why a fault that would be an error is only a warning."""

    reason: str  # a sentence, to follow the fault's message
    assumption: str = ""  # with `{}` for the files, and empty where the reason is proof


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong. With neither `edit` nor `file_change`, no repair is planned."""

    code: Code
    effect: Effect
    file: str  # empty when it is about the whole package
    message: str
    advice: str = ""
    _: KW_ONLY
    subjects: Sequence[str] = ()  # the libraries, symbols or rpaths that it is about
    arch: str = ""  # which of the file's binaries it is about

    fix: tuple[str, ...] = ()  # what a repair changes, in words
    diff: str = ""
    edit: Edit | None = None
    compact_edit: Edit | None = None  # the same effect in fewer bytes, where room is tight
    file_change: FileChange | None = None
    assumption: str = ""  # what has to be true for the repair to do no harm

    is_external: bool = False  # --bundle would hand it to the bundler
    blames_no_library: bool = False  # it lacks symbols that none of its libraries resembles
    versions: tuple[str, ...] = ()  # the symbol versions that it lacks
    actions: tuple[Action, ...] = ()  # any one would cure it in an environment; the best is first

    # Only `severity.rate` sets these.
    mitigation: Mitigation | None = None
    hidden_by: str = ""  # a sentence on the handler that silently catches the failed import

    def __post_init__(self) -> None:
        object.__setattr__(self, "subjects", tuple(dict.fromkeys(self.subjects)))

    @property
    def binary_id(self) -> BinaryId:
        """The binary that `edit` is for."""
        return BinaryId(self.file, self.arch)

    def fixed_by(self, binary: Binary, edit: Edit, compact: Edit | None = None) -> "Fault":
        """The same fault with an edit, which describes itself unless the fault has a `fix`."""
        fix = self.fix or edit.describe()
        return replace(self, arch=binary.arch, fix=fix, edit=edit, compact_edit=compact)

    def compacted(self) -> "Fault":
        """The same fault, repaired by its compact edit if it has one."""
        if self.compact_edit is None:
            return self
        fix = self.compact_edit.describe()
        return replace(self, fix=fix, edit=self.compact_edit, compact_edit=None)

    def left_alone(self, reason: str) -> "Fault":
        """The same fault with no repair, and the reason as its advice."""
        return replace(
            self,
            advice=reason,
            fix=(),
            diff="",
            edit=None,
            compact_edit=None,
            file_change=None,
            assumption="",
        )


def effect_of_missing(dependencies: Iterable[Dependency]) -> Effect:
    """What it does to a file to miss these dependencies. It still loads without a weak one."""
    if all(dependency.weak for dependency in dependencies):
        return Effect.MAY_FAIL
    return Effect.FAILS

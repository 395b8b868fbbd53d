"""A finding, together with the change that mends it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from wheelfix.binary.model import Binary, BinaryId, Edit, Need
from wheelfix.findings import Finding, Severity


class Remedy(NamedTuple):
    """What the user can do."""

    advice: str
    command: tuple[str, ...] = ()


class FileChange(NamedTuple):
    """A change to a file as a whole. A file that the package lacks is made."""

    name: str
    content: bytes | None = None  # None keeps it
    make_executable: bool = False


@dataclass(frozen=True)
class Fault:
    """What a rule yields. With neither `edit` nor `file_change`, wheelfix cannot mend it."""

    finding: Finding
    arch: str = ""
    edit: Edit | None = None
    compact_edit: Edit | None = None  # the same effect in fewer bytes, where room is tight
    file_change: FileChange | None = None
    is_external: bool = False  # --bundle would hand it to the bundler
    is_open_ended: bool = False  # it lacks symbols that none of its libraries was meant to have
    command: tuple[str, ...] = ()  # the words that would settle it, in an environment

    @property
    def binary_id(self) -> BinaryId:
        """The binary that `edit` is for."""
        return BinaryId(self.finding.file, self.arch)

    def compacted(self) -> "Fault":
        """The same fault, mended by its compact edit if it has one."""
        if self.compact_edit is None:
            return self
        finding = replace(self.finding, fix=self.compact_edit.describe())
        return Fault(finding, self.arch, self.compact_edit)

    def left_alone(self, reason: str) -> "Fault":
        """The same fault with no repair, and the reason as its advice."""
        return Fault(replace(self.finding, fix=(), diff="", advice=reason))


def fixable(finding: Finding, binary: Binary, edit: Edit, compact: Edit | None = None) -> Fault:
    """A fault that an edit mends. The edit describes itself, unless the finding has done so."""
    return Fault(replace(finding, fix=finding.fix or edit.describe()), binary.arch, edit, compact)


def severity_of(needs: Iterable[Need]) -> Severity:
    """How bad it is to miss these needs. A file still loads without a weak one."""
    if all(need.weak for need in needs):
        return "warning"
    return "error"

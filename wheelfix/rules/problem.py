"""A finding, together with the edit that mends it."""

from dataclasses import replace
from typing import NamedTuple

from wheelfix.binary.model import Binary, Edit, Need
from wheelfix.findings import Finding, Severity


class Problem(NamedTuple):
    finding: Finding
    arch: str = ""
    edit: Edit | None = None
    compact: Edit | None = None  # the same effect in fewer bytes, for tight Mach-O headers
    is_external: bool = False  # --bundle would hand it to the bundler

    @property
    def target(self) -> tuple[str, str]:
        return self.finding.file, self.arch

    def compacted(self) -> "Problem":
        if self.compact is None:
            return self
        return Problem(replace(self.finding, fix=self.compact.describe()), self.arch, self.compact)


def severity_of(need: Need) -> Severity:
    """A file still loads without a weak need."""
    return "warning" if need.weak else "error"


def fixable(finding: Finding, binary: Binary, edit: Edit, compact: Edit | None = None) -> Problem:
    return Problem(replace(finding, fix=finding.fix or edit.describe()), binary.arch, edit, compact)

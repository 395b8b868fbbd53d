"""What a PE file adds to the shared model."""

from dataclasses import dataclass
from typing import ClassVar

from wheelfix.binary.model import Binary, Edit, Kind

NEVER_EDITED = "wheelfix does not edit Windows binaries"


@dataclass(frozen=True, slots=True, kw_only=True)
class PeBinary(Binary):
    """A DLL, an extension module or a program.

    It has no rpaths, and its soname is the name of its file: Windows knows a DLL only by that.
    """

    format: ClassVar[str] = "PE"

    dependent_load_flags: int = 0  # unless zero, the LOAD_LIBRARY_SEARCH_ flags for its needs

    @property
    def travels_as_data(self) -> bool:
        return self.kind is Kind.EXECUTABLE  # such as the launchers in pip and setuptools

    def edited(self, edit: Edit) -> "PeBinary":
        return self

    def why_not_editable(self, *, may_replace_signature: bool) -> str:
        return f"It was left alone: {NEVER_EDITED}."

    def overflow(self, edit: Edit) -> None:
        return None

    @property
    def has_broken_signature(self) -> bool:
        return False  # Windows loads a DLL whatever its signature says

"""What wheelfix has to say about one file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One fault or remark. docs/findings.md explains every code."""

    code: str
    severity: Severity
    file: str  # empty when it is about the whole package
    message: str  # the cause
    subjects: tuple[str, ...] = ()  # the libraries, symbols or rpaths that it is about
    fix: tuple[str, ...] = ()  # what a repair changes
    advice: str = ""  # what the user can do
    diff: str = ""  # the fix, where it is to Python source
    fixed: bool = False


def listing(items: Sequence[str]) -> str:
    """The items as a phrase: `a, b and c`."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"

"""What wheelfix has to say about one file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]
Acceptance = Literal["", "ignore", "baseline"]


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
    accepted: Acceptance = ""  # the option by which it does not fail the run


def listing(items: Sequence[str], most: int | None = None) -> str:
    """The items as a phrase: `a, b and c`. Beyond the first `most`, they are only counted."""
    if most is not None and len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def count(number: int, noun: str) -> str:
    """`1 file`, or `2 files`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"

"""What wheelfix has to say about one file. docs/findings.md explains every code."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from wheelfix.errors import RepairError, VerificationError

Severity = Literal["error", "warning", "note"]


class Code(Enum):
    UNREACHABLE_LIBRARY = "unreachable-library"
    MISNAMED_NEED = "misnamed-need"
    SIBLING_WITHOUT_ROUTE = "sibling-without-route"
    ASSUMED_SIBLING = "assumed-sibling"
    SIBLING_ELSEWHERE = "sibling-elsewhere"
    MISSING_LIBRARY = "missing-library"
    SYSTEM_PATH = "system-path"
    AMBIGUOUS_LIBRARY = "ambiguous-library"
    CROSS_SCHEME = "cross-scheme"
    ROUTE_CONFLICT = "route-conflict"
    CASE_MISMATCH = "case-mismatch"
    DUPLICATE_NEED = "duplicate-need"
    TWO_COPIES = "two-copies"
    LINKS_LIBPYTHON = "links-libpython"
    BUILD_PATH = "build-path"
    WORKING_DIRECTORY_PATH = "working-directory-path"
    DUPLICATE_PATH = "duplicate-path"
    FOREIGN_TOKEN = "foreign-token"
    REQUESTED_PATH = "requested-path"
    INVALID_SIGNATURE = "invalid-signature"
    NO_HEADER_ROOM = "no-header-room"
    SWALLOWED_LOAD_ERROR = "swallowed-load-error"
    MISSING_ARCHITECTURE = "missing-architecture"
    NOT_ANALYSED = "not-analysed"
    NOT_IN_RECORD = "not-in-record"
    RECORD_SIGNATURE = "record-signature"
    INTERRUPTED_REPAIR = "interrupted-repair"
    LOAD_FAILED = "load-failed"
    NOT_LOAD_TESTED = "not-load-tested"
    BUNDLED = "bundled"
    REPAIR_FAILED = "repair-failed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    code: str
    severity: Severity
    file: str  # empty when it is about the whole package
    message: str  # the cause
    fix: tuple[str, ...] = ()  # what a repair changes
    advice: str = ""  # what the user can do
    diff: str = ""  # the fix, where it is to Python source
    fixed: bool = False


def finding(severity: Severity, code: Code, file: str, message: str, advice: str = "") -> Finding:
    return Finding(code=code.value, severity=severity, file=file, message=message, advice=advice)


def error(code: Code, file: str, message: str, advice: str = "") -> Finding:
    return finding("error", code, file, message, advice)


def warning(code: Code, file: str, message: str, advice: str = "") -> Finding:
    return finding("warning", code, file, message, advice)


def note(code: Code, file: str, message: str, advice: str = "") -> Finding:
    return finding("note", code, file, message, advice)


def failure(problem: RepairError | OSError) -> Finding:
    if isinstance(problem, OSError):
        message = f"The result could not be written: {problem.strerror or problem}."
        return error(Code.REPAIR_FAILED, "", message, "Check the free space and the permissions.")
    if isinstance(problem, VerificationError):
        message = f"The result failed verification: {str(problem).removesuffix('.')}."
        return error(Code.REPAIR_FAILED, "", message, "Please report this, with the wheel.")
    return error(Code.REPAIR_FAILED, "", f"The repair failed: {problem}.", problem.tip)


def listing(items: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))

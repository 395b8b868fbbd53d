"""The cached bytecode of a source file. Once installed, it may belong to another user."""

import os
import re
from contextlib import suppress
from pathlib import Path

_UNCHECKED_HASH = b"\1\0\0\0"  # the flags of PEP 552, after the magic number


def bytecode_owner(name: str) -> str | None:
    """The source file of cached bytecode: `pkg/a.py` for `pkg/__pycache__/a.cpython-311.pyc`."""
    if match := re.fullmatch(r"(.*/)?__pycache__/([^/.]+)\.[^/]+\.pyc", name):
        return f"{match[1] or ''}{match[2]}.py"
    return None


def remove(source: Path) -> None:
    """Delete a source file's cached bytecode, as far as the permissions allow."""
    for path in _cached(source):
        with suppress(OSError):
            path.unlink()


def would_outlive(source: Path) -> Path | None:
    """Find bytecode that cannot be deleted, and that Python would run even if the source changed.

    Python normally notices that bytecode is stale. It never looks if the file was compiled with
    `--invalidation-mode unchecked-hash`.
    """
    for path in _cached(source):
        if os.access(path.parent, os.W_OK):
            continue
        with suppress(OSError):
            if path.read_bytes()[4:8] == _UNCHECKED_HASH:
                return path
    return None


def _cached(source: Path) -> list[Path]:
    found = []
    if source.suffix == ".py":
        with suppress(OSError):
            for path in (source.parent / "__pycache__").iterdir():
                if path.name.startswith(f"{source.stem}.") and path.suffix == ".pyc":
                    found.append(path)
    return found

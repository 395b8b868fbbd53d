"""What conda has installed."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class CondaPackage(NamedTuple):
    """A package that conda has installed."""

    prefix: Path
    name: str
    version: str
    channel: str  # a name or a URL, and empty if the record has none


def conda_package_of(file: Path) -> CondaPackage | None:
    """Return the conda package whose record lists a file, if there is one."""
    if not file.is_absolute():
        return None
    file = Path(os.path.realpath(file.parent), file.name)
    for prefix in file.parents:
        name = file.relative_to(prefix).as_posix()
        for path in _records_in(prefix):
            with suppress(OSError, ValueError, LookupError, TypeError):
                record = json.loads(path.read_bytes())
                if name in record["files"]:
                    channel = str(record.get("channel") or "")
                    channel = channel.removesuffix(f"/{record.get('subdir')}")
                    return CondaPackage(prefix, record["name"], record["version"], channel)
    return None


def is_listed(dist_info: Path, prefixes: Iterable[Path]) -> bool:
    """Say whether a record in one of these prefixes, even a damaged one, names the folder."""
    needle = f"/{dist_info.name}/".encode()
    for prefix in set(prefixes):
        if any(needle in path.read_bytes() for path in _records_in(prefix)):
            return True
    return False


def _records_in(prefix: Path) -> list[Path]:
    return sorted(prefix.glob("conda-meta/*.json"))

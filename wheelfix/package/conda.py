"""What conda has installed."""

import json
import os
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
        for path in sorted((prefix / "conda-meta").glob("*.json")):
            with suppress(OSError, ValueError, LookupError, TypeError):
                record = json.loads(path.read_bytes())
                if name in record["files"]:
                    channel = str(record.get("channel") or "")
                    channel = channel.removesuffix(f"/{record.get('subdir')}")
                    return CondaPackage(prefix, record["name"], record["version"], channel)
    return None

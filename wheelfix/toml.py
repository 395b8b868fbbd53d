"""Reading a TOML file on every supported Python."""

import sys
from pathlib import Path
from typing import Any


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a file, which may start with a byte order mark. The parser is imported on first use."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))

"""`[tool.wheelfix]` in pyproject.toml."""

import difflib
import os
from pathlib import Path
from typing import Any

from wheelfix.errors import UsageError
from wheelfix.report import output
from wheelfix.toml import read_toml

_LIST = "a list of strings"
_BOOLEAN = "true or false"
_STRING = "a string"
_NUMBER = "a number"

_KEYS = {
    "exclude": _LIST,
    "with": _LIST,
    "add-rpath": _LIST,
    "keep-rpath": _LIST,
    "ignore": _LIST,
    "baseline": _STRING,
    "strict": _BOOLEAN,
    "replace-signature": _BOOLEAN,
    "load-timeout": _NUMBER,
    "plat": _STRING,
    "only-plat": _BOOLEAN,
    "strip": _BOOLEAN,
    "require-archs": _STRING,
}
# These run code or copy the host's files, which a file in the working directory must not decide.
_FLAGS_ONLY = ("load-test", "test-command", "bundle", "bundler-arg")


def load(explicit: str | None) -> dict[str, Any]:
    """Read the table's settings, by the name of their field in `Options`."""
    path = Path(explicit or "pyproject.toml")
    if explicit is None and not path.is_file():
        return {}
    table = _read_table(path)
    if table is None:
        if explicit is not None:
            output.emit_warning(f"{path} has no [tool.wheelfix] table, so it sets nothing")
        return {}
    for key, value in table.items():
        if key not in _KEYS:
            raise UsageError(f"{path}: [tool.wheelfix] has the unknown key {key!r}", _tip(key))
        if _kind(value) != _KEYS[key]:
            raise UsageError(f"{path}: {key!r} in [tool.wheelfix] must be {_KEYS[key]}")
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    if "with" in settings:
        settings["siblings"] = [path.parent / os.path.expanduser(p) for p in settings.pop("with")]
    if "baseline" in settings:
        settings["baseline"] = path.parent / os.path.expanduser(settings["baseline"])
    return settings


def _read_table(path: Path) -> dict[str, Any] | None:
    try:
        tool = read_toml(path).get("tool", {})
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}") from None
    if not isinstance(tool, dict) or "wheelfix" not in tool:
        return None
    table = tool["wheelfix"]
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.wheelfix must be a table")
    return table


def _kind(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return _LIST
    return {bool: _BOOLEAN, str: _STRING, int: _NUMBER, float: _NUMBER}.get(type(value), "")


def _tip(key: str) -> str:
    if key in _FLAGS_ONLY:
        return f"--{key} can be given only on the command line."
    for close in difflib.get_close_matches(key, _KEYS, n=1):
        return f"Did you mean {close!r}?"
    return f"The keys are {', '.join(_KEYS)}."

"""Installing the pip hook into an environment. docs/reference/environments.md lists its files."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from wheelfix.errors import UsageError
from wheelfix.package import atomic
from wheelfix.package.interpreter import Interpreter, inspect
from wheelfix.shell import command_line

DEFAULT_NAMES = ("executorch",)
SETTINGS_VERSION = 1

_MODULE = "_wheelfix_hook"
_SETTINGS = f"{_MODULE}.json"
# Every Python process runs this line, so it decides without importing anything.
_PTH_LINE = (
    'import sys; "install" in getattr(sys, "argv", ()) '
    'and "pip" in str(getattr(sys, "orig_argv", "pip")) '
    f'and __import__("{_MODULE}").start()\n'
)
# PEP 829 plans to ignore that line from this version on. Its .start files work from 3.15, but they
# make every process import pkgutil, so they wait until they are needed.
_NEEDS_START_FILE = (3, 18)


def run(action: str, names: Sequence[str], python: str | None) -> list[str]:
    """Do it, and return the lines to show."""
    if names and action != "install":
        raise UsageError(f"hook {action} takes no names")
    interpreter = inspect(python)
    if action == "install":
        _install(interpreter, names or DEFAULT_NAMES)
    elif action == "uninstall":
        _uninstall(interpreter.purelib)
    return _status(interpreter)


def _install(interpreter: Interpreter, names: Sequence[str]) -> None:
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII):
            raise UsageError(f"{name!r} is not the name of a distribution")
    if interpreter.is_externally_managed:
        raise UsageError(
            f"{interpreter.prefix} is externally managed",
            "Activate a virtual environment, or name one with --python.",
        )
    site = interpreter.purelib
    watched = {*_read_settings(site).get("names", ()), *map(canonicalize_name, names)}
    settings = {"version": SETTINGS_VERSION, "names": sorted(watched), "python": sys.executable}
    atomic.write(site / _SETTINGS, json.dumps(settings, indent=2).encode())
    atomic.write(site / f"{_MODULE}.py", Path(__file__).with_name("startup.py").read_bytes())
    # The triggers go last, so that they never name a module that is not there.
    atomic.write(site / f"{_MODULE}.pth", _PTH_LINE.encode())
    if interpreter.version >= _NEEDS_START_FILE:
        atomic.write(site / f"{_MODULE}.start", f"{_MODULE}:start\n".encode())


def _uninstall(site: Path) -> None:
    for suffix in ("start", "pth", "py", "json"):
        (site / f"{_MODULE}.{suffix}").unlink(missing_ok=True)
    for bytecode in site.glob(f"__pycache__/{_MODULE}.*.pyc"):
        bytecode.unlink()


def _status(interpreter: Interpreter) -> list[str]:
    site = interpreter.purelib
    if not (site / f"{_MODULE}.pth").exists():
        return [f"The hook is not installed in {interpreter.prefix}."]
    settings = _read_settings(site)
    if not settings or not Path(settings["python"]).exists():
        advice = "Run `wheelfix hook install` again."
        return [f"The hook in {interpreter.prefix} is inactive. {advice}"]
    status = f"The hook is installed in {interpreter.prefix} for: {', '.join(settings['names'])}."
    if interpreter.site_of("pip"):
        return [status]
    repair = ["wheelfix", "repair", "--installed", *settings["names"]]
    return [
        status,
        "That environment has no pip, and uv will never run the hook. After each install, run:",
        f"  {command_line([*repair, '--python', str(interpreter.python)])}",
    ]


def _read_settings(site: Path) -> dict[str, Any]:
    path = site / _SETTINGS
    if not path.exists():
        return {}
    try:
        settings: dict[str, Any] = json.loads(path.read_bytes())
        texts = [settings["python"], *settings["names"]]
        is_sound = settings["version"] == SETTINGS_VERSION and set(map(type, texts)) == {str}
    except (ValueError, LookupError, TypeError):
        is_sound = False
    if not is_sound:
        raise UsageError(
            f"{path} is damaged, or was written by a newer wheelfix",
            "Run `wheelfix hook uninstall`, and install the hook again.",
        )
    return settings

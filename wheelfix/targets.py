"""From what the user typed to wheels and siblings, and whether the options go together."""

import glob
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from wheelfix.errors import UsageError
from wheelfix.options import Options, StrPath
from wheelfix.survey import Sibling


def validate(options: Options) -> None:
    for name in ("exclude", "siblings", "add_rpath", "keep_rpath"):
        if isinstance(getattr(options, name), str | os.PathLike):
            raise UsageError(f"{name} takes a list, not a single value")
    for request in options.add_rpath:
        pattern, _, entry = request.partition("=")
        if not pattern or not entry.startswith(("$", "@", "/")) or ":" in entry:
            raise UsageError(
                f"--add-rpath {request} is not GLOB=ENTRY with one absolute or $ORIGIN entry",
                "Quote it, so that the shell leaves $ORIGIN alone: 'pkg/*.so=$ORIGIN/lib'.",
            )
    if options.installed and (options.wheel_dir is not None or options.bundle):
        raise UsageError("--wheel-dir and --bundle work on wheels, not with --installed")
    if options.dry_run and (options.load_test or options.test_command):
        raise UsageError("--dry-run makes nothing to load-test", "Use -w with a scratch folder.")
    if options.jobs is not None and options.jobs < 1:
        raise UsageError("--jobs must be at least 1")
    if not 0 < options.load_timeout < 1e6:
        raise UsageError("--load-timeout must be a positive number of seconds")


def wheels(arguments: Iterable[StrPath]) -> list[Path]:
    """A folder means its wheels. Globs are expanded here, since cmd.exe does not."""
    found: dict[str, Path] = {}
    for argument in map(Path, arguments):
        matches = [argument]
        if not os.path.exists(argument):
            matches = sorted(map(Path, glob.glob(str(argument)))) or matches
        for match in matches:
            inside = sorted(match.glob("*.whl")) if os.path.isdir(match) else []
            for path in inside or [match]:
                found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def check_distinct_names(paths: Iterable[Path]) -> None:
    for name, count in Counter(path.name for path in paths).items():
        if count > 1:
            raise UsageError(f"{count} wheels are named {name}, and --wheel-dir can hold only one")


def given_siblings(options: Options) -> list[Sibling]:
    """A folder without wheels is a site-packages."""
    found = wheels(options.siblings)
    for path in found:
        if not os.path.exists(path):
            raise UsageError(f"--with {path}: there is no such wheel or folder")
        if (path / "pyvenv.cfg").exists():
            raise UsageError(
                f"--with {path} is a virtual environment", "Name its site-packages folder instead."
            )
    return [Sibling(path) for path in found]

"""Checking and indexing all that a run was given, before any package is touched."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelfix.errors import InputError, UsageError
from wheelfix.options import Options, StrPath
from wheelfix.package.base import File
from wheelfix.package.metadata import Metadata, parse_filename
from wheelfix.package.site import Site
from wheelfix.package.wheel import Wheel
from wheelfix.platforms import tokens
from wheelfix.platforms.tags import can_be_siblings
from wheelfix.run.gate import Gate
from wheelfix.run.siblings import Sibling, SiteSibling, WheelSibling

if TYPE_CHECKING:
    from wheelfix.package.environment import Environment
    from wheelfix.run.machine import MachineFiles

_LIST_OPTIONS = ("exclude", "siblings", "add_rpath", "keep_rpath", "ignore")


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Everything that the jobs of a run share."""

    options: Options
    gate: Gate
    write: bool
    targets: Sequence[str]  # the paths of wheels, or the names of distributions
    is_audit: bool = False  # the targets are all that is installed, and were not named
    siblings: Sequence[Sibling]
    environment: "Environment | None"  # only where it is installed or tested in
    sites: Sequence[SiteSibling] = ()  # the environment's, for installed targets
    machine_files: "MachineFiles | None" = None  # likewise


def fix_inputs(targets: Iterable[StrPath], options: Options, *, write: bool) -> Inputs:
    """Raises `UsageError` for whatever would otherwise stop the run half way."""
    _validate(options)
    if not write:
        options = replace(options, bundle=False)
    gate = Gate(options)
    given = _given_siblings(options)
    environment = None
    if options.installed or options.load_test or options.test_command:
        from wheelfix.package.environment import inspect

        environment = inspect(options.python)

    if options.installed:
        from wheelfix.run.machine import MachineFiles

        assert environment is not None
        names = list(dict.fromkeys(os.fspath(target) for target in targets))
        if write and not names:
            raise UsageError(
                "name the distributions to repair", "check --installed lists the broken."
            )
        return Inputs(
            options=options,
            gate=gate,
            write=write,
            targets=names or environment.distributions(),
            is_audit=not names,
            siblings=list(map(_required_sibling, given)),
            environment=environment,
            sites=list(map(SiteSibling, environment.sites)),
            machine_files=MachineFiles(environment),
        )

    wheels = _find_wheels(targets)
    if not wheels:
        raise UsageError("no wheel was given", "For an installed package, pass --installed NAME.")
    if write and options.wheel_dir is not None:
        _check_distinct_names(wheels)
    return Inputs(
        options=options,
        gate=gate,
        write=write,
        targets=list(map(str, wheels)),
        siblings=list(_siblings_of(wheels, given)),
        environment=environment,
    )


def _validate(options: Options) -> None:
    for name in _LIST_OPTIONS:
        if isinstance(getattr(options, name), str | os.PathLike):
            raise UsageError(f"{name} takes a list, not a single value")
    for request in options.add_rpath:
        tokens.check_request(request)
    if options.installed and (options.wheel_dir is not None or options.bundle):
        raise UsageError("--wheel-dir and --bundle work on wheels, not with --installed")
    if options.dry_run and (options.load_test or options.test_command):
        raise UsageError("--dry-run makes nothing to load-test", "Use -w with a scratch folder.")
    if options.jobs is not None and options.jobs < 1:
        raise UsageError("--jobs must be at least 1")
    if not 0 < options.load_timeout < 1e6:
        raise UsageError("--load-timeout must be a positive number of seconds")


def _find_wheels(arguments: Iterable[StrPath]) -> list[Path]:
    """A folder means its wheels. Globs are expanded here, since cmd.exe does not."""
    found: dict[str, Path] = {}
    for argument in map(Path, arguments):
        matches = [argument]
        if not os.path.exists(argument):
            matches = sorted(map(Path, glob.glob(str(argument)))) or matches
        for match in matches:
            for path in _wheels_in(match) or [match]:
                found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def _wheels_in(folder: Path) -> list[Path]:
    if not os.path.isdir(folder):
        return []
    return sorted(folder.glob("*.whl"))


def _check_distinct_names(wheels: Iterable[Path]) -> None:
    for name, count in Counter(path.name for path in wheels).items():
        if count > 1:
            raise UsageError(f"{count} wheels are named {name}, and --wheel-dir can hold only one")


def _given_siblings(options: Options) -> list[Path]:
    """The wheels and folders of `--with`. A folder without wheels is a site-packages."""
    found = _find_wheels(options.siblings)
    for path in found:
        if not os.path.exists(path):
            raise UsageError(f"--with {path}: there is no such wheel or folder")
        if (path / "pyvenv.cfg").exists():
            raise UsageError(
                f"--with {path} is a virtual environment", "Name its site-packages folder instead."
            )
    return found


def _siblings_of(wheels: Sequence[Path], given: Sequence[Path]) -> Iterator[Sibling]:
    """Those of `--with` and of the wheels themselves that could lie beside any of the wheels."""
    packages = list(filter(None, map(_identity, wheels)))

    def is_of_use(path: Path) -> bool:
        identity = _identity(path)
        return identity is None or any(can_be_siblings(each, identity) for each in packages)

    yield from map(_required_sibling, filter(is_of_use, given))
    for path in filter(is_of_use, wheels):
        with suppress(InputError, OSError):  # it gets a report of its own
            yield WheelSibling(path)


def _identity(wheel: Path) -> Metadata | None:
    try:
        return parse_filename(wheel.name)
    except InputError:
        return None


def _required_sibling(path: Path) -> Sibling:
    try:
        if path.is_dir():
            return SiteSibling(Site(path))
        sibling = WheelSibling(path)
        _check_headers(path, sibling.libraries)
    except (InputError, OSError) as error:
        raise UsageError(f"the sibling {path} cannot be read: {error}") from None
    return sibling


def _check_headers(path: Path, libraries: Iterable[File]) -> None:
    """Read the start of each, as a job will. Damage found then would look like a wheel's fault."""
    with closing(Wheel(path)) as wheel:
        for file in libraries:
            wheel.open(file).read(0, 1)

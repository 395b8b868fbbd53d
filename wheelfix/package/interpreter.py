"""Another Python environment: where its packages are, found without running any of them."""

import codecs
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelfix.errors import UsageError
from wheelfix.options import StrPath
from wheelfix.package.site import Site

# This runs under -S, because `site` would execute the packages' .pth files. That also switches off
# the detection of virtual environments before Python 3.14, so it is done here.
_PROBE = """
try:  # before any import can add to it
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        mapped = [line[line.index("/") : -1] for line in maps if " r-xp " in line and "/" in line]
except OSError:
    mapped = []
import importlib.machinery, json, os, re, site, sys
prefixes, user_site = [sys.base_prefix], True
folder = os.path.dirname(sys.executable)
for config in (os.path.join(each, "pyvenv.cfg") for each in (folder, os.path.dirname(folder))):
    if os.path.isfile(config):
        sys.prefix = sys.exec_prefix = os.path.dirname(folder)
        with open(config, "rb") as file:
            user_site = re.search(rb"(?i)include-system-site-packages\\s*=\\s*true", file.read())
        prefixes = [sys.prefix] + (prefixes if user_site else [])
        break
import sysconfig
user = [site.getusersitepackages()] if user_site else []
own, base = site.getsitepackages(prefixes[:1]), site.getsitepackages(prefixes[1:])
is_venv = sys.prefix != sys.base_prefix
marker = os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
program = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
in_prefix = os.path.join(sys.base_prefix, "python.exe")
if os.path.isfile(in_prefix) and not (os.path.isfile(program) and os.path.getsize(program)):
    program = in_prefix  # the Microsoft Store's Python is started through an empty alias
print(json.dumps({
    "prefix": sys.prefix,
    "program": program,
    "mapped": mapped,
    "suffixes": importlib.machinery.EXTENSION_SUFFIXES,
    "sites": [  # Windows also lists each prefix itself
        each for each in (own + user + base if is_venv else user + own) if each not in prefixes
    ],
    "purelib": sysconfig.get_path("purelib"),
    "virtual": is_venv,
    "managed": not is_venv and os.path.exists(marker),
    "version": sys.version_info[:2],
    "implementation": sys.implementation.name,
    "abiflags": getattr(sys, "abiflags", ""),
    "platform": "macosx_11_0_" + os.uname().machine if sys.platform == "darwin"
        else re.sub("[-.]", "_", sysconfig.get_platform()),
}))
"""


@dataclass(frozen=True, kw_only=True)
class Interpreter:
    """An interpreter, and the folders that it imports from."""

    python: Path
    prefix: Path
    program: Path  # the binary that really runs
    mapped: tuple[str, ...]  # the binaries that it starts with, where the system tells
    extension_suffixes: tuple[str, ...]
    folders: tuple[Path, ...]  # in the order that Python imports from them
    sites: tuple[Site, ...]  # its site-packages, and whichever other folders hold distributions
    given: tuple[Path, ...]  # the folders of --path
    outside: tuple[Path, ...]  # those of --path and PYTHONPATH that it would otherwise not have
    site_packages: tuple[Path, ...]
    purelib: Path
    is_virtual: bool
    is_externally_managed: bool
    version: tuple[int, int]
    implementation: str
    abiflags: str
    platform: str
    is_here: bool = True  # False where its packages are checked for another machine

    @property
    def cpython_abi(self) -> str | None:
        """The ABI tag, such as `cp313t`, or None for another implementation."""
        if self.implementation != "cpython":
            return None
        return f"cp{self.version[0]}{self.version[1]}{self.abiflags}"

    @property
    def latest_patch(self) -> str:
        """A full version to evaluate markers with, such as `3.12.99`."""
        return "{}.{}.99".format(*self.version)

    @property
    def place(self) -> str:
        """Where its packages are, as a report names the environment."""
        return ", ".join(map(str, self.given or [self.prefix]))

    def site_of(self, project: str) -> Site | None:
        """Return the first site that has a project."""
        return next((site for site in self.sites if project in site.dist_infos), None)


def inspect(
    python: StrPath | None, path: Sequence[StrPath] = (), *, use_pythonpath: bool = True
) -> Interpreter:
    """Ask an interpreter about itself. With None, that of the active environment.

    The folders of `path` come first, as if they led PYTHONPATH.
    """
    for folder in path:
        if not os.path.isdir(folder):
            raise UsageError(f"--path {os.fspath(folder)}: there is no such folder")
        if os.path.exists(Path(folder, "pyvenv.cfg")):
            raise UsageError(
                f"--path {os.fspath(folder)} is a virtual environment", "Pass it as --python."
            )
    executable = _interpreter(python)
    try:
        result = subprocess.run(
            [executable, "-I", "-S", "-c", _PROBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=60,
        )
        facts = json.loads(result.stdout)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise UsageError(
            f"{executable} is not a working Python 3 interpreter: {_reason_for(error)}",
            "Pass --python with an interpreter, or the folder of an environment.",
        ) from None

    given = _existing(path)
    first = list(given)
    if use_pythonpath and (variable := os.environ.get("PYTHONPATH")):
        first += _existing(entry or "." for entry in variable.split(os.pathsep))
    site_packages = _existing(facts["sites"])
    own = []
    for site in site_packages:
        own.append(site)
        for pth_file in sorted(site.glob("*.pth")):
            own += folders_in_pth_file(pth_file)
    folders = tuple(dict.fromkeys([*first, *own]))
    sites = []
    for site in folders:
        if site in site_packages or any(site.glob("*.dist-info")):
            sites.append(Site(site))
    return Interpreter(
        python=executable,
        prefix=Path(facts["prefix"]).resolve(),
        program=Path(facts["program"]),
        mapped=tuple(dict.fromkeys(facts["mapped"])),
        extension_suffixes=tuple(facts["suffixes"]),
        folders=folders,
        sites=tuple(sites),
        given=tuple(given),
        outside=tuple(folder for folder in first if folder not in own),
        site_packages=tuple(site_packages),
        purelib=Path(facts["purelib"]),
        is_virtual=facts["virtual"],
        is_externally_managed=facts["managed"],
        version=tuple(facts["version"]),
        implementation=facts["implementation"],
        abiflags=facts["abiflags"],
        platform=facts["platform"],
    )


def default_for_reading() -> str | None:
    """Return the environment for a command that changes nothing, where `inspect` takes another.

    Such a command looks where `python` would, and takes a project's .venv before conda's base, as
    uv does. A command that writes is not led to a Python that merely happens to be on PATH.
    """
    if os.environ.get("VIRTUAL_ENV"):
        return None
    has_project_venv = Path(".venv/pyvenv.cfg").is_file()
    if os.environ.get("CONDA_PREFIX"):
        is_base = os.environ.get("CONDA_DEFAULT_ENV") in ("base", "root")
        return ".venv" if is_base and has_project_venv else None
    if has_project_venv:
        return None
    for folder in filter(None, os.get_exec_path()):
        # `python` may be Python 2.
        if found := shutil.which("python3", path=folder) or shutil.which("python", path=folder):
            return None if Path(found).parent == Path(sys.executable).parent else found
    return None


def _interpreter(python: StrPath | None) -> Path:
    project_venv = ".venv" if Path(".venv/pyvenv.cfg").is_file() else None
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    chosen = Path(python or active or project_venv or sys.executable)
    if chosen.is_dir():
        inside = [chosen / name for name in ("bin/python", "Scripts/python.exe", "python.exe")]
        chosen = next((path for path in inside if path.exists()), inside[0])
    # Not resolved: a virtual environment's interpreter is a link out of it.
    return Path(os.path.abspath(shutil.which(str(chosen)) or chosen))


def folders_in_pth_file(path: Path) -> list[Path]:
    """Return the folders that a .pth file adds to `sys.path`."""
    try:
        lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    except OSError:
        return []  # as Python does
    entries = filter(None, map(bytes.strip, lines))
    return _existing(path.parent / os.fsdecode(entry) for entry in entries)


def _existing(folders: Iterable[StrPath]) -> list[Path]:
    return [Path(folder).resolve() for folder in folders if os.path.isdir(folder)]


def _reason_for(error: Exception) -> str:
    """Say why an interpreter gave no facts, in the system's words or its own if there are any."""
    match error:
        case OSError(strerror=str(reason)):
            return reason
        case subprocess.CalledProcessError(stderr=bytes(output)) if output.strip():
            return output.strip().splitlines()[-1].decode(errors="replace")
    return "it gave no answer"

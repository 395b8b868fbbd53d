"""Another Python environment: where its packages are, found without running any of them."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelfix.errors import InputError, UsageError
from wheelfix.findings import listing
from wheelfix.options import StrPath
from wheelfix.package import dist_info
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
print(json.dumps({
    "prefix": sys.prefix,
    "program": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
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
class Environment:
    """An interpreter, and the folders that it imports from."""

    python: Path
    prefix: Path
    program: Path  # the binary that really runs
    mapped: tuple[str, ...]  # the binaries that it starts with, where the system tells
    extension_suffixes: tuple[str, ...]
    sites: tuple[Site, ...]  # in the order that Python imports from them
    purelib: Path
    is_virtual: bool
    is_externally_managed: bool
    version: tuple[int, int]
    implementation: str
    abiflags: str
    platform: str

    @property
    def cpython_abi(self) -> str | None:
        """The ABI tag, such as `cp313t`, or None for another implementation."""
        if self.implementation != "cpython":
            return None
        return f"cp{self.version[0]}{self.version[1]}{self.abiflags}"

    def distributions(self) -> list[str]:
        """The name of each project that has a .dist-info folder."""
        names: list[str] = []
        for site in self.sites:
            names += site.dist_infos
        return list(dict.fromkeys(names))

    def find(self, name: str) -> Sequence[Path]:
        """The .dist-info folders of the project, in the site that Python would import it from."""
        project = canonicalize_name(name)
        by_site = [site.dist_infos[project] for site in self.sites if project in site.dist_infos]
        for folders in by_site:
            if folders is by_site[-1] or not all(map(dist_info.is_abandoned, folders)):
                return folders
        eggs = (path for site in self.sites for path in site.path.glob("*.egg-*"))
        if any(canonicalize_name(path.stem.partition("-")[0]) == project for path in eggs):
            raise InputError(
                "it is a legacy or editable install, with no RECORD of its files",
                "Install it from a wheel.",
            )
        tip = "Pass --python PATH for another environment."
        if owners := self.importable_as(name):
            tip = f"That is an import name of {listing(owners)}, which is the name to give."
        raise InputError(f"it is not installed in {self.prefix}", tip)

    def importable_as(self, top_level: str) -> list[str]:
        """The projects that have a package or a module of this name."""
        owners = []
        for site in self.sites:
            owners += site.importable_as(top_level)
        return list(dict.fromkeys(owners))


def inspect(python: StrPath | None) -> Environment:
    """Ask an interpreter about itself. With None, that of the active environment."""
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
    except (OSError, ValueError, subprocess.SubprocessError):
        raise UsageError(
            f"{executable} is not a working Python 3 interpreter",
            "Pass --python with an interpreter, or the folder of an environment.",
        ) from None
    sites = [Path(site).resolve() for site in facts["sites"] if os.path.isdir(site)]
    sites += [added for site in sites for added in _added_by_pth_files(site)]
    return Environment(
        python=executable,
        prefix=Path(facts["prefix"]).resolve(),
        program=Path(facts["program"]),
        mapped=tuple(dict.fromkeys(facts["mapped"])),
        extension_suffixes=tuple(facts["suffixes"]),
        sites=tuple(map(Site, dict.fromkeys(sites))),
        purelib=Path(facts["purelib"]),
        is_virtual=facts["virtual"],
        is_externally_managed=facts["managed"],
        version=tuple(facts["version"]),
        implementation=facts["implementation"],
        abiflags=facts["abiflags"],
        platform=facts["platform"],
    )


def _interpreter(python: StrPath | None) -> Path:
    project_venv = ".venv" if Path(".venv/pyvenv.cfg").is_file() else None
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    chosen = Path(python or active or project_venv or sys.executable)
    if chosen.is_dir():
        inside = [chosen / name for name in ("bin/python", "Scripts/python.exe", "python.exe")]
        chosen = next((path for path in inside if path.exists()), inside[0])
    # Not resolved: a virtual environment's interpreter is a link out of it.
    return Path(os.path.abspath(shutil.which(str(chosen)) or chosen))


def _added_by_pth_files(site: Path) -> list[Path]:
    """Other site-packages that this one is layered over."""
    added = []
    for path in sorted(site.glob("*.pth")):
        try:
            lines = path.read_bytes().splitlines()
        except OSError:
            continue  # as Python does
        for line in filter(None, map(bytes.strip, lines)):
            folder = site / os.fsdecode(line)
            if os.path.isdir(folder) and any(folder.glob("*.dist-info")):
                added.append(folder.resolve())
    return added

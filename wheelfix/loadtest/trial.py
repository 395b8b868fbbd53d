"""A throwaway environment: a package, laid out beside links to another environment's packages."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from wheelfix import paths
from wheelfix.blob import save
from wheelfix.errors import RepairError
from wheelfix.package.base import Package
from wheelfix.package.environment import Environment
from wheelfix.package.site import Site


class TrialEnvironment:
    """A new virtual environment at `prefix`, with the interpreter of another."""

    def __init__(self, prefix: Path, environment: Environment) -> None:
        created = subprocess.run(
            [environment.python, "-I", "-S", "-m", "venv", "--without-pip", prefix],
            capture_output=True,
            check=False,
        )
        if created.returncode:
            raise RepairError(f"{environment.python} cannot make a virtual environment to test in")
        self.prefix = prefix
        if sys.platform == "win32":
            self.python = prefix / "Scripts" / "python.exe"
            self.site = prefix / "Lib" / "site-packages"
        else:
            self.python = prefix / "bin" / "python"
            self.site = next(prefix.glob("lib/*/site-packages"))
        self._original_python = environment.python
        self._projects: list[str] = []

    def variables(self) -> dict[str, str]:
        """The environment variables of a process in it. None of them helps the loader."""
        variables = {}
        for name, value in os.environ.items():
            if not name.startswith(("LD_", "DYLD_")):
                variables[name] = value
        programs = [self.python.parent, self._original_python.parent, *os.get_exec_path()]
        return variables | {
            "PATH": os.pathsep.join(map(str, programs)),
            "VIRTUAL_ENV": str(self.prefix),
            # For tools such as pytest, whose scripts start the environment's own interpreter.
            "PYTHONPATH": str(self.site),
            "PYTHONSAFEPATH": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def location(self, install_path: str) -> Path:
        """Where a file with this install path lies."""
        below_site = paths.in_site(install_path)
        if below_site:
            return self.site / below_site
        if paths.folder_of(install_path) == paths.SCHEME_ROOTS["scripts"]:
            return self.python.with_name(paths.basename(install_path))
        return self.prefix / install_path

    def unpack(self, package: Package) -> None:
        """Unpack everything before linking anything, so that no write goes through a link."""
        self._projects.append(package.metadata.name)
        for file in package.files:
            target = self.location(file.path)
            # A link here is the environment's own, such as bin/python.
            if os.path.lexists(target) or not target.resolve().is_relative_to(self.prefix):
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            save(package.open(file), target)
            target.chmod(0o755 if file.executable or file.scheme == "scripts" else 0o644)

    def link(self, sites: Sequence[Site]) -> None:
        """Link in the packages of these sites, but for the projects that were unpacked."""
        for site in sites:
            replaced: set[str] = set()
            for project in self._projects:
                replaced |= site.files_of(project)
            mixed = paths.with_ancestors(map(paths.folder_of, replaced))
            _link_into(self.site, site.path, "", replaced, mixed)
            for name in set(site.libraries_outside()) - replaced:
                link = self.location(site.install_path(name))
                if not os.path.lexists(link):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    _link(link, site.path / name)


def _link_into(
    target: Path, original: Path, folder: str, replaced: Collection[str], mixed: Collection[str]
) -> None:
    """Link all that `original` has and `target` lacks, except the files of replaced projects."""
    for child in original.iterdir():
        name, link = paths.join(folder, child.name), target / child.name
        if name in replaced or child.name == "__pycache__" or link.is_symlink():
            continue
        if child.is_dir() and (link.is_dir() or name in mixed):
            link.mkdir(exist_ok=True)
            _link_into(link, child, name, replaced, mixed)
            if not any(link.iterdir()):
                link.rmdir()
        elif not link.exists():
            _link(link, child)


def _link(link: Path, original: Path) -> None:
    if sys.platform != "win32":
        link.symlink_to(original.absolute())
    # On Windows a symbolic link takes a privilege, and a hard one to a DLL in use stays for good.
    elif original.is_dir():
        shutil.copytree(original, link)
    else:
        shutil.copy2(original, link)

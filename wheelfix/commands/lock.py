"""The uv or Poetry project that an environment belongs to.

`uv run` and `poetry install` put back what the lock file says, so only a change to that lasts.
"""

import base64
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelfix.commands.model import NoSafeCommand, public_url
from wheelfix.environment.distribution import Distribution
from wheelfix.environment.installed import Environment
from wheelfix.toml import read_toml

_DEFAULT_INDEX = "https://pypi.org/simple"


@dataclass(frozen=True)
class Lock:
    """A lock file."""

    tool: str  # uv or poetry
    folder: Path
    project: str  # the name in pyproject.toml
    indexes: dict[tuple[str, str], str]  # of each locked project and version; empty for the default

    @property
    def path(self) -> Path:
        """Where the file is."""
        return self.folder / f"{self.tool}.lock"

    def has(self, project: str) -> bool:
        """Say whether any version of a project is locked."""
        return any(name == project for name, _ in self.indexes)

    def index_options(self, distribution: Distribution) -> list[str]:
        """Return the options that lead pip or uv to the index that a release was locked from."""
        index = self.indexes.get((distribution.name, distribution.version))
        if not index:
            return []
        if "://" in index:
            return ["--index-url", public_url(index, distribution.name)]
        folder = self.folder / index
        if (folder / distribution.name).is_dir():
            return ["--index-url", folder.as_uri()]
        return ["--no-index", "--find-links", str(folder)]


def lock_of(installed: Environment) -> Lock | None:
    """Return the lock file that governs an environment, if one does."""
    candidates = list(_candidates(installed))
    # A project that has moved from one tool to the other may still have both files.
    used = [each.installer for each in installed.distributions.values()] if candidates else []
    for tool, folder in sorted(candidates, key=lambda each: -used.count(each[0])):
        try:
            return _read(tool, folder)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            message = f"{folder / tool}.lock or its pyproject.toml cannot be read. Mend that first."
            raise NoSafeCommand(message) from None
    return None


def _candidates(installed: Environment) -> Iterator[tuple[str, Path]]:
    """Yield each tool and project folder for which that tool would use this environment."""
    prefix = installed.interpreter.prefix
    for folder in dict.fromkeys([prefix.parent, Path.cwd(), *Path.cwd().parents]):
        if not os.path.isfile(folder / "pyproject.toml"):
            continue
        uv_environment = folder / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
        if os.path.isfile(folder / "uv.lock") and uv_environment.resolve() == prefix:
            yield "uv", folder
        if os.path.isfile(folder / "poetry.lock") and _is_poetrys(installed, folder):
            yield "poetry", folder


def _is_poetrys(installed: Environment, folder: Path) -> bool:
    prefix = installed.interpreter.prefix
    # In its cache, Poetry names an environment after a hash of the project's folder.
    digest = hashlib.sha256(os.fsencode(os.path.normcase(folder))).digest()
    is_cached = f"-{base64.urlsafe_b64encode(digest).decode()[:8]}-py" in prefix.name
    if is_cached or (folder / ".venv").resolve() == prefix:
        return True
    if active_environment() != prefix:
        return False
    return any(each.installer == "poetry" for each in installed.distributions.values())


def active_environment() -> Path | None:
    """Return the activated environment, which Poetry uses in place of the project's own."""
    active = os.environ.get("VIRTUAL_ENV")
    if not active and os.environ.get("CONDA_DEFAULT_ENV") != "base":
        active = os.environ.get("CONDA_PREFIX")
    return Path(active).resolve() if active else None


def _read(tool: str, folder: Path) -> Lock:
    settings = read_toml(folder / "pyproject.toml")
    project = settings.get("project") or settings.get("tool", {}).get("poetry", {})
    indexes: dict[tuple[str, str], str] = {}
    for package in read_toml(folder / f"{tool}.lock").get("package", ()):
        source = package.get("source", {})
        index = source["url"] if source.get("type") == "legacy" else source.get("registry", "")
        release = canonicalize_name(package["name"]), package.get("version", "")
        indexes[release] = "" if index.rstrip("/") == _DEFAULT_INDEX else index
    return Lock(tool, folder, canonicalize_name(project.get("name", "")), indexes)

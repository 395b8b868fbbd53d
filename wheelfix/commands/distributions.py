"""The installed distributions: where each came from, and what it requires of the others."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from wheelfix.commands.model import NoSafeCommand, public_url
from wheelfix.errors import InputError
from wheelfix.package import dist_info
from wheelfix.package.interpreter import Interpreter
from wheelfix.package.metadata import Metadata, allows, version_in
from wheelfix.package.record import Row


class Distribution:
    """One installed project."""

    def __init__(self, name: str, dist_infos: list[Path]) -> None:
        self.name = name
        self.dist_info = dist_infos[-1]
        with suppress(InputError, OSError):
            self.dist_info = dist_info.live_one(dist_infos)
        self.site = self.dist_info.parent
        self.version = version_in(self.dist_info.name)
        self.label = self.version.partition("+")[2]  # such as `cpu`

    @property
    def pin(self) -> SpecifierSet:
        """The specifier for its version. One that is not valid cannot be asked for."""
        try:
            return SpecifierSet(f"=={self.version}")
        except InvalidSpecifier:
            return SpecifierSet()

    @cached_property
    def metadata(self) -> Metadata:
        """Its METADATA."""
        return Metadata(self.name, frozenset(), self._read("METADATA"))

    @cached_property
    def installer(self) -> str:
        """The tool that installed it, such as `pip`, `uv` or `poetry`."""
        return self._read("INSTALLER").decode(errors="replace").strip().lower().partition(" ")[0]

    @cached_property
    def files(self) -> dict[str, Row]:
        """Its own files by name, or none if RECORD is damaged."""
        try:
            return {row.name: row for row in dist_info.payload(self.dist_info)}
        except (InputError, OSError):
            return {}

    @property
    def is_direct(self) -> bool:
        """Whether it came from a file, a folder or a repository, and not from an index."""
        # conda's packages keep the record of the machine that built them.
        return (self.dist_info / "direct_url.json").exists() and self.installer != "conda"

    def direct_url(self) -> str:
        """Return where it came from, as an installer takes it after `name @`. See PEP 610."""
        if dist_info.is_editable(self.dist_info):
            raise NoSafeCommand(f"{self.name} is an editable install. Build it again.")
        try:
            origin = json.loads(self._read("direct_url.json"))
            url = origin["url"]
            if vcs := origin.get("vcs_info"):
                url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
            url = public_url(url, self.name)
            path = url2pathname(urlsplit(url).path)
            if url.startswith("file:") and not Path(path).exists():
                raise NoSafeCommand(
                    f"{self.name} came from {path}, which is gone, and a package of that name on "
                    "an index may be somebody else's."
                )
            if subdirectory := origin.get("subdirectory"):
                url += f"#subdirectory={quote(subdirectory)}"
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OSError):
            message = f"{self.name} did not come from an index, and its direct_url.json is damaged."
            raise NoSafeCommand(message) from None
        return url

    def _read(self, name: str) -> bytes:
        try:
            return dist_info.read(self.dist_info, name)
        except OSError:
            return b""


class Distributions:
    """All that one interpreter imports. This reads requirements, and resolves none."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.by_name: dict[str, Distribution] = {}
        for site in interpreter.sites:
            for name, folders in site.dist_infos.items():
                if name not in self.by_name:
                    self.by_name[name] = Distribution(name, folders)

    @cached_property
    def requirements(self) -> dict[str, list[Requirement]]:
        """What each requires. To require `a[fast]` is also to require what that extra does."""
        python = self.interpreter.latest_patch
        found = {}
        for name, distribution in self.by_name.items():
            found[name] = list(distribution.metadata.requirements_in_force(python))
            for each in found[name]:
                if other := self.by_name.get(project_of(each)):
                    for extra in sorted(each.extras):
                        added = other.metadata.requirements_in_force(python, extra)
                        known = [*found[name], *other.metadata.requirements_in_force(python)]
                        found[name] += [new for new in added if new not in known]
        return found

    def in_site(self, site: Path) -> list[Distribution]:
        """List those that are installed in one folder."""
        return [each for each in self.by_name.values() if each.site == site]

    def required_of(self, project: str) -> Iterator[tuple[str, SpecifierSet]]:
        """Yield each other distribution that requires a project, and the versions it allows."""
        for name, requirements in self.requirements.items():
            for each in requirements:
                if project_of(each) == project != name:
                    yield name, each.specifier

    def reached_from(self, projects: Iterable[str], avoiding: Collection[str] = ()) -> set[str]:
        """Return the installed ones among some projects and all that they require, in turn."""
        reached: set[str] = set()
        pending = list(projects)
        while pending:
            name = pending.pop()
            if name in self.by_name and name not in reached and name not in avoiding:
                reached.add(name)
                pending += map(project_of, self.requirements[name])
        return reached

    def is_met(self, requirement: Requirement) -> bool:
        """Say whether an installer would be content with what is installed."""
        installed = self.by_name.get(project_of(requirement))
        if installed is None or requirement.url:
            return False
        return allows(requirement.specifier, installed.version)


def project_of(requirement: Requirement) -> str:
    """Return the normalised name of the project that a requirement is for."""
    return canonicalize_name(requirement.name)

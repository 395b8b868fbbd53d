"""Which distribution of an environment has a file, a name or a need."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelfix import binary, paths
from wheelfix.blob import FileBlob, contains
from wheelfix.errors import InputError, MalformedBinaryError
from wheelfix.package import dist_info
from wheelfix.package.environment import Environment
from wheelfix.package.metadata import Metadata
from wheelfix.package.site import Site


class Entry(NamedTuple):
    """A file of a distribution."""

    project: str
    name: str  # as RECORD lists it
    location: Path


class Catalogue:
    """The distributions of one environment. Each answer is a list of projects."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._sites: dict[str, Site] = {}
        for site in reversed(environment.sites):
            self._sites.update(dict.fromkeys(site.dist_infos, site))

    def version_of(self, project: str) -> str:
        """The version that is installed."""
        return self._sites[project].version_of(project)

    def name_of(self, location: Path) -> str | None:
        """What a RECORD would call a path, if it lies in the environment."""
        real = Path(os.path.realpath(location.parent), location.name)  # uv may link the file itself
        holding = [site for site in self._environment.sites if real.is_relative_to(site.path)]
        if not holding and real.is_relative_to(self._environment.prefix):
            holding = list(self._environment.sites)
        if not holding:
            return None
        return Path(os.path.relpath(real, holding[0].path)).as_posix()

    def named(self, word: str) -> list[str]:
        """The project of this name."""
        project = canonicalize_name(word)
        return [project] if project in self._sites else []

    def importing(self, module: str) -> list[str]:
        """Those with the longest part of a dotted name, led by that with its `__init__.py`."""
        parts = module.split(".")
        while parts:
            stem = "/".join(parts)
            if owners := self._environment.importable_as(stem):
                init = f"{stem}/__init__.py"
                return sorted(owners, key=lambda project: init not in self._files(project))
            parts.pop()
        return []

    def with_module(self, stem: str) -> list[str]:
        """Those with an extension module of this name, in whichever package."""
        return _projects(each for each in self.libraries if f"/{stem}." in f"/{each.name}")

    def owning(self, name: str) -> list[str]:
        """Those that list a file below site-packages, or have files in a folder."""
        owners = []
        for site in self._environment.sites:
            owners += site.owners_of(name)
        return owners or self._environment.importable_as(name.rstrip("/"))

    def needing(self, filenames: Collection[str]) -> list[str]:
        """Those that have a library of one of these names, or one that needs it."""
        keys = set(map(paths.name_key, filenames))
        return _projects(each for each in self.libraries if not keys.isdisjoint(_names_in(each)))

    def holding(self, phrase: str) -> list[str]:
        """Those with native code whose libraries hold a phrase, or else whose Python does."""
        needle = phrase.encode(errors="replace")
        scripts = (each for each in self._entries(self.native) if each.name.endswith(".py"))
        for entries in (self.libraries, scripts):
            if projects := _projects(each for each in entries if holds(each.location, needle)):
                return projects
        return []

    def required_by(self, projects: Iterable[str]) -> list[str]:
        """All that these require, however indirectly, and that is installed."""
        found = list(projects)
        for project in found:
            document = dist_info.read(self._dist_info(project), "METADATA")
            required = Metadata(project, frozenset(), document).always_requires
            found += sorted(set(required).intersection(self._sites).difference(found))
        return found

    def location_of(self, project: str, name: str) -> Path:
        """Where one of a project's files lies."""
        return self._sites[project].path / name

    def is_native(self, project: str) -> bool:
        """Whether it has a library, or is for one platform."""
        names = self._files(project)
        if not names:
            return dist_info.may_have_native_code(self._dist_info(project))
        if any(map(paths.looks_like_library, names)):
            return True
        return b"-any" not in dist_info.read(self._dist_info(project), "WHEEL")

    @cached_property
    def native(self) -> list[str]:
        """Every project that may have native code."""
        return list(filter(self.is_native, sorted(self._sites)))

    @cached_property
    def libraries(self) -> list[Entry]:
        """Every file that is named like a library."""
        found = []
        for project in sorted(self._sites):
            for name in sorted(filter(paths.looks_like_library, self._files(project))):
                found.append(Entry(project, name, self.location_of(project, name)))
        return found

    def _entries(self, projects: Iterable[str]) -> Iterator[Entry]:
        for project in projects:
            for name in self._files(project):
                yield Entry(project, name, self.location_of(project, name))

    def _dist_info(self, project: str) -> Path:
        return self._sites[project].dist_infos[project][-1]

    def _files(self, project: str) -> Collection[str]:
        with suppress(InputError, OSError):  # it is reported if it is checked
            return self._sites[project].files_of(project)
        return ()


def holds(location: Path, needle: bytes) -> bool:
    """Whether a file has these bytes. One that has gone has not."""
    with suppress(OSError):
        return contains(FileBlob(location), needle)
    return False


def _names_in(library: Entry) -> Iterator[str]:
    filename = paths.basename(library.name)
    yield paths.name_key(filename)
    with suppress(OSError, MalformedBinaryError):
        content = FileBlob(library.location)
        file_format = binary.format_of(content)
        binaries = file_format.read(content, filename) if file_format else ()
        for each in binaries:
            yield from (paths.name_key(paths.basename(need.name)) for need in each.needs)


def _projects(entries: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(entry.project for entry in entries))

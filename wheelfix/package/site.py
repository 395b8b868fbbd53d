"""A site-packages folder: its projects and their files."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wheelfix import paths
from wheelfix.errors import InputError
from wheelfix.package.dist_info import read, rows_of
from wheelfix.package.metadata import project_of

_BELOW_A_WINDOWS_PREFIX = re.compile(r"Lib|Python\d+(-\w+)?")  # the second is for --user
_LIBRARY_OUTSIDE = re.compile(rb"^\"?\.\.[/\\].*\.(so|dylib|dll)\b", re.MULTILINE | re.IGNORECASE)


def install_path(site: Path, name: str) -> str:
    """The install path of a file that a RECORD in this site-packages lists."""
    path = posixpath.normpath(posixpath.join(paths.SITE, name))
    if paths.in_site(path) or not _BELOW_A_WINDOWS_PREFIX.fullmatch(site.parent.name):
        return path
    return posixpath.normpath(posixpath.join("Lib/site-packages", name))


class Site:
    """A site-packages folder, whose .dist-info folders are listed once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.dist_infos: dict[str, list[Path]] = {}  # by project
        self._files: dict[str, frozenset[str]] = {}
        for folder in sorted(path.glob("*.dist-info")):
            if os.path.isdir(folder):
                self.dist_infos.setdefault(project_of(folder.name), []).append(folder)

    def files_of(self, project: str) -> frozenset[str]:
        """The files of whichever version of a project was installed here when first asked."""
        if project not in self._files:
            names: set[str] = set()
            for dist_info in self.dist_infos.get(project, ()):
                names.update(rows_of(dist_info))
            self._files[project] = frozenset(names)
        return self._files[project]

    def owners_of(self, name: str) -> list[str]:
        """The projects that list a file."""
        mentioning = self._mentioning(paths.basename(name))
        return [project for project in mentioning if name in self.files_of(project)]

    def importable_as(self, top_level: str) -> list[str]:
        """The projects that have a package or a module of this name."""
        owners = []
        for project in self._mentioning(top_level):
            names = self.files_of(project)
            if any(name.startswith((f"{top_level}/", f"{top_level}.")) for name in names):
                owners.append(project)
        return owners

    def version_of(self, project: str) -> str:
        """The version that the name of its newest .dist-info folder gives."""
        return self.dist_infos[project][-1].stem.rpartition("-")[2]

    def _mentioning(self, word: str) -> Iterator[str]:
        """The projects with a sound RECORD that has the word. Few RECORDs need be parsed."""
        for project, folders in self.dist_infos.items():
            with suppress(InputError, OSError):  # that project gets a report of its own
                if any(os.fsencode(word) in read(folder, "RECORD") for folder in folders):
                    self.files_of(project)
                    yield project

    def install_path(self, name: str) -> str:
        """The install path of a file that one of its RECORDs lists."""
        return install_path(self.path, name)

    def libraries_outside(self) -> Iterator[str]:
        """The names of the libraries that its projects have installed elsewhere in the prefix."""
        for folders in self.dist_infos.values():
            with suppress(InputError, OSError):  # that project gets a report of its own
                if _LIBRARY_OUTSIDE.search(read(folders[-1], "RECORD")):
                    yield from filter(self._is_library_outside, rows_of(folders[-1]))

    def _is_library_outside(self, name: str) -> bool:
        path = self.install_path(name)
        if paths.in_site(path) or path.startswith(("/", "../")):
            return False
        return paths.looks_like_library(path) and os.path.isfile(self.path / name)

    def walk(self) -> Iterator[str]:
        """The name of everything in or below the folder, but for bytecode."""
        # Whole packages are sometimes linked into a site-packages, so follow links at the top.
        for top in sorted(os.listdir(self.path)):
            yield top
            for folder, subfolders, filenames in os.walk(self.path / top):
                subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
                prefix = Path(folder).relative_to(self.path).as_posix()
                for filename in sorted(filenames):
                    yield f"{prefix}/{filename}"

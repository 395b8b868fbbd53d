"""A site-packages folder: its projects and their files."""

import os
from collections.abc import Iterator
from pathlib import Path

from wheelfix.package.dist_info import rows_of
from wheelfix.package.metadata import project_of


class Site:
    """A site-packages folder, whose .dist-info folders are listed once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.dist_infos: dict[str, list[Path]] = {}  # by project
        for folder in sorted(path.glob("*.dist-info")):
            if os.path.isdir(folder):
                self.dist_infos.setdefault(project_of(folder.name), []).append(folder)

    def files_of(self, project: str) -> set[str]:
        """The files of whichever version of a project is installed here."""
        names: set[str] = set()
        for dist_info in self.dist_infos.get(project, ()):
            names.update(rows_of(dist_info))
        return names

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

"""Where this Mac keeps the libraries that are not Apple's."""

import os
from collections.abc import Iterator, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, Need
from wheelfix.findings import Finding
from wheelfix.platforms.host import Host, HostPlace, from_variable
from wheelfix.platforms.macos.dyld import Dyld

# By the stem of a library, its formula in Homebrew.
_FORMULAS = {"omp": "libomp", "odbc": "unixodbc", "pq": "libpq", "sndfile": "libsndfile"}


class MacHost(Host):
    """The search of dyld beyond the rpaths of a package."""

    _dyld = Dyld()

    def before_rpaths(self, need: Need, binary: Binary) -> Iterator[HostPlace]:
        return from_variable("DYLD_LIBRARY_PATH", paths.basename(need.name))

    def after_rpaths(self, need: Need, binary: Binary, in_python: bool) -> Iterator[HostPlace]:
        if in_python and (name := self._dyld.searched_name(need)):
            home = str(self.environment.program.parent)
            for rpath in self._interpreter.rpaths:
                if folder := self._dyld.expand(rpath, home, home):
                    yield HostPlace(os.path.normpath(f"{folder}/{name}"))
        yield from from_variable("DYLD_FALLBACK_LIBRARY_PATH", paths.basename(need.name))

    def is_a_file(self, need: Need, binary: Binary) -> bool:
        return False  # Apple's are in the shared cache

    def judge(self, flaw: Finding, binary: Binary) -> Finding | None:
        return flaw

    def install_command(self, filenames: Sequence[str]) -> tuple[str, ...]:
        stems = map(paths.library_stem, filenames)
        formulas = dict.fromkeys(_FORMULAS[stem] for stem in stems if stem in _FORMULAS)
        return ("brew", "install", *formulas) if formulas else ()

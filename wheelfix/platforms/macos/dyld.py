"""How dyld finds libraries, in a package and on this Mac."""

import os
import re
from collections.abc import Collection, Iterator, Sequence

from wheelfix import paths
from wheelfix.actions import Action, SetVariable, SystemInstall
from wheelfix.binary.macho.model import MachOBinary
from wheelfix.binary.model import Binary, Dependency, Machine
from wheelfix.platforms.host import Host, HostPlace, from_variable, system_packages
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.macos import libraries
from wheelfix.platforms.rpaths import LOADER_PATH, Token

_EXECUTABLE_PATH = Token("@executable_path", re.compile(r"@executable_path(?=/|$)"))
_RPATH = "@rpath/"
_FALLBACK_VARIABLE = "DYLD_FALLBACK_LIBRARY_PATH"
_FALLBACK_FOLDERS = ("~/lib", "/usr/local/lib", "/lib", "/usr/lib")  # where that is not set


class Dyld(Loader):
    """The loader of macOS."""

    name = "dyld"
    ignores_case = True
    is_depth_first = True
    remembers_system_libraries = False

    def expand(self, text: str, folder: str, program_folder: str | None = None) -> str | None:
        if text.startswith("/"):
            return text
        if program_folder is not None and self.depends_on_machine(text):
            return _EXECUTABLE_PATH.expand(text, program_folder)
        return LOADER_PATH.expand(text, folder)

    def depends_on_machine(self, text: str) -> bool:
        return _EXECUTABLE_PATH.rest_of(text) is not None

    def depends_on_working_directory(self, rpath: str) -> bool:
        return self.expand(rpath, ".", ".") is None

    def searched_name(self, dependency: Dependency) -> str | None:
        if dependency.name.startswith(_RPATH):
            return re.sub(r"(/\.)+/", "/", dependency.name).removeprefix(_RPATH)
        return None

    def skips(self, machines: Collection[Machine]) -> bool:
        return True

    def answers_to(self, soname: str, dependency: Dependency | None) -> list[str]:
        # Other names that start with @ are expanded before they are compared.
        if soname.startswith("@") and not soname.startswith(_RPATH):
            return []
        return [soname]

    def is_system(self, dependency: Dependency, binary: Binary, tried: Sequence[str] = ()) -> bool:
        candidates = map(paths.normalise, [dependency.name, *tried])
        if not self.searched_name(dependency):
            return any(map(libraries.is_in_shared_cache, candidates))
        # Any name could be tried below a folder of Apple's, so only a known one is believed.
        return any(map(libraries.is_known_to_be_in_shared_cache, candidates))

    def is_sealed(self, path: str) -> bool:
        return libraries.is_sealed(path)

    def falls_back_to_system(self, dependency: Dependency, binary: Binary) -> bool:
        assert isinstance(binary, MachOBinary)
        is_old = binary.sdk < (14, 0)  # here, unlike in its other checks, SDK 0 counts as old
        return is_old and libraries.stand_in(paths.basename(dependency.name)) is not None


class MacHost(Host):
    """The search of dyld beyond the rpaths of a package."""

    _dyld = Dyld()

    def before_rpaths(self, dependency: Dependency, binary: Binary) -> Iterator[HostPlace]:
        return from_variable("DYLD_LIBRARY_PATH", paths.basename(dependency.name))

    def after_rpaths(
        self, dependency: Dependency, binary: Binary, in_python: bool
    ) -> Iterator[HostPlace]:
        if in_python and (name := self._dyld.searched_name(dependency)):
            program_folder = str(self.interpreter.program.parent)
            for rpath in self._program.rpaths:
                if folder := self._dyld.expand(rpath, program_folder, program_folder):
                    yield HostPlace(os.path.normpath(f"{folder}/{name}"))
        yield from from_variable(_FALLBACK_VARIABLE, paths.basename(dependency.name))

    def is_a_file(self, dependency: Dependency, binary: Binary) -> bool:
        return False  # Apple's are in the shared cache

    def system_install(self, filenames: Sequence[str]) -> SystemInstall | None:
        stems = set(map(paths.library_stem, filenames))
        formulas = set()
        for library, formula in system_packages("brew").items():
            if paths.library_stem(library) in stems:
                formulas.add((formula,))
        return SystemInstall("brew", tuple(sorted(formulas))) if formulas else None

    def for_find_library(self, stem: str) -> Action | None:
        install = self.system_install([f"lib{stem}.dylib"])
        usual_prefix = "/opt/homebrew" if self._program.arch == "arm64" else "/usr/local"
        folder = os.path.join(os.environ.get("HOMEBREW_PREFIX", usual_prefix), "lib")
        searched = list(filter(None, os.environ.get(_FALLBACK_VARIABLE, "").split(":")))
        searched = searched or list(map(os.path.expanduser, _FALLBACK_FOLDERS))
        if folder in searched:
            return install
        # On Apple silicon, Homebrew's folder is none of those that Python searches.
        variable = SetVariable(_FALLBACK_VARIABLE, ":".join([*searched, folder]))
        if os.path.exists(os.path.join(folder, f"lib{stem}.dylib")):
            return variable
        return install._replace(then=variable) if install else None

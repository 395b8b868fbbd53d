"""How dyld finds libraries."""

import re
from collections.abc import Collection, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, Machine, Need
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.macos import libraries
from wheelfix.platforms.tokens import LOADER_PATH, Token

_EXECUTABLE_PATH = Token("@executable_path", re.compile(r"@executable_path(?=/|$)"))
_RPATH = "@rpath/"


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

    def voids_search_path(self, rpath: str) -> bool:
        return False

    def usable_rpaths(self, binary: Binary) -> Sequence[str]:
        return binary.rpaths

    def shares_rpaths(self, binary: Binary) -> bool:
        return True

    def searched_name(self, need: Need) -> str | None:
        if need.name.startswith(_RPATH):
            return need.name.removeprefix(_RPATH)
        return None

    def path_of(
        self, need: Need, binary: Binary, folder: str, program_folder: str | None
    ) -> str | None:
        return self.expand(need.name, folder, program_folder)

    def skips(self, machines: Collection[Machine]) -> bool:
        return True

    def answers_to(self, soname: str, need: Need | None) -> list[str]:
        # Other names that start with @ are expanded before they are compared.
        if soname.startswith("@") and not soname.startswith(_RPATH):
            return []
        return [soname]

    def is_built_in(self, need: Need) -> bool:
        return False

    def is_system(self, need: Need, tried: Sequence[str] = ()) -> bool:
        if libraries.is_in_shared_cache(need.name):
            return True
        stand_in = libraries.stand_in(paths.basename(need.name))
        return any(paths.normalise(path) == stand_in for path in tried)

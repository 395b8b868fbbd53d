"""How dyld finds libraries."""

import re
from collections.abc import Collection, Sequence

from wheelfix import paths
from wheelfix.binary.macho.model import MachOBinary
from wheelfix.binary.model import Binary, Machine, Need
from wheelfix.binary.symbols import Import, SymbolTable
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
            return re.sub(r"(/\.)+/", "/", need.name).removeprefix(_RPATH)
        return None

    def path_of(
        self, need: Need, binary: Binary, folder: str, program_folder: str | None
    ) -> str | None:
        return self.expand(need.name, folder, program_folder)

    def tuned_builds(self, path: str) -> list[str]:
        return []  # they are slices of the same file

    def skips(self, machines: Collection[Machine]) -> bool:
        return True

    def answers_to(self, soname: str, need: Need | None) -> list[str]:
        # Other names that start with @ are expanded before they are compared.
        if soname.startswith("@") and not soname.startswith(_RPATH):
            return []
        return [soname]

    def imports_of(self, symbols: SymbolTable) -> Sequence[Import]:
        return symbols.imports

    def find_definer(
        self, symbol: Import, named: Sequence[SymbolTable], scope: Sequence[SymbolTable]
    ) -> SymbolTable | None:
        for library in named or scope:
            if library.provides(symbol):
                return library
        return None

    def is_built_in(self, need: Need, binary: Binary) -> bool:
        return False

    def is_system(self, need: Need, binary: Binary, tried: Sequence[str] = ()) -> bool:
        candidates = map(paths.normalise, [need.name, *tried])
        if not self.searched_name(need):
            return any(map(libraries.is_in_shared_cache, candidates))
        # Any name could be tried below a folder of Apple's, so only a known one is believed.
        return any(map(libraries.is_known_to_be_in_shared_cache, candidates))

    def is_sealed(self, path: str) -> bool:
        return libraries.is_sealed(path)

    def falls_back_to_system(self, need: Need, binary: Binary) -> bool:
        assert isinstance(binary, MachOBinary)
        is_old = (0, 0) < binary.sdk < (14, 0)
        return is_old and libraries.stand_in(paths.basename(need.name)) is not None

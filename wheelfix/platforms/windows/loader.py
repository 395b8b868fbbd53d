"""How Windows finds the DLLs of a file that CPython or ctypes has opened by its full path.

A file has no search path of its own. The folders of the process stand here as rpaths that every
file inherits, unless its DependentLoadFlags shut them out.
"""

from collections.abc import Collection, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, Machine, Need
from wheelfix.binary.pe.model import PeBinary
from wheelfix.binary.symbols import Import, SymbolTable
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.tokens import ORIGIN
from wheelfix.platforms.windows.libraries import Supplier, supplier_of

# LOAD_LIBRARY_SEARCH_ flags.
_DLL_LOAD_DIR, _USER_DIRS, _DEFAULT_DIRS = 0x100, 0x400, 0x1000
_ANY_SEARCH = 0x1F00


class WindowsLoader(Loader):
    """The loader of Windows 10 and later."""

    name = "Windows"
    ignores_case = True
    is_depth_first = True
    remembers_system_libraries = True

    def expand(self, text: str, folder: str, program_folder: str | None = None) -> str | None:
        return ORIGIN.expand(text, folder)

    def depends_on_machine(self, text: str) -> bool:
        return False

    def depends_on_working_directory(self, rpath: str) -> bool:
        return False

    def voids_search_path(self, rpath: str) -> bool:
        return False

    def usable_rpaths(self, binary: Binary) -> Sequence[str]:
        assert isinstance(binary, PeBinary)
        if binary.dependent_load_flags & _DLL_LOAD_DIR:
            return [ORIGIN.spelling]
        return []

    def shares_rpaths(self, binary: Binary) -> bool:
        assert isinstance(binary, PeBinary)
        flags = binary.dependent_load_flags & _ANY_SEARCH
        return not flags or bool(flags & (_USER_DIRS | _DEFAULT_DIRS))

    def searched_name(self, need: Need) -> str:
        return need.name

    def path_of(self, need: Need, binary: Binary, folder: str, program_folder: str | None) -> None:
        return None

    def tuned_builds(self, path: str) -> list[str]:
        return []

    def skips(self, machines: Collection[Machine]) -> bool:
        return bool(machines)  # it passes over a DLL for another processor

    def answers_to(self, soname: str, need: Need | None) -> list[str]:
        return [paths.name_key(need.name if need else soname)]

    def imports_of(self, symbols: SymbolTable) -> Sequence[Import]:
        return symbols.imports

    def find_definer(
        self, symbol: Import, named: Sequence[SymbolTable], scope: Sequence[SymbolTable]
    ) -> SymbolTable | None:
        return next((library for library in named if library.provides(symbol)), None)

    def is_built_in(self, need: Need, binary: Binary) -> bool:
        return supplier_of(need.name, binary.arch) in (Supplier.LOADER, Supplier.PYTHON)

    def is_system(self, need: Need, binary: Binary, tried: Sequence[str] = ()) -> bool:
        return supplier_of(need.name, binary.arch) is not None

    def is_sealed(self, path: str) -> bool:
        return False

    def falls_back_to_system(self, need: Need, binary: Binary) -> bool:
        return False

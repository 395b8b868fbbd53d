"""How Windows finds the DLLs of a file that CPython or ctypes has opened by its full path.

A file has no search path of its own. The folders of the process stand here as rpaths that every
file inherits, unless its DependentLoadFlags shut them out.
"""

import os
from collections.abc import Collection, Iterator, Sequence

from wheelfix import paths
from wheelfix.actions import SystemInstall
from wheelfix.binary.model import Binary, Dependency, Import, Machine, SymbolTable
from wheelfix.binary.pe import PeBinary
from wheelfix.platforms.host import Host, HostPlace, from_variable
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.rpaths import ORIGIN
from wheelfix.platforms.windows.libraries import Supplier, redistributable_of, supplier_of

# LOAD_LIBRARY_SEARCH_ flags.
_DLL_LOAD_DIR, _USER_DIRS, _DEFAULT_DIRS = 0x100, 0x400, 0x1000
_ANY_SEARCH = 0x1F00

_ARCH_IN_WINGET = {"amd64": "x64"}


class WindowsLoader(Loader):
    """The loader of Windows 10 and later."""

    name = "Windows"
    ignores_case = True
    is_depth_first = True

    def __init__(self, *, is_pypy: bool = False) -> None:
        self._is_pypy = is_pypy

    def supplier_of(self, name: str, arch: str) -> Supplier | None:
        """Return what supplies a DLL to the Python that the package is for."""
        return supplier_of(name, arch, is_pypy=self._is_pypy)

    def expand(self, text: str, folder: str, program_folder: str | None = None) -> str | None:
        return ORIGIN.expand(text, folder)

    def depends_on_working_directory(self, rpath: str) -> bool:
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

    def searched_name(self, dependency: Dependency) -> str:
        return dependency.name

    def skips(self, machines: Collection[Machine]) -> bool:
        return bool(machines)  # it passes over a DLL for another processor

    def answers_to(self, soname: str, dependency: Dependency | None) -> list[str]:
        return [paths.name_key(dependency.name if dependency else soname)]

    def find_definer(
        self, symbol: Import, named: Sequence[SymbolTable], scope: Sequence[SymbolTable]
    ) -> SymbolTable | None:
        return super().find_definer(symbol, named, scope=())  # every import names its DLL

    def is_built_in(self, dependency: Dependency, binary: Binary) -> bool:
        return self.supplier_of(dependency.name, binary.arch) in (Supplier.LOADER, Supplier.PYTHON)

    def is_system(self, dependency: Dependency, binary: Binary, tried: Sequence[str] = ()) -> bool:
        return self.supplier_of(dependency.name, binary.arch) is not None


class WindowsHost(Host):
    """The search of Windows beyond the folders of a package."""

    def after_rpaths(
        self, dependency: Dependency, binary: Binary, in_python: bool
    ) -> Iterator[HostPlace]:
        program_folder = self.interpreter.program.parent
        if in_python:
            yield HostPlace(str(program_folder / dependency.name))
        # conda's interpreter adds this directory itself.
        if in_python and (program_folder / "conda-meta").is_dir():
            yield HostPlace(str(program_folder / "Library" / "bin" / dependency.name))
        windows = os.environ.get("SYSTEMROOT", "C:\\Windows")
        for folder in ("System32", "SysWOW64"):
            yield HostPlace(os.path.join(windows, folder, dependency.name))
        if not in_python:
            yield from from_variable("PATH", dependency.name)

    def system_install(self, filenames: Sequence[str]) -> SystemInstall | None:
        arch = self._program.arch
        is_pypy = self.interpreter.implementation == "pypy"
        packages = set()
        for name in filenames:
            if supplier_of(name, arch, is_pypy=is_pypy) is Supplier.REDISTRIBUTABLE:
                version = redistributable_of(name)
                packages.add((f"Microsoft.VCRedist.{version}.{_ARCH_IN_WINGET.get(arch, arch)}",))
        return SystemInstall("winget", tuple(sorted(packages))) if packages else None

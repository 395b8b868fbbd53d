"""Where this Windows machine keeps its DLLs."""

import os
from collections.abc import Iterator, Sequence

from wheelfix.binary.model import Binary, Need
from wheelfix.findings import Finding
from wheelfix.platforms.host import Host, HostPlace, from_variable
from wheelfix.platforms.windows.libraries import Supplier, supplier_of

_ARCH_IN_WINGET = {"amd64": "x64"}


class WindowsHost(Host):
    """The search of Windows beyond the folders of a package."""

    def before_rpaths(self, need: Need, binary: Binary) -> Iterator[HostPlace]:
        return iter(())

    def after_rpaths(self, need: Need, binary: Binary, in_python: bool) -> Iterator[HostPlace]:
        home = self.environment.program.parent
        if in_python:
            yield HostPlace(str(home / need.name))
        if in_python and (home / "conda-meta").is_dir():  # conda's interpreter adds this itself
            yield HostPlace(str(home / "Library" / "bin" / need.name))
        for folder in ("System32", "SysWOW64"):
            windows = os.environ.get("SYSTEMROOT", "C:\\Windows")
            yield HostPlace(os.path.join(windows, folder, need.name))
        if not in_python:
            yield from from_variable("PATH", need.name)

    def is_a_file(self, need: Need, binary: Binary) -> bool:
        return True

    def judge(self, flaw: Finding, binary: Binary) -> Finding | None:
        return flaw

    def install_command(self, filenames: Sequence[str]) -> tuple[str, ...]:
        arch = self._interpreter.arch
        if all(supplier_of(name, arch) is not Supplier.REDISTRIBUTABLE for name in filenames):
            return ()
        return "winget", "install", f"Microsoft.VCRedist.2015+.{_ARCH_IN_WINGET.get(arch, arch)}"

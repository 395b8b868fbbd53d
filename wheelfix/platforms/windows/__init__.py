"""Windows."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.binary.model import Binary, Need
from wheelfix.binary.pe.model import PeBinary
from wheelfix.codes import Code
from wheelfix.platforms.base import Flaw, Platform
from wheelfix.platforms.host import Host
from wheelfix.platforms.modules import ModuleName
from wheelfix.platforms.tokens import LOADER_PATH, ORIGIN
from wheelfix.platforms.windows.delvewheel import Delvewheel
from wheelfix.platforms.windows.libraries import Supplier, supplier_of
from wheelfix.platforms.windows.loader import WindowsLoader

if TYPE_CHECKING:
    from wheelfix.package.environment import Environment

_ARCH_OF_TAG = {"win32": "x86", "win_amd64": "amd64", "win_arm64": "arm64"}
_MODULE = re.compile(r"(?P<stem>[^.]+)(\.(?P<abi>[a-z\d]+(-pp\d+)?)-(?P<tag>win\w+))?\.(?i:pyd)")


class Windows(Platform):
    """The platform of `win32`, `win_amd64` and `win_arm64` tags."""

    bundler = Delvewheel()
    has_modes = False
    routes_in_python = True

    @classmethod
    def from_tags(
        cls, platform_tags: Collection[str], binaries: Mapping[str, Sequence[Binary]]
    ) -> "Windows | None":
        archs = frozenset(_ARCH_OF_TAG[tag] for tag in platform_tags if tag in _ARCH_OF_TAG)
        if not archs:
            return None
        return cls(archs, WindowsLoader())

    def can_share_machine(self, other: Platform) -> bool:
        return isinstance(other, Windows) and not self.archs.isdisjoint(other.archs)

    def host(self, environment: "Environment", interpreter: Binary) -> Host:
        from wheelfix.platforms.windows.host import WindowsHost

        return WindowsHost(environment, interpreter)

    def other_system(self, binary: Binary) -> str:
        if isinstance(binary, PeBinary):
            return ""
        return f"a system that uses {binary.format}"

    def flaws(self, file: str, binary: Binary) -> Iterator[Flaw]:
        return iter(())

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Flaw]:
        for file, binary in load[1:]:
            name = paths.basename(file)
            if self.is_runtime(name):
                message = (
                    "It keeps the name of a DLL that many packages need. Whichever copy is loaded "
                    "first serves them all, and an old one breaks the newer packages."
                )
                advice = "Give it a name of its own, as delvewheel does."
                code = Code.SHADOWED_LIBRARY
                yield Flaw(binary, code.finding("warning", file, message, advice, subjects=[name]))

    def parse_module(self, filename: str) -> ModuleName | None:
        if match := _MODULE.fullmatch(filename):
            abi = (match["abi"] or "").replace("-", "_")
            return ModuleName(match["stem"], abi, match["tag"] or "")
        return None

    def imports_from(self, module: ModuleName) -> bool:
        return not module.machine or _ARCH_OF_TAG.get(module.machine) in self.archs

    def plain_symbol(self, name: str) -> str:
        return name

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        return False  # every import names its DLL

    def system_name(self, filename: str) -> str | None:
        if self._supplier(filename):
            return filename
        return None

    def is_driver(self, filename: str) -> bool:
        return self._supplier(filename) is Supplier.GPU_DRIVER

    def is_runtime(self, filename: str) -> bool:
        return self._supplier(filename) is Supplier.REDISTRIBUTABLE

    def is_libpython(self, filename: str) -> bool:
        return False  # here every interpreter has its DLL, and every module needs that

    def library_folder(self, path: str) -> str:
        return paths.folder_of(path)

    def route(self, start: str, folder: str) -> str:
        return paths.route(ORIGIN.spelling, start, folder)

    def own_spelling(self, rpath: str) -> str:
        return LOADER_PATH.expand(rpath, ORIGIN.spelling) or rpath

    def need_through_rpaths(self, filename: str) -> str:
        return filename

    def need_by_path(self, start: str, path: str) -> None:
        return None

    def can_drop(self, binary: Binary, need: Need) -> bool:
        return False

    def _supplier(self, filename: str) -> Supplier | None:
        return supplier_of(filename, min(self.archs))

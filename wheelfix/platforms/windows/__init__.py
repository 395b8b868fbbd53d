"""Windows."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.binary.model import Binary
from wheelfix.binary.pe import PeBinary
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.platforms.base import ModuleName, Platform, Shipped
from wheelfix.platforms.host import Host
from wheelfix.platforms.windows.libraries import Supplier, may_be_shipped, supplier_of
from wheelfix.platforms.windows.loader import WindowsHost, WindowsLoader

if TYPE_CHECKING:
    from wheelfix.package.interpreter import Interpreter

_ARCH_OF_TAG = {"win32": "x86", "win_amd64": "amd64", "win_arm64": "arm64"}
_MODULE = re.compile(r"(?P<stem>[^.]+)(\.(?P<abi>[a-z\d]+(-pp\d+)?)-(?P<tag>win\w+))?\.(?i:pyd)")


class Windows(Platform):
    """The platform of `win32`, `win_amd64` and `win_arm64` tags.

    Python's DLL does not count as a libpython, because every interpreter has it.
    """

    binary_format = PeBinary.format
    bundler = "delvewheel"
    has_modes = False
    routes_in_python = True
    loader: WindowsLoader

    @classmethod
    def from_tags(cls, platform_tags: Collection[str], shipped: Shipped) -> "Windows | None":
        archs = frozenset(_ARCH_OF_TAG[tag] for tag in platform_tags if tag in _ARCH_OF_TAG)
        if not archs:
            return None
        return cls(archs, WindowsLoader(is_pypy=_links_to_pypy(shipped.binaries)))

    def host(self, interpreter: "Interpreter", program: Binary) -> Host:
        return WindowsHost(interpreter, program)

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Fault]:
        for file, binary in load[1:]:
            yield from _copied_from_windows(file, binary)
            name = paths.basename(file)
            if self.is_runtime(name):
                message = (
                    "It has the name of a DLL that many packages need. Whichever copy is loaded "
                    "first serves them all, and an old one breaks the newer packages."
                )
                advice = "Give it a unique name, as delvewheel does."
                code = Code.SHADOWED_LIBRARY
                yield Fault(
                    code, Effect.MAY_FAIL, file, message, advice, subjects=[name], arch=binary.arch
                )

    def parse_module(self, filename: str) -> ModuleName | None:
        if match := _MODULE.fullmatch(filename):
            abi = (match["abi"] or "").replace("-", "_")
            return ModuleName(match["stem"], abi, match["tag"] or "")
        return None

    def imports_from(self, module: ModuleName) -> bool:
        return not module.machine or _ARCH_OF_TAG.get(module.machine) in self.archs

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

    def _supplier(self, filename: str) -> Supplier | None:
        return self.loader.supplier_of(filename, min(self.archs))


def _links_to_pypy(binaries: Mapping[str, Sequence[Binary]]) -> bool:
    for of_one_file in binaries.values():
        for binary in of_one_file:
            if any(each.name.lower().startswith("libpypy") for each in binary.dependencies):
                return True
    return False


def _copied_from_windows(file: str, binary: Binary) -> Iterator[Fault]:
    """Yield a fault if the file is one of Windows' own DLLs under another name."""
    assert isinstance(binary, PeBinary)
    name = binary.name_in_windows
    supplier = supplier_of(name, binary.arch)
    if supplier not in (Supplier.LOADER, Supplier.SYSTEM) or may_be_shipped(name):
        return
    # The KnownDLLs call private functions of each other, which change from build to build.
    if supplier is Supplier.LOADER:
        effect, outcome = Effect.FAILS, "fails"
    else:
        effect, outcome = Effect.MAY_FAIL, "may fail"
    message = (
        f"It is a renamed copy of Windows' own {name}, and {outcome} on other builds of Windows "
        "than the one it came from."
    )
    advice = f"Bundle the original wheel again, and tell the bundler to exclude {name}."
    code = Code.COPIED_SYSTEM_LIBRARY
    yield Fault(code, effect, file, message, advice, subjects=[name], arch=binary.arch)

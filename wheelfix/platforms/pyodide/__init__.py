"""Pyodide, which is CPython for WebAssembly. Each of its platforms has one version of Python."""

import re
from collections.abc import Collection, Iterator

from wheelfix import paths
from wheelfix.binary.model import Binary
from wheelfix.binary.wasm import ARCH, WasmBinary
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption, listing
from wheelfix.platforms.base import ModuleName, NoRoute, Platform, Shipped
from wheelfix.platforms.linux import elf_route
from wheelfix.platforms.pyodide.loaders import Emscripten, WithoutRpaths, opens_on_install
from wheelfix.platforms.rpaths import ORIGIN, repeated_rpaths

_TAG = re.compile(r"(?:pyemscripten|pyodide)_(\d{4})_(\d{1,4})_wasm32")
_MACHINE = "wasm32-emscripten"
_FIRST_WITH_RPATHS = (2025, 0)  # Pyodide 0.28
_PYTHONS = {(2024, 0): (3, 12), (2025, 0): (3, 13), (2026, 0): (3, 14), (2026, 5): (3, 15)}


class Pyodide(Platform):
    """The platform of `pyemscripten` tags, and of `pyodide`, which is their former name."""

    binary_format = WasmBinary.format
    other_bundler = "auditwheel-emscripten"
    has_modes = False

    def __init__(self, abi: tuple[int, int], shipped: Shipped) -> None:
        self._abi = abi
        self.python = _PYTHONS.get(abi)
        minor = self.python[1] if self.python else "X"
        self._own_tag = f"-3{minor}-{_MACHINE}" if self.python else _MACHINE
        site = f"/lib/python3.{minor}/site-packages"
        loader = Emscripten(site)
        if abi < _FIRST_WITH_RPATHS:
            loader = WithoutRpaths(site, _libs_of(shipped), _modules_in(shipped), self._own_tag)
            self.why_not_editable = "It was left alone: the tag's Pyodide ignores rpaths."
            self.no_route = NoRoute(
                "the tag's Pyodide does not look there, and is too old to honour an rpath",
                f"Move the library into {paths.display(loader.libs)}, or build for Pyodide 0.28 "
                "or later.",
            )
        super().__init__(frozenset([ARCH]), loader)

    @classmethod
    def from_tags(cls, platform_tags: Collection[str], shipped: Shipped) -> "Pyodide | None":
        tags = filter(None, map(_TAG.fullmatch, platform_tags))
        abis = [(int(tag[1]), int(tag[2])) for tag in tags]
        return cls(min(abis), shipped) if abis else None

    def can_share_machine(self, other: Platform) -> bool:
        return isinstance(other, Pyodide) and other._abi == self._abi

    def flaws(self, file: str, binary: Binary) -> Iterator[Fault]:
        return repeated_rpaths(file, binary, Effect.LOADS)

    def opens_on_install(self, path: str) -> bool:
        return opens_on_install(path, self._own_tag)

    def assumptions(self) -> Iterator[Assumption]:
        message = (
            "The modules were built with the tag's Emscripten, and Pyodide or their own libraries "
            "define the symbols that they use."
        )
        yield Assumption(kind="system-symbols", file="", message=message)
        if isinstance(self.loader, WithoutRpaths) and (names := self.loader.found_outside_libs()):
            message = (
                "Users have Pyodide 0.27. The tag allows 0.26 too, which may not find "
                f"{listing(names, most=3)} outside {paths.display(self.loader.libs)}."
            )
            yield Assumption(kind="usage", file="", message=message, subjects=tuple(names))

    def imports_from(self, module: ModuleName) -> bool:
        return module.machine in ("", _MACHINE)

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        return True  # there is no list of what the runtime exports

    def route(self, start: str, folder: str) -> str | None:
        return elf_route(start, folder) if self._abi >= _FIRST_WITH_RPATHS else None

    def own_spelling(self, rpath: str) -> str:
        rpath = super().own_spelling(rpath.removeprefix(":"))
        return ORIGIN.expand(rpath, ORIGIN.spelling) or rpath


def _libs_of(shipped: Shipped) -> str:
    """Return the install path of NAME.libs, with the project's name as its wheel spells that."""
    folders = (file.name.partition("/")[0] for file in shipped.files)
    dist_info = next((each for each in folders if each.endswith(".dist-info")), "")
    return f"{paths.SITE}/{dist_info.partition('-')[0]}.libs"


def _modules_in(shipped: Shipped) -> dict[str, Binary]:
    """Return the WebAssembly of a package by install path, in the package's order."""
    modules: dict[str, Binary] = {}
    for file in shipped.files:
        for binary in shipped.binaries.get(file.name, ()):
            if isinstance(binary, WasmBinary):
                modules[file.path] = binary
    return modules

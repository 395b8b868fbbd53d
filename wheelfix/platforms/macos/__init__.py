"""The macOS platform."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.binary.macho.model import MachOBinary, Version
from wheelfix.binary.model import Binary
from wheelfix.faults import Fault
from wheelfix.platforms.base import ModuleName, Platform, Shipped
from wheelfix.platforms.host import Host
from wheelfix.platforms.macos import faults, libraries
from wheelfix.platforms.macos.dyld import Dyld, MacHost
from wheelfix.platforms.rpaths import LOADER_PATH, ORIGIN

if TYPE_CHECKING:
    from wheelfix.package.interpreter import Interpreter

_TAG = re.compile(r"macosx_(?P<major>\d+)_(?P<minor>\d+)_(?P<arch>\w+)")
# Of the architectures in each group, those that macOS still runs.
_ARCH_GROUPS = {
    "universal2": ["arm64", "x86_64"],
    "universal": ["x86_64"],
    "intel": ["x86_64"],
    "fat64": ["x86_64"],
    "fat3": ["x86_64"],
}
_INSIDE_FRAMEWORK = re.compile(r"/[^/]+\.framework/.*")


class Apple(Platform):
    """What macOS and iOS have in common."""

    binary_format = MachOBinary.format
    imports_globally = True

    def plain_symbol(self, name: str) -> str:
        return name.removeprefix("_")

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        if super().system_may_define(name, loaded, in_python):
            return True
        return libraries.may_define(self.plain_symbol(name), loaded, in_python)

    def system_name(self, filename: str) -> str | None:
        return libraries.stand_in(filename)

    def library_folder(self, path: str) -> str:
        return _INSIDE_FRAMEWORK.sub("", paths.folder_of(path))

    def route(self, start: str, folder: str) -> str:
        return paths.route(LOADER_PATH.spelling, start, folder)

    def own_spelling(self, rpath: str) -> str:
        return ORIGIN.expand(rpath, LOADER_PATH.spelling) or rpath

    def name_through_rpaths(self, filename: str) -> str:
        return f"@rpath/{filename}"

    def name_by_path(self, start: str, path: str) -> str:
        return f"{self.route(start, paths.folder_of(path))}/{paths.basename(path)}"


class MacOS(Apple):
    """The platform of `macosx` tags."""

    library_variable = "DYLD_LIBRARY_PATH"
    bundler = "delocate"

    def __init__(self, oldest: Mapping[str, Version]) -> None:
        super().__init__(frozenset(oldest), Dyld())
        self._oldest = oldest  # for each architecture, the oldest macOS that the tags promise

    @classmethod
    def from_tags(cls, platform_tags: Collection[str], shipped: Shipped) -> "MacOS | None":
        oldest: dict[str, Version] = {}
        for match in filter(None, map(_TAG.fullmatch, platform_tags)):
            version = int(match["major"]), int(match["minor"])
            for arch in _ARCH_GROUPS.get(match["arch"], [match["arch"]]):
                oldest[arch] = min(version, oldest.get(arch, version))
        if not oldest:
            return None
        return cls(oldest)

    def installs(self, other: Platform) -> bool:
        if not isinstance(other, MacOS):
            return False
        shared = self.archs & other.archs
        return any(other._oldest[arch] <= self._oldest[arch] for arch in shared)

    def host(self, interpreter: "Interpreter", program: Binary) -> Host:
        return MacHost(interpreter, program)

    def other_system(self, binary: Binary) -> str:
        if not isinstance(binary, MachOBinary):
            return super().other_system(binary)
        return binary.other_system

    def flaws(self, file: str, binary: Binary) -> Iterator[Fault]:
        assert isinstance(binary, MachOBinary)
        yield from faults.repeated_rpaths(file, binary)
        yield from faults.bad_signature(file, binary)
        yield from faults.repeated_dependencies(file, binary)
        yield from faults.not_loadable(file, binary)
        if promised := self._oldest.get(binary.machine.arch):
            yield from faults.newer_than_tag(file, binary, promised)

    def imports_from(self, module: ModuleName) -> bool:
        return module.machine in ("", "darwin")

    def is_libpython(self, filename: str) -> bool:
        return bool(libraries.LIBPYTHON.fullmatch(filename))

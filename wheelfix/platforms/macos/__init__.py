"""macOS."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.binary.macho.model import MachOBinary, Version
from wheelfix.binary.model import Binary, Need
from wheelfix.platforms import modules, runtimes
from wheelfix.platforms.base import Flaw, Platform
from wheelfix.platforms.host import Host
from wheelfix.platforms.macos import flaws, libraries
from wheelfix.platforms.macos.delocate import Delocate
from wheelfix.platforms.macos.dyld import Dyld
from wheelfix.platforms.modules import ModuleName
from wheelfix.platforms.tokens import LOADER_PATH, ORIGIN

if TYPE_CHECKING:
    from wheelfix.package.environment import Environment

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


class MacOS(Platform):
    """The platform of `macosx` tags."""

    bundler = Delocate()
    has_modes = True
    routes_in_python = False

    def __init__(self, oldest: Mapping[str, Version]) -> None:
        super().__init__(frozenset(oldest), Dyld())
        self._oldest = oldest  # for each architecture, the oldest macOS that the tags promise

    @classmethod
    def from_tags(
        cls, platform_tags: Collection[str], binaries: Mapping[str, Sequence[Binary]]
    ) -> "MacOS | None":
        oldest: dict[str, Version] = {}
        for match in filter(None, map(_TAG.fullmatch, platform_tags)):
            version = int(match["major"]), int(match["minor"])
            for arch in _ARCH_GROUPS.get(match["arch"], [match["arch"]]):
                oldest[arch] = min(version, oldest.get(arch, version))
        if not oldest:
            return None
        return cls(oldest)

    def can_share_machine(self, other: Platform) -> bool:
        return isinstance(other, MacOS) and not self.archs.isdisjoint(other.archs)

    def host(self, environment: "Environment", interpreter: Binary) -> Host:
        from wheelfix.platforms.macos.host import MacHost

        return MacHost(environment, interpreter)

    def other_system(self, binary: Binary) -> str:
        if not isinstance(binary, MachOBinary):
            return f"a system that uses {binary.format}"
        return binary.other_system

    def flaws(self, file: str, binary: Binary) -> Iterator[Flaw]:
        assert isinstance(binary, MachOBinary)
        yield from flaws.find(file, binary)
        if promised := self._oldest.get(binary.machine.arch):
            yield from flaws.newer_than_tag(file, binary, promised)

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Flaw]:
        return iter(())

    def parse_module(self, filename: str) -> ModuleName | None:
        return modules.parse_shared_object(filename)

    def imports_from(self, module: ModuleName) -> bool:
        return module.machine in ("", "darwin")

    def plain_symbol(self, name: str) -> str:
        return name.removeprefix("_")

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        name = self.plain_symbol(name)
        return (in_python and runtimes.is_pythons(name)) or libraries.may_define(name, loaded)

    def system_name(self, filename: str) -> str | None:
        return libraries.stand_in(filename)

    def is_driver(self, filename: str) -> bool:
        return False  # drivers are part of the system

    def is_runtime(self, filename: str) -> bool:
        return False

    def is_libpython(self, filename: str) -> bool:
        return bool(libraries.LIBPYTHON.fullmatch(filename))

    def library_folder(self, path: str) -> str:
        return _INSIDE_FRAMEWORK.sub("", paths.folder_of(path))

    def route(self, start: str, folder: str) -> str:
        return paths.route(LOADER_PATH.spelling, start, folder)

    def own_spelling(self, rpath: str) -> str:
        return ORIGIN.expand(rpath, LOADER_PATH.spelling) or rpath

    def need_through_rpaths(self, filename: str) -> str:
        return f"@rpath/{filename}"

    def need_by_path(self, start: str, path: str) -> str:
        return f"{self.route(start, paths.folder_of(path))}/{paths.basename(path)}"

    def can_drop(self, binary: Binary, need: Need) -> bool:
        return False  # symbols bind to a library by its position

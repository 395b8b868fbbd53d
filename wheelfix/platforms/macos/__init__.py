"""macOS."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from wheelfix import paths
from wheelfix.binary.macho.model import MachOBinary
from wheelfix.binary.model import Binary, Need
from wheelfix.platforms.base import Flaw, Platform
from wheelfix.platforms.macos import flaws, libraries
from wheelfix.platforms.macos.delocate import Delocate
from wheelfix.platforms.macos.dyld import Dyld
from wheelfix.platforms.tokens import LOADER_PATH, ORIGIN

_TAG = re.compile(r"macosx_\d+_\d+_(?P<arch>\w+)")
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

    @classmethod
    def from_tags(
        cls, platform_tags: Collection[str], binaries: Mapping[str, Sequence[Binary]]
    ) -> "MacOS | None":
        archs: set[str] = set()
        for match in filter(None, map(_TAG.fullmatch, platform_tags)):
            archs.update(_ARCH_GROUPS.get(match["arch"], [match["arch"]]))
        if not archs:
            return None
        return cls(frozenset(archs), Dyld())

    def can_share_machine(self, other: Platform) -> bool:
        return isinstance(other, MacOS) and not self.archs.isdisjoint(other.archs)

    def other_system(self, binary: Binary) -> str:
        if not isinstance(binary, MachOBinary):
            return f"a system that uses {binary.format}"
        return binary.other_system

    def flaws(self, file: str, binary: Binary) -> Iterator[Flaw]:
        assert isinstance(binary, MachOBinary)
        return flaws.find(file, binary)

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Flaw]:
        return iter(())

    def system_name(self, filename: str) -> str | None:
        return libraries.stand_in(filename)

    def is_driver(self, filename: str) -> bool:
        return False  # drivers are part of the system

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

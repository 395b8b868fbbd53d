"""iOS, where each extension module is moved into a framework of its own when the app is built."""

import re
from collections.abc import Collection, Iterator

from wheelfix import paths
from wheelfix.binary.macho.model import MachOBinary, Version
from wheelfix.binary.model import Binary, Dependency, Kind
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, effect_of_missing
from wheelfix.findings import listing
from wheelfix.platforms.base import ModuleName, Platform, Shipped
from wheelfix.platforms.macos import Apple
from wheelfix.platforms.macos.dyld import Dyld
from wheelfix.platforms.rpaths import LOADER_PATH, repeated_rpaths

_TAG = re.compile(r"ios_(\d+)_(\d+)_(?P<arch>\w+)_(?P<sdk>iphoneos|iphonesimulator)")
_PYTHON = "@rpath/Python.framework/Python"
_FIRST_ARM64_SIMULATOR = (14, 0)


class _DyldInApp(Dyld):
    def is_built_in(self, dependency: Dependency, binary: Binary) -> bool:
        return dependency.name == _PYTHON

    def falls_back_to_system(self, dependency: Dependency, binary: Binary) -> bool:
        return False


class IOS(Apple):
    """The platform of `ios` tags. Signatures are not judged, since the app's build signs anew."""

    def __init__(
        self, archs: frozenset[str], sdks: frozenset[str], oldest: Version, shipped: frozenset[str]
    ) -> None:
        super().__init__(archs, _DyldInApp())
        self._sdks = sdks  # `iphoneos` for a device, or `iphonesimulator`
        self._oldest = oldest  # the oldest iOS that the tags promise
        self._shipped = shipped  # the file names of the package's binaries

    @classmethod
    def from_tags(cls, platform_tags: Collection[str], shipped: Shipped) -> "IOS | None":
        tags = list(filter(None, map(_TAG.fullmatch, platform_tags)))
        if not tags:
            return None
        return cls(
            archs=frozenset(tag["arch"] for tag in tags),
            sdks=frozenset(tag["sdk"] for tag in tags),
            oldest=min((int(tag[1]), int(tag[2])) for tag in tags),
            shipped=frozenset(map(paths.basename, shipped.binaries)),
        )

    def can_share_machine(self, other: Platform) -> bool:
        if not isinstance(other, IOS) or self._sdks.isdisjoint(other._sdks):
            return False
        return super().can_share_machine(other)

    def other_system(self, binary: Binary) -> str:
        if not isinstance(binary, MachOBinary):
            return super().other_system(binary)
        if binary.ios_sdk in self._sdks:
            return ""
        return binary.ios_sdk or binary.other_system or "macOS"

    def flaws(self, file: str, binary: Binary) -> Iterator[Fault]:
        assert isinstance(binary, MachOBinary)
        yield from repeated_rpaths(file, binary, Effect.MAY_FAIL, ", which dyld can refuse")
        yield from self._newer_than_tag(file, binary)
        if not binary.is_module:
            return
        code = Code.NOT_LOADABLE
        if binary.kind is Kind.PLUGIN:
            message = "It is a bundle, and a framework of an iOS app has to be a dynamic library."
            advice = "Link it with -dynamiclib in place of -bundle."
            yield Fault(code, Effect.MAY_FAIL, file, message, advice, arch=binary.arch)
        if lost := [each for each in binary.dependencies if self._is_left_behind(each, binary)]:
            names = [paths.basename(each.name) for each in lost]
            message = (
                f"It needs {listing(names)}, which it cannot reach once the app's build has moved "
                "it into a framework."
            )
            advice = "Link everything but Python and Apple's libraries statically."
            effect = effect_of_missing(lost)
            yield Fault(code, effect, file, message, advice, subjects=names, arch=binary.arch)

    def imports_from(self, module: ModuleName) -> bool:
        return not module.machine or module.machine in self._sdks

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        apples = [filename for filename in loaded if filename != "Python"]
        return super().system_may_define(name, apples, in_python)

    def system_name(self, filename: str) -> str | None:
        if filename == "Python":
            return _PYTHON
        return super().system_name(filename)

    def _is_left_behind(self, dependency: Dependency, module: Binary) -> bool:
        """Say whether the dependency is a file in site-packages, out of which the module moves."""
        if dependency.name == _PYTHON or self.loader.is_system(dependency, module):
            return False
        filename = paths.basename(dependency.name)
        if filename in self._shipped:
            return True
        if ".framework/" in dependency.name or self.system_name(filename):
            return False  # the app or the system may have it
        starts = module.rpaths if self.loader.searched_name(dependency) else [dependency.name]
        return any(map(LOADER_PATH.pattern.match, starts))

    def _newer_than_tag(self, file: str, binary: MachOBinary) -> Iterator[Fault]:
        promised = self._oldest
        if (binary.arch, binary.ios_sdk) == ("arm64", "iphonesimulator"):
            promised = max(promised, _FIRST_ARM64_SIMULATOR)
        if binary.oldest_ios > promised:
            needed = "iOS {}.{}".format(*binary.oldest_ios)
            message = "It is built for {}, and the tag promises {}.{}.".format(needed, *promised)
            advice = "Set IPHONEOS_DEPLOYMENT_TARGET when you build it, or correct the tag."
            code, effect = Code.NEWER_THAN_TAG, Effect.MAY_FAIL
            yield Fault(code, effect, file, message, advice, subjects=[needed], arch=binary.arch)

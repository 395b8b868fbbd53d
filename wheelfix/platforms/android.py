"""Android, with its loader bionic and auditwheel as its bundler."""

import re
from collections.abc import Collection, Iterator, Sequence

from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Binary, Dependency
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.platforms import runtimes
from wheelfix.platforms.base import ModuleName, Platform, Shipped
from wheelfix.platforms.linux import elf_route
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.rpaths import repeated_rpaths

_TAG = re.compile(r"android_(?P<level>\d+)_(?P<abi>arm64_v8a|armeabi_v7a|x86_64|x86)")
_ARCH_OF_ABI = {"arm64_v8a": "aarch64", "armeabi_v7a": "armv7l", "x86_64": "x86_64", "x86": "i686"}
_LARGE_PAGE = 16 << 10
_FIRST_WITH_RUNPATH = 24

_LIBPYTHON = re.compile(r"libpython3(\.(?P<minor>\d+)[a-z]*)?\.so")
_COME_WITH_PYTHON = ("libcrypto_python.so", "libsqlite3_python.so", "libssl_python.so")
# The NDK's stable libraries, each with the API level that brought it. Python needs 21 at least.
_NDK_LIBRARIES = {
    "libEGL.so": 21, "libGLESv1_CM.so": 21, "libGLESv2.so": 21, "libGLESv3.so": 21,
    "libOpenMAXAL.so": 21, "libOpenSLES.so": 21, "libandroid.so": 21, "libc.so": 21, "libdl.so": 21,
    "libjnigraphics.so": 21, "liblog.so": 21, "libm.so": 21, "libmediandk.so": 21,
    "libstdc++.so": 21, "libz.so": 21, "libcamera2ndk.so": 24, "libvulkan.so": 24,
    "libaaudio.so": 26, "libnativewindow.so": 26, "libsync.so": 26, "libneuralnetworks.so": 27,
    "libamidi.so": 29, "libbinder_ndk.so": 29, "libicu.so": 31, "libnativehelper.so": 31,
}  # fmt: skip


class _Bionic(Loader):
    name = "bionic"

    def usable_rpaths(self, binary: Binary) -> Sequence[str]:
        assert isinstance(binary, ElfBinary)
        return binary.rpaths if binary.has_runpath else ()

    def shares_rpaths(self, binary: Binary) -> bool:
        return False

    def path_of(
        self, dependency: Dependency, binary: Binary, folder: str, program_folder: str | None
    ) -> str | None:
        return dependency.name if dependency.name.startswith("/") else None

    def is_system(self, dependency: Dependency, binary: Binary, tried: Sequence[str] = ()) -> bool:
        return _is_provided(dependency.name)


class Android(Platform):
    """The platform of `android` tags."""

    binary_format = ElfBinary.format
    bundler = "auditwheel for Android"

    def __init__(self, archs: frozenset[str], api_level: int) -> None:
        super().__init__(archs, _Bionic())
        self._api_level = api_level  # the lowest that the tags promise

    @classmethod
    def from_tags(cls, platform_tags: Collection[str], shipped: Shipped) -> "Android | None":
        tags = list(filter(None, map(_TAG.fullmatch, platform_tags)))
        if not tags:
            return None
        archs = frozenset(_ARCH_OF_ABI[tag["abi"]] for tag in tags)
        return cls(archs, min(int(tag["level"]) for tag in tags))

    def other_system(self, binary: Binary) -> str:
        if Dependency("libc.so.6") in binary.dependencies:
            return "Linux with glibc"
        return super().other_system(binary) or binary.other_system

    def flaws(self, file: str, binary: Binary) -> Iterator[Fault]:
        assert isinstance(binary, ElfBinary)
        yield from repeated_rpaths(file, binary, Effect.LOADS)
        yield from self._newer_than_tag(file, binary)
        if binary.arch in ("aarch64", "x86_64") and binary.largest_page < _LARGE_PAGE:
            message = (
                f"Its segments are laid out for pages of {binary.largest_page >> 10} KiB, and "
                "newer Android devices have pages of 16 KiB."
            )
            advice = "Link it with -Wl,-z,max-page-size=16384, or with NDK r28 or later."
            yield Fault(Code.PAGE_SIZE, Effect.MAY_FAIL, file, message, advice, arch=binary.arch)

    def flaws_when_opened(self, load: Sequence[tuple[str, Binary]]) -> Iterator[Fault]:
        for _, binary in load:
            if any(_LIBPYTHON.fullmatch(each.name) for each in binary.dependencies):
                return
        file, root = load[0]
        if root.is_module:
            message = "It does not link to libpython, so on Android it cannot see Python's symbols."
            advice = "Link it with -lpython3.X, for the Python of its tag."
            yield Fault(Code.NOT_LOADABLE, Effect.FAILS, file, message, advice, arch=root.arch)

    def imports_from(self, module: ModuleName) -> bool:
        machines = {""}
        for arch in self.archs:
            machines.add("arm-linux-androideabi" if arch == "armv7l" else f"{arch}-linux-android")
        return module.machine in machines

    def system_may_define(self, name: str, loaded: Collection[str], in_python: bool) -> bool:
        if runtimes.is_pythons(name):
            return in_python or any(map(_LIBPYTHON.fullmatch, loaded))
        if runtimes.is_cxx(name):
            return "libstdc++.so" in loaded and runtimes.is_in_cxx_runtime(name)
        return bool(loaded)  # there is no list of what the NDK's libraries export

    def system_name(self, filename: str) -> str | None:
        return filename if _is_provided(filename) else None

    def python_of(self, filename: str) -> tuple[int, int] | None:
        match = _LIBPYTHON.fullmatch(filename)
        return (3, int(match["minor"])) if match and match["minor"] else None

    def route(self, start: str, folder: str) -> str | None:
        return elf_route(start, folder)

    def _newer_than_tag(self, file: str, binary: ElfBinary) -> Iterator[Fault]:
        levels = {}
        for name, _ in binary.dependencies:
            if name in _NDK_LIBRARIES:
                levels[name] = _NDK_LIBRARIES[name]
            elif binary.has_runpath and not _is_provided(name):
                levels["DT_RUNPATH"] = _FIRST_WITH_RUNPATH
        if newer := [name for name in levels if levels[name] > self._api_level]:
            message = f"It needs {listing(newer)}, which API level {self._api_level} lacks."
            advice = f"Build it with ANDROID_API_LEVEL={max(levels.values())}."
            code, effect = Code.NEWER_THAN_TAG, Effect.MAY_FAIL
            yield Fault(code, effect, file, message, advice, subjects=newer, arch=binary.arch)


def _is_provided(name: str) -> bool:
    """Say whether every app that embeds Python has the library."""
    return name in _NDK_LIBRARIES or name in _COME_WITH_PYTHON or bool(_LIBPYTHON.fullmatch(name))

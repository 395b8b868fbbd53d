"""iOS and Android, on binaries that are linked for them. No device or emulator is at hand."""

import io
import struct

import pytest
from elftools.elf.elffile import ELFFile
from support import wheels
from support.commands import (
    check,
    codes,
    left_alone,
    linux_only,
    messages,
    repair,
    repaired,
    subjects,
)
from support.toolchain import ARM_MAC, Target, library

MODULE = "pkg/_ext.abi3.so"
INIT = "int PyInit__ext(void) { return 0; }"

PHONE = "ios_13_0_arm64_iphoneos"
SIMULATOR = "ios_13_0_arm64_iphonesimulator"
# The platform and the oldest version in LC_BUILD_VERSION.
BUILD_VERSIONS = {PHONE: (2, 13 << 16), SIMULATOR: (7, 14 << 16), ARM_MAC: (1, 11 << 16)}
FRAMEWORK = "@rpath/Python.framework/Python"

# zig has no bionic. With no C library linked, only this note tells an Android file from Linux's.
ARM = Target("aarch64-linux-musl", "android_24_arm64_v8a")
INTEL = Target("x86_64-linux-musl", "android_24_x86_64")
NOTE = (
    r'__asm__(".pushsection .note.android.ident,\"a\",%note; .balign 4; .long 8, 4, 1;'
    r' .asciz \"Android\"; .long 24; .popsection");'
)
LIBPYTHON = "libpython3.13.so"


def retargeted(data, target=PHONE):
    """zig cannot link one iOS library to another, so change a Mac's, as Apple's vtool does."""
    command = struct.Struct("<4I")
    old = command.pack(0x32, 32, *BUILD_VERSIONS[ARM_MAC])
    assert data.count(old) == 1
    return data.replace(old, command.pack(0x32, 32, *BUILD_VERSIONS[target]))


def for_ios(needs=(), rpath=(), target=PHONE, python=FRAMEWORK):
    return retargeted(library(ARM_MAC, "", [python, *needs], rpath, code=INIT), target)


def for_android(name="", needs=(), rpath=(), target=ARM, page=16384, note=NOTE, **options):
    flags = (f"-Wl,-z,max-page-size={page}",)
    code = note if name else note + INIT
    return library(target, name, needs, rpath, code=code, flags=flags, **options)


def search_paths(data):
    """What bionic would search, by pyelftools. The file must still suit 16 KiB pages."""
    elf = ELFFile(io.BytesIO(data))
    for segment in elf.iter_segments("PT_LOAD"):
        assert segment["p_align"] % 16384 == 0
        assert (segment["p_vaddr"] - segment["p_offset"]) % 16384 == 0
    (dynamic,) = elf.iter_segments("PT_DYNAMIC")
    assert not list(dynamic.iter_tags("DT_RPATH"))
    return [tag.runpath for tag in dynamic.iter_tags("DT_RUNPATH")]


@pytest.mark.parametrize("target", [PHONE, SIMULATOR], ids=str)
def test_healthy_ios_module(build, target):
    wheel = build({MODULE: for_ios(["/usr/lib/libz.1.dylib"], target=target)}, target)
    assert not left_alone(wheel).findings


@pytest.mark.parametrize(
    ("built", "tagged"),
    [(PHONE, SIMULATOR), (SIMULATOR, PHONE), (ARM_MAC, PHONE), (PHONE, ARM_MAC)],
    ids=str,
)
def test_module_for_another_apple_system(build, built, tagged):
    wheel = build({MODULE: for_ios(target=built)}, tagged)
    assert codes(check(wheel), "error") == {"missing-architecture"}


def test_ios_newer_than_tag(build):
    wheel = build({MODULE: for_ios()}, "ios_12_0_arm64_iphoneos")
    assert subjects(check(wheel), "newer-than-tag") == {"iOS 13.0"}


@pytest.mark.parametrize("rpath", [[], ["@loader_path"]], ids=["no-rpath", "rpath"])
def test_ios_module_cannot_use_a_shipped_library(build, rpath):
    name = ARM_MAC.name("b")
    wheel = build(
        {MODULE: for_ios([name], rpath), "pkg/libb.dylib": retargeted(library(ARM_MAC, name))},
        PHONE,
    )
    report = left_alone(wheel, 1)
    assert "not-loadable" in codes(report, "error")
    assert "statically" in messages(report)


def test_ios_module_cannot_use_a_siblings_library(build):
    module = for_ios([ARM_MAC.name("b")], ["@loader_path/../other"])
    assert "not-loadable" in codes(
        check(build({MODULE: module}, PHONE, requires=["other"])), "error"
    )


def test_ios_build_paths_are_repaired(build):
    python = "/Users/me/build/Python.framework/Python"
    module = for_ios(["/Users/me/build/libz.1.dylib"], ["/Users/me/build"], python=python)
    wheel = build({MODULE: module}, PHONE)
    assert codes(check(wheel), "error") == {"misnamed-need"}
    module = repaired(wheel)[MODULE]
    assert FRAMEWORK.encode() in module
    assert b"/usr/lib/libz.1.dylib" in module
    assert b"/Users/me" not in module


def test_ios_module_that_is_a_bundle(build):
    module = bytearray(for_ios())
    module[12] = 8  # MH_BUNDLE
    assert codes(check(build({MODULE: bytes(module)}, PHONE)), "warning") == {"not-loadable"}


def test_ios_has_no_bundler(build):
    report = left_alone(build({MODULE: for_ios()}, PHONE), 1, bundle=True)
    assert "no bundler" in messages(report)


def test_android_has_only_the_ndks_stable_libraries(build):
    needs = [LIBPYTHON, "liblog.so", "libaaudio.so", "libc++_shared.so"]
    report = check(build({MODULE: for_android("", needs)}, ARM))
    assert subjects(report, "missing-library") == {"libc++_shared.so"}
    assert subjects(report, "newer-than-tag") == {"libaaudio.so"}


def test_android_module_must_link_libpython(build):
    assert codes(check(build({MODULE: for_android()}, ARM)), "error") == {"not-loadable"}


@pytest.mark.parametrize(("page", "expected"), [(4096, {"page-size"}), (16384, set())])
def test_android_page_size(build, page, expected):
    module = for_android("", [LIBPYTHON], target=INTEL, page=page)
    assert codes(check(build({MODULE: module}, INTEL))) == expected


@pytest.mark.parametrize("target", [ARM, INTEL], ids=str)
@pytest.mark.parametrize("rpath", [[], ["$ORIGIN/lib"]], ids=["none", "DT_RPATH"])
def test_android_repair_gives_each_file_a_runpath(build, target, rpath):
    files = {
        MODULE: for_android("", [LIBPYTHON, "liba.so"], rpath, target, old_dtags=True),
        "pkg/lib/liba.so": for_android("liba.so", ["libb.so"], target=target),
        "pkg/lib/libb.so": for_android("libb.so", target=target),
    }
    wheel = build(files, target)
    assert "unreachable-library" in codes(check(wheel), "error")
    members = repaired(wheel)
    assert search_paths(members[MODULE]) == ["$ORIGIN/lib"]
    assert search_paths(members["pkg/lib/liba.so"]) == ["$ORIGIN"]


def test_android_file_without_the_note_gets_no_useless_rpath(build):
    files = {
        MODULE: for_android("", [LIBPYTHON, "libb.so"], note=""),
        "pkg/libb.so": for_android("libb.so"),
    }
    assert "unreachable-library" in codes(left_alone(build(files, ARM), 1), "error")


def test_runpath_is_newer_than_api_level_21(build):
    files = {
        MODULE: for_android("", [LIBPYTHON, "libb.so"], ["$ORIGIN"]),
        "pkg/libb.so": for_android("libb.so"),
    }
    assert subjects(check(build(files, "android_21_arm64_v8a")), "newer-than-tag") == {"DT_RUNPATH"}


@linux_only
@pytest.mark.parametrize("target", [ARM, INTEL], ids=str)
@pytest.mark.slow
def test_android_is_bundled(build, tmp_path, monkeypatch, target):
    wheel = build({MODULE: for_android("", [LIBPYTHON, "liba.so"], target=target)}, target)
    assert "AUDITWHEEL_LD_LIBRARY_PATH" in messages(left_alone(wheel, 1, bundle=True))

    (tmp_path / "liba.so").write_bytes(for_android("liba.so", ["libb.so"], target=target))
    (tmp_path / "libb.so").write_bytes(for_android("libb.so", ["liblog.so"], target=target))
    monkeypatch.setenv("AUDITWHEEL_LD_LIBRARY_PATH", str(tmp_path))
    report = repair(wheel, bundle=True)
    assert report.exit_code == 0, messages(report)
    members = wheels.members(wheel)
    first, _ = sorted(name for name in members if name.startswith("pkg.libs/lib"))
    assert search_paths(members[MODULE]) == ["$ORIGIN/../pkg.libs"]
    assert search_paths(members[first]) == ["$ORIGIN"]
    assert not check(wheel).findings


@pytest.mark.parametrize(
    ("python", "needed", "fails"),
    [
        ("cp313-abi3", "libpython3.13.so", True),
        ("cp313-abi3", "libpython3.so", False),
        ("cp313-cp313", "libpython3.13.so", False),
        ("cp314-cp314", "libpython3.13.so", True),
    ],
)
def test_android_module_needs_the_libpython_of_each_promised_version(build, python, needed, fails):
    report = check(build({MODULE: for_android(needs=[needed])}, ARM, python=python))
    assert codes(report) == ({"links-libpython"} if fails else set())


@linux_only
def test_android_module_for_the_stable_abi_is_bundled_without_its_libpython(build):
    wheel = build(
        {MODULE: for_android(needs=["libpython3.so", "libc.so"])}, ARM, python="cp313-abi3"
    )
    report = repair(wheel, bundle=True)
    assert report.exit_code == 0, messages(report)

"""Needs that the wheel does not ship."""

import pytest
from support.commands import check, codes, left_alone, repaired, subjects
from support.readers import links
from support.toolchain import ARM_MAC, LINUX, MUSL, library, program

MODULE = "pkg/_ext.abi3.so"


def test_library_that_nobody_provides(build, target):
    wheel = build({MODULE: library(target, "", [target.name("avcodec")], ["/home/ci"])}, target)
    report = left_alone(wheel, 1)
    assert codes(report, "error") == {"missing-library"}
    assert subjects(report, "missing-library") == {target.file("avcodec")}
    assert codes(left_alone(wheel, exclude=["libav*"])) == {"build-path"}


@pytest.mark.parametrize(
    ("target", "needs"),
    [
        (LINUX, ["libstdc++.so.6", "libz.so.1", "ld-linux-x86-64.so.2", "libcuda.so.1"]),
        (MUSL, ["libz.so.1", "libpthread.so.0"]),
        (ARM_MAC, ["/usr/lib/libc++.1.dylib", "/System/Library/Frameworks/Metal.framework/Metal"]),
    ],
    ids=str,
)
def test_system_libraries_are_fine(build, target, needs):
    assert not left_alone(build({MODULE: library(target, "", needs)}, target)).findings


def test_musl_has_no_system_libstdcxx(build):
    wheel = build({MODULE: library(MUSL, "", ["libstdc++.so.6"])}, MUSL)
    assert codes(left_alone(wheel, 1)) == {"missing-library"}


def test_weak_need_may_be_missing_and_gets_a_route_if_shipped(build):
    files = {MODULE: library(ARM_MAC, weak=("@rpath/libb.dylib",))}
    assert not left_alone(build(files, ARM_MAC)).findings
    wheel = build({**files, "pkg/libb.dylib": library(ARM_MAC, "@rpath/libb.dylib")}, ARM_MAC)
    assert check(wheel).exit_code == 0
    assert links(repaired(wheel)[MODULE]).rpaths == ["@loader_path"]


@pytest.mark.parametrize(
    ("need", "rpaths"),
    [
        ("@rpath/libomp.dylib", ["/opt/homebrew/opt/libomp/lib"]),
        ("/opt/homebrew/opt/libomp/lib/libomp.dylib", []),
        ("@rpath/libc++.1.dylib", ["/opt/homebrew/opt/llvm/lib/c++"]),
    ],
)
def test_need_that_a_system_path_may_serve_is_a_warning(build, need, rpaths):
    wheel = build({MODULE: library(ARM_MAC, "", [need], rpaths)}, ARM_MAC)
    assert codes(left_alone(wheel), "warning") == {"system-path"}


def test_apple_library_under_an_rpath_name(build):
    need = ["@rpath/libc++.1.dylib"]
    wheel = build({MODULE: library(ARM_MAC, "", need, ["/usr/lib"])}, ARM_MAC)
    assert not left_alone(wheel).findings
    wheel = build({MODULE: library(ARM_MAC, "", need, ["/Users/ci/conda/lib"])}, ARM_MAC)
    assert links(repaired(wheel)[MODULE]).needs == ["/usr/lib/libc++.1.dylib"]


LIBPYTHON = "libpython3.11.so.1.0"


def test_libpython_is_dropped_from_what_the_interpreter_loads(build):
    wheel = build({MODULE: library(LINUX, "", [LIBPYTHON, "libm.so.6"])}, LINUX)
    assert codes(check(wheel), "error") == {"links-libpython"}
    assert subjects(check(wheel), "links-libpython") == {LIBPYTHON}
    assert links(repaired(wheel)[MODULE]).needs == ["libm.so.6"]


def test_libpython_stays_where_python_is_embedded(build):
    files = {
        "pkg/direct": program(LINUX, [LIBPYTHON]),
        "pkg/indirect": program(LINUX, ["libembed.so"], ["$ORIGIN"]),
        "pkg/libembed.so": library(LINUX, "libembed.so", [LIBPYTHON]),
    }
    assert codes(left_alone(build(files, LINUX)), "warning") == {"links-libpython"}


def test_macho_libpython_is_only_reported(build):
    wheel = build({MODULE: library(ARM_MAC, "", ["@rpath/libpython3.11.dylib"])}, ARM_MAC)
    assert codes(left_alone(wheel), "warning") == {"links-libpython"}


def test_the_hosts_libraries_change_nothing(build, tmp_path, monkeypatch):
    (tmp_path / "libb.so").write_bytes(library(LINUX, "libb.so"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    wheel = build({MODULE: library(LINUX, "", ["libb.so"], [str(tmp_path)])}, LINUX)
    assert codes(check(wheel)) == {"missing-library", "build-path"}

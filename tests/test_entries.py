"""Entries that go, entries that stay, and needs that the wheel does not ship."""

import pytest
from support import signatures
from support.commands import check, codes, left_alone, messages, repaired
from support.readers import links
from support.toolchain import ARM_MAC, LINUX, MUSL, library, program

MODULE = "pkg/_ext.abi3.so"


@pytest.mark.parametrize(
    "entry",
    [
        "/home/ci/work/out", "/Users/runner/miniconda3/lib", "/__w/_temp/lib", "/tmp/x", "/io/lib",
        "/opt/conda/envs/py/lib", "/opt/_internal/cpython/lib", "/usr/src/app/lib", "/lib/intel64",
        "/usr/lib/python3/site-packages/pkg", "/../lib", "lib", ".", "../lib", "RIGIN/lib",
    ],
)  # fmt: skip
def test_entry_that_cannot_work_for_users_is_removed(build, target, entry):
    wheel = build({MODULE: library(target, rpath=[target.origin, entry])}, target)
    assert check(wheel).exit_code == 0
    assert check(wheel, strict=True).exit_code == 1
    left_alone(wheel, keep_rpath=[entry])
    assert links(repaired(wheel)[MODULE]).entries == [target.origin]


@pytest.mark.parametrize(
    ("target", "entries"),
    [
        (
            LINUX,
            ["/usr/local/cuda/lib64", "/opt/rocm/lib", "/usr/lib64", "${ORIGIN}/x", "$ORIGIN/$LIB"],
        ),
        (ARM_MAC, ["/opt/homebrew/opt/libomp/lib", "/usr/lib/swift", "@executable_path/../lib"]),
    ],
    ids=["elf", "macho"],
)
def test_entries_that_can_be_real_are_kept(build, target, entries):
    assert not left_alone(build({MODULE: library(target, rpath=entries)}, target)).findings


def test_empty_and_repeated_elf_entries(build):
    wheel = build({MODULE: library(LINUX, rpath=["$ORIGIN", "", "$ORIGIN", ""])}, LINUX)
    assert codes(check(wheel), "warning") == {"working-directory-path", "duplicate-path"}
    assert links(repaired(wheel)[MODULE]).entries == ["$ORIGIN"]


def test_last_entry_takes_its_tag_with_it(build):
    wheel = build({MODULE: library(LINUX, rpath=["/home/ci"])}, LINUX)
    assert links(repaired(wheel)[MODULE]).tag == ""


def test_duplicate_lc_rpath_is_an_error(build):
    # zig drops duplicates, so they are made from two entries of one length.
    data = library(ARM_MAC, rpath=["@loader_path/a", "@loader_path/b", "@loader_path/c"])
    wheel = build({MODULE: signatures.signed(data.replace(b"path/c", b"path/a"))}, ARM_MAC)
    assert codes(check(wheel), "error") == {"duplicate-path"}
    assert links(repaired(wheel)[MODULE]).entries == ["@loader_path/a", "@loader_path/b"]


def test_the_other_loaders_token_is_translated(build, target):
    foreign = "$ORIGIN" if target.is_mac else "@loader_path"
    files = {
        MODULE: library(target, "", [target.name("b")], [f"{foreign}/lib", f"{foreign}/plugins"]),
        f"pkg/lib/{target.file('b')}": library(target, target.name("b")),
    }
    entries = links(repaired(build(files, target))[MODULE]).entries
    assert entries == [f"{target.origin}/lib", f"{target.origin}/plugins"]


def test_token_that_voids_a_musl_path_is_removed(build):
    files = {
        MODULE: library(
            MUSL, "", ["libb.so", "libc.musl-x86_64.so.1"], ["$ORIGIN", "$ORIGIN/$LIB"]
        ),
        "pkg/libb.so": library(MUSL, "libb.so"),
    }
    assert links(repaired(build(files, MUSL))[MODULE]).entries == ["$ORIGIN"]


def test_add_rpath(build, target):
    wheel = build({MODULE: library(target), "pkg/other.so": library(target)}, target)
    assert codes(left_alone(wheel, add_rpath=["nothing=$ORIGIN"]), "warning") == {"requested-path"}
    after = repaired(wheel, add_rpath=["pkg/_ext*=$ORIGIN", "_ext.abi3.so=/srv/site/lib"])
    assert links(after[MODULE]).entries == [target.origin, "/srv/site/lib"]
    assert links(after["pkg/other.so"]).entries == []


def test_library_that_nobody_provides(build, target):
    wheel = build({MODULE: library(target, "", [target.name("avcodec")], ["/home/ci"])}, target)
    report = left_alone(wheel, 1)
    assert codes(report, "error") == {"missing-library"}
    assert f"--exclude {target.file('avcodec')}" in messages(report)
    assert links(repaired(wheel, exclude=["libav*"])[MODULE]).entries == []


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
    assert links(repaired(wheel)[MODULE]).entries == ["@loader_path"]


@pytest.mark.parametrize(
    ("need", "entries"),
    [
        ("@rpath/libomp.dylib", ["/opt/homebrew/opt/libomp/lib"]),
        ("/opt/homebrew/opt/libomp/lib/libomp.dylib", []),
        ("@rpath/libc++.1.dylib", ["/opt/homebrew/opt/llvm/lib/c++"]),
    ],
)
def test_need_that_a_system_path_may_serve_is_a_warning(build, need, entries):
    wheel = build({MODULE: library(ARM_MAC, "", [need], entries)}, ARM_MAC)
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

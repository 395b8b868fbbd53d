"""Faults that one file shows on its own."""

import shutil
import struct
import zipfile

import pytest
from support import wheels
from support.commands import check, codes, left_alone, linux_only, messages, repaired, run, subjects
from support.readers import dlopen, links, python_on_new_glibc
from support.toolchain import ARM_MAC, LINUX, MUSL, S390X, Target, gcc, library, program

MODULE = "pkg/_ext.abi3.so"
INIT = "void PyInit__ext(void) {}"
x86_64_only = pytest.mark.skipif("x86_64" not in LINUX.triple, reason="knows only x86-64's code")

NESTED_FUNCTION = """
    __attribute__((noinline)) int call(int (*f)(void)) { return f(); }
    int outer(int x) { int inner(void) { return x; } return call(inner); }
"""
INTERNAL_PROCEDURE = """
subroutine outer(x)
  integer :: x
  call other(inner)
contains
  subroutine inner()
    x = x + 1
  end subroutine
end subroutine
subroutine other(f)
  external f
  call f()
end subroutine
"""


def without_stack_header(data):
    header = struct.pack("<I", 0x6474E551)
    return data.replace(header, bytes(4), 1)


@linux_only
@x86_64_only
@pytest.mark.parametrize(
    "make",
    [lambda: gcc(INIT, flags=["-Wl,-z,execstack"]), lambda: without_stack_header(gcc(INIT))],
    ids=["asked for", "no header"],
)
def test_executable_stack_is_cleared(build, tmp_path, make):
    wheel = build({MODULE: make()}, LINUX)
    assert codes(check(wheel), "error") == {"executable-stack"}
    before = wheels.unpack(wheel, tmp_path / "before")
    repaired(wheel)
    after = wheels.unpack(wheel, tmp_path / "after")
    load = [*python_on_new_glibc(), "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])"]
    assert "executable stack" in run(*load, before / MODULE, status=1).stderr
    run(*load, after / MODULE)


@linux_only
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os", "-O3"])
@pytest.mark.parametrize(
    ("language", "code"),
    [("c", NESTED_FUNCTION), ("f95", INTERNAL_PROCEDURE)],
    ids=["c", "fortran"],
)
def test_stack_that_trampolines_need_is_kept(build, language, code, level):
    if language == "f95" and not shutil.which("gfortran"):
        pytest.skip("needs gfortran")
    flags = [level, *(["-ffree-form"] if language == "f95" else [])]
    report = left_alone(build({MODULE: gcc(code, flags=flags, language=language)}, LINUX), 1)
    assert codes(report, "error") == {"executable-stack"}
    assert "patchelf --clear-execstack" in messages(report)


@linux_only
def test_executable_stack_is_no_fault_where_python_does_not_load_it(build):
    files = {
        "pkg/tool": program(LINUX, ["libb.so"], ["$ORIGIN"]),
        "pkg/libb.so": gcc("int f_b(void) { return 1; }", flags=["-Wl,-z,execstack"]),
    }
    assert not check(build(files, LINUX)).findings


def thread_storage(size, model="initial-exec"):
    variable = f'static __thread char b[{size}] __attribute__((tls_model("{model}")));'
    return variable + "void *f(void) { return b; }"


@linux_only
@pytest.mark.parametrize(
    ("size", "model"), [(1000, "initial-exec"), (6216, "initial-exec"), (6216, "global-dynamic")]
)
def test_static_tls_as_glibc_judges_it(build, tmp_path, size, model):
    wheel = build({MODULE: gcc(thread_storage(size, model))}, LINUX)
    fails = dlopen(wheels.unpack(wheel, tmp_path / "site") / MODULE).returncode != 0
    assert codes(check(wheel), "error") == ({"static-tls"} if fails else set())
    assert fails == (size > 2000 and model == "initial-exec")


@linux_only
def test_static_tls_that_is_not_the_files_own_or_not_a_modules(build):
    errno = 'extern __thread int errno __attribute__((tls_model("initial-exec")));'
    errno += "int g(void) { return errno; }"
    files = {
        MODULE: gcc(thread_storage(6216, "global-dynamic") + errno),
        "pkg/libpreload.so": gcc(thread_storage(6216)),
    }
    assert "static-tls" not in codes(check(build(files, LINUX)))


def test_musl_has_no_static_tls_to_spare(build):
    wheel = build({MODULE: library(MUSL, code=thread_storage(8))}, MUSL)
    assert codes(check(wheel), "error") == {"static-tls"}


def test_page_size(build):
    target = Target("aarch64-linux-gnu", "manylinux_2_17_aarch64")
    assert not check(build({MODULE: library(target)}, target)).findings
    small = library(target, flags=("-Wl,-z,max-page-size=4096",))
    raised = small.replace(struct.pack("<Q", 0x1000), struct.pack("<Q", 0x10000))
    for data in (small, raised):
        assert codes(left_alone(build({MODULE: data}, target)), "warning") == {"page-size"}


@linux_only
@x86_64_only
def test_glibc_newer_than_the_tag(build):
    files = {MODULE: gcc("int gettid(void); int f(void) { return gettid(); }")}
    report = left_alone(build(files, "manylinux2014_x86_64"), 1)
    assert subjects(report, "newer-than-tag") == {"GLIBC_2.30"}
    assert "manylinux_2_30" in messages(report)
    assert not check(build(files, "manylinux_2_30_x86_64")).findings
    assert codes(check(build(files, "linux_x86_64"))) == {"plain-linux-tag"}


def test_macos_newer_than_the_tag(build):
    data = library(Target("aarch64-macos.13.3", ""))
    assert subjects(check(build({MODULE: data}, ARM_MAC)), "newer-than-tag") == {"macOS 13.3"}
    assert not check(build({MODULE: data}, "macosx_13_0_arm64")).findings
    assert not check(build({MODULE: library(ARM_MAC)}, "macosx_10_9_arm64")).findings


def test_program_without_its_mode_bit(tmp_path, target):
    def plain(info):
        info.external_attr = 0o100644 << 16

    names = ["pkg/tool", "pkg-1.0.data/scripts/command"]
    files = dict.fromkeys(names, program(target)) | {"pkg/libb.so": library(target)}
    tag = f"py3-none-{target.platform}"
    wheel = tmp_path / f"pkg-1.0-{tag}.whl"
    wheels.write_zip(wheel, wheels.with_metadata(files, tag=tag), adjust=plain)
    assert [(each.code, each.file) for each in check(wheel).findings] == [
        ("not-executable", names[0])
    ]
    assert repaired(wheel)["pkg/tool"] == program(target)
    with zipfile.ZipFile(wheel) as archive:
        executable = [
            each.filename for each in archive.infolist() if each.external_attr & 0o100 << 16
        ]
    assert executable == ["pkg/tool"]


def suffixed(*suffixes, code=INIT):
    machine = LINUX.triple
    return {f"pkg/_ext.{each.format(machine)}.so": library(LINUX, code=code) for each in suffixes}


@pytest.mark.parametrize(
    ("python", "suffixes", "is_wrong"),
    [
        ("cp311-cp311", ["cpython-311-{}"], False),
        ("cp311-cp311", ["abi3"], False),
        ("cp311-cp311", ["cpython-310-{}"], True),
        ("cp311-cp311", ["cpython-310-{}", "cpython-311-{}"], False),
        ("cp311-cp311", ["cpython-311-darwin"], True),
        ("cp311-cp311", ["cpython-311-s390x-linux-gnu"], True),
        ("cp313-cp313t", ["cpython-313-{}"], True),
        ("cp311-none", ["cpython-311-{}"], False),
        ("cp310-abi3", ["cpython-310-{}"], True),
        ("cp310-abi3", ["cpython-310-{}", "cpython-311-{}"], False),
        ("py3-none", ["cpython-311-{}"], False),
        ("pp310-pypy310_pp73", ["pypy310-pp73-{}"], False),
        ("pp310-pypy310_pp73", ["abi3"], True),
    ],
    ids=str,
)
def test_suffix(build, python, suffixes, is_wrong):
    report = check(build(suffixed(*suffixes), LINUX, python=python))
    assert codes(report, "error") == ({"wrong-suffix"} if is_wrong else set())


def test_library_for_ctypes_may_have_any_suffix(build):
    assert not check(build(suffixed("cpython-310-{}", code=""), LINUX)).findings


@pytest.mark.parametrize(
    "make",
    [lambda: library(S390X), lambda: library(ARM_MAC), lambda: library(LINUX)[:200], lambda: b""],
    ids=["architecture", "system", "truncated", "empty"],
)
def test_module_for_the_wrong_or_no_machine(build, make):
    files = {MODULE: make()}
    assert codes(left_alone(build(files, LINUX), 1)) == {"missing-architecture"}
    assert check(build(files | {"pkg/good/_ext.abi3.so": library(LINUX)}, LINUX)).exit_code == 0


def test_library_that_the_standard_library_may_load_first(build):
    def ship(name):
        files = {
            MODULE: library(LINUX, "", [name], ["$ORIGIN"]),
            f"pkg/{name}": library(LINUX, name),
        }
        return left_alone(build(files, LINUX))

    assert subjects(ship("libssl.so.3"), "shadowed-library") == {"libssl.so.3"}
    assert not ship("libssl-1a2b3c4d.so.3").findings


def test_companion(build):
    opener = "pkg.libs/libmkl_rt-1a2b3c4d.so.2"
    files = {opener: library(LINUX, "libmkl_rt-1a2b3c4d.so.2")}
    assert subjects(left_alone(build(files, LINUX)), "missing-companion") == {"libmkl_core.so.2"}
    assert not check(build(files, LINUX), exclude=["libmkl*"]).findings
    for name in ("libmkl_core.so.2", "libmkl_def.so.2"):
        files[f"pkg/mkl/{name}"] = library(LINUX, name)
    assert links(repaired(build(files, LINUX))[opener]).rpaths == ["$ORIGIN/../pkg/mkl"]

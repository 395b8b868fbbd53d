"""Libraries that really run code on their stack, with and without a sign of that."""

import signal
import subprocess

import pytest
from support import wheels
from support.commands import check, codes, left_alone, linux_only, messages, repair
from support.readers import dlopen
from support.toolchain import LINUX, gcc

pytestmark = [
    linux_only,
    pytest.mark.skipif("x86_64" not in LINUX.triple, reason="has x86-64's code"),
]

LIBRARY = "pkg/libjit.so"
INIT = "import ctypes\njit = ctypes.CDLL(__path__[0] + '/libjit.so')\n"

# The bytes are `mov $42, %eax; ret`.
COPIED_CODE = """
    void flush(void *, void *) __asm__("__clear_cache");
    int run(void) {
        volatile unsigned char code[] = {0xb8, 42, 0, 0, 0, 0xc3};
        %s;
        __asm__ volatile("" ::: "memory");
        return result;
    }
"""
CALLED_AT_ONCE = COPIED_CODE % "int result = ((int (*)(void))code)()"
THROUGH_A_POINTER = "int (*volatile f)(void) = (void *)code; int result = f()"
FLUSHED = COPIED_CODE % f"flush((void *)code, (void *)(code + 6)); {THROUGH_A_POINTER}"
WITHOUT_A_SIGN = COPIED_CODE % THROUGH_A_POINTER
CLOSURE = """
    #include <ffi.h>
    static void answer(ffi_cif *cif, void *result, void **arguments, void *data) {
        *(ffi_arg *)result = 42;
    }
    int run(void) {
        ffi_cif cif;
        ffi_closure closure = {0};
        int (*volatile f)(void) = (void *)&closure;
        ffi_prep_cif(&cif, FFI_DEFAULT_ABI, 0, &ffi_type_sint, 0);
        ffi_prep_closure_loc(&closure, &cif, answer, 0, &closure);
        return f();
    }
"""


def package(build, code, *flags):
    try:
        data = gcc(code, flags=["-Wl,-z,execstack", *flags])
    except subprocess.CalledProcessError:
        if code is CLOSURE:
            pytest.skip("needs libffi's header and archive")
        raise
    return build({"pkg/__init__.py": INIT, LIBRARY: data}, LINUX)


def call(wheel, folder):
    return dlopen(wheels.unpack(wheel, folder) / LIBRARY, call="run")


def assert_works(wheel, folder):
    result = call(wheel, folder)
    if "cannot enable executable stack" in result.stderr:
        pytest.skip("needs a glibc before 2.41")
    assert result.stdout == "42\n", result.stderr


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        (CALLED_AT_ONCE, ["-O0"]),
        (FLUSHED, ["-O2"]),
        (CLOSURE, ["-lffi"]),
        (CLOSURE, ["-lffi_pic", "-Wl,--exclude-libs,ALL", "-s"]),
    ],
    ids=["call", "flush", "libffi", "static libffi"],
)
def test_request_stays_on_any_sign(build, tmp_path, code, flags):
    wheel = package(build, code, *flags)
    report = left_alone(wheel, 1, exclude=["libffi*"])
    assert codes(report, "error") == {"executable-stack"}
    assert_works(wheel, tmp_path / "site")


def test_without_a_sign_the_assumption_is_stated_and_can_be_tested_or_refused(build, tmp_path):
    wheel = package(build, WITHOUT_A_SIGN)
    assert_works(wheel, tmp_path / "before")
    assert left_alone(wheel, ignore=["executable-stack"]).outcome == "unchanged"
    command = "python -c 'import pkg; pkg.jit.run()'"
    assert left_alone(wheel, 1, test_command=command).load_test == "failed"

    for report in (check(wheel), repair(wheel)):
        for words in ("no code on its stack", "--test-command", "--ignore executable-stack"):
            assert words in messages(report)
    assert call(wheel, tmp_path / "after").returncode == -signal.SIGSEGV


def test_installed_library_is_left_alone_where_glibc_allows_it(build, tmp_path, venv):
    wheel = package(build, WITHOUT_A_SIGN)
    assert_works(wheel, tmp_path / "before")
    venv.install(wheel)
    report = repair("pkg", installed=True, python=venv.python)
    assert (report.outcome, codes(report, "warning")) == ("unchanged", {"executable-stack"})
    assert venv.execute("import pkg; print(pkg.jit.run())").stdout == "42\n"

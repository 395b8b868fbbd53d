"""An edit that would break what users may be running is left out, however it is asked for."""

import subprocess
import sys

import pytest
from support import wheels, windows
from support.commands import (
    Venv,
    check,
    cli,
    codes,
    left_alone,
    linux_only,
    messages,
    repair,
    repaired,
    run,
)
from support.modes import in_both_modes, repair_into
from support.readers import links
from support.toolchain import ARM_MAC, LINUX, gcc, library, program, versioned
from support.windows import AMD64

from wheelfix.run.planner import Planner

INIT = "pkg/__init__.py"
OPS = "pkg/libops.so"
CXX = "libstdc++.so.6"
HERE = "import ctypes\nhere = __path__[0]\n"
PRELOAD = "ctypes.CDLL(here + '/lib/libcore.so')\n"
CALL = "print(ctypes.CDLL(here + '/libops.so').f_main())\n"
USES_CXX = """
    #include <string>
    extern "C" int f_core(void);
    extern "C" int f_main(void) { return f_core() + std::string(41, 'x').size(); }
"""


def output(site):
    return run(sys.executable, "-W", "error", "-c", "import pkg", cwd=site).stdout


def with_old_runtime(source):
    """libops has no rpath to libcore, beside which lies a libstdc++ that is of no use to it."""
    return {
        INIT: HERE + source,
        OPS: gcc(USES_CXX, ["libcore.so"], ["-lstdc++"], language="c++"),
        "pkg/lib/libcore.so": library(LINUX, "libcore.so"),
        f"pkg/lib/{CXX}": versioned(CXX, "GLIBCXX_3.4"),
        "pkg/libother.so": library(LINUX, rpath=["/home/ci/build"]),
    }


@linux_only
@in_both_modes
def test_route_that_would_find_an_old_runtime(build, tmp_path, is_installed):
    wheel = build(with_old_runtime(PRELOAD + CALL), LINUX)
    site = wheels.unpack(wheel, tmp_path / "site")
    assert output(site) == "42\n"
    report = repair_into(site, wheel, is_installed)
    assert output(site) == "42\n"
    assert (report.outcome, report.exit_code) == ("repaired", 0)
    assert {each.code for each in report.findings if each.fixed} == {"build-path"}
    assert f"libops.so would get {CXX} from pkg/lib instead of" in messages(report)


@linux_only
def test_hook_leaves_that_route_out(build, tmp_path):
    venv = Venv.create(tmp_path / "venv")
    cli("hook", "install", "pkg", "--python", venv.python)
    wheel = build(with_old_runtime(PRELOAD + CALL), LINUX)
    assert "wheelfix: repaired pkg" in venv.pip("install", "--no-index", wheel).stderr
    assert venv.execute("import pkg").stdout == "42\n"


@linux_only
@in_both_modes
def test_preload_that_cannot_be_read(build, tmp_path, is_installed):
    wheel = build(with_old_runtime(f"exec({PRELOAD[::-1]!r}[::-1])\n{CALL}"), LINUX)
    report = repair_into(tmp_path / "site", wheel, is_installed)
    assert "route-conflict" in codes(report)
    assert output(tmp_path / "site") == "42\n"


@linux_only
@in_both_modes
def test_verification_catches_what_planning_lets_through(
    build, tmp_path, monkeypatch, is_installed
):
    monkeypatch.setattr(Planner, "_rule_out_harm", lambda *_: False)
    wheel = build(with_old_runtime(PRELOAD + CALL), LINUX)
    site = wheels.unpack(wheel, tmp_path / "site")
    options = {"installed": True, "path": [site], "python": sys.executable} if is_installed else {}
    report = repair("pkg" if is_installed else wheel, ignore=["undefined-symbol"], **options)
    assert report.outcome == "refused"
    assert f"failed verification: {OPS} would get {CXX}" in messages(report)
    assert output(site) == "42\n"


def with_own_zlib(source):
    """The shipped zlib has every symbol that is asked of it, and yet is another build."""
    code = "int zlibCompileFlags(void); int f_core(void);"
    code += "int f_main(void) { return f_core() + (zlibCompileFlags() == 12345); }"
    own = "int zlibCompileFlags(void) { return 12345; }"
    return {
        INIT: HERE + source,
        OPS: gcc(code, ["libcore.so", "libz.so.1"]),
        "pkg/lib/libcore.so": library(LINUX, "libcore.so"),
        "pkg/lib/libz.so.1": library(LINUX, "libz.so.1", code=own),
    }


@linux_only
def test_working_file_keeps_the_systems_library_unless_the_user_chooses(build, tmp_path):
    wheel = build(with_own_zlib(PRELOAD + CALL), LINUX)
    assert "route-conflict" in codes(left_alone(wheel), "warning")
    assert output(wheels.unpack(wheel, tmp_path / "before")) == "1\n"
    repaired(wheel, add_rpath=["libops.so=$ORIGIN/lib"])
    assert "$ORIGIN/lib" in links(wheels.members(wheel)[OPS]).rpaths


@linux_only
def test_file_that_never_loaded_gets_the_shipped_library(build, tmp_path):
    wheel = build(with_own_zlib(CALL), LINUX)
    repaired(wheel)
    assert output(wheels.unpack(wheel, tmp_path / "site")) in ("1\n", "2\n")  # Python may have zlib


@linux_only
def test_copy_that_the_preload_brings_is_no_change(build, tmp_path):
    files = with_own_zlib(PRELOAD + CALL)
    files["pkg/lib/libcore.so"] = library(LINUX, "libcore.so", ["libz.so.1"], ["$ORIGIN"])
    wheel = build(files, LINUX)
    before = output(wheels.unpack(wheel, tmp_path / "before"))
    assert links(repaired(wheel)[OPS]).rpaths == ["$ORIGIN/lib"]
    assert output(wheels.unpack(wheel, tmp_path / "after")) == before


@linux_only
@in_both_modes
def test_optional_module_that_would_load_an_old_runtime_first(build, tmp_path, is_installed):
    optional = "try:\n    from . import _fast\nexcept ImportError:\n    pass\n"
    files = with_old_runtime(optional + CALL)
    files[OPS] = gcc(USES_CXX + "int f_core(void) { return 1; }", [], ["-lstdc++"], "c++")
    files["pkg/_fast.abi3.so"] = gcc("void PyInit__fast(void) {}", ["libcore.so", CXX])
    wheel = build(files, LINUX)
    repair_into(tmp_path / "site", wheel, is_installed)
    assert output(tmp_path / "site") == "42\n"


@linux_only
@in_both_modes
def test_dependency_is_not_tied_to_one_of_the_builds_that_python_chooses(
    build, tmp_path, is_installed
):
    files = {
        INIT: f"{HERE}ctypes.CDLL(here + '/gpu/libcore-gpu.so')\n{CALL}",
        OPS: library(LINUX, "", ["libcore.so"], value=0),
        "pkg/libcore-cpu.so": library(LINUX, "libcore.so", value=1),
        "pkg/gpu/libcore-gpu.so": library(LINUX, "libcore.so", value=2),
    }
    report = repair_into(tmp_path / "site", build(files, LINUX), is_installed)
    assert "libcore-gpu.so may be loaded first" in messages(report)
    assert links((tmp_path / "site" / OPS).read_bytes()).needs == ["libcore.so"]
    assert output(tmp_path / "site") == "2\n"


def test_weak_dependency_on_a_library_that_does_not_load(build):
    files = {
        "pkg/_ext.abi3.so": library(ARM_MAC, weak=("@rpath/libextra.dylib",)),
        "pkg/lib/libextra.dylib": library(
            ARM_MAC, "@rpath/libextra.dylib", ["@rpath/libgone.dylib"]
        ),
    }
    report = left_alone(build(files, ARM_MAC), ignore=["missing-library"])
    assert "_ext.abi3.so loads now, and would then fail" in messages(report)


def test_real_path_is_not_rewritten_to_a_copy_that_lacks_its_symbols(build):
    name = "/opt/homebrew/lib/libcore.dylib"
    files = {
        "pkg/_ext.abi3.so": library(ARM_MAC, "", [name]),
        "pkg/libcore.dylib": library(ARM_MAC, "@rpath/libother.dylib"),
    }
    report = left_alone(build(files, ARM_MAC), 1, ignore=["undefined-symbol"])
    assert "it may load from /opt/homebrew/lib now" in messages(report)


@pytest.mark.parametrize(("minor", "is_repaired"), [(29, False), (42, True)])
def test_dll_directory_with_an_older_cxx_runtime(build, minor, is_repaired):
    runtime = windows.library(AMD64, "msvcp140.dll")
    files = {
        INIT: "",
        "pkg/_good.pyd": windows.from_toolset(
            windows.extension(AMD64, "_good", ["msvcp140.dll"]), 42
        ),
        "pkg/_ext.pyd": windows.extension(AMD64, "_ext", ["core.dll"]),
        "pkg/lib/core.dll": windows.library(AMD64, "core.dll"),
        "pkg/lib/msvcp140.dll": windows.from_toolset(runtime, minor),
    }
    report = repair(build(files, AMD64))
    assert (report.outcome == "repaired") == is_repaired
    assert ("route-conflict" in codes(report)) != is_repaired


LIBPYTHON = "libpython3.99.so.1.0"
HOST_PROGRAM = """
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int count, char **words) {
        void *module = dlopen(words[1], RTLD_NOW);
        puts(module ? "loaded" : dlerror());
    }
"""


@linux_only
@in_both_modes
@pytest.mark.parametrize("starter", ["Py_Initialize", "Py_InitializeFromConfig"])
def test_module_that_another_program_loads_to_start_python(build, tmp_path, starter, is_installed):
    prefix = tmp_path / "python"
    prefix.mkdir()
    (prefix / LIBPYTHON).write_bytes(library(LINUX, LIBPYTHON, code=f"void {starter}(void) {{}}"))
    code = (
        f"void {starter}(void); void PyInit_mod_wsgi(void) {{}} void start(void) {{ {starter}(); }}"
    )
    module = gcc(code, flags=[prefix / LIBPYTHON, f"-Wl,-rpath,{prefix}"])
    host = tmp_path / "httpd"
    subprocess.run(["gcc", "-x", "c", "-", "-o", host], input=HOST_PROGRAM, text=True, check=True)

    unmounted = prefix.rename(tmp_path / "unmounted")
    repair_into(tmp_path / "site", build({"pkg/mod_wsgi.abi3.so": module}, LINUX), is_installed)
    unmounted.rename(prefix)
    assert run(host, tmp_path / "site/pkg/mod_wsgi.abi3.so").stdout == "loaded\n"


def test_libpython_stays_in_the_library_of_a_plugin_that_starts_python(build):
    code = "void Py_Initialize(void); void start(void) { Py_Initialize(); }"
    files = {
        "pkg/libplugin.so": library(LINUX, "", ["libglue.so"], ["$ORIGIN"], code=code),
        "pkg/libglue.so": library(LINUX, "libglue.so", [LIBPYTHON]),
    }
    assert codes(left_alone(build(files, LINUX)), "warning") == {"links-libpython"}


def with_stub(dependency):
    return {
        INIT: "",
        "pkg/tools/stub": program(ARM_MAC, [dependency]),
        "pkg/libs/libcore.dylib": library(ARM_MAC, "@rpath/libcore.dylib"),
    }


COMMAND = {
    "pkg-1.0.dist-info/entry_points.txt": "[console_scripts]\nstub = pkg.tools:f\napp = pkg.app:f",
    "pkg/tools/__init__.py": "def f(): launch('stub')\n",
}
COPIES = {"pkg/app.py": "def f(app): copy_tool('stub', app)\n"}


@pytest.mark.parametrize("more", [{}, COPIES, COPIES | COMMAND], ids=["unused", "copied", "both"])
@pytest.mark.parametrize("folder", ["@executable_path/../Frameworks", "@loader_path"])
def test_program_that_may_be_a_template(build, folder, more):
    report = left_alone(build(with_stub(f"{folder}/libcore.dylib") | more, ARM_MAC))
    assert codes(report, "warning") == {"misnamed-need"}


@pytest.mark.parametrize(
    "more",
    [
        COMMAND,
        {INIT: "import subprocess\ndef go(): subprocess.run([__path__[0] + '/tools/stub'])\n"},
    ],
    ids=["command", "run by Python"],
)
def test_program_that_runs_where_it_lies(build, more):
    wheel = build(with_stub("@executable_path/libcore.dylib") | more, ARM_MAC)
    assert codes(check(wheel), "error") == {"misnamed-need"}
    assert links(repaired(wheel)["pkg/tools/stub"]).needs == ["@loader_path/../libs/libcore.dylib"]

"""On an installed package this machine is the judge, and its real loader is ours."""

import os
import re
import shutil
import sys

import pytest
from support import wheels
from support.commands import (
    Venv,
    check,
    cli,
    codes,
    linux_only,
    messages,
    needs_apt_lists,
    repair,
    run,
)
from support.toolchain import EXT, LINUX, extension, gcc, library

from wheelfix.package.interpreter import inspect
from wheelfix.platforms.host import system_packages
from wheelfix.platforms.linux import host
from wheelfix.platforms.linux.loaders import GLIBC

pytestmark = linux_only

MODULE = f"pkg/_ext{EXT}"
IMPORT = "import pkg._ext"


def judge(venv, **env):
    """wheelfix's output, once its verdict has been held against an import."""
    status = venv.execute(IMPORT, env=env, status=None).returncode
    return cli(
        "check", "--installed", "pkg", "--python", venv.python, env=env, status=status
    ).stdout


def module_using(declaration, use, flags=()):
    code = f"""
        #include <Python.h>
        {declaration}
        static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "_ext"}};
        void *volatile used = {use};
        PyMODINIT_FUNC PyInit__ext(void) {{ return PyModule_Create(&module); }}
    """
    return gcc(code, flags=flags)


def test_library_of_the_machine_that_no_tag_promises(venv, build):
    data = module_using("int omp_get_num_procs(void);", "omp_get_num_procs", ["-lgomp"])
    wheel = build({MODULE: data}, LINUX)
    venv.install(wheel)
    assert judge(venv).endswith("\npkg: ok\n")
    assert check(wheel).exit_code == 1
    assert "[on this machine]" in cli("show", "--installed", "pkg", "--python", venv.python).stdout


def test_library_that_the_tag_allows_and_the_machine_lacks(venv, build):
    wheel = build({MODULE: extension("_ext", ["libnvcuvid.so.99"])}, LINUX)
    venv.install(wheel)
    assert "--bundle" not in judge(venv)
    assert check(wheel).exit_code == 0


def test_variable_is_heeded_and_named(venv, build, tmp_path):
    (tmp_path / "libfar.so").write_bytes(library(LINUX, "libfar.so"))
    venv.install(build({MODULE: extension("_ext", ["libfar.so"])}, LINUX))
    assert "error[missing-library]" in judge(venv)
    assert "through LD_LIBRARY_PATH" in judge(venv, LD_LIBRARY_PATH=str(tmp_path))


def versioned(folder, version):
    folder.mkdir()
    (folder / "script").write_text(f"{version} {{ global: f; }};")
    flags = ["-Wl,-soname,libv.so.1", f"-Wl,--version-script={folder}/script"]
    (folder / "libv.so.1").write_bytes(gcc("int f(void) { return 1; }", flags=flags))
    return folder / "libv.so.1"


@pytest.mark.parametrize(("tags", "is_shadowed"), [("enable", True), ("disable", False)])
def test_version_is_held_against_the_file_that_is_picked(venv, build, tmp_path, tags, is_shadowed):
    old, new = versioned(tmp_path / "old", "V_1"), versioned(tmp_path / "new", "V_2")
    flags = [new, "-Wl,-rpath,$ORIGIN", f"-Wl,--{tags}-new-dtags"]
    files = {MODULE: module_using("int f(void);", "f", flags), "pkg/libv.so.1": new.read_bytes()}
    venv.install(build(files, LINUX))
    output = judge(venv, LD_LIBRARY_PATH=str(old.parent))
    assert (f"It uses f at version V_2, but {old} has it only at V_1" in output) == is_shadowed


@pytest.mark.parametrize("name", ["PyNo_SuchFunction", "strlcpy", "cos", "PyLong_FromLong"])
def test_symbol_is_held_against_the_real_interpreter(venv, build, name):
    wheel = build({MODULE: module_using(f'void far(void) __asm__("{name}");', "far")}, LINUX)
    venv.install(wheel)
    judge(venv)
    assert codes(check(wheel), "error") == ({"newer-than-tag"} if name == "strlcpy" else set())


def test_executable_stack_that_this_glibc_allows(venv, build):
    venv.install(build({MODULE: module_using("", "0", ["-Wl,-z,execstack"])}, LINUX))
    assert "[executable-stack]" in judge(venv)


def test_rpath_of_the_interpreter(build, tmp_path):
    conda = os.environ.get("WHEELFIX_STATIC_PYTHON") or pytest.skip("needs WHEELFIX_STATIC_PYTHON")
    run(conda, "-m", "venv", "--without-pip", tmp_path / "venv")
    venv = Venv(tmp_path / "venv")
    libffi = max((venv.python.resolve().parents[1] / "lib").glob("libffi.so.*"))
    data = module_using("void ffi_call(void);", "ffi_call", [libffi])
    wheels.unpack(build({"pkg/_ext.abi3.so": data}, LINUX), venv.site)
    assert judge(venv).endswith("\npkg: ok\n")
    output = cli("show", "--installed", "pkg", "--python", venv.python).stdout
    assert f"=> {libffi.parent}/libffi" in output


@pytest.mark.parametrize("own", [True, False], ids=["its own", "a sibling's"])
def test_rpath_to_the_prefix(venv, build, own):
    name = "pkg" if own else "runtime"
    data = {f"{name}-1.0.data/data/lib/librt9.so": library(LINUX, "librt9.so", value=5)}
    module = {MODULE: extension("_ext", ["librt9.so"])}
    if own:
        venv.install(build(module | data, LINUX))
    else:
        venv.install(build(module, LINUX), build(data, LINUX, name=name))
    assert "error[" in judge(venv)
    report = repair("pkg", installed=True, python=venv.python, load_test=True)
    assert (report.outcome, report.load_test) == ("repaired", "passed"), messages(report)
    assert venv.execute(f"{IMPORT}; print(pkg._ext.value())").stdout == "5\n"


def test_rpath_from_the_prefix(venv, build):
    files = {
        "pkg/libcore.so": library(LINUX, "libcore.so"),
        "pkg-1.0.data/data/lib/libfront.so": library(LINUX, "libfront.so", ["libcore.so"]),
    }
    venv.install(build(files, LINUX))
    assert repair("pkg", installed=True, python=venv.python).outcome == "repaired"
    venv.execute(f"import ctypes; ctypes.CDLL({str(venv.path / 'lib/libfront.so')!r})")


def test_module_for_another_python(venv, build):
    wheels.unpack(build({"pkg/_ext.cpython-36m-x86_64-linux-gnu.so": extension("_ext")}), venv.site)
    assert "error[wrong-suffix]" in judge(venv)


def test_cache_is_read_as_ldconfig_reads_it():
    ldconfig = shutil.which("ldconfig", path="/sbin") or pytest.skip("needs ldconfig")
    listed = re.findall(r"\t(\S+) \(.*\) => (.*)", run(ldconfig, "-p").stdout)
    assert listed == list(host._cache_entries(host._CACHE.read_bytes())) != []


def test_default_folders_are_those_of_the_loader():
    environment = inspect(sys.executable)
    (loader,) = (path for path in environment.mapped if "/ld-" in path)
    listed = re.findall(r"(\S+) \(system search path\)", run(loader, "--help").stdout)
    assert host.LinuxHost(environment, None, GLIBC)._default_folders == listed


def test_debian_has_each_package_of_the_table():
    needs_apt_lists()
    known = set(run("apt-cache", "--all-names", "pkgnames").stdout.split())
    assert set(system_packages("apt-get").values()) - known == set()

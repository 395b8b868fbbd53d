"""What worked before a repair works after it, and what a repair calls fixed loads."""

import marshal
import sys

import pytest
from support import packages, wheels, windows
from support.commands import (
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
from support.toolchain import LINUX, extension, gcc, library
from support.windows import AMD64

INIT = "pkg/__init__.py"
HERE = "import ctypes, os, sys\nhere = os.path.dirname(__file__)\n"
USES_KERNEL = "int kernel(void); int answer(void) { return kernel(); }"
KERNEL = "int kernel(void) { return 42; }"


def imported(wheel, target=LINUX):
    return packages.import_package(wheel, target)


@linux_only
def test_no_dependency_where_a_global_library_may_serve(build, tmp_path):
    (tmp_path / "libcpu.so").write_bytes(library(LINUX, "libcpu.so", code=KERNEL))
    source = f"{HERE}ctypes.CDLL('{tmp_path}/libcpu.so', ctypes.RTLD_GLOBAL)\n"
    files = {
        INIT: source + "assert ctypes.CDLL(here + '/libuser.so').answer() == 42",
        "pkg/libuser.so": library(LINUX, "libuser.so", code=USES_KERNEL),
        "pkg/_ext.abi3.so": library(LINUX),
        "pkg/libgpu.so": library(LINUX, "libgpu.so", code=KERNEL),
    }
    wheel = build(files, LINUX)
    report = left_alone(wheel)
    assert codes(report, "warning") == {"underlinked"}
    assert "pkg/__init__.py, line 3" in messages(report)
    assert imported(wheel).returncode == 0


@pytest.mark.parametrize(
    ("dependency", "exclude"), [("libdriver.so.1", ["libdriver*"]), ("libcuda.so.1", [])]
)
def test_no_dependency_on_a_library_that_may_not_load(build, dependency, exclude):
    files = {
        "pkg/_ext.abi3.so": library(LINUX, code=USES_KERNEL),
        "pkg/libgpu.so": library(LINUX, "libgpu.so", [dependency], code=KERNEL),
    }
    report = left_alone(build(files, LINUX), 1, exclude=exclude)
    assert f"libgpu.so needs {dependency}" in messages(report)


@linux_only
def test_one_global_definer_of_two_is_enough(build):
    source = HERE + "ctypes.CDLL(here + '/libcpu.so', ctypes.RTLD_GLOBAL)\n"
    files = {
        INIT: source + "ctypes.CDLL(here + '/libuser.so')",
        "pkg/libuser.so": library(LINUX, "libuser.so", code=USES_KERNEL),
        "pkg/libcpu.so": library(LINUX, "libcpu.so", code=KERNEL),
        "pkg/libgpu.so": library(LINUX, "libgpu.so", code=KERNEL),
    }
    wheel = build(files, LINUX)
    assert (imported(wheel).returncode, left_alone(wheel).exit_code) == (0, 0)


LOAD = "ctypes.CDLL(os.path.join(here, 'libops.so'))"


@linux_only
@pytest.mark.parametrize(
    "body",
    [
        f"    {LOAD}\n    import absent",
        f"    {LOAD}; import absent",
        f"    {LOAD}\n    open(here + '/absent.txt')",
        f"    {LOAD}.absent()",
        "    ops = ctypes.CDLL(\n        here + '/libops.so'\n    )\n    os.stat('absent')",
        f"    try:\n        {LOAD}\n    except OSError:\n        raise\n    import absent",
        f"    {LOAD}\n    try:\n        ctypes.CDLL(here + '/libmore.so')\n    except OSError:\n"
        "        pass\n    import absent",
    ],
)
@pytest.mark.parametrize("place", ["{}", "class C:\n    pass\n{}", "class C:\n{:4}"])
def test_warning_only_when_the_load_is_what_failed(build, tmp_path, body, place):
    code = f"try:\n{body}\nexcept Exception:\n    pass\n"
    indented = "".join(f"    {line}\n" for line in code.splitlines())
    source = HERE + place.replace("{:4}", indented).replace("{}", code)
    files = {"pkg/libops.so": library(LINUX), "pkg/libmore.so": library(LINUX)}
    wheel = build({INIT: source, **files}, LINUX)
    repaired(wheel)
    assert imported(wheel).stderr == ""

    site = wheels.unpack(wheel, tmp_path / "site")
    (site / "pkg/libops.so").write_bytes(library(LINUX, "", ["libgone.so"]))
    (site / INIT).write_text("# a later addition\n" + (site / INIT).read_text())
    result = run(sys.executable, "-c", "import pkg", cwd=site)
    assert "could not load libops.so: libgone.so" in result.stderr


def module(*needs):
    return windows.extension(AMD64, "_ext", needs)


def dll(name="core.dll", needs=()):
    return windows.library(AMD64, name, needs)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Wine's Python reads only its bytecode")
@pytest.mark.parametrize("adds_directory", [True, False])
def test_compiled_init_is_not_hidden(build, adds_directory):
    source = HERE + "MINE = 1\n" + adds_directory * "os.add_dll_directory(here + '/lib')"
    header = (3495).to_bytes(2, "little") + b"\r\n" + bytes(12)
    files = {
        "pkg/__init__.pyc": header + marshal.dumps(compile(source, "__init__.py", "exec")),
        "pkg/_ext.pyd": module("core.dll"),
        "pkg/lib/core.dll": dll(),
    }
    wheel = build(files, AMD64)
    report = left_alone(wheel, 0 if adds_directory else 1)
    assert [each.kind for each in report.assumptions] == adds_directory * ["dll-directory"]
    assert imported(wheel, AMD64).returncode == 0


@pytest.mark.parametrize("inner", [{}, {"pkg/bin/__init__.py": ""}], ids=["folder", "package"])
def test_module_in_a_folder_on_sys_path(build, inner):
    files = {
        INIT: HERE + "sys.path.insert(0, os.path.join(here, 'bin'))\nimport _ext",
        "pkg/bin/_ext.pyd": module("core.dll"),
        "pkg/lib/core.dll": dll(),
    }
    wheel = build(files | inner, AMD64)
    assert imported(wheel, AMD64).returncode
    repaired(wheel)
    assert imported(wheel, AMD64).returncode == 0


def test_directory_that_is_added_by_an_init_that_never_runs(build):
    files = {
        "pkg.py": HERE + "sys.path.append(here + '/lib/bin')\nimport _ext",
        "lib/bin/__init__.py": HERE + "os.add_dll_directory(os.path.dirname(here))",
        "lib/bin/_ext.pyd": module("core.dll"),
        "lib/core.dll": dll(),
    }
    wheel = build(files, AMD64)
    assert "no __init__.py" in messages(left_alone(wheel, 1))
    assert imported(wheel, AMD64).returncode


@pytest.mark.parametrize(
    ("before", "works"),
    [
        ("", False),
        ("os.add_dll_directory(here + '/lib')", False),
        ("os.environ['PATH'] = os.path.join(here, 'lib') + ';' + os.environ['PATH']", True),
        ("ctypes.CDLL(os.path.join(here, 'lib', 'core.dll'))", True),
    ],
)
def test_winmode_that_shuts_out_added_directories(build, before, works):
    files = {
        INIT: f"{HERE}{before}\nctypes.CDLL(os.path.join(here, 'ops.dll'), winmode=0)",
        "pkg/ops.dll": dll("ops.dll", ["core.dll"]),
        "pkg/lib/core.dll": dll(),
    }
    wheel = build(files, AMD64)
    report = left_alone(wheel, 0 if works else 1)
    assert works or "winmode" in messages(report)
    assert (imported(wheel, AMD64).returncode == 0) == works


@linux_only
def test_installed_package_gets_from_the_machine_what_an_absent_sibling_lacks(
    build, venv, tmp_path
):
    name = "libcudart.so.13"
    (tmp_path / name).write_bytes(library(LINUX, name))
    flags = ["-Wl,--disable-new-dtags", "-Wl,-rpath,$ORIGIN/../nvidia/cu13/lib"]
    venv.install(build({"pkg/libops.so": gcc("int x;", [name], flags)}, LINUX))
    load = f"import ctypes; ctypes.CDLL({str(venv.site / 'pkg/libops.so')!r})"
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    venv.execute(load, env=env)
    output = cli("check", "--installed", "pkg", "--python", venv.python, env=env).stdout
    assert "assumed-sibling" not in output


@linux_only
def test_module_with_another_init_function_is_not_taken_for_a_spare_library(build):
    files = {"pkg/_good.so": extension("_good"), "pkg/_renamed.so": extension("_original")}
    wheel = build({INIT: "from . import _renamed", **files}, LINUX)
    assert "export function" in imported(wheel).stderr
    assert codes(check(wheel), "error") == {"missing-init-function"}


@linux_only
def test_cleared_stack_is_an_assumption_of_the_repair(build):
    wheel = build({"pkg/libops.so": gcc("int x;", flags=["-Wl,-z,execstack"])}, LINUX)
    assert [(each.kind, each.file) for each in repair(wheel).assumptions] == [
        ("stack", "pkg/libops.so")
    ]


def test_dll_of_another_python_is_not_offered_for_exclusion(build):
    files = {"pkg/_ext.pyd": windows.extension(AMD64, "_ext", python="python310.dll")}
    output = cli("check", build(files, AMD64, python="cp311-cp311"), status=1).stdout
    assert "wheelfix explain missing-library" in output

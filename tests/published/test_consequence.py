"""Published wheels that work although something in them does not load, and some that do not."""

import re
import shutil
import zipfile

import pytest
from published import fetch
from support.commands import ROOT, check, cli, codes, messages, repaired, subjects

from wheelfix import paths
from wheelfix.source.files import Files
from wheelfix.source.startup import Startup

pytestmark = pytest.mark.published


def files_with(report, code, severity):
    findings = [each for each in report.findings if (each.code, each.severity) == (code, severity)]
    return {each.file for each in findings}


@pytest.mark.parametrize(
    ("glob", "code", "count"),
    [
        ("casadi-*", "missing-library", 11),
        ("numba-0.68.0-*", "missing-library", 2),
        ("mujoco-*", "unreachable-library", 11),
        ("opencv_python-*", "missing-library", 0),
        ("cocotb-*", "missing-library", 0),
    ],
)
def test_wheel_that_works(glob, code, count):
    report = check(fetch(glob))
    assert report.exit_code == 0
    assert len(files_with(report, code, "warning")) == count


def test_pandas_has_no_finding():
    assert not check(fetch("pandas-*")).findings


def test_mujoco_gains_its_routes(tmp_path):
    wheel = tmp_path / shutil.copy(fetch("mujoco-*"), tmp_path)
    repaired(wheel)
    assert "unreachable-library" not in codes(check(wheel))


def test_plugins_of_mysql_give_no_error():
    assert not codes(check(fetch("mysql_connector_python-*")), "error")


@pytest.mark.parametrize(
    ("glob", "code", "fragment"),
    [
        ("pyodbc-*", "missing-library", "pyodbc"),
        ("ai_edge_litert-*", "missing-library", "interpreter_wrapper"),
        ("executorch-1.4.0-cp311-*linux*x86_64*", "unreachable-library", "quantized_ops_aot_lib"),
    ],
)
def test_error_that_stays(glob, code, fragment):
    assert any(fragment in file for file in files_with(check(fetch(glob)), code, "error"))


def test_desktop_libraries_are_not_assumed_to_be_in_shiboken():
    report = check(fetch("pyside6_essentials-*"))
    desktop = {"libgtk-3.so.0", "libcups.so.2", "libxkbcommon.so.0"}
    assert desktop <= subjects(report, "missing-library")
    assumed = subjects(report, "assumed-sibling") | subjects(report, "sibling-without-route")
    assert all("shiboken" in name for name in assumed)


def test_pymongo_hides_that_it_lacks_an_architecture():
    report = check(fetch("pymongo-*"))
    assert len(files_with(report, "missing-architecture", "warning")) == 2
    assert "hidden: bson/__init__.py" in messages(report)
    assert "hidden: pymongo/__init__.py" in messages(report)


@pytest.mark.parametrize(
    ("glob", "module", "first", "elsewhere"),
    [
        ("numpy-2*win*", "numpy._core._multiarray_umath", "numpy.libs", None),
        ("scikit_learn-*win*", "sklearn.utils._openmp_helpers", "sklearn/.libs/vcomp140.dll", None),
        ("pywin32-*", "win32api", "pywin32_system32", None),
        ("torch-*win*", "torch._C", "torch/lib/torch_cpu.dll", None),
        ("dwave_pre*", "dwave.preprocessing.cyfix_variables", "dwave_preprocessing.libs", None),
        ("executorch-1.6.0-*win*", "executorch.extension.pybindings._C", None, "executorch/lib"),
    ],
)
def test_routes_that_python_makes_on_windows(glob, module, first, elsewhere):
    with zipfile.ZipFile(fetch(glob)) as archive:
        names = [f"{paths.SITE}/{name}" for name in archive.namelist()]
        files = Files(names, lambda path: archive.read(paths.in_site(path)))
        startup, binary = Startup(files, ["win_amd64"]), files.module(module)
        prelude = startup.before(binary)
        routes = [*prelude.dll_folders, *prelude.preloaded]
        if first:
            assert f"{paths.SITE}/{first}" in routes
        else:
            assert (routes, prelude.has_unfollowed_route) == ([], False)
            assert f"{paths.SITE}/{elsewhere}" in [s.path for s in startup.routes_elsewhere(binary)]


@pytest.mark.parametrize(
    ("glob", "most", "words"),
    [
        ("executorch-1.4.0-cp311-*linux*x86_64*", 40, "misspelt"),
        ("pyside6_essentials-*", 60, "libxkbcommon.so.0"),
    ],
)
def test_report_is_short_at_80_columns(glob, most, words):
    wheel = fetch(glob)
    output = cli("check", wheel.name, cwd=wheel.parent, env={"COLUMNS": "80"}, status=1).stdout
    assert len(output.splitlines()) <= most
    assert words in output


def test_sample_in_the_readme_is_real_output():
    wheel = fetch("executorch-1.4.0-cp311-*linux*x86_64*")
    output = cli("check", wheel.name, cwd=wheel.parent, env={"COLUMNS": "100"}, status=1).stdout
    (sample,) = re.findall(
        r"```text\n(error\[unreach.*?)```", (ROOT / "README.md").read_text(), re.S
    )
    assert sample in output

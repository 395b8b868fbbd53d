"""Published wheels that work although something in them does not load, and some that do not."""

import re
import shutil

import pytest
from published import fetch
from support.commands import ROOT, check, cli, codes, messages, repair, repaired, subjects

from wheelfix.rules import swallowed
from wheelfix.run import read
from wheelfix.source.python import PackagePython

pytestmark = pytest.mark.slow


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
    assert not check(fetch("pandas-2.3.3-*")).findings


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


def test_tbb_works_without_the_plugins_that_lack_hwloc(venv, tmp_path):
    wheel = fetch("tbb-*linux*")
    report = check(wheel)
    assert len(files_with(report, "missing-library", "warning")) == 9
    assert codes(report, "error") == {"unreachable-library"}

    venv.pip("install", "--no-deps", repair(wheel, wheel_dir=tmp_path / "out").output)
    source = (
        "import ctypes, sys\n"
        "ctypes.CDLL(sys.prefix + '/lib/libtbbmalloc_proxy.so.2')\n"
        "tbb = ctypes.CDLL(sys.prefix + '/lib/libtbb.so.12')\n"
        "print(tbb._ZN3tbb6detail2r115numa_node_countEv())"  # which tries the plugins
    )
    assert int(venv.execute(source).stdout) >= 1


def test_pymongo_hides_that_it_lacks_an_architecture():
    report = check(fetch("pymongo-*"))
    assert len(files_with(report, "missing-architecture", "warning")) == 2
    assert "hidden: bson/__init__.py" in messages(report)
    assert "hidden: pymongo/__init__.py" in messages(report)


@pytest.mark.parametrize(
    "glob",
    ["numpy-2*win*", "scikit_learn-*win*", "dimod-*win*", "pyarrow-*win*", "kiwisolver-*win*"],
)
def test_dll_directories_of_popular_wheels_are_known_for_certain(glob):
    report = check(fetch(glob))
    assert "unreachable-library" not in codes(report)
    assert not [each for each in report.assumptions if each.kind == "dll-directory"]


@pytest.mark.parametrize(
    "glob",
    [
        "casadi-3.7*",
        "cocotb-*",
        "mujoco-*",
        "pymongo-*",
        "pywin32-308*",
        "executorch-0.4.0-*linux*",
        "executorch-1.4.0-cp311-*linux*x86_64*",
    ],
)
def test_skipping_files_changes_no_result(glob, monkeypatch):
    wheel = fetch(glob)
    expected = check(wheel)
    in_files = PackagePython._in_files

    def in_every_file(self, action, near, may_matter):
        parsed = {self.files.read(file) for file in self.files.code if self.files.parse(file)}
        return in_files(self, action, near, lambda source: source in parsed or may_matter(source))

    monkeypatch.setattr(PackagePython, "_in_files", in_every_file)
    monkeypatch.setattr(read, "has_a_loader", lambda source: True)
    monkeypatch.setattr(swallowed, "may_catch_a_load", lambda source: True)
    assert check(wheel) == expected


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


def test_sample_in_the_readme_is_real_output(tmp_path):
    wheel = fetch("executorch-1.4.0-cp311-*linux*x86_64*")
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist" / wheel.name).write_bytes(wheel.read_bytes())
    output = cli("repair", "dist/*.whl", cwd=tmp_path, env={"COLUMNS": "100"}).stdout
    readme = (ROOT / "README.md").read_text()
    (sample,) = re.findall(r"\$ wheelfix repair dist/\*\.whl\n(.*?)```", readme, re.S)
    quoted_parts = map(re.escape, sample.split("...\n"))
    assert re.fullmatch(".*".join(quoted_parts), output, re.S)


def test_module_that_lacks_an_architecture_and_has_no_fallback():
    assert codes(check(fetch("ruckig-*")), "error") == {"missing-architecture"}


def test_control_panel_file_is_a_system_library():
    assert check(fetch("pybluez2-*")).exit_code == 0

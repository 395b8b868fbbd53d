"""Published wheels for Pyodide, which all work, and two of them with their rpaths broken."""

import shutil

import pytest
from published import ROWS, fetch
from support import wheels
from support.commands import check, codes, left_alone, repaired
from support.pyodide import NEWEST, needs_pyodide, trials_in

pytestmark = pytest.mark.slow

PUBLISHED = [name for name in ROWS if name.endswith("_wasm32.whl")]


@pytest.mark.parametrize("name", PUBLISHED)
def test_working_wheel_is_clean_and_stays_the_same(tmp_path, name):
    shutil.copy(fetch(name), tmp_path)
    report = left_alone(tmp_path / name)
    assert not report.findings
    assert "system-symbols" in {each.kind for each in report.assumptions}


@needs_pyodide
@pytest.mark.parametrize(
    ("project", "code", "value"),
    [
        ("python_flint", "import flint; str(flint.fmpz(91).factor())", "[(7, 1), (13, 1)]"),
        ("awkward_cpp", "", None),
    ],
)
def test_wheel_loads_again_after_its_rpaths_were_broken(build, project, code, value):
    members = wheels.members(fetch(f"{project}-*_wasm32.whl"))
    files = {name: data for name, data in members.items() if ".dist-info/" not in name}
    for name in [name for name in files if name.endswith(".so")]:
        files[name] = files[name].replace(b"$ORIGIN", b"/build/", 1)
    wheel = build(files, NEWEST, name=project, python="cp314-cp314")
    assert codes(check(wheel), "error") == {"unreachable-library"}
    assert trials_in(NEWEST, [{"wheel": wheel}])[0]["error"]

    repaired(wheel)
    assert trials_in(NEWEST, [{"wheel": wheel, "code": code}]) == [{"error": "", "value": value}]

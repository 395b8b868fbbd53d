"""Published wheels, and an environment under Wine, that rest on DLLs of Windows or of Python."""

import json

import pytest
from published import fetch
from support import wine
from support.commands import check, messages, subjects
from support.windows import AMD64, extension

pytestmark = pytest.mark.slow


def test_pact_ships_a_copy_of_combase():
    report = check(fetch("pact_python_ffi-*win*"))
    assert report.exit_code == 1
    assert subjects(report, "copied-system-library") == {"combase.dll"}


def test_pyzbar_needs_the_redistributable_of_2013():
    report = check(fetch("pyzbar-*win*"))
    assert subjects(report, "missing-runtime") == {"MSVCR120.dll"}
    assert "Visual C++ 2013 redistributable" in messages(report)


def test_installed_packages_are_judged_by_their_python_and_machine(build, tmp_path):
    files = {
        "pkg/_own.pyd": extension(AMD64, "_own", python="python311.dll"),
        "pkg/_old.pyd": extension(AMD64, "_old", python="python310.dll"),
        "pkg/_cpp.pyd": extension(AMD64, "_cpp", ["vcamp120.dll"]),
    }
    venv = wine.Venv.with_wheelfix(tmp_path / "venv", build(files, AMD64, python="cp310-abi3"))
    result = venv.wheelfix("check", "--installed", "pkg", "--format", "json")
    assert result.returncode == 1, result.stderr
    (report,) = json.loads(result.stdout)["packages"]
    findings = {finding["file"]: finding for finding in report["findings"]}
    assert set(findings) == {"pkg/_old.pyd", "pkg/_cpp.pyd"}
    assert "python310.dll, but this Python" in findings["pkg/_old.pyd"]["message"]
    assert "Microsoft.VCRedist.2013.x64 with winget" in findings["pkg/_cpp.pyd"]["advice"]

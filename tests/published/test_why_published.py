"""From real tracebacks to the right command, and mkl_umath's route to the prefix."""

import os
import shlex
from pathlib import Path

import pytest
from published import fetch
from support.commands import WHEELFIX, Venv, cli, linux_only, run

pytestmark = [pytest.mark.published, linux_only]


def advised(traceback, venv, *wrapper):
    result = run(
        *wrapper,
        *WHEELFIX,
        "why",
        "-",
        input=traceback,
        env={"VIRTUAL_ENV": str(venv.path), "COLUMNS": "80"},
        status=1,
    )
    lines = result.stdout.splitlines()
    assert len(lines) < 30
    return [word for word in shlex.split(lines[-1]) if word != "sudo"]


def without(library, folder):
    """The start of a command that runs where the system lacks a library."""
    (system,) = Path("/usr/lib").glob("*-linux-gnu/libc.so.6")
    system = system.parent
    if not (system / library).exists():
        return []
    if run("unshare", "--mount", "true", status=None).returncode:
        pytest.skip(f"needs a system without {library}, or a mount namespace")
    for name in ("real", "fewer"):
        (folder / name).mkdir()
    for name in os.listdir(system):
        if not name.startswith(library):
            (folder / "fewer" / name).symlink_to(folder / "real" / name)
    script = f'mount --bind {system} {folder}/real && mount --bind {folder}/fewer {system} && "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh"]


@pytest.mark.parametrize(
    ("glob", "module", "library", "package"),
    [
        ("opencv_python-*", "cv2", "libGL.so.1", "libgl1"),
        ("pyodbc-*", "pyodbc", "libodbc.so.2", "libodbc2"),
    ],
)
def test_system_package(venv, tmp_path, glob, module, library, package):
    venv.pip("install", fetch(glob))
    wrapper = without(library, tmp_path)
    traceback = run(*wrapper, venv.python, "-c", f"import {module}", status=1).stderr
    words = advised(traceback, venv, *wrapper)
    assert words[:2] == ["apt-get", "install"]
    assert package in words


def test_pyqt_beside_the_wrong_qt(venv):
    venv.pip("install", fetch("PyQt6-6*"), fetch("PyQt6_Qt6-6.6.1*"))
    traceback = venv.execute("from PyQt6 import QtCore", status=1).stderr
    assert advised(traceback, venv) == ["pip", "install", "PyQt6-Qt6==6.6.0"]
    venv.install(fetch("PyQt6_Qt6-6.6.0*"))
    venv.execute("from PyQt6 import QtCore")


def test_mkl_umath_imports_once_it_has_a_route_to_the_prefix(tmp_path):
    python = os.environ.get("WHEELFIX_STATIC_PYTHON") or pytest.skip("needs WHEELFIX_STATIC_PYTHON")
    run(python, "-m", "venv", "--without-pip", tmp_path / "venv")
    venv = Venv(tmp_path / "venv")
    venv.install(fetch("mkl_umath-*"), fetch("intel_cmplr_lib_rt-*"))
    venv.pip("install", "--no-deps", "numpy==1.26.4", "mkl==2025.2.0")
    traceback = venv.execute("import mkl_umath", status=1).stderr
    assert "libintlc.so.5" in traceback
    cli(*advised(traceback, venv)[1:], "--python", venv.python)
    venv.execute("import mkl_umath")

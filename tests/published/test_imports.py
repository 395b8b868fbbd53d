"""Broken environments from public reports, with their real wheels and their real tracebacks."""

import ctypes.util
import json
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from support.commands import ROOT, Venv, cli, linux_only, run, snapshot

pytestmark = [pytest.mark.slow, linux_only]


class Case(NamedTuple):
    python: str
    installs: list[str]  # the arguments of each call of pip
    statement: str
    code: str
    words: list[str]  # patterns that the answer has to match
    flags: tuple[str, ...] = ()
    lacking: str = ""  # the system's library, where that is the cause


CASES = {
    "pyOpenSSL": Case(
        "3.8",
        ["pyOpenSSL==20.0.1 cryptography==38.0.4"],
        "import OpenSSL",
        "out-of-step",
        ["pyopenssl", "cryptography"],
    ),
    "gensim": Case(
        "3.11",
        ["gensim==4.3.2 scipy==1.13.0 numpy==1.26.4"],
        "import gensim",
        "out-of-step",
        ["gensim", "scipy.linalg.triu"],
    ),
    "numba": Case(
        "3.13", ["numba==0.61.0", "numpy==2.2.0"], "import numba", "version-conflict", ["numpy<2.2"]
    ),
    "quaternion": Case(
        "3.8",
        ["numpy-quaternion==2021.6.9.13.34.11 numpy==1.19.5"],
        "import quaternion",
        "out-of-step",
        ["numpy<1.22,>=1.20"],
    ),
    "thinc": Case(
        "3.11", ["thinc==8.2.3", "numpy==2.4.6"], "import thinc.api", "numpy-mismatch", ["thinc"]
    ),
    "xmlsec": Case(
        "3.11", ["xmlsec==1.3.16 lxml==5.4.0"], "import xmlsec", "out-of-step", ["lxml"], ("--try",)
    ),
    "pyvips": Case(
        "3.11", ["pyvips==2.2.3"], "import pyvips", "missing-library", ["libvips42"], lacking="vips"
    ),
    "PyOpenGL": Case(
        "3.9",
        ["PyOpenGL==3.1.7 numpy==1.26.4"],
        "import OpenGL.GL",
        "missing-library",
        ["libosmesa6"],
        ("--load-test",),
        lacking="OSMesa",
    ),
    "Qt": Case(
        "3.10",
        ["PyQt6==6.4.2 PyQt6-Qt6==6.4.3 PySide6-Essentials==6.7.2"],
        "import PyQt6.QtCore; from PySide6.QtGui import QPixmap",
        "wrong-copy",
        ["import PySide6 before PyQt6"],
    ),
}
VARIABLES = {"PYOPENGL_PLATFORM": "osmesa", "PIP_NO_COMPILE": "0", "COLUMNS": "1000"}


def environment(folder, python, installs):
    """A virtual environment with its own pip, as a user has."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{python}.*/bin/python"), shutil.which(f"python{python}")]
    program = found[0] or pytest.skip(f"needs Python {python}")
    run(program, "-m", "venv", folder / "venv")
    venv = Venv(folder / "venv")
    for arguments in installs:
        run(
            venv.python,
            "-m",
            "pip",
            "install",
            "--no-compile",
            "--prefer-binary",
            *arguments.split(),
        )
    return venv


@pytest.mark.parametrize("name", CASES)
def test_public_report(tmp_path, name):
    case = CASES[name]
    if case.lacking and (ctypes.util.find_library(case.lacking) or not shutil.which("apt-get")):
        pytest.skip(f"needs apt-get, and a system without lib{case.lacking}")
    venv = environment(tmp_path, case.python, case.installs)
    traceback = venv.execute(case.statement, env=VARIABLES, status=1).stderr
    arguments = ["why", "-", "--python", venv.python, "--format=json", *case.flags]
    before = snapshot(venv.path) if case.flags else None
    answer = json.loads(cli(*arguments, input=traceback, env=VARIABLES, status=1).stdout)["answer"]
    assert before in (None, snapshot(venv.path))
    assert answer["faults"][0]["finding"]["code"] == case.code
    assert answer["verified"] == ("--try" in case.flags)
    for pattern in case.words:
        assert re.search(pattern, json.dumps(answer))
    if case.lacking:
        run("sh", "-c", answer["next_command"].rpartition("&&")[2] + " --simulate")
    elif case.code != "wrong-copy":
        run("sh", "-c", answer["next_command"], env=VARIABLES)
        venv.execute(case.statement)
    shutil.rmtree(venv.path)


def test_readme_shows_what_try_prints(tmp_path):
    pattern = r"```console\n\$ wheelfix (why \S+ --try)\n(.*?)```"
    command, shown = re.search(pattern, (ROOT / "README.md").read_text(), re.S).groups()
    venv = environment(tmp_path, "3.11", CASES["xmlsec"].installs)
    variables = {"VIRTUAL_ENV": str(venv.path), "COLUMNS": "100"}
    result = cli(*shlex.split(command), env=variables, status=1)

    shown = shown.replace("/app/.venv", str(venv.path))

    def words(text):  # an index has ever newer versions
        return re.sub(r"\d+(\.\d+)+|\S*/bin/python", "", text).split()

    assert words(result.stderr + result.stdout) == words(shown)

"""Which environment a command takes when none is named."""

import json
import os
import shlex
import sys

import pytest
from support.commands import Venv, cli
from support.wheels import VALUE


def on_path(venv):
    return {"PATH": f"{venv.python.parent}{os.pathsep}{os.environ['PATH']}"}


def taken_by(command, **options):
    words = ["ImportError: no"] if command == "why" else ["--installed", "absent"]
    result = cli(command, *words, "--format=json", status=None, **options)
    return json.loads(result.stdout)["environment"]


@pytest.mark.parametrize("command", ["check", "why", "repair"])
def test_python_on_path_is_only_read(venv, tmp_path, command):
    expected = os.path.realpath(sys.prefix) if command == "repair" else str(venv.path)
    assert taken_by(command, env=on_path(venv), cwd=tmp_path) == expected


@pytest.mark.parametrize("name", ["base", "work"])
@pytest.mark.parametrize("command", ["check", "why", "repair"])
def test_project_comes_before_condas_base(venv, tmp_path, command, name):
    project = Venv.create(tmp_path / ".venv")
    conda = {"CONDA_PREFIX": str(venv.path), "CONDA_DEFAULT_ENV": name}
    expected = project if name == "base" and command != "repair" else venv
    assert taken_by(command, env=conda, cwd=tmp_path) == str(expected.path)


def test_hook_is_not_led_by_path(venv, tmp_path):
    assert str(venv.path) not in cli("hook", "status", env=on_path(venv), cwd=tmp_path).stdout


@pytest.mark.parametrize("words", [["check", "--installed"], ["why", "pkg"]])
def test_suggested_repair_goes_to_the_environment_that_was_named(venv, broken, tmp_path, words):
    venv.install(broken)
    there = {"env": on_path(venv), "cwd": tmp_path}
    lines = cli(*words, status=1, **there).stdout.splitlines()
    assert f"Environment: {venv.path}" in lines
    cli(*shlex.split(lines[lines.index("To repair it:") + 1])[1:], **there)
    assert venv.execute(VALUE).stdout == "42\n"

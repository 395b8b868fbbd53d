"""The pip hook, with real pips."""

import json
import shlex
import sys

import pytest
from support import wheels
from support.commands import Venv, cli, run
from support.toolchain import HOST
from support.wheels import VALUE

LINE = "wheelfix: repaired pkg (2 files)\n"


@pytest.fixture(scope="module", params=["bundled", pytest.param("newest", marks=pytest.mark.slow)])
def with_pip(request, tmp_path_factory):
    venv = Venv.create(tmp_path_factory.mktemp("hooked"), "--clear")
    if request.param == "newest":
        run(venv.python, "-m", "pip", "install", "--upgrade", "pip")
    return venv


@pytest.fixture
def hooked(with_pip):
    cli("hook", "install", "Pkg", "--python", with_pip.python)
    yield with_pip
    cli("hook", "uninstall", "--python", with_pip.python)


def pip(venv, *arguments, spelling="pip", **options):
    program = [venv.path / "bin/pip"] if spelling == "pip" else [venv.python, *spelling.split()]
    return run(*program, *arguments, "--no-index", cwd=venv.path, **options)


def install(venv, wheel, **options):
    return pip(venv, "install", "--force-reinstall", wheel, **options)


@pytest.mark.parametrize("spelling", ["pip", "-m pip", "-Impip"])
def test_pip_install_ends_with_the_package_repaired(hooked, broken, spelling):
    result = install(hooked, broken, spelling=spelling)
    assert result.stderr.endswith(LINE)
    assert result.stderr.count("wheelfix") == 1
    assert "wheelfix" not in result.stdout
    assert hooked.execute(VALUE).stdout == "42\n"
    hooked.assert_record_is_true("pkg")


def test_pip_of_another_environment(hooked, broken):
    assert hooked.pip("install", "--force-reinstall", broken).stderr.endswith(LINE)


def test_only_what_pip_changed_and_the_hook_names(hooked, broken, tmp_path):
    install(hooked, broken, env={"WHEELFIX_HOOK": "0"})
    files = {k.replace("pkg/", "other/"): v for k, v in wheels.broken_files().items()}
    results = [
        pip(hooked, "install", broken),  # already satisfied
        pip(hooked, "install", "--force-reinstall", "--dry-run", broken),
        pip(hooked, "download", "-d", tmp_path, broken),
        install(hooked, wheels.build(tmp_path, files, name="other")),
        pip(hooked, "install", "no-such-project", status=1),
    ]
    assert not any("wheelfix:" in result.stderr for result in results)
    assert hooked.execute(VALUE).stdout == "None\n"
    assert hooked.execute(VALUE.replace("pkg", "other")).stdout == "None\n"
    hooked.pip("uninstall", "-y", "other")


def test_errors_that_remain_do_not_change_pips_status(hooked, build):
    files = wheels.broken_files()
    del files[f"pkg/extension/core/{HOST.file('core')}"]
    assert "pkg still has errors" in install(hooked, build(files)).stderr


def test_uninstall_stops_it_and_leaves_nothing(hooked, broken):
    install(hooked, broken)
    assert "for: pkg." in cli("hook", "status", "--python", hooked.python).stdout
    assert "not installed" in cli("hook", "uninstall", "--python", hooked.python).stdout
    assert not list(hooked.site.rglob("*wheelfix*"))
    assert "wheelfix:" not in install(hooked, broken).stderr


@pytest.mark.parametrize("python", ["/gone/python", "the environment's"])
def test_harmless_once_wheelfix_is_removed(hooked, broken, python):
    path = hooked.site / "_wheelfix_hook.json"
    python = python if python.startswith("/") else str(hooked.python)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"python": python}))
    stderr = install(hooked, broken).stderr
    assert "wheelfix" not in stderr
    assert "Traceback" not in stderr


def test_other_programs_import_nothing(hooked):
    code = "import sys; print([name for name in sys.modules if 'wheelfix' in name])"
    assert run(hooked.python, "-c", code, "install").stdout == "[]\n"


def test_names_accumulate_and_default_to_executorch(venv):
    assert "for: executorch." in cli("hook", "install", "--python", venv.python).stdout
    assert "for: a-b, executorch." in cli("hook", "install", "A_b", "--python", venv.python).stdout
    cli("hook", "install", "x; import os", "--python", venv.python, status=2)


def test_settings_of_version_1_open_and_others_are_explained(venv):
    cli("hook", "install", "--python", venv.python)
    path = venv.site / "_wheelfix_hook.json"
    settings = {"version": 1, "names": ["kept"], "python": sys.executable}
    path.write_text(json.dumps(settings))
    assert "for: kept." in cli("hook", "status", "--python", venv.python).stdout
    path.write_text(json.dumps(settings | {"version": 2}))
    assert "newer wheelfix" in cli("hook", "install", "--python", venv.python, status=2).stderr
    cli("hook", "uninstall", "--python", venv.python)


def test_environment_without_pip_is_told_what_to_run_instead(venv, broken, with_pip):
    assert "uv" not in cli("hook", "install", "--python", with_pip.python).stdout.split()
    cli("hook", "uninstall", "--python", with_pip.python)
    *lines, command = cli("hook", "install", "pkg", "--python", venv.python).stdout.splitlines()
    assert "uv will never run the hook" in lines[-1]
    venv.install(broken)
    cli(*shlex.split(command)[1:])
    assert venv.execute(VALUE).stdout == "42\n"

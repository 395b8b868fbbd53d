"""The documented CI recipes and the action, run as far as they can be without Docker or GitHub."""

import os
import re
import shutil
import sys

import pytest
import yaml
from support import wheels
from support.commands import ROOT, SCRIPTS, check, linux_only, run
from support.siblings import user
from support.toolchain import HOST, LINUX, PLAIN_LINUX

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
ON_PATH = {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
needs_cibuildwheel = pytest.mark.skipif(sys.version_info < (3, 11), reason="needs cibuildwheel 4")


def documented(document, fragment):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / document).read_text(), re.S)
    return next(block for block in blocks if fragment in block)


def parsed_by_cibuildwheel(project, text, platform="linux"):
    from cibuildwheel.options import CommandLineArguments, Options

    project.mkdir(exist_ok=True)
    (project / "pyproject.toml").write_text(text)
    arguments = CommandLineArguments.defaults()
    arguments.package_dir = project
    return Options(platform, arguments, env={}).build_options(None)


def shell(template, cwd, status=0, env=ON_PATH, **placeholders):
    from cibuildwheel.util.helpers import prepare_command

    run("sh", "-c", prepare_command(template, **placeholders), cwd=cwd, env=env, status=status)


def test_repair_after_cibuildwheel(tmp_path):
    wheel = wheels.build(tmp_path / "wheelhouse", wheels.broken_files())
    command = documented("docs/ci.md", "wheelhouse/*.whl").splitlines()[-1]
    run("sh", "-c", command, cwd=tmp_path, env=ON_PATH)
    assert not check(wheel).findings


@linux_only
@needs_cibuildwheel
@pytest.mark.parametrize("document", ["README.md", "docs/ci.md"])
def test_repair_wheel_command(build, tmp_path, document):
    options = parsed_by_cibuildwheel(tmp_path, documented(document, "repair-wheel-command"))
    default = parsed_by_cibuildwheel(tmp_path / "plain", "")
    files = {
        name.replace("ops/libops", "_ext.abi3"): data
        for name, data in wheels.broken_files(LINUX).items()
    }
    places = {"wheel": build(files, PLAIN_LINUX), "dest_dir": tmp_path / "repaired"}
    shell(default.repair_command, tmp_path, status=1, **places | {"dest_dir": tmp_path / "failed"})
    shell(options.repair_command, tmp_path, **places)
    (output,) = places["dest_dir"].iterdir()
    assert "manylinux" in output.name
    assert not check(output).findings


@needs_cibuildwheel
def test_repair_wheel_command_for_macos_parses(tmp_path):
    options = parsed_by_cibuildwheel(
        tmp_path, documented("docs/ci.md", "repair-wheel-command"), "macos"
    )
    assert "--require-archs {delocate_archs}" in options.repair_command


@needs_cibuildwheel
def test_audit_command(broken, build, tmp_path):
    options = parsed_by_cibuildwheel(tmp_path, documented("docs/ci.md", "audit-command"))
    (command,) = options.audit_command
    shell(command, tmp_path, status=1, wheel=broken)
    shell(command, tmp_path, wheel=build({"fine.py": ""}, name="fine"))


@pytest.mark.published
@needs_cibuildwheel
@pytest.mark.parametrize("recipe", ["repair-wheel-command", "audit-command"])
def test_recipe_installs_wheelfix(tmp_path, recipe):
    project = tmp_path / "project"
    options = parsed_by_cibuildwheel(project, documented("docs/ci.md", recipe))
    (project / "tools").mkdir()
    (project / "tools/wheelfix").symlink_to(ROOT)
    run(sys.executable, "-m", "venv", tmp_path / "build")
    command = options.before_build or f"pip install {' '.join(options.audit_requires)}"
    path = {"PATH": f"{tmp_path}/build/bin:/usr/bin:/bin"}
    shell(f"{command} && wheelfix --version", project, env=path, project=project)


def action_step(index, tmp_path, status=0, **inputs):
    step = ACTION["runs"]["steps"][index]
    values = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | inputs
    variables = {
        key: values[re.fullmatch(r"\$\{\{ inputs\.(\S+) \}\}", text)[1]]
        for key, text in step["env"].items()
    }
    variables |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(ROOT)}
    return run(
        "bash", "-eo", "pipefail", "-c", step["run"], cwd=tmp_path, env=variables, status=status
    )


def test_action_inputs_stay_text(tmp_path):
    assert not any("${{" in step["run"] for step in ACTION["runs"]["steps"])
    (tmp_path / "wheelfix").mkdir()
    (tmp_path / "wheelfix/bin").symlink_to(SCRIPTS)
    odd = '-a $(touch ran) `touch ran`"; touch ran'
    wheel = wheels.build(tmp_path / odd, wheels.broken_files(HOST) | user())
    inputs = {
        "wheels": f"{odd}/*.whl\n",
        "exclude": f"{odd}\r\n  libengine*\r\n",
        "wheel-dir": f"{odd}2",
    }
    assert "::error" in action_step(1, tmp_path, 1, command="check", wheels=odd).stdout
    action_step(1, tmp_path, strict="true", **inputs)
    action_step(1, tmp_path, 2, command="hook; touch ran")
    assert (tmp_path / f"{odd}2" / wheel.name).exists()
    assert not (tmp_path / "ran").exists()


@pytest.mark.published
def test_action_from_start_to_end(tmp_path):
    wheel = wheels.build(tmp_path / "wheelhouse", wheels.broken_files())
    action_step(0, tmp_path, python=sys.executable)
    action_step(1, tmp_path)
    assert not check(wheel).findings


def test_workflows_pass_actionlint(tmp_path):
    actionlint = shutil.which("actionlint") or pytest.skip("needs actionlint")
    run(actionlint, cwd=ROOT)
    # The example is checked in a project that has the action where the example expects it.
    (tmp_path / "tools/wheelfix").mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path / "tools/wheelfix")
    shutil.copytree(ROOT / "docs/examples", tmp_path / ".github/workflows")
    run("git", "init", cwd=tmp_path)
    run(actionlint, cwd=tmp_path)

"""The documented CI recipes and the action, run as far as they can be without Docker or GitHub."""

import re
import shutil
import sys

import pytest
import yaml
from support import pyodide, wheels
from support.commands import ROOT, SCRIPTS, check, cli, linux_only, run
from support.recipes import (
    ON_PATH,
    documented,
    needs_cibuildwheel,
    parsed_by_cibuildwheel,
    project_with_wheelfix,
    run_before_all,
    shell,
)
from support.siblings import user
from support.toolchain import EXT, HOST, LINUX, PLAIN_LINUX, extension, library

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def test_repair_after_cibuildwheel(tmp_path):
    wheel = wheels.build(tmp_path / "wheelhouse", wheels.broken_files())
    command = documented("docs/guides/ci.md", "wheelhouse/*.whl").splitlines()[-1]
    run("sh", "-c", command, cwd=tmp_path, env=ON_PATH)
    assert not check(wheel).findings


@linux_only
@needs_cibuildwheel
@pytest.mark.parametrize("document", ["README.md", "docs/guides/ci.md"])
def test_repair_wheel_command(build, tmp_path, document):
    options = parsed_by_cibuildwheel(tmp_path, documented(document, "repair-wheel-command"))
    default = parsed_by_cibuildwheel(tmp_path / "plain", "")
    files = {
        name.replace("ops/libops", "_ext.abi3"): data
        for name, data in wheels.broken_files(LINUX).items()
    }
    places = {"wheel": build(files, PLAIN_LINUX), "dest_dir": tmp_path / "repaired"}
    shell(default.repair_command, tmp_path, status=1, **places | {"dest_dir": tmp_path / "failed"})
    (tmp_path / ".wheelfix").mkdir()
    (tmp_path / ".wheelfix/bin").symlink_to(SCRIPTS)
    shell(options.repair_command, tmp_path, env={"HOME": str(tmp_path)}, **places)
    (output,) = places["dest_dir"].iterdir()
    assert "manylinux" in output.name
    assert not check(output).findings


@needs_cibuildwheel
@pytest.mark.parametrize("document", ["README.md", "docs/guides/ci.md"])
def test_every_image_has_the_recipes_python(tmp_path, document):
    from cibuildwheel.platforms.linux import all_python_configurations

    options = parsed_by_cibuildwheel(tmp_path, documented(document, "repair-wheel-command"))
    folder = options.before_all.partition("/bin/python ")[0]
    images, with_python = set(), set()
    for each in all_python_configurations():
        image = each.identifier.partition("-")[2]
        images.add(image)
        if each.path_str == folder and each.identifier.startswith("cp31"):
            with_python.add(image)
    assert with_python == images


@needs_cibuildwheel
def test_repair_wheel_command_for_macos_parses(tmp_path):
    options = parsed_by_cibuildwheel(
        tmp_path, documented("docs/guides/ci.md", "repair-wheel-command"), "macos"
    )
    assert "--require-archs {delocate_archs}" in options.repair_command


@needs_cibuildwheel
def test_repair_wheel_command_for_windows_parses(tmp_path):
    recipe = documented("docs/guides/ci.md", "repair-wheel-command")
    options = parsed_by_cibuildwheel(tmp_path, recipe, "windows")
    assert r'Scripts\wheelfix" repair --bundle' in options.repair_command
    assert r'Scripts\pip" install' in options.before_all


@needs_cibuildwheel
@pytest.mark.parametrize("platform", ["ios", "android"])
def test_repair_wheel_command_for_phones(build, tmp_path, platform):
    recipe = documented("docs/guides/ci.md", "repair-wheel-command")
    options = parsed_by_cibuildwheel(tmp_path, recipe, platform)
    assert "pip install {project}/tools/wheelfix" in options.before_all
    assert ("--bundle" in options.repair_command) == (platform == "android")

    (tmp_path / ".wheelfix").mkdir()
    (tmp_path / ".wheelfix/bin").symlink_to(SCRIPTS)
    wheel = build({"pkg/a.py": ""}, "any")
    places = {"wheel": wheel, "dest_dir": tmp_path / "repaired", "ldpaths": "/ndk/a:/ndk/b"}
    shell(options.repair_command, tmp_path, env={"HOME": str(tmp_path)}, **places)
    assert (tmp_path / "repaired" / wheel.name).exists()


@needs_cibuildwheel
def test_repair_wheel_command_for_pyodide(build, tmp_path):
    recipe = documented("docs/guides/ci.md", "repair-wheel-command")
    options = parsed_by_cibuildwheel(tmp_path, recipe, "pyodide")
    assert "pip install {project}/tools/wheelfix" in options.before_all

    (tmp_path / ".wheelfix").mkdir()
    (tmp_path / ".wheelfix/bin").symlink_to(SCRIPTS)
    files = {
        "pkg/_ext.abi3.so": pyodide.extension("_ext", ["liba.so"]),
        "pkg/liba.so": pyodide.library("liba.so"),
    }
    wheel = build(files, pyodide.NEWEST)
    places = {"wheel": wheel, "dest_dir": tmp_path / "repaired"}
    shell(options.repair_command, tmp_path, env={"HOME": str(tmp_path)}, **places)
    assert check(wheel).exit_code == 1
    assert not check(tmp_path / "repaired" / wheel.name).findings


@needs_cibuildwheel
def test_audit_command(broken, build, tmp_path):
    options = parsed_by_cibuildwheel(tmp_path, documented("docs/guides/ci.md", "audit-command"))
    (command,) = options.audit_command
    shell(command, tmp_path, status=1, wheel=broken)
    shell(command, tmp_path, wheel=build({"fine.py": ""}, name="fine"))


@pytest.mark.slow
@needs_cibuildwheel
def test_audit_recipe_installs_wheelfix(tmp_path):
    project = project_with_wheelfix(tmp_path / "project")
    options = parsed_by_cibuildwheel(project, documented("docs/guides/ci.md", "audit-command"))
    run(sys.executable, "-m", "venv", tmp_path / "build")
    command = f"pip install {' '.join(options.audit_requires)} && wheelfix --version"
    shell(command, project, env={"PATH": f"{tmp_path}/build/bin:/usr/bin:/bin"})


@pytest.mark.slow
@needs_cibuildwheel
@pytest.mark.parametrize("platform", ["linux", "macos"])
def test_repair_recipe_needs_nothing_of_the_python_being_built(build, tmp_path, platform):
    project = project_with_wheelfix(tmp_path / "project")
    recipe = documented("docs/guides/ci.md", "repair-wheel-command")
    options = parsed_by_cibuildwheel(project, recipe, platform)
    run_before_all(options, project, home=tmp_path)

    # The oldest Python at hand, and without pip, as the uv frontend leaves it.
    pythons = filter(None, map(shutil.which, ["python3.8", "python3.9", sys.executable]))
    oldest = next(each for each in pythons if run(each, "-V", status=None).returncode == 0)
    run(oldest, "-m", "venv", "--without-pip", tmp_path / "build")
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/build/bin:/usr/bin:/bin"}
    wheel = build({"pkg/a.py": ""}, "any")
    places = {"wheel": wheel, "dest_dir": tmp_path / "repaired", "delocate_archs": "arm64"}
    shell(options.before_build or "true", project, env=env, project=project)
    shell(options.repair_command, project, env=env, **places)
    assert (tmp_path / "repaired" / wheel.name).exists()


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


def test_action_accepts_what_is_known(tmp_path):
    (tmp_path / "wheelfix").mkdir()
    (tmp_path / "wheelfix/bin").symlink_to(SCRIPTS)
    wheel = wheels.build(tmp_path / "wheelhouse", user())
    (tmp_path / "known.json").write_text(cli("check", "--format=json", wheel, status=1).stdout)
    action_step(1, tmp_path, 1)
    assert "::error" not in action_step(1, tmp_path, baseline="known.json").stdout
    action_step(1, tmp_path, ignore="two-copies\nmissing-library:*.so\n")


@linux_only
@pytest.mark.slow
def test_action_bundles(tmp_path):
    (tmp_path / "wheelfix").mkdir()
    (tmp_path / "wheelfix/bin").symlink_to(SCRIPTS)
    (tmp_path / "libouter.so").write_bytes(library(LINUX, "libouter.so"))
    files = {f"pkg/_ext{EXT}": extension("_ext", ["libouter.so"], [tmp_path])}
    wheels.build(tmp_path / "wheelhouse", files, PLAIN_LINUX)
    plat = PLAIN_LINUX.replace("linux", "manylinux_2_34")
    action_step(1, tmp_path, 2, bundle="yes")
    action_step(1, tmp_path, bundle="true", plat=plat, args="--only-plat\n--bundler-arg=-L.a b\n")
    names = wheels.members(tmp_path / f"wheelhouse/pkg-1.0-py3-none-{plat}.whl")
    assert any(name.startswith("pkg.a b/libouter-") for name in names)


@pytest.mark.slow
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

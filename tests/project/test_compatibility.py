"""What an earlier release offered or stored still works. That release is run from git history."""

import io
import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile

import jsonschema
import pytest
import yaml
from support import wheels
from support.commands import ROOT, Venv, cli, run, snapshot
from support.sabotage import sabotaged
from support.siblings import sibling, user
from support.wheels import VALUE

RELEASES = ["9606f61"]

DESCRIBE_API = """
import dataclasses, inspect, json, wheelfix
found = {}
for name in wheelfix.__all__:
    thing = getattr(wheelfix, name)
    for parameter in inspect.signature(thing).parameters.values():
        if not parameter.name.startswith("_"):
            found[f"{name}({parameter.name})"] = [parameter.kind.name, repr(parameter.default)]
print(json.dumps(found))
"""


class Release:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {"PYTHONPATH": str(folder)}

    def python(self, *arguments, **options):
        return run(sys.executable, *arguments, env=self.variables, cwd=self.folder, **options)

    def cli(self, *arguments, **options):
        return self.python("-m", "wheelfix", *arguments, **options)

    def read(self, name):
        return (self.folder / name).read_text()


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the git history")
    release = Release(tmp_path_factory.mktemp("release"))
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(release.folder, filter="data")
    imported = release.python("-c", "import wheelfix; print(wheelfix.__file__)").stdout
    assert imported.startswith(str(release.folder))
    return release


def test_python_api(old):
    before = json.loads(old.python("-c", DESCRIBE_API).stdout)
    now = json.loads(run(sys.executable, "-c", DESCRIBE_API).stdout)
    assert "Options(exclude)" in before
    assert before == {name: now.get(name) for name in before}
    assert not [name for name in now.keys() - before.keys() if "_empty" in now[name][1]]


@pytest.mark.parametrize("command", ["check", "repair", "show", "hook"])
def test_flags_and_their_choices(old, command):
    def words(result):
        flags = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", result.stdout)
        return {*flags, *",".join(re.findall(r"\{(.*?)\}", result.stdout)).split(",")}

    assert words(old.cli(command, "--help")) <= words(cli(command, "--help"))


def test_finding_codes_and_the_actions_inputs(old):
    def listed(page):
        return set(re.findall(r"^\| `([a-z-]+)` \|", page, re.M))

    assert listed(old.read("docs/findings.md")) <= listed((ROOT / "docs/findings.md").read_text())
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    for name, before in yaml.safe_load(old.read("action.yml"))["inputs"].items():
        assert inputs[name]["default"] == before["default"]


@pytest.mark.parametrize("command", [["check"], ["show"], ["repair", "--dry-run"]], ids=str)
def test_json(old, broken, build, command):
    def essence(document):
        return [
            (package["source"], package["outcome"], package["exit_code"], finding["code"])
            for package in document["packages"]
            for finding in package["findings"]
        ]

    arguments = [*command, "--format=json", broken, build(user(), name="hopeless"), "absent.whl"]
    now = json.loads(cli(*arguments, status=2).stdout)
    jsonschema.validate(now, json.loads(old.read("docs/report.schema.json")))
    assert essence(now) == essence(json.loads(old.cli(*arguments, status=2).stdout))


def test_configuration_with_every_key(old, build, tmp_path):
    (tmp_path / "pyproject.toml").write_text("""
        [tool.wheelfix]
        exclude = ["libgone*"]
        with = ["others"]
        add-rpath = ["_ext*=$ORIGIN/plugins"]
        keep-rpath = ["/home/kept"]
        strict = true
        replace-signature = true
        load-timeout = 5
        plat = "manylinux_2_28_x86_64"
        only-plat = true
        strip = true
        require-archs = "arm64"
    """)
    sibling(tmp_path / "others")
    excluded = {"pkg/other.abi3.so": next(iter(user(stem="gone").values()))}
    wheel = build(user(rpaths=["/home/kept", "/home/ci"]) | excluded)
    arguments = ["repair", wheel, "--config", tmp_path / "pyproject.toml", "-w"]
    old.cli(*arguments, tmp_path / "old")
    cli(*arguments, tmp_path / "new")
    assert wheels.changed(wheel, tmp_path / "new" / wheel.name) == {"pkg/_ext.abi3.so"}
    assert wheels.changed(tmp_path / "old" / wheel.name, tmp_path / "new" / wheel.name) == set()


def test_hook(old, broken, tmp_path):
    venv = Venv.create(tmp_path / "venv", "--clear")
    old.cli("hook", "install", "pkg", "--python", venv.python)
    assert "for: pkg." in cli("hook", "status", "--python", venv.python).stdout
    result = run(venv.python, "-m", "pip", "install", "--no-index", broken)
    assert result.stderr.endswith("wheelfix: repaired pkg (2 files)\n")
    assert venv.execute(VALUE).stdout == "42\n"
    cli("hook", "uninstall", "--python", venv.python)
    assert not list(venv.site.rglob("*wheelfix*"))


def test_journal_of_a_repair_killed_at_any_step(old, venv, broken, tmp_path):
    venv.install(broken)
    site = venv.site
    pristine = snapshot(shutil.copytree(site, tmp_path / "pristine"))
    arguments = ["repair", "--installed", "pkg", "--python", venv.python]
    committed_journals = 0
    for step in range(1, 100):
        shutil.rmtree(site)
        shutil.copytree(tmp_path / "pristine", site)
        killed = sabotaged(signal.SIGKILL, step, *arguments, scratch=tmp_path, cwd=old.folder)
        if killed.returncode == 0:
            break
        if (site / ".wheelfix-pkg/RECORD").exists():
            committed_journals += 1
            cli(*arguments)
            venv.assert_record_is_true("pkg")
            assert len(snapshot(site)) == len(pristine) - 1  # the patched file's bytecode
            assert venv.execute(VALUE).stdout == "42\n"
    assert committed_journals > 3


def test_json_report_as_a_baseline(old, build, tmp_path):
    files = wheels.broken_files() | user(stem="gone")
    wheel, baseline = build(files), tmp_path / "baseline.json"
    baseline.write_text(old.cli("check", "--format=json", wheel, status=1).stdout)
    assert "gone" not in cli("check", "--strict", wheel, "--baseline", baseline).stdout
    cli("check", build(files | user(stem="other")), "--baseline", baseline, status=1)

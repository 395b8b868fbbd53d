"""What an earlier release offered or stored still works. That release is run from git history."""

import ast
import io
import json
import re
import shutil
import signal
import subprocess
import sys
import zipfile

import jsonschema
import pytest
import yaml
from support import wheels, windows, wine
from support.commands import ROOT, Venv, check, cli, left_alone, linux_only, repaired, run, snapshot
from support.sabotage import sabotaged
from support.siblings import sibling, user
from support.toolchain import HOST, library
from support.wheels import VALUE

pytestmark = pytest.mark.slow

RELEASES = ["9606f61", "d837755", "2dd3971"]
# Those that have `why`, `explain`, ignores, baselines and the block of DLL folders.
LATER_RELEASES = RELEASES[1:]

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
    return check_out(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module", params=LATER_RELEASES)
def later(request, tmp_path_factory):
    return check_out(request.param, tmp_path_factory.mktemp("release"))


def check_out(commit, folder):
    command = ["git", "archive", "--format=zip", commit]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the git history")
    release = Release(folder)
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(release.folder)
    imported = release.python("-c", "import wheelfix; print(wheelfix.__file__)").stdout
    assert imported.startswith(str(release.folder))
    return release


def test_python_api(old):
    before = json.loads(old.python("-c", DESCRIBE_API).stdout)
    now = json.loads(run(sys.executable, "-c", DESCRIBE_API).stdout)
    assert "Options(exclude)" in before
    assert before == {name: now.get(name) for name in before}
    released = {name.partition("(")[0] for name in before}
    for name in now.keys() - before.keys():
        if name.partition("(")[0] in released:
            assert "_empty" not in now[name][1], f"{name} is new, and has no default"


def flags_and_choices(result):
    flags = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", result.stdout)
    return {*flags, *",".join(re.findall(r"\{(.*?)\}", result.stdout)).split(",")}


def test_commands_their_flags_and_their_choices(old):
    commands = re.findall(r"^    ([a-z]+)  ", old.cli("--help").stdout, re.M)
    assert {"check", "repair", "show", "hook"} <= set(commands)
    for command in commands:
        before, now = old.cli(command, "--help"), cli(command, "--help")
        assert flags_and_choices(before) <= flags_and_choices(now), command


def test_finding_codes_and_the_actions_inputs(old):
    def listed(page):
        return set(re.findall(r"^\| `([a-z-]+)` \|", page, re.M))

    (old_page,) = old.folder.glob("docs/**/findings.md")  # it has not always been in one place
    page = ROOT / "docs/reference/findings.md"
    assert "missing-library" in listed(old_page.read_text())
    assert listed(old_page.read_text()) <= listed(page.read_text())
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


def test_handler_that_it_patched_is_left_as_it_is(old, broken):
    old.cli("repair", broken)
    assert b"RuntimeWarning" in wheels.members(broken)["pkg/__init__.py"]
    assert not left_alone(broken).findings


def test_json_report_as_a_baseline(old, build, tmp_path):
    files = wheels.broken_files() | user(stem="gone")
    wheel, baseline = build(files), tmp_path / "baseline.json"
    baseline.write_text(old.cli("check", "--format=json", wheel, status=1).stdout)
    assert "gone" not in cli("check", "--strict", wheel, "--baseline", baseline).stdout
    cli("check", build(files | user(stem="other")), "--baseline", baseline, status=1)


def keys_in(value, path=""):
    """The path of every key in a JSON value."""
    keys = set()
    if isinstance(value, dict):
        for key, inner in value.items():
            keys |= {f"{path}.{key}"} | keys_in(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            keys |= keys_in(inner, path)
    return keys


def test_explain_knows_every_code(later):
    codes = re.findall(r"^  ([a-z-]+):", later.cli("explain").stdout, re.M)
    assert "missing-library" in codes
    index, pages = cli("explain").stdout, cli("explain", *codes).stdout
    for code in codes:
        assert f"{code}:" in index
        assert re.search(rf"^{code}\b", pages, re.M)
    for arguments, status in [("error[build-path]:", 0), ("no-such-code", 2)]:
        later.cli("explain", arguments, status=status)
        cli("explain", arguments, status=status)


@linux_only
@pytest.mark.parametrize(
    ("question", "status"),
    [
        ("pkg", 1),
        ("libengine.so", 1),
        ("ImportError: libengine.so: cannot open shared object file: No such file or directory", 1),
        ("sound", 0),
    ],
    ids=["import name", "library", "error", "no fault"],
)
def test_why_and_its_json(later, venv, build, question, status):
    def essence(document):
        answer = document["answer"]
        faults = []
        for fault in answer["faults"]:
            finding = {key: fault["finding"][key] for key in ("code", "file", "subjects")}
            faults.append([fault[key] for key in ("distribution", "version", "chain", "tie")])
            faults.append(finding)
        return document["exit_code"], faults, answer["openmp_runtimes"], answer["next_command"]

    engine = {"pkg/lib/libengine.so": library(HOST, "libengine.so")}
    wheels.unpack(build(user() | engine), venv.site)
    wheels.unpack(build({"sound/__init__.py": ""}, name="sound"), venv.site)
    flags = ["--python", venv.python, "--format=json"]
    before = json.loads(later.cli("why", question, *flags, status=status).stdout)
    assert bool(before["answer"]["faults"]) == bool(status)
    for word in (question, "-"):
        now = json.loads(cli("why", word, *flags, input=question, status=status).stdout)
        jsonschema.validate(now, json.loads(later.read("docs/report.schema.json")))
        assert keys_in(before) <= keys_in(now)
        assert essence(now) == essence(before)


def test_configuration_that_ignores_and_has_a_baseline(later, build, tmp_path):
    def accepted(result):
        (package,) = json.loads(result.stdout)["packages"]
        return {(each["code"], each["file"], each["accepted"]) for each in package["findings"]}

    known = user(stem="gone")
    report = later.cli("check", "--format=json", build(known), status=1).stdout
    (tmp_path / "known.json").write_text(report)
    (tmp_path / "pyproject.toml").write_text("""
        [tool.wheelfix]
        ignore = ["build-path", "missing-library:other*"]
        baseline = "known.json"
        strict = true
    """)
    (other,) = user(stem="other", rpaths=["/home/ci"]).values()
    wheel = build(known | {"pkg/other.abi3.so": other})
    arguments = ["check", "--format=json", wheel, "--config", tmp_path / "pyproject.toml"]
    now = accepted(cli(*arguments))
    assert now == accepted(later.cli(*arguments))
    assert {how for *_, how in now} == {"baseline", "ignore"}


def test_baseline_is_matched_by_its_subjects(later, build, tmp_path):
    def needing(*stems):
        module = library(HOST, "", [HOST.name(stem) for stem in stems])
        return build({"pkg/_ext.abi3.so": module})

    document = json.loads(later.cli("check", "--format=json", needing("a", "b"), status=1).stdout)
    for finding in document["packages"][0]["findings"]:
        assert finding["subjects"]
        finding["message"] = ""
    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps(document))
    assert check(needing("a", "b"), baseline=baseline, strict=True).exit_code == 0
    assert check(needing("b"), baseline=baseline, strict=True).exit_code == 0
    assert check(needing("a", "new"), baseline=baseline).exit_code == 1


def lists_in_block(source):
    """The folders and the DLLs that the one block in a source file names."""
    assert source.count(b"# wheelfix: begin DLL folders") == 1
    found = re.findall(r"^    (folders|prefix_folders|preload) = (\[.*\])$", source.decode(), re.M)
    return {name: ast.literal_eval(value) for name, value in found}


@pytest.fixture
def with_block(later, build):
    """A wheel in which the release has filled every list of the block, and the sibling for it."""
    amd64 = windows.AMD64
    tool_dll = windows.library(amd64, "tool.dll", value=10)
    tool = build({"tool-1.0.data/data/Library/bin/tool.dll": tool_dll}, amd64, name="tool")
    module = windows.extension(amd64, "_ext", ["core.dll", "tool.dll"], delayed=["late.dll"])
    files = {
        "pkg/__init__.py": '"""A package."""\nanswer = 42\n',
        "pkg/_ext.pyd": module,
        "pkg/lib/core.dll": windows.library(amd64, "core.dll"),
        "pkg/lib/late.dll": windows.library(amd64, "late.dll", value=100),
    }
    wheel = build(files, amd64)
    later.cli("repair", wheel, "--with", tool)
    members = wheels.members(wheel)
    return {name: members[name] for name in files}, tool


@pytest.fixture
def with_longer_block(with_block, build):
    """That wheel with one more folder of DLLs, as today's code repairs it, and the sibling."""
    files, tool = with_block
    more = {
        "pkg/lib/core.dll": windows.library(windows.AMD64, "core.dll", ["base.dll"]),
        "pkg/more/base.dll": windows.library(windows.AMD64, "base.dll", value=1000),
    }
    wheel = build(files | more, windows.AMD64)
    repaired(wheel, siblings=[tool])
    return wheel, tool


def test_block_of_dll_folders_is_read_whole(with_block, build):
    files, tool = with_block
    assert b"DLL folders, version 1" in files["pkg/__init__.py"]
    assert lists_in_block(files["pkg/__init__.py"]) == {
        "folders": ["lib"],
        "prefix_folders": ["Library/bin"],
        "preload": ["late.dll"],
    }
    wheel = build(files, windows.AMD64)
    assert not left_alone(wheel, siblings=[tool], strict=True).findings


def test_block_of_dll_folders_is_added_to(with_longer_block):
    wheel, _ = with_longer_block
    source = wheels.members(wheel)["pkg/__init__.py"]
    assert lists_in_block(source) == {
        "folders": ["lib", "more"],
        "prefix_folders": ["Library/bin"],
        "preload": ["late.dll"],
    }
    assert source.startswith(b'"""A package."""\n')
    assert source.endswith(b"answer = 42\n")


def test_block_that_was_added_to_works_on_windows(with_longer_block, tmp_path):
    venv = wine.Venv.create(tmp_path / "venv", *with_longer_block)
    assert venv.output("from pkg import _ext; print(_ext.value())") == "1111"

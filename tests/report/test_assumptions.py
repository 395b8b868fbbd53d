"""Assumptions in every form of report, and packages that were not checked."""

import json

import jsonschema
import pytest
from support import wheels
from support.commands import ROOT, cli
from support.pyodide import extension
from support.siblings import user
from support.toolchain import ARM_MAC, HOST, LINUX, library

NO_MODEL = "emscripten_3_1_58_wasm32"
EXCLUDE = "--exclude=libengine*"


def assuming(rpaths=()):
    """One module gets a library from torch, and another from its users if that is excluded."""
    rpaths = [f"{HOST.origin}/../torch/lib", *rpaths]
    return user() | {"pkg/_ops.abi3.so": library(HOST, "", [HOST.name("c10")], rpaths)}


def last_line(*arguments, **options):
    return cli(*arguments, **options).stdout.splitlines()[-1]


@pytest.fixture
def webassembly():
    """The files of a package with an extension module for plain Emscripten."""
    return {"pkg/__init__.py": "", "pkg/_ext.cpython-312-wasm32-emscripten.so": extension("_ext")}


def test_ok_counts_them_and_strict_still_passes(build):
    wheel = build(assuming())
    output = cli("check", "--strict", EXCLUDE, wheel).stdout
    assert output == f"{wheel}: ok, with 2 assumptions (-v lists them)\n"


def test_ok_is_bare_once_nothing_is_assumed(build):
    wheel = build(user(rpaths=[f"{HOST.origin}/../torch/lib"], stem="c10"))
    torch = build({f"torch/lib/{HOST.file('c10')}": library(HOST, HOST.name("c10"))}, name="torch")
    assert last_line("check", wheel) == f"{wheel}: ok, with 1 assumption (-v lists it)"
    assert last_line("check", wheel, "--with", torch) == f"{wheel}: ok"


@pytest.mark.parametrize(
    ("arguments", "rpaths", "status", "outcome", "counted"),
    [
        (["check", "-q"], [], 1, "1 error", "1 assumption (-v lists it)"),
        (["repair"], [], 1, "not repaired", "1 assumption (-v lists it)"),
        (["show", EXCLUDE], ["/home/ci"], 0, "1 warning", "2 assumptions"),
        (["repair", EXCLUDE], [], 0, "ok, unchanged", "with 2 assumptions"),
        (["repair", EXCLUDE, "--dry-run"], ["/home/ci"], 0, "would fix", "2 assumptions"),
        (["repair", EXCLUDE], ["/home/ci"], 0, "repaired", "2 assumptions"),
    ],
)
def test_every_outcome_counts_them(build, arguments, rpaths, status, outcome, counted):
    wheel = build(assuming(rpaths))
    line = last_line(*arguments, wheel, status=status)
    assert line.startswith(f"{wheel}: {outcome}")
    assert counted in line


def test_verbose_lists_them(build):
    wheel = build(assuming())
    output = cli("check", "-v", EXCLUDE, wheel).stdout
    place, from_sibling, from_users, _, summary = output.splitlines()
    assert place == "(the package)"
    assert from_sibling.startswith("  assumption[unseen-sibling]: ")
    assert HOST.file("c10") in from_sibling
    assert from_users.startswith("  assumption[user-library]: ")
    assert summary == f"{wheel}: ok, with 2 assumptions"


def test_json_has_them(build):
    build({"fine.py": ""}, name="fine")
    document = json.loads(cli("check", "--format=json", EXCLUDE, build(assuming()).parent).stdout)
    jsonschema.validate(document, json.loads((ROOT / "docs/report.schema.json").read_text()))
    fine, package = document["packages"]
    assert fine["assumptions"] == []
    assert [(each["kind"], each["subjects"]) for each in package["assumptions"]] == [
        ("unseen-sibling", [HOST.file("c10")]),
        ("user-library", [HOST.file("engine")]),
    ]
    assert package["unjudged"] == [HOST.file("c10"), HOST.file("engine")]


def test_job_summary_has_them(build, tmp_path):
    summary = tmp_path / "summary.md"
    variables = {"GITHUB_STEP_SUMMARY": str(summary)}
    log = cli("check", "--format=github", EXCLUDE, build(assuming()), env=variables).stdout
    assert log.count("assumption[") == 2
    for words in ("ok, with 2 assumptions\n", "| unseen-sibling |", "| user-library |"):
        assert words in summary.read_text()


def test_totals_keep_them_apart(build, webassembly):
    build(webassembly, NO_MODEL, name="web")
    build({"fine.py": ""}, name="fine")
    assert last_line("check", EXCLUDE, build(assuming()).parent) == (
        "3 packages: 1 not checked, 1 ok, 1 ok with assumptions; 3 assumptions (-v lists them)"
    )


def test_audit_keeps_them_apart(build, venv):
    wheels.unpack(build(user()), venv.site)
    wheels.unpack(build({"fine.py": ""}, name="fine"), venv.site)
    audit = ["check", "--installed", "--python", venv.python, EXCLUDE]
    assert cli(*audit).stdout == (
        f"Environment: {venv.path}\n"
        "2 packages: 1 ok, 1 ok with assumptions; 1 assumption (-v lists it)\n"
    )
    assert "assumption[user-library]" in cli(*audit, "-v").stdout


@pytest.mark.parametrize(
    "arguments", [["check", "--strict"], ["repair"], ["check", "--ignore=not-analysed"]], ids=str
)
def test_platform_without_a_model_is_not_checked(build, webassembly, arguments):
    wheel = build(webassembly, NO_MODEL, python="cp312-cp312")
    assert last_line(*arguments, wheel).startswith(f"{wheel}: not checked, ")


def test_warning_does_not_hide_that_binaries_were_not_checked(build, webassembly):
    wheel = build(webassembly, NO_MODEL)
    wheels.write_zip(wheel, wheels.members(wheel) | {"pkg/unlisted.txt": b""})
    assert "can fix none; binaries not checked; 1 assumption" in last_line("check", wheel)


def test_binary_for_an_unknown_loader_is_not_checked(build):
    wheel = build({"pkg/liba.so": library(LINUX, "liba.so")}, "freebsd_14_amd64")
    assert last_line("check", wheel) == f"{wheel}: not checked, with 1 assumption (-v lists it)"


def test_file_for_another_platform_is_named(build):
    wheel = build({"pkg/liba.dylib": library(ARM_MAC, "liba.dylib")}, LINUX)
    place, assumption, *_, summary = cli("check", "-v", wheel).stdout.splitlines()
    assert assumption.startswith("  assumption[not-analysed]: ")
    assert place == "pkg/liba.dylib"
    assert summary == f"{wheel}: 1 file not analysed, with 1 assumption"
    healthy = build({"fine.py": ""}, name="fine")
    assert "1 not analysed in full, 1 ok;" in last_line("check", wheel, healthy)


@pytest.mark.parametrize("platform", ["any", NO_MODEL])
def test_pure_python_says_that_it_has_nothing_to_load(build, platform):
    wheel = build({"pkg/__init__.py": ""}, platform)
    assert cli("check", wheel).stdout == f"{wheel}: ok; no native files\n"

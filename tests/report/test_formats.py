"""show, JSON, Mermaid and GitHub output."""

import json
import re

import jsonschema
import pytest
from support import wheels
from support.commands import ROOT, cli
from support.toolchain import LINUX, library

SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())


@pytest.fixture
def mixed(build):
    needs = ["liba.so", "libgone.so", "libm.so.6", "libc10.so"]
    rpaths = ["$ORIGIN/lib", "$ORIGIN/../torch/lib"]
    files = {
        "pkg/_ext.abi3.so": library(LINUX, "", needs, rpaths, old_dtags=True),
        "pkg/lib/liba.so": library(LINUX, "liba.so", ["libb.so"]),
        "pkg/lib/libb.so": library(LINUX, "libb.so"),
    }
    return build(files, LINUX)


def test_tree(mixed):
    tree = cli("show", mixed, status=1, env={"PYTHONUTF8": "1"}).stdout.partition("\n\n")[0]
    assert tree.splitlines()[1:] == [
        "├── liba.so => pkg/lib/liba.so (via $ORIGIN/lib)",
        "│   └── libb.so => pkg/lib/libb.so (via $ORIGIN/lib, inherited from _ext.abi3.so)",
        "├── libgone.so: NOT FOUND",
        "│   ├── tried pkg/lib/libgone.so (via $ORIGIN/lib): no such file",
        "│   └── tried torch/lib/libgone.so (via $ORIGIN/../torch/lib): no such file",
        "├── libm.so.6: system",
        "└── libc10.so => torch/lib/libc10.so [sibling, assumed] (via $ORIGIN/../torch/lib)",
    ]


def test_mermaid(mixed):
    lines = cli("show", "--format=mermaid", mixed, status=1).stdout.splitlines()
    assert lines[:4] == [
        "flowchart LR",
        '  n0["pkg/_ext.abi3.so"]',
        '  n1["pkg/lib/liba.so"]',
        '  n2["libgone.so (missing)"]:::missing',
    ]
    assert [line for line in lines if "->" in line][:2] == ["  n0 --> n1", "  n0 -.-> n2"]


@pytest.mark.parametrize("command", ["check", "repair", "show"])
def test_json_follows_its_schema(mixed, build, command):
    build(wheels.broken_files(), name="other")
    result = cli(command, "--format=json", mixed.parent, "absent.whl", status=2)
    document = json.loads(result.stdout)
    jsonschema.validate(document, SCHEMA)
    assert [each["exit_code"] for each in document["packages"]] == [command != "repair", 1, 2]
    if command == "show":
        gone = document["packages"][1]["entry_points"][0]["needs"][1]
        assert [each["path"] for each in gone["tried"]] == [
            "pkg/lib/libgone.so",
            "torch/lib/libgone.so",
        ]


def test_github(broken, tmp_path):
    summary = tmp_path / "summary.md"
    options = {"env": {"GITHUB_STEP_SUMMARY": str(summary)}, "status": None}
    assert (
        "::error title=wheelfix unreachable-library::"
        in cli("check", "--format=github", broken, **options).stdout
    )
    repaired = cli("repair", "--format=github", broken, **options).stdout
    assert set(re.findall(r"^::(\w+)", repaired, re.M)) == {"notice"}
    assert summary.read_text().count("| error | unreachable-library |") == 2


HOSTILE = '::error::x\n::add-mask::y\r\x1b[2J\u202e##[error]%0A<img src=x>|[a](b)`"];click [red]'


@pytest.mark.parametrize("output_format", ["text", "github", "mermaid"])
def test_text_from_a_wheel_stays_text(build, tmp_path, output_format):
    name = HOSTILE.replace("::error", "  ::error")
    wheel = build({f"{name}.so": library(LINUX, "", ["lib\x1b[2J$(id).so"])}, LINUX)
    summary = tmp_path / "summary.md"
    variables = {"GITHUB_STEP_SUMMARY": str(summary)}
    output = cli("show", f"--format={output_format}", wheel, env=variables, status=1).stdout
    assert not re.search(r"[\x1b\r\u202e]|##\[", output)
    commands = re.findall(r"^\s*::.*", output, re.M)
    assert len(commands) == (output_format == "github")
    if output_format == "github":
        assert "%250A" in commands[0]
        assert not re.search(r"[<`\[]", summary.read_text())
        assert {line.count("|") for line in summary.read_text().splitlines()} == {0, 6}
    if output_format == "mermaid":
        assert {line.count('"') for line in output.splitlines()} == {0, 2}
    if output_format == "text":
        assert "--exclude 'lib\\x1b[2J$(id).so'" in output

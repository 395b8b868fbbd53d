"""What every text report promises: the file first, counts that add up, and the unfixed last."""

import re
from collections import Counter

import pytest
from published import fetch
from support import wheels, windows
from support.commands import cli
from support.toolchain import LINUX, library

FINDING = re.compile(r"  (fixed|error|warning|note)\[")
LEFT_OUT = re.compile(r"and (\d+) more (fixed|error|warning|note)")


@pytest.fixture
def mixed(build):
    """More faults than a brief report shows. An error and a warning have no fix."""
    files = wheels.broken_files(LINUX)
    for number in range(6):
        files[f"pkg/lib{number}/libpart{number}.so"] = library(LINUX, f"libpart{number}.so")
        module = library(LINUX, "", [f"libpart{number}.so"], ["/home/ci"])
        files |= {f"pkg/_{stem}{number}.abi3.so": module for stem in "ab"}
    files["pkg/_lacking.abi3.so"] = library(LINUX, "", ["libgone.so"])
    files["pkg/_hopeful.abi3.so"] = library(LINUX, "", ["libother.so"], ["$ORIGIN/../other"])
    return build(files, LINUX)


def counted(output):
    """Count a brief report's findings of each kind, as its reader would."""
    numbers, files = Counter(), 0
    for line in output.splitlines():
        if finding := FINDING.match(line):
            numbers[finding[1]] += files
        elif left_out := LEFT_OUT.match(line):
            numbers[left_out[2]] += int(left_out[1])
        elif not line.startswith(" "):
            several = re.match(r"(\d+) files: ", line)
            files = int(several[1]) if several else 1
    return numbers


@pytest.mark.parametrize("verbosity", [[], ["-v"], ["-q"]], ids=str)
@pytest.mark.parametrize("command", [["check"], ["repair"], ["repair", "--dry-run"]], ids=str)
def test_every_finding_is_under_its_file(mixed, command, verbosity):
    heading = ""
    for line in cli(*command, *verbosity, mixed, status=1).stdout.splitlines():
        if FINDING.match(line):
            assert re.match(r"pkg/|\d+ files: |\(the package\)", heading), line
        elif not line.startswith(" "):
            assert not re.match(r"\w+\[", line)
            heading = line


def test_each_of_several_wheels_has_a_title(mixed, build):
    other = build(wheels.broken_files(LINUX), LINUX, name="other")
    lines = cli("check", mixed, other, status=1).stdout.splitlines()
    assert [line for line in lines if line.startswith("== ")] == [f"== {mixed}", f"== {other}"]


def test_counts_of_a_check_add_up(mixed):
    output = cli("check", mixed, status=1).stdout
    numbers = counted(output)
    assert "which -v lists" in output
    assert f": {numbers['error']} errors and {numbers['warning']} warnings;" in output


def test_counts_of_a_repair_add_up(mixed):
    output = cli("repair", "--exclude=libgone.so", mixed).stdout
    numbers = counted(output)
    assert "more fixed, which -v lists" in output
    assert f"fixed {numbers['fixed']} findings; {numbers['warning']} warning left" in output


@pytest.mark.parametrize("verbosity", [[], ["-v"]], ids=str)
def test_what_is_left_comes_last_with_its_advice(mixed, verbosity):
    output = cli("repair", "--exclude=libgone.so", *verbosity, mixed).stdout
    *fixed, left = FINDING.findall(output)
    assert (set(fixed), left) == ({"fixed"}, "warning")
    assert "\n    tip: " in output.partition("warning[")[2]


def test_error_without_a_fix_comes_last(mixed):
    output = cli("repair", mixed, status=1).stdout
    assert re.findall(r"\w+\[[\w-]+\]", output)[-1] == "error[missing-library]"
    assert "changed" not in output


def test_changed_python_file_is_never_left_out(mixed):
    lines = cli("repair", "--exclude=libgone.so", mixed).stdout.splitlines()
    (place,) = (number for number, line in enumerate(lines) if line.endswith("__init__.py"))
    assert lines[place + 2].startswith("    changed Python source: ")


def test_dll_directory_is_a_change_to_python(build):
    files = {
        "pkg/__init__.py": "",
        "pkg/_ext.pyd": windows.extension(windows.AMD64, "_ext", ["core.dll"]),
        "pkg/lib/core.dll": windows.library(windows.AMD64, "core.dll"),
    }
    output = cli("repair", build(files, windows.AMD64)).stdout
    assert "\n    changed Python source: in pkg/__init__.py, " in output


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["manylinux*x86_64", "macosx*", "win_amd64"])
def test_repair_of_executorch_takes_twenty_lines_at_most(tmp_path, platform):
    wheel = fetch(f"executorch-1.4.0-cp311-cp311-{platform}.whl")
    output = cli("repair", wheel, "-w", tmp_path, env={"COLUMNS": "100"}).stdout
    assert len(output.splitlines()) <= 20
    assert "error[" not in output
    assert "\nexecutorch/kernels/quantized/__init__.py\n" in f"\n{output}"
    assert "changed Python source:" in output
    assert f"fixed {counted(output)['fixed']} findings;" in " ".join(output.split())

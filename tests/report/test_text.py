"""The report for a person."""

import shlex

import pytest
from support import wheels
from support.commands import WHEELFIX, cli, run
from support.readers import links
from support.toolchain import LINUX, library


@pytest.fixture
def crowded(build):
    """Twenty modules miss one library, and one of them another too."""
    data = library(LINUX, "", ["libcommon.so"], ["/home/ci"])
    files = {f"pkg/m{number:02}.abi3.so": data for number in range(19)}
    files["pkg/odd.abi3.so"] = library(LINUX, "", ["librare.so", "libcommon.so"])
    return build(files, LINUX)


def command_in(output):
    (line,) = (line for line in output.splitlines() if line.startswith("  wheelfix "))
    return shlex.split(line)[1:]


def test_each_cause_is_said_once_and_errors_first(crowded):
    lines = cli("check", crowded, status=1).stdout.splitlines()
    assert lines[0].startswith("error[missing-library]")
    assert lines[1:3] == [
        "  libcommon.so: 20 files: m00.abi3.so, m01.abi3.so, m02.abi3.so and 17 more",
        "  librare.so: pkg/odd.abi3.so",
    ]
    assert len(lines) < 12


def test_quiet_and_verbose(crowded):
    quiet = cli("check", "-q", crowded, status=1).stdout
    assert ("error[" in quiet, "warning[" in quiet) == (True, False)
    assert "20 errors and 19 warnings" in quiet.splitlines()[-1]
    verbose = cli("check", "-v", crowded, status=1)
    assert all(name in verbose.stdout for name in wheels.members(crowded) if ".so" in name)
    assert f"resolving {crowded}" in verbose.stderr


def test_the_command_to_copy_works_and_keeps_the_options(crowded, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.wheelfix]\nexclude = ["librare*"]')
    output = cli("check", "--strict", crowded, cwd=tmp_path, status=1).stdout
    assert "--strict" in command_in(output)
    cli(*command_in(output), cwd=tmp_path)
    assert links(wheels.members(crowded)["pkg/m00.abi3.so"]).rpaths == []


def test_the_command_for_a_path_that_needs_quoting(tmp_path):
    wheel = wheels.build(tmp_path / "-it's $(odd)", wheels.broken_files())
    output = cli("check", "--", wheel.parent.name, cwd=tmp_path, status=1).stdout
    assert "repaired" in cli(*command_in(output), cwd=tmp_path).stdout


@pytest.mark.parametrize("columns", [60, 80, 120])
def test_lines_break_between_words(broken, columns):
    def report(**env):
        return run(*WHEELFIX, "check", "-q", broken.name, cwd=broken.parent, env=env, status=1)

    wrapped = report(COLUMNS=str(columns)).stdout
    assert wrapped.split() == report().stdout.split()
    assert max(map(len, wrapped.splitlines())) <= columns
    assert wrapped.splitlines()[1].startswith("    ")


def test_wrapping_makes_no_command_for_a_ci_runner(build):
    wheel = build({"pkg/a.abi3.so": library(LINUX, "", ["lib ::error::x ::error::y.so"])}, LINUX)
    output = cli("check", wheel, env={"COLUMNS": "10"}, status=1).stdout
    assert not [line for line in output.splitlines() if line.lstrip().startswith("::")]


def test_wheel_that_was_not_analysed_is_not_ok(build):
    wheel = build({"pkg/liba.so": library(LINUX, "liba.so")}, "freebsd_14_amd64")
    assert cli("check", wheel).stdout.endswith(": not analysed\n")
    healthy = build({"fine.py": ""}, name="fine")
    assert "1 not analysed in full, 1 ok" in cli("check", wheel, healthy).stdout


def test_explain():
    index = cli("explain").stdout
    names = [line.split()[0].rstrip(":") for line in index.splitlines() if line.startswith("  ")]
    assert cli("explain", *names).stdout.count("\nCause: ") == len(names) > 30
    assert "INSTALL_RPATH" in cli("explain", "error[unreachable-library]:").stdout

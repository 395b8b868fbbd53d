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


def test_each_cause_is_said_once_under_its_files(crowded):
    lines = cli("check", crowded, status=1).stdout.splitlines()
    assert lines[0] == "19 files: m00.abi3.so, m01.abi3.so, m02.abi3.so and 16 more"
    assert sum("It needs libcommon.so, which" in line for line in lines) == 1
    rare = lines[lines.index("pkg/odd.abi3.so") :]
    assert rare[1].startswith("  error[missing-library]: It needs librare.so and libcommon.so")
    assert rare[2].startswith("    tip: Pass --bundle")
    assert "--exclude librare.so" in rare[2]
    assert len(lines) < 15


def test_libraries_of_the_findings_that_are_left_out_are_named(build):
    files = {f"pkg/{stem}.abi3.so": library(LINUX, "", [f"lib{stem}.so"]) for stem in "vwxyz"}
    wheel = build(files, LINUX)
    assert (
        "\nand 2 more errors, which -v lists: missing-library. Also missing: liby.so and libz.so\n"
        in cli("check", wheel, status=1).stdout
    )
    assert "--exclude libz.so" in cli("check", "-v", wheel, status=1).stdout


def test_message_is_quoted_only_for_the_files_that_it_is_about(build):
    files = {f"pkg/lib/{name}": library(LINUX, name) for name in ("liba.so", "libb.so")}
    for module, name in [("first", "libb.so"), ("second", "liba.so"), ("third", "liba.so")]:
        files[f"pkg/{module}.abi3.so"] = library(LINUX, "", [name])
    lines = cli("check", build(files, LINUX), status=1).stdout.splitlines()
    assert [line.partition(", which")[0] for line in lines[:7]] == [
        "2 files: second.abi3.so and third.abi3.so",
        "  error[unreachable-library]: It needs liba.so",
        "    fix: add the rpath $ORIGIN/lib",
        "pkg/first.abi3.so",
        "  error[unreachable-library]: It needs libb.so",
        "    fix: add the rpath $ORIGIN/lib",
        "",
    ]


def test_errors_with_different_fixes_are_told_apart(build):
    files = {"pkg/lib/liba.so": library(LINUX, "liba.so")}
    for name in ("pkg/_a.abi3.so", "pkg/sub/_b.abi3.so"):
        files[name] = library(LINUX, "", ["liba.so"])
    lines = cli("check", build(files, LINUX), status=1).stdout.splitlines()
    assert lines[0:3:2] == ["pkg/_a.abi3.so", "    fix: add the rpath $ORIGIN/lib"]
    assert lines[3:6:2] == ["pkg/sub/_b.abi3.so", "    fix: add the rpath $ORIGIN/../lib"]


def test_build_path_is_named(build):
    files = {f"pkg/{stem}.abi3.so": library(LINUX, rpath=["/home/ci"]) for stem in "ab"}
    assert cli("check", build(files, LINUX)).stdout.splitlines()[:3] == [
        "2 files: a.abi3.so and b.abi3.so",
        "  warning[build-path]: It searches /home/ci, which only the machine that built it has.",
        "    fix: remove the rpath /home/ci",
    ]


def test_quiet_and_verbose(crowded):
    quiet = cli("check", "-q", crowded, status=1).stdout
    assert ("error[" in quiet, "warning[" in quiet) == (True, False)
    assert "20 errors and 19 warnings" in quiet.splitlines()[-1]
    assert quiet.endswith("; -q shows only errors\n")
    verbose = cli("check", "-v", crowded, status=1)
    assert all(name in verbose.stdout for name in wheels.members(crowded) if ".so" in name)
    assert f"resolving {crowded}" in verbose.stderr


def test_the_command_to_copy_works_and_keeps_the_options(crowded, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.wheelfix]\nexclude = ["librare*"]')
    output = cli("check", "--strict", crowded, cwd=tmp_path, status=1).stdout
    assert "--strict" in command_in(output)
    cli(*command_in(output), cwd=tmp_path)
    assert links(wheels.members(crowded)["pkg/m00.abi3.so"]).rpaths == ["/home/ci"]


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
    assert wrapped.splitlines()[2].startswith("      ")


def test_wrapping_makes_no_command_for_a_ci_runner(build):
    wheel = build({"pkg/a.abi3.so": library(LINUX, "", ["lib ::error::x ::error::y.so"])}, LINUX)
    output = cli("check", wheel, env={"COLUMNS": "10"}, status=1).stdout
    assert not [line for line in output.splitlines() if line.lstrip().startswith("::")]


def test_explain():
    index = cli("explain").stdout
    names = [line.split()[0].rstrip(":") for line in index.splitlines() if line.startswith("  ")]
    assert cli("explain", *names).stdout.count("\nCause: ") == len(names) > 30
    assert "INSTALL_RPATH" in cli("explain", "error[unreachable-library]:").stdout

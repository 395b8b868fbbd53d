"""Arguments, exit statuses, configuration and the Python API."""

import json
import os
import pty
import shutil
import subprocess

import pytest
from support import wheels
from support.commands import WHEELFIX, cli
from support.readers import clean_environment
from support.siblings import MODULE, sibling, user
from support.toolchain import HOST, library

import wheelfix


def test_check_repair_check(broken):
    before = broken.read_bytes()
    assert "can fix all" in cli("check", broken, status=1).stdout
    assert broken.read_bytes() == before
    last_line = cli("repair", broken).stdout.splitlines()[-1]
    assert last_line == f"{broken}: repaired: fixed 3 findings; nothing left"
    assert cli("check", "--strict", broken).stdout == f"{broken}: ok\n"


def test_dry_run_shows_the_diff_and_writes_nothing(broken, tmp_path):
    before = broken.read_bytes()
    output = cli("repair", "--dry-run", "-w", tmp_path / "out", broken).stdout
    assert " except:\n" in output
    assert "+    _error = _sys.exc_info()[1]\n" in output
    assert broken.read_bytes() == before
    assert not (tmp_path / "out").exists()


def test_wheel_dir_gets_repaired_and_healthy_wheels(broken, build, tmp_path):
    healthy = build({"fine.py": ""}, name="fine")
    before = broken.read_bytes()
    cli("repair", broken, "-w", tmp_path / "a/b", healthy)
    assert broken.read_bytes() == before
    assert (tmp_path / "a/b" / healthy.name).read_bytes() == healthy.read_bytes()
    cli("check", tmp_path / "a/b" / broken.name)


@pytest.mark.parametrize("arguments", [["dist"], ["dist/*.whl"], ["dist", "dist/pkg*", "-j1"]])
def test_folders_and_globs(broken, tmp_path, arguments):
    result = cli("repair", *arguments, "--format=json", cwd=tmp_path)
    assert [each["outcome"] for each in json.loads(result.stdout)["packages"]] == ["repaired"]


def test_one_bad_wheel_does_not_stop_the_others(broken, build):
    (broken.parent / "a-1-py3-none-any.whl").write_text("junk")
    build(user(stem="gone"), name="hopeless")
    result = cli("repair", broken.parent, status=2)
    total, unreadable, failed = result.stdout.splitlines()[-3:]
    assert total == "3 packages: 1 failed, 1 repaired, 1 unreadable"
    assert unreadable == f"  unreadable: {broken.parent}/a-1-py3-none-any.whl"
    assert failed.startswith(f"  failed: {broken.parent}/hopeless-")
    cli("check", broken)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["repair"], "no wheel was given"),
        (["check", "absent.whl"], "no such file"),
        (["check", "nothing/*.whl"], "no such file"),
        (["check", "."], "has no wheels"),
        (["check", "dist", "--with", "absent"], "--with absent"),
        (["check", "dist", "--add-rpath", "*.so="], "GLOB=RPATH"),
        (["check", "dist", "--add-rpath", "*.so=lib"], "Quote it"),
        (["check", "dist", "-j0"], "at least 1"),
        (["check", "dist", "--config", "absent.toml"], "cannot be read"),
        (["check", "dist", "--bundle"], "unrecognized"),
        (["repair", "dist", "--dry-run", "--load-test"], "nothing to load-test"),
        (["repair", "dist", "--strip"], "only with --bundle"),
        (["repair", "dist", "copy", "-w", "out"], "can hold only one"),
        (["check", "dist", "--ignore", "build_path"], "Did you mean build-path?"),
        (["check", "dist", "--ignore", "build-path,two-copies"], "each code on its own"),
        (["check", "dist", "--ignore", "build-path:"], "no glob"),
        (["repair", "dist", "--ignore", "repair-failed"], "cannot be ignored"),
        (["check", "dist", "--baseline", "absent.json"], "cannot be read"),
        (["check", "dist", "-q", "-v"], "not allowed with"),
        (["explain", "nothing"], "wheelfix explain lists them"),
        (["hook", "status", "name"], "takes no names"),
    ],
    ids=str,
)
def test_bad_usage(broken, tmp_path, arguments, words):
    shutil.copytree(broken.parent, tmp_path / "copy")
    assert words in cli(*arguments, cwd=tmp_path, status=2).stderr


def configure(folder, text):
    (folder / "pyproject.toml").write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_configuration_applies_and_flags_win(build, tmp_path, dress):
    wheel = build(user(rpaths=["/home/ci"]))
    configure(tmp_path, dress('[tool.wheelfix]\nexclude = ["libengine*"]\nstrict = true\n'))
    cli("check", wheel, cwd=tmp_path, status=1)
    cli("check", wheel, "--no-strict", cwd=tmp_path)
    cli("check", wheel, "--no-strict", "--exclude", "other", cwd=tmp_path, status=1)


def test_paths_in_configuration_are_relative_to_it(build, tmp_path):
    sibling(tmp_path / "project/others")
    configure(tmp_path / "project", '[tool.wheelfix]\nwith = ["others"]')
    cli("check", build(user()), "--config", tmp_path / "project/pyproject.toml", cwd="/")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[tool.wheelfix]\nexcludes = []", "unknown key 'excludes'\ntip: Did you mean 'exclude'?"),
        (
            '[tool.wheelfix]\nexclude = "a"',
            "'exclude' in [tool.wheelfix] must be a list of strings",
        ),
        ("[tool.wheelfix]\nkeep-rpath = [1]", "'keep-rpath' in [tool.wheelfix] must be a list"),
        ('[tool.wheelfix]\nstrict = "yes"', "'strict' in [tool.wheelfix] must be true or false"),
        ('[tool.wheelfix]\ntest-command = "x"', "only on the command line"),
        ("[tool]\nwheelfix = 1", "must be a table"),
        ("[tool.wheelfix\n", "not valid TOML"),
        ("[tool.wheelfix]\n".encode("utf-16"), "UTF-8"),
    ],
    ids=range(8),
)
def test_bad_configuration_is_named(broken, tmp_path, text, words):
    configure(tmp_path, text)
    assert words in cli("check", broken, cwd=tmp_path, status=2).stderr


def on_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    environment = clean_environment() | {"TERM": "xterm", "NO_COLOR": ""} | variables
    with subprocess.Popen([*WHEELFIX, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 4096):
                output += chunk
        except OSError:  # how Linux says that the other side has closed
            pass
    os.close(ours)
    return output.decode()


def test_colour_only_on_a_terminal_and_not_with_no_color(broken):
    assert "\033[1;31merror" in on_terminal("check", broken)
    assert "\033[1;31m" not in on_terminal("check", broken, NO_COLOR="1")
    assert "\033" not in cli("check", broken, status=1).stdout


@pytest.mark.slow
def test_progress_only_on_a_terminal(broken):
    slow = ["check", broken, "--test-command", "sleep 2"]
    assert "load-testing pkg-1.0" in on_terminal(*slow)
    assert cli(*slow, status=1).stderr == ""


def test_output_that_cannot_encode_a_name(build):
    wheel = build({"pkg/日本.so": library(HOST, rpath=["/home/ci"])})
    for command in ("check", "show"):
        assert "\\u65e5" in cli(command, wheel, env={"PYTHONIOENCODING": "ascii"}).stdout


def imported_by(*arguments):
    log = cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_only_what_a_command_needs_is_imported(build):
    assert not imported_by("--help") & {"rich", "wheelfix.run", "wheelfix.resolve", "wheelfix.hook"}
    wheel = build({"pkg/liba.so": library(HOST)})
    assert "rich" not in imported_by("check", wheel)
    assert "rich" not in imported_by("show", "--format=mermaid", wheel)
    assert "rich" in imported_by("show", wheel)


def test_api(build):
    wheel = build(wheels.broken_files() | user())
    (report,) = wheelfix.check(str(wheel))
    assert isinstance(report, wheelfix.Report)
    assert ("missing-library", MODULE) in {(each.code, each.file) for each in report.findings}
    (report,) = wheelfix.repair(wheel, options=wheelfix.Options(exclude=["libengine*"]))
    assert (report.outcome, report.output, report.exit_code) == ("repaired", wheel, 0)
    assert all(each.fixed for each in report.findings)
    with pytest.raises(wheelfix.WheelfixError, match="takes a list"):
        wheelfix.check(wheel, options=wheelfix.Options(exclude="libengine*"))

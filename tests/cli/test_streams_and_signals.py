"""Closed streams, a closed terminal, and Ctrl-C in the middle of long work."""

import fcntl
import os
import signal
import subprocess
import sys
import time

import pytest
from support import wheels
from support.commands import WHEELFIX, check, cli, linux_only, run
from support.sabotage import sabotaged
from support.toolchain import HOST


def in_shell(redirection, *arguments, status):
    return run("sh", "-c", f'exec "$@" {redirection}', "sh", *WHEELFIX, *arguments, status=status)


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_stream(broken, redirection):
    assert not in_shell(redirection, "check", broken, status=1).stderr
    in_shell(redirection, "check", "absent.whl", status=2)
    assert not in_shell(redirection, "repair", broken, status=0).stderr
    assert not check(broken).findings


@linux_only
def test_output_to_a_full_disk(broken):
    (line,) = in_shell(">/dev/full", "check", broken, status=2).stderr.splitlines()
    assert "No space left" in line
    in_shell("2>/dev/full", "check", "absent.whl", status=2)


def test_hangup_is_ignored_under_nohup(broken, tmp_path):
    result = sabotaged(signal.SIGHUP, 3, "repair", broken, scratch=tmp_path, nohup=True)
    assert result.returncode == 0


# The Nth call of the named function sends Ctrl-C. From then on, each call takes half a second.
SLOW = """
import os, signal, sys, threading, time
from wheelfix.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
function, countdown = sys.argv[1], int(sys.argv[2])
def slow_down(frame, event, _):
    global countdown
    if event == "call" and frame.f_code.co_name == function:
        countdown -= 1
        if countdown == 0:
            os.kill(os.getpid(), signal.SIGINT)
        if countdown <= 0:
            time.sleep(0.5)
threading.setprofile(slow_down)
sys.exit(main(sys.argv[3:]))
"""


def many_files():
    return {f"pkg/data{number}": bytes(1 << 17) for number in range(400)}


def large_file():
    return {"pkg/large": bytes(64 << 20)}


def large_library():
    name = f"pkg/ops/{HOST.file('ops')}"
    return {name: wheels.broken_files()[name] + bytes(100 << 20)}


@pytest.mark.parametrize(
    ("more_files", "function", "call"),
    [
        (many_files, "open_checked", 20),
        (large_file, "_advance", 3),
        pytest.param(large_library, "_deflate_piece", 3, marks=linux_only),
        (dict, "make_plan", 1),
        (dict, "make_plan", 2),
    ],
    ids=["reading files", "reading chunks", "compressing", "planning", "verification"],
)
@pytest.mark.slow
def test_ctrl_c_in_long_work(build, tmp_path, more_files, function, call):
    wheel = build(wheels.broken_files() | more_files())
    before = wheel.read_bytes()
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-c", SLOW, function, call, "repair", wheel]
    result = run(*command, env={"TMPDIR": str(scratch)}, status=130, timeout=15)
    assert result.stderr == "error: interrupted\n"
    assert wheel.read_bytes() == before
    assert [*wheel.parent.iterdir(), *scratch.iterdir()] == [wheel]


def test_ctrl_c_while_reading_an_installed_package(venv, build):
    wheels.unpack(build({f"pkg/data{number}": "" for number in range(100)}), venv.site)
    arguments = ["check", "--installed", "pkg", "--python", venv.python]
    run(sys.executable, "-c", SLOW, "starts_like_a_binary", 3, *arguments, status=130, timeout=15)


def test_signal_while_waiting_for_another_run(venv, broken):
    wheels.unpack(broken, venv.site)
    lock = os.open(venv.site / "pkg-1.0.dist-info", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    command = [*WHEELFIX, "check", "--installed", "pkg", "--python", venv.python]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(2)
            process.terminate()
            assert process.wait(15) in (130, -signal.SIGTERM)
        finally:
            os.close(lock)


def test_configuration_without_the_table(broken, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[wheelfix]\nstrict = true\n")
    assert not cli("check", broken, cwd=tmp_path, status=1).stderr
    result = cli("check", broken, "--config", "pyproject.toml", cwd=tmp_path, status=1)
    assert "no [tool.wheelfix]" in result.stderr

"""Whatever goes wrong, the old wheel or the whole new one is left, and no other."""

import functools
import os
import signal
import subprocess
import time

import pytest
from support import wheels
from support.commands import WHEELFIX, cli, codes, left_alone, linux_only, messages, repair, run
from support.sabotage import sabotaged
from support.toolchain import HOST, LINUX

from wheelfix.binary.elf import patchelf


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=str
)
@pytest.mark.slow
def test_signal_at_every_step(broken, tmp_path, number):
    old = broken.read_bytes()
    new = repair(broken, wheel_dir=tmp_path / "whole").output.read_bytes()
    seen = set()
    for step in range(1, 100):
        broken.write_bytes(old)
        result = sabotaged(number, step, "repair", broken, scratch=tmp_path)
        assert "Traceback" not in result.stderr
        assert result.returncode in (0, 130, -signal.SIGKILL)
        assert list(broken.parent.glob("*.whl" if number == signal.SIGKILL else "*")) == [broken]
        assert number == signal.SIGKILL or not list(tmp_path.glob("wheelfix-*"))
        if result.returncode == 0:
            break
        seen.add(broken.read_bytes())
    assert seen == {old, new}


def test_ctrl_c_does_not_wait_for_a_hung_test_command(broken, tmp_path):
    marker = tmp_path / "started"
    command = [*WHEELFIX, "repair", broken, "--test-command", f"touch {marker}; sleep 60"]
    before = broken.read_bytes()
    hear_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=hear_ctrl_c) as process:
        while not marker.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    assert broken.read_bytes() == before
    assert list(broken.parent.iterdir()) == [broken]


@linux_only
@pytest.mark.parametrize("limit", [100, 100_000], ids=["in scratch", "in the wheel"])
def test_full_disk(build, limit):
    import resource

    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    wheel = build(wheels.broken_files() | {"pkg/noise": os.urandom(200_000)})
    before = wheel.read_bytes()
    # The limit would also cut short any bytecode that Python caches, and so break later runs.
    no_bytecode = {"PYTHONDONTWRITEBYTECODE": "1"}
    result = cli("repair", wheel, status=1, preexec_fn=restrict, env=no_bytecode)
    assert "could not be written" in result.stdout
    assert wheel.read_bytes() == before
    assert list(wheel.parent.iterdir()) == [wheel]


def test_read_only_folder(broken):
    before = broken.read_bytes()
    broken.parent.chmod(0o555)
    # Root ignores permissions, until it gives up the capability to.
    drop = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    try:
        result = run(*drop, *WHEELFIX, "repair", broken, status=1)
    finally:
        broken.parent.chmod(0o755)
    assert "Permission denied" in result.stdout
    assert broken.read_bytes() == before


def test_failing_patchelf(build, tmp_path, monkeypatch):
    script = tmp_path / "patchelf"
    script.write_text("#!/bin/sh\necho out of luck >&2; exit 1")
    script.chmod(0o755)
    wheel = build(wheels.broken_files(LINUX), LINUX)
    # The one on PATH is never used.
    cli("repair", wheel, "-w", tmp_path / "out", env={"PATH": str(tmp_path)})
    monkeypatch.setattr(patchelf, "executable", lambda: script)
    report = left_alone(wheel, 1)
    assert "repair-failed" in codes(report)
    assert "out of luck" in messages(report)


def test_mode_and_symbolic_link_survive_and_hard_links_keep_the_old_wheel(broken, tmp_path):
    before = broken.read_bytes()
    broken.chmod(0o640)
    os.link(broken, tmp_path / "hard")
    link = tmp_path / broken.name
    link.symlink_to(broken)
    assert repair(link).outcome == "repaired"
    assert link.is_symlink()
    assert broken.stat().st_mode & 0o777 == 0o640
    assert (tmp_path / "hard").read_bytes() == before != broken.read_bytes()
    assert HOST.origin.encode() in wheels.members(broken)[f"pkg/ops/{HOST.file('ops')}"]

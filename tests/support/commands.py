"""Running wheelfix, pip and uv as a user does."""

import csv
import functools
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest

import wheelfix
from support.readers import clean_environment
from support.wheels import members, record_hash

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(sysconfig.get_path("scripts"))
WHEELFIX = [sys.executable, "-m", "wheelfix"]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loader or tools")


def run(*command, env=None, status=0, **options):
    """Run a command, and assert its exit status unless that is None."""
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        env=clean_environment() | (env or {}),
        **options,
    )
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result


def otool():
    versioned = (f"llvm-otool-{version}" for version in range(14, 30))
    found = filter(None, map(shutil.which, ["llvm-otool", *versioned, "otool"]))
    return next(found, None) or pytest.skip("needs llvm-otool")


@functools.cache
def _has_apt_lists():
    return shutil.which("apt-cache") and run("apt-cache", "pkgnames", "libsoxr0").stdout


def needs_apt_lists():
    if not _has_apt_lists():
        pytest.skip("needs Debian's package lists")


def cli(*arguments, **options):
    result = run(*WHEELFIX, *arguments, **options)
    assert "Traceback" not in result.stderr
    return result


def check(*targets, **options):
    (report,) = wheelfix.check(*targets, options=wheelfix.Options(**options))
    return report


def repair(*targets, **options):
    (report,) = wheelfix.repair(*targets, options=wheelfix.Options(**options))
    return report


def codes(report, severity=None):
    return {each.code for each in report.findings if severity in (None, each.severity)}


def subjects(report, code):
    return {name for each in report.findings if each.code == code for name in each.subjects}


def messages(report):
    return "\n".join(f"{each.message} {each.advice}" for each in report.findings)


def repaired(wheel, **options):
    """Repair in place, assert that it worked and is final, and return the members."""
    report = repair(wheel, **options)
    assert (report.outcome, report.exit_code) == ("repaired", 0), messages(report)
    written = wheel.read_bytes()
    assert check(wheel, **options).exit_code == 0
    assert repair(wheel, **options).outcome == "unchanged"
    assert wheel.read_bytes() == written
    return members(wheel)


def left_alone(wheel, exit_code=0, **options):
    """Repair in place, assert that nothing at all was written, and return the report."""
    before, neighbours = wheel.read_bytes(), set(wheel.parent.iterdir())
    report = repair(wheel, **options)
    assert report.exit_code == exit_code, messages(report) or report.error
    assert wheel.read_bytes() == before
    assert set(wheel.parent.iterdir()) == neighbours
    return report


@dataclass(frozen=True)
class Venv:
    path: Path

    @classmethod
    def create(cls, path, *flags):
        if flags:
            run(sys.executable, "-m", "venv", *flags, path)
        else:
            venv.create(path, symlinks=sys.platform != "win32")  # much quicker than a process
        return cls(path)

    @property
    def python(self):
        return self.path / "bin" / "python"

    @property
    def site(self):
        return next(self.path.glob("lib/*/site-packages"))

    def pip(self, *arguments, **options):
        """This interpreter's pip, working on the other environment."""
        return run(sys.executable, "-m", "pip", "--python", self.python, *arguments, **options)

    def install(self, *wheels):
        self.pip("install", "--no-deps", "--no-index", "--force-reinstall", *wheels)

    def uv_install(self, *arguments, cache):
        flags = ["--no-deps", "--offline", "--python", self.python, "--cache-dir", cache]
        run(SCRIPTS / "uv", "pip", "install", *flags, *arguments)

    def execute(self, code, **options):
        return run(self.python, "-c", code, cwd=self.path, **options)

    def assert_record_is_true(self, project):
        (listing,) = self.site.glob(f"{project}-*.dist-info/RECORD")
        for name, digest, size in csv.reader(listing.read_text().splitlines()):
            data = (self.site / name).read_bytes()
            assert not digest or (digest, size) == (record_hash(data), str(len(data))), name


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

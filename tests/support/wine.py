"""A real Windows CPython under Wine. Tests that use it are skipped without WHEELFIX_WINE.

That variable names a folder that `scripts/wine-python` has set up.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path, PureWindowsPath

import pytest
from packaging.requirements import Requirement

import wheelfix

MARKERS = {
    "os_name": "nt",
    "sys_platform": "win32",
    "platform_system": "Windows",
    "platform_machine": "AMD64",
    "python_version": "3.11",
    "python_full_version": "3.11.0",
    "extra": "",
}
SITE = "Lib/site-packages"
SCHEME = {"purelib": SITE, "platlib": SITE, "data": "", "scripts": "Scripts", "headers": "Include"}


def home():
    if not os.environ.get("WHEELFIX_WINE"):
        pytest.skip("needs WHEELFIX_WINE")
    return Path(os.environ["WHEELFIX_WINE"]).resolve()


def to_windows(path):
    """A path of this machine, as a Windows program sees it."""
    return str(PureWindowsPath("Z:", Path(path).absolute()))


def from_windows(text):
    path = PureWindowsPath(text)
    assert path.drive.upper() == "Z:", text
    return Path("/", *path.parts[1:])


def run(program, *arguments, redist=False, env=None, cwd=None, timeout=300):
    """Run a Windows program, with or without the Visual C++ redistributable.

    Arguments that are a `Path` are converted. In the output, lines end as they do here.
    """
    prefix = "redist" if redist else "bare"
    _keep_warm(prefix)
    words = [to_windows(each) if isinstance(each, Path) else each for each in (program, *arguments)]
    ours = {name: text for name, text in os.environ.items() if not name.startswith("PYTHON")}
    # Every stream is a pipe: under Wine 8, Python dies at start-up if one is a regular file.
    process = subprocess.Popen(
        [home() / "wine", prefix, *words],
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        env=ours | {"PYTHONIOENCODING": "utf-8"} | (env or {}),
        cwd=cwd or home(),
    )
    with process:
        streams = _until_it_ends(process, time.monotonic() + timeout)
    texts = [(data or b"").decode(errors="replace").replace("\r\n", "\n") for data in streams]
    return subprocess.CompletedProcess(process.args, process.returncode, *texts)


def _until_it_ends(process, deadline):
    """Its output. A service that Wine has started for it may hold the pipes open for longer."""
    while True:
        has_ended = process.poll() is not None
        try:
            return process.communicate(timeout=0.5)
        except subprocess.TimeoutExpired as waiting:
            if has_ended:
                return waiting.stdout, waiting.stderr
            if time.monotonic() > deadline:
                process.kill()
                raise


def python(*arguments, **options):
    """Run the Windows Python, outside any virtual environment."""
    return run(home() / "python/python.exe", *arguments, **options)


_last_used = {}


def _keep_warm(prefix):
    """Start a server that outlives its programs by a minute, and so boots only once.

    Its services would inherit the first program's pipes, and hold them open.
    """
    if time.monotonic() - _last_used.get(prefix, float("-inf")) > 30:
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        env = os.environ | {"WINEPREFIX": str(home() / prefix)}
        # This fails if there is one already.
        subprocess.run(["/usr/lib/wine/wineserver", "--persistent=60"], env=env, **quiet)
        subprocess.run([home() / "wine", prefix, "cmd", "/c", "exit"], check=True, **quiet)
    _last_used[prefix] = time.monotonic()


@dataclass(frozen=True)
class Venv:
    """A Windows virtual environment, without pip."""

    prefix: Path

    @classmethod
    def create(cls, prefix, *wheels):
        """Lay one out as `venv` does, without the cost of running that."""
        base = home() / "python"
        venv = cls(prefix)
        venv.site.mkdir(parents=True)
        venv.executable.parent.mkdir()
        shutil.copy(base / "Lib/venv/scripts/nt/python.exe", venv.executable)
        settings = f"home = {to_windows(base)}\ninclude-system-site-packages = false\n"
        (prefix / "pyvenv.cfg").write_text(settings)
        venv.install(*wheels)
        return venv

    @classmethod
    def with_wheelfix(cls, prefix, *wheels):
        """One that has this wheelfix and its dependencies. It needs a package index."""
        venv = cls.create(prefix, *wheels)
        shutil.copytree(_dependencies().name, venv.site, dirs_exist_ok=True)
        shutil.copytree(Path(wheelfix.__file__).parent, venv.site / "wheelfix")
        return venv

    @property
    def site(self):
        return self.prefix / SITE

    @property
    def executable(self):
        return self.prefix / "Scripts/python.exe"

    def install(self, *wheels):
        """Unpack wheels to where an installer would. Their RECORD files stay as they are."""
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(self.site)
            for folder in self.site.glob("*.data/*"):
                shutil.copytree(folder, self.prefix / SCHEME[folder.name], dirs_exist_ok=True)
            for folder in self.site.glob("*.data"):
                shutil.rmtree(folder)

    def python(self, *arguments, **options):
        return run(self.executable, *arguments, **options)

    def output(self, code, **options):
        """What the code prints. It must not fail."""
        result = self.python("-c", code, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def wheelfix(self, *arguments, **options):
        return self.python("-m", "wheelfix", *arguments, **options)


@functools.cache
def _dependencies():
    """A folder with what wheelfix requires on Windows. pip would judge markers by this machine."""
    folder = tempfile.TemporaryDirectory()
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder.name]
    command += ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary=:all:"]
    for requirement in map(Requirement, metadata.requires("wheelfix")):
        if requirement.marker is None or requirement.marker.evaluate(MARKERS):
            requirement.marker = None
            command.append(str(requirement))
    subprocess.run(command, check=True)
    return folder  # which lasts as long as this object

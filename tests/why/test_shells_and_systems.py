"""The commands for the system's package manager, and for each shell."""

import ctypes.util
import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import wheels, windows, wine
from support.commands import Venv, cli, linux_only, needs_apt_lists, run
from support.places import Place
from support.toolchain import EXT, LINUX, extension, library

from wheelfix.actions import SetVariable, SystemInstall
from wheelfix.commands import NoSafeCommand, first_safe, system_command
from wheelfix.platforms.host import system_packages
from wheelfix.platforms.linux.host import LinuxHost
from wheelfix.platforms.macos.dyld import MacHost
from wheelfix.shell import command_line

pytestmark = linux_only

MODULE = f"pkg/_ext{EXT}"
RARE = ["libdmtx.so.0", "libzbar.so.0", "libopenslide.so.0", "libmediainfo.so.0"]
AWKWARD = [
    "a b",
    "numpy!=2,<3",
    "it's",
    "$(id) `id` $HOME",
    "100%PATH%",
    "a&b|c",
    "\u2019;id",
    "x\\y",
]


def needing(place, name, *libraries):
    """Install a package with a module for each library, none of which this machine has."""
    if not shutil.which("apt-get"):
        pytest.skip("needs apt-get")
    files = {}
    for number, filename in enumerate(libraries):
        if ctypes.util.find_library(filename[3:].partition(".so")[0]):
            pytest.skip(f"needs a system without {filename}")
        code = f"void PyInit_m{number}(void) {{}}"
        files[f"{name}/m{number}{EXT}"] = library(LINUX, "", [filename], code=code)
    files[f"{name}/__init__.py"] = "".join(f"from . import m{n}\n" for n in range(len(libraries)))
    place.install(name, files)


def check_installed(place):
    return cli("check", "--installed", "--python", place.venv.python, status=1).stdout


def test_check_ends_with_all_the_system_packages(tmp_path):
    place = Place(tmp_path)
    needing(place, "one", *RARE[:3])
    needing(place, "two", *RARE[2:])
    *report, last = check_installed(place).splitlines()
    assert not any("apt-get install" in line for line in report)
    words = [word for word in shlex.split(last) if word != "sudo"]
    assert words[:7] == ["apt-get", "update", "&&", "apt-get", "install", "-y", "--no-remove"]
    assert sorted(words[7:]) == sorted(system_packages("apt-get")[name] for name in RARE)


def new_container(folder, suite):
    """The variables for an apt that has no lists yet, and that only notes what it would install."""
    if not shutil.which("apt-get") or os.geteuid():
        pytest.skip("needs apt-get, as root")
    mirrors = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").stdout
    mirror = next((each for each in mirrors.split() if each.endswith("/debian/")), None)
    if mirror is None:
        pytest.skip("needs a Debian mirror")
    for name in ("lists/partial", "archives/partial"):
        (folder / name).mkdir(parents=True)
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "sources.list").write_text(f"deb [signed-by={keys}] {mirror} {suite} main")
    (folder / "status").touch()
    (folder / "apt.conf").write_text(f"""
        Dir::Etc::SourceList "{folder}/sources.list"; Dir::Etc::SourceParts "/dev/null";
        Dir::State "{folder}"; Dir::State::status "{folder}/status"; Dir::Cache "{folder}";
        Dir::Log "{folder}"; APT::Sandbox::User "root"; APT::Install-Recommends "false";
        APT::Get::Download-Only "true";
    """)
    return {"APT_CONFIG": str(folder / "apt.conf")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "mpi"), [("bookworm", "libopenmpi3"), ("trixie", "libopenmpi40")]
)
def test_apt_in_a_new_container(tmp_path, suite, mpi):
    place = Place(tmp_path)
    place.variables |= new_container(tmp_path / "apt", suite)
    needing(place, "one", "libdmtx.so.0")
    needing(place, "two", "libmpi.so.40")
    fetched = tmp_path / "apt/archives"

    place.shell(place.ask(place.error_of("import one"))["next_command"], input="")
    assert list(fetched.glob("libdmtx0*.deb"))
    place.shell(check_installed(place).splitlines()[-1], input="")
    assert list(fetched.glob(f"{mpi}_*.deb"))

    # There is no row for this one.
    place.variables |= new_container(tmp_path / "newer", suite)
    needing(place, "three", "libmodplug.so.1")
    answer = place.ask(place.error_of("import three"))
    assert "no lists yet" in answer["command_notes"][0]
    place.shell(answer["next_command"], input="")
    assert list((tmp_path / "newer/archives").glob("libmodplug1_*.deb"))

    # One name that this release lacks would stop the whole line.
    everything = LinuxHost(None, None, None).system_install(list(system_packages("apt-get")))
    run(*system_command(everything).steps[-1], "--simulate", env=place.variables)


def powershell():
    return shutil.which("pwsh") or pytest.skip("needs PowerShell")


def in_powershell(line, variables):
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    return run(powershell(), "-NoProfile", "-Command", line, env=variables | quiet, status=None)


@pytest.mark.slow
def test_powershell_runs_a_quoted_program_and_stops_at_a_failure(tmp_path):
    place = Place(tmp_path, "my venv", "pip")
    place.variables["SHELL"] = powershell()
    files = {"pkg/__init__.py": "extra = 1", MODULE: extension("_ext")}
    wheel = place.install("pkg", files)
    place.install("lite", files | {"pkg/__init__.py": ""})
    line = place.ask(place.error_of("from pkg import extra"))["next_command"]
    assert "&&" not in line  # which Windows' own PowerShell lacks

    wheel.rename(tmp_path / wheel.name)
    assert "No matching distribution" in in_powershell(line, place.variables).stderr
    assert "lite" in place.versions()
    (tmp_path / wheel.name).rename(wheel)
    assert in_powershell(line, place.variables).returncode == 0
    assert place.versions() == {"pkg": "1.0"}
    place.venv.execute("from pkg import extra")


@pytest.mark.parametrize(
    "name", ["sh", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pwsh", "fish"))]
)
def test_arguments_and_variables_stay_text(monkeypatch, name):
    program = shutil.which(name) or pytest.skip(f"needs {name}")
    monkeypatch.setenv("SHELL", program)
    code = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getenv('A'), os.getenv('B')]))"
    value = " ".join(AWKWARD)
    steps = SetVariable("A", value), SetVariable("B", ""), [sys.executable, "-c", code, *AWKWARD]
    if name == "pwsh":
        result = in_powershell(command_line(*steps), {"B": "old"})
    else:
        result = run(program, "-c", command_line(*steps), env={"B": "old"})
    assert json.loads(result.stdout) == [AWKWARD, value, None]


@pytest.mark.slow
def test_on_windows_each_shell_gets_its_own_line(tmp_path):
    module = windows.extension(windows.AMD64, "_ext")
    files = {"pkg/__init__.py": "import pkg._ext", "pkg/_ext.pyd": module}
    wheel = wheels.build(tmp_path / "links", files, windows.AMD64)
    venv = wine.Venv.with_wheelfix(tmp_path / "my (1) venv!", wheel)
    (venv.site / "pip").symlink_to(Path(pytest.__file__).parents[1] / "pip")
    (venv.site / "pkg/_ext.pyd").unlink()

    def line(**variables):
        result = venv.wheelfix("why", "pkg", "--format=json", env={"SHELL": ""} | variables)
        return json.loads(result.stdout)["answer"]["next_command"]

    program = f'"{wine.to_windows(venv.executable)}"'
    assert line().startswith(f"& {program} -m pip ")
    (tmp_path / "cure.bat").write_text(line(PROMPT="$P$G"))
    variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wine.to_windows(wheel.parent)}
    result = wine.run("cmd", "/c", tmp_path / "cure.bat", env=variables | {"PIP_CERT": ""})
    assert result.returncode == 0, result.stdout + result.stderr
    venv.output("import pkg")


@pytest.mark.slow
def test_try_on_windows(tmp_path):
    place = Place(tmp_path, "unused")
    place.publish("pkg", {"pkg.py": ""}, "2.0", tag="py3-none-any")
    old = place.publish("pkg", {"pkg.py": "from collections import Mapping"}, tag="py3-none-any")
    venv = wine.Venv.with_wheelfix(tmp_path / "my venv", old)
    (venv.site / "pip").symlink_to(Path(pytest.__file__).parents[1] / "pip")
    variables = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": wine.to_windows(place.links),
        "PIP_CERT": "",
    }
    result = venv.wheelfix("why", "pkg", "--try", "--format=json", env=variables)
    answer = json.loads(result.stdout)["answer"]
    assert (answer["faults"][0]["finding"]["code"], answer["verified"]) == ("out-of-step", True)
    assert "Mapping" in (venv.site / "pkg.py").read_text()


@pytest.mark.parametrize("is_installed", [False, True], ids=["absent", "installed"])
def test_find_library_finds_what_homebrew_has_on_apple_silicon(tmp_path, monkeypatch, is_installed):
    (tmp_path / "lib").mkdir()
    if is_installed:
        (tmp_path / "lib/libzbar.dylib").touch()
    monkeypatch.setenv("HOMEBREW_PREFIX", str(tmp_path))
    monkeypatch.setenv("SHELL", "/bin/zsh")
    action = MacHost(None, SimpleNamespace(arch="arm64")).for_find_library("zbar")
    line = command_line(*first_safe([action], None)[1].steps)
    assert ("brew install zbar" in line) != is_installed

    # There is no Homebrew here, but this is the code that find_library runs on a Mac.
    brew = 'brew() { touch "$HOMEBREW_PREFIX/lib/lib$2.dylib"; }'
    find = "from ctypes.macholib.dyld import dyld_find; print(dyld_find('libzbar.dylib'))"
    found = run("sh", "-c", f'{brew}; {line} && "$0" -c "$1"', sys.executable, find).stdout
    assert found == f"{tmp_path}/lib/libzbar.dylib\n"


def test_system_packages_for_names_with_and_without_a_version():
    if not shutil.which("apt-get"):
        pytest.skip("needs apt-get")
    names = ["libportaudio.so", "libGL.so.1", "libnss3.so", "libsmime3.so", "libmagic.so.99"]
    packages = LinuxHost(None, None, None).system_install(names).packages
    assert packages == (("libportaudio2",), ("libgl1",), ("libnss3",))
    for name in ("libprivate.so", "libgfortran-040039e1.so.5", "libcuda.so.1", "lib$(id).so.1"):
        assert LinuxHost(None, None, None).system_install([name]) is None
    names = ["libmagic.dylib", "libomp.dylib", "libglib-2.0.0.dylib", "libunheard.dylib"]
    assert MacHost(None, None).system_install(names).packages == (
        ("glib",),
        ("libmagic",),
        ("libomp",),
    )


@pytest.mark.parametrize(
    ("manager", "library", "package"),
    [
        ("apt-get", "libxcb-icccm.so.4", "libxcb-icccm4"),
        ("apt-get", "libX11.so.6", "libx11-6"),
        ("apt-get", "libgssapi_krb5.so.2", "libgssapi-krb5-2"),
        ("apt-get", "libsnappy.so.1", "libsnappy1v5"),
        ("apt-get", "libglib-2.0.so.0", "libglib2.0-0"),
        ("apt-get", "libsoxr.so", "libsoxr0"),
        ("apt-get", "libunheard.so.1", None),
        ("dnf", "libvips.so.42", "libvips.so.42()(64bit)"),
        ("apk", "libvips.so.42", "so:libvips.so.42"),
    ],
)
@pytest.mark.slow
def test_package_is_named_by_the_managers_own_rule(manager, library, package):
    needs_apt_lists()
    action = SystemInstall(manager, (), libraries=(library,))
    if package:
        assert system_command(action).steps[-1][-1] == package
    else:
        with pytest.raises(NoSafeCommand):
            system_command(action)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="_base_executable is the copy itself")
def test_python_that_is_started_through_an_empty_alias(tmp_path):
    # The layout of the Microsoft Store's Python, made of this one.
    store = tmp_path / "store"
    (store / "aliases").mkdir(parents=True)
    (store / "aliases/python").touch()
    (store / "lib").symlink_to(Path(os.__file__).parents[1])
    shutil.copy(os.path.realpath(sys.executable), store / "python.exe")
    venv = Venv.create(tmp_path / "venv", "--without-pip", "--copies")
    (venv.path / "pyvenv.cfg").write_text(f"home = {store}/aliases\n")
    facts = venv.execute("import sys; print(sys._base_executable, sys.base_prefix)").stdout
    assert facts == f"{store}/aliases/python {store}\n"

    wheels.unpack(wheels.build(tmp_path, {MODULE: extension("_ext", ["libgone.so"])}), venv.site)
    text = cli("check", "--installed", "pkg", "--python", venv.python, status=None).stdout
    assert "neither this environment nor this machine provides" in text

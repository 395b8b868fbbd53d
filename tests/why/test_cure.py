"""The line that `why` prints is pasted into a shell, and the import then works."""

import json
import os
import re
import shutil
import sys

import pytest
from support import wheels
from support.commands import SCRIPTS, Venv, cli, linux_only, run
from support.toolchain import EXT, LINUX, extension, gcc

from wheelfix.actions import Install, Wanted
from wheelfix.commands import first_safe
from wheelfix.package.interpreter import inspect

pytestmark = linux_only

PLATFORM = f"linux_{os.uname().machine}" if sys.platform == "linux" else ""

# It takes seconds to put pip into a new environment.
with_pip_and_uv = pytest.mark.parametrize(
    "pip", [pytest.param(True, marks=pytest.mark.slow), False], ids=["pip", "uv"]
)


@pytest.fixture
def index(tmp_path):
    (tmp_path / "index").mkdir()
    return tmp_path / "index"


def release(index, name, version, files, *requires):
    tag = f"py3-none-{PLATFORM}"
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = files | {
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*members, f"{info}/RECORD"])
    members = {k: v.encode() if isinstance(v, str) else v for k, v in members.items()}
    return wheels.write_zip(index / f"{name}-{version}-{tag}.whl", members)


def engine(index, version, works, folder="engine", stem="engine", suffix=".so"):
    """A release whose library has the function that `user` calls, or only a similar one."""
    code = f"int f_{stem}{'' if works else '_2'}(void) {{ return 1; }}"
    library = gcc(code, flags=[f"-Wl,-soname,lib{stem}{suffix}"])
    return release(index, "engine", version, {f"{folder}/lib{stem}{suffix}": library})


def user(index, version, requirement, folder="engine", library="libengine.so"):
    module = extension("_ext", [library], [f"$ORIGIN/../{folder}"])
    files = {"pkg/__init__.py": "from . import _ext", f"pkg/_ext{EXT}": module}
    return release(index, "pkg", version, files, requirement)


def paste(venv, index, *flags, **variables):
    """Ask about the real traceback, run the line, import again, and return the line."""
    variables = {
        "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(index),
        "UV_OFFLINE": "1",
        "UV_FIND_LINKS": str(index),
        "UV_CACHE_DIR": str(index.parent / "cache"),
    } | variables
    traceback = venv.execute("import pkg", env=variables, status=1).stderr
    arguments = ["why", "-", "--python", venv.python, "--format=json", *flags]
    answer = json.loads(cli(*arguments, input=traceback, env=variables, status=1).stdout)["answer"]
    assert answer["explained"]
    run("/bin/sh", "-c", answer["next_command"], env=variables)
    venv.execute("import pkg", env=variables)
    return answer["next_command"]


def environment(folder, *releases, pip=False):
    venv = Venv.create(folder / "my venv", *(["--clear"] if pip else []))
    for wheel in releases:
        wheels.unpack(wheel, venv.site)
    return venv


@pytest.mark.parametrize("words", ["-m pip install", "uv pip install", "-m ensurepip &&"])
@pytest.mark.slow
def test_own_installer(tmp_path, index, words):
    engine(index, "2", works=True)
    old = engine(index, "1", works=False)
    venv = environment(tmp_path, old, user(index, "1", "engine>=2"), pip=words[:6] == "-m pip")
    variables = {"PATH": str(index)} if "ensurepip" in words else {}
    assert words in paste(venv, index, **variables)


@with_pip_and_uv
def test_target_folder_keeps_what_shares_a_namespace(tmp_path, index, pip):
    layer, folder = tmp_path / "layer", "space/engine"
    engine(index, "2", True, folder)
    other = release(index, "other", "1", {"space/other/data.txt": "kept"})
    for wheel in (engine(index, "1", False, folder), user(index, "1", "engine>=2", folder), other):
        wheels.unpack(wheel, layer)
    venv = environment(tmp_path, pip=pip)
    line = paste(venv, index, "--path", layer, PYTHONPATH=str(layer))
    assert f"--target {layer} " in line
    assert (layer / "space/other/data.txt").exists()
    assert not (venv.site / "space").exists()


def test_version_that_a_third_package_requires(tmp_path, index):
    engine(index, "2", works=True)
    engine(index, "3", works=False)
    third = release(index, "third", "1", {}, "engine==2", "engine==9; extra == 'next'")
    venv = environment(tmp_path, engine(index, "1", False), user(index, "1", "engine"), third)
    assert paste(venv, index).endswith(" engine==2")


def test_package_is_changed_where_its_dependency_is_held(tmp_path, index):
    release(index, "pkg", "2", {"pkg/__init__.py": ""}, "engine==2")
    engine(index, "1", works=True)
    third = release(index, "third", "1", {}, "engine>=2")
    venv = environment(tmp_path, engine(index, "2", False), user(index, "1", "engine==1"), third)
    assert " 'pkg!=1' engine==2" in paste(venv, index)


def test_c_library_that_lacks_a_function_is_upgraded(tmp_path, index):
    where = ("nvidia/nvjitlink/lib", "nvJitLink", ".so.12")
    engine(index, "2", True, *where)
    package = user(index, "1", "engine", where[0], "libnvJitLink.so.12")
    venv = environment(tmp_path, engine(index, "1", False, *where), package)
    assert paste(venv, index).endswith(" 'engine>1'")


def test_broken_pin_comes_before_another_build(tmp_path, index):
    library = {"torch/lib/libc10_cuda.so": gcc("int f_c10_cuda(void) { return 1; }")}
    release(index, "torch", "2.11.0", library)
    cpu = release(index, "torch", "2.13.0+cpu", {"torch/lib/libc10.so": gcc("")})
    package = user(index, "1", "torch==2.11.0", "torch/lib", "libc10_cuda.so")
    assert paste(environment(tmp_path, cpu, package), index).endswith(" torch==2.11.0")


@pytest.mark.slow
def test_conda_changes_its_own_packages(tmp_path, index):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    prefix = tmp_path / "conda"
    python = "python={}.{}".format(*sys.version_info)
    variables = {"MAMBA_ALWAYS_YES": "true", "CONDA_ALWAYS_YES": "true"}
    variables["CONDA_CHANNELS"] = "conda-forge"
    create = ["micromamba", "create", "--prefix", prefix]
    run(*create, python, "libstdcxx-ng=12", "markupsafe", env=variables)
    venv = Venv(prefix)
    site = prefix / "lib" / python.replace("=", "") / "site-packages"

    # Only the version matters, so the module is linked to a stand-in for a newer libstdc++.
    (tmp_path / "script").write_text("CXXABI_1.3.15 { global: __cxa_call_terminate; };")
    flags = ["-Wl,-soname,libstdc++.so.6", f"-Wl,--version-script={tmp_path}/script"]
    (tmp_path / "new.so").write_bytes(gcc("void __cxa_call_terminate(void) {}", flags=flags))
    code = "void __cxa_call_terminate(void); void *used = __cxa_call_terminate;"
    files = {
        "pkg/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/libuser.so')",
        "pkg/libuser.so": gcc(code, flags=[tmp_path / "new.so"]),
    }
    wheels.unpack(wheels.build(tmp_path, files, LINUX), site)
    assert re.search("'libstdcxx(-ng)?>12", paste(venv, index, **variables))

    # The channel has to come from conda's record, since no variable names it this time.
    (module,) = site.glob("markupsafe/_speedups.*.so")
    module.unlink()  # it is a hard link into conda's cache
    module.write_bytes(b"cut short")
    traceback = venv.execute("import markupsafe._speedups", status=1).stderr
    arguments = ["why", "-", "--python", venv.python, "--format=json"]
    line = json.loads(cli(*arguments, input=traceback, status=1).stdout)["answer"]["next_command"]
    assert f"install --prefix {prefix} --force-reinstall --channel " in line
    run("/bin/sh", "-c", line, env={"MAMBA_ALWAYS_YES": "true", "CONDA_ALWAYS_YES": "true"})
    venv.execute("import markupsafe._speedups")

    older = Install((Wanted("markupsafe", "<3"),), beside="pkg")
    (step,) = first_safe([older], inspect(venv.python))[1].steps
    run(*step, env=variables)
    assert list(prefix.glob("conda-meta/markupsafe-2.*"))

"""Python that opens a library by the name which the bundler takes from it."""

import os
import shutil

import pytest
from support import windows, wine
from support.commands import codes, linux_only, repair
from support.toolchain import EXT, LINUX, PLAIN_LINUX, extension, library

pytestmark = pytest.mark.slow


def opening(expression):
    return f"import ctypes, ctypes.util, os\nfrom . import _ext\nctypes.CDLL({expression})\n"


def assert_warns_of_line_3(report, name):
    (finding,) = (each for each in report.findings if each.code == "renamed-library")
    assert (report.exit_code, finding.severity) == (0, "warning")
    assert (finding.file, finding.subjects) == ("pkg/__init__.py", (name,))
    assert finding.message.startswith(f"Line 3 opens {name} ")


@pytest.fixture
def linux_wheel(build, tmp_path):
    """Make a wheel whose module needs libext.so.1, which is a link to the real file."""

    def make(expression, real_file="libext.so.1.2"):
        folder = tmp_path / "out"
        folder.mkdir()
        (folder / real_file).write_bytes(library(LINUX, "libext.so.1"))
        (folder / "libext.so.1").symlink_to(real_file)
        module = extension("_ext", ["libext.so.1"], [folder])
        files = {"pkg/__init__.py": opening(expression), f"pkg/_ext{EXT}": module}
        return build(files, PLAIN_LINUX)

    return make


@linux_only
@pytest.mark.parametrize("real_file", ["libext.so.1.2", "libother-r0.3.so"])
def test_auditwheel(linux_wheel, venv, tmp_path, real_file):
    wheel = linux_wheel("'libext.so.1'", real_file)
    venv.install(wheel)
    venv.execute("import pkg")
    report = repair(wheel, bundle=True)
    assert_warns_of_line_3(report, "libext.so.1")
    shutil.rmtree(tmp_path / "out")
    venv.install(report.output)
    assert "libext.so.1: cannot open" in venv.execute("import pkg", status=1).stderr


@linux_only
@pytest.mark.parametrize(
    "expression",
    ["'libextra.so.1'", "'/opt/libext.so.1'", "ctypes.util.find_library('ext')", "None"],
)
def test_other_loads_get_no_warning(linux_wheel, expression):
    report = repair(linux_wheel(expression), bundle=True)
    assert "bundled" in codes(report)
    assert "renamed-library" not in codes(report)


@pytest.mark.parametrize("name", ["ext.dll", "EXT"])
def test_delvewheel(build, tmp_path, monkeypatch, name):
    (tmp_path / "Ext.dll").write_bytes(windows.library(windows.AMD64, "ext.dll"))
    module = windows.extension(windows.AMD64, "_ext", ["ext.dll"])
    wheel = build({"pkg/__init__.py": opening(repr(name)), "pkg/_ext.pyd": module}, windows.AMD64)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        assert_warns_of_line_3(repair(wheel, bundle=True), name)
    result = wine.Venv.create(tmp_path / "venv", wheel).python("-c", "import pkg")
    assert f"Could not find module '{name}'" in result.stderr


@linux_only
def test_line_that_opens_whatever_it_is_given_is_not_about_the_copy(linux_wheel):
    report = repair(
        linux_wheel("os.environ.get('NAME') or open('name').read()"), bundle=True, strict=True
    )
    assert (report.exit_code, codes(report, "warning") & {"renamed-library"}) == (0, set())

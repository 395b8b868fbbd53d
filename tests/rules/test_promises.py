"""Wheels that install where their tags say, and do not load there."""

import shlex

import pytest
from support import wheels
from support.commands import (
    check,
    cli,
    codes,
    linux_only,
    messages,
    repair,
    repaired,
    run,
    subjects,
)
from support.readers import dlopen
from support.toolchain import (
    ARM_MAC,
    EXT,
    INTEL_MAC,
    LINUX,
    MUSL,
    PLAIN_LINUX,
    calling,
    extension,
    library,
    needing_version,
    program,
)

pytestmark = linux_only

MODULE = "pkg/_ext.abi3.so"
INIT = "int PyInit__ext(void) { return 0; }"
ARCH = LINUX.triple.partition("-")[0]


@pytest.mark.parametrize(
    ("name", "version", "severity"),
    [
        ("libm.so.6", "GLIBC_2.28", "warning"),
        ("libm.so.6", "GLIBC_2.29", "error"),
        ("libstdc++.so.6", "GLIBCXX_3.4.21", "warning"),
        ("libstdc++.so.6", "GLIBCXX_3.4.29", "error"),
    ],
)
def test_newer_than_any_supported_system_is_an_error(build, name, version, severity):
    (finding,) = check(build({MODULE: needing_version(version, name, code=INIT)})).findings
    assert (finding.code, finding.severity) == ("newer-than-tag", severity)
    assert f"@{version}" in finding.message


def test_optional_file_that_is_too_new_is_a_warning(build):
    files = {
        "pkg/__init__.py": "try:\n    from . import _ext\nexcept ImportError:\n    pass",
        MODULE: needing_version("GLIBC_2.34", code=INIT),
    }
    assert codes(check(build(files)), "warning") == {"newer-than-tag"}


@pytest.mark.parametrize("name", ["__isoc23_strtoll", "strlcpy"])
def test_new_symbol_without_a_version(build, name):
    files = {MODULE: library(LINUX, code=INIT + calling(name))}
    report = check(build(files))
    assert (report.exit_code, subjects(report, "newer-than-tag")) == (1, {name})
    assert not check(build(files, f"manylinux_2_38_{ARCH}")).findings


def test_new_symbol_that_the_package_brings_along(build):
    files = {
        MODULE: library(LINUX, "", ["libbsd.so"], ["$ORIGIN"], code=INIT + calling("strlcpy")),
        "pkg/libbsd.so": library(LINUX, "libbsd.so", code="int strlcpy(void) { return 0; }"),
    }
    assert not check(build(files)).findings


def test_tag_that_auditwheel_refuses_is_explained_by_file_and_symbol(build, tmp_path):
    external = tmp_path / "out/libexternal.so"
    external.parent.mkdir()
    code = "int f_external(void) { return 0; }"
    external.write_bytes(
        needing_version("GLIBC_2.29", code=code, flags=["-Wl,-soname,libexternal.so"])
    )
    files = {
        f"pkg/_ext{EXT}": extension("_ext", ["libexternal.so"], [external.parent]),
        "pkg/libown.so": needing_version("GLIBC_2.27"),
    }
    wheel = build(files, PLAIN_LINUX)
    report = repair(wheel, bundle=True, plat=LINUX.platform, ignore=["newer-than-tag"])
    assert (report.outcome, report.exit_code) == ("refused", 1)
    blamed = {each.file: each.message for each in report.findings if each.code == "newer-than-tag"}
    assert blamed.keys() == {"pkg/libown.so", str(external)}
    assert "f_m@GLIBC_2.29" in blamed[str(external)]
    assert "own platform" not in messages(report)


@pytest.mark.parametrize(("shipped", "is_it"), [("so.12.2", True), ("so.120", False)])
def test_library_that_is_shipped_under_a_bundlers_name(build, tmp_path, shipped, is_it):
    copy = f"libcore-0d8fc6d2.{shipped}"
    files = {
        "pkg/libuser.so": library(LINUX, "", ["libcore.so.12"], ["/usr/local/lib64"]),
        f"pkg.libs/{copy}": library(LINUX, copy, code="int f_core(void) { return 41; }"),
    }
    wheel = build(files)
    assert codes(check(wheel)) == ({"misnamed-need"} if is_it else {"system-path"})
    if is_it:
        repaired(wheel)
        user = wheels.unpack(wheel, tmp_path / "site") / "pkg/libuser.so"
        assert dlopen(user, call="f_main").stdout == "42\n"


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("is_old", [True, False])
def test_sibling_that_loads_a_library_of_the_same_name(build, venv, is_first, is_old):
    new = "int added(void) { return 0; }"
    opens = "import ctypes; ctypes.CDLL(__path__[0] + '/libcore.so')"
    theirs = library(LINUX, "libcore.so", code="" if is_old else new, value=2)
    friend = build({"friend/__init__.py": opens, "friend/libcore.so": theirs}, name="friend")
    imports = ["import friend", "import ctypes; ctypes.CDLL(__path__[0] + '/libuser.so')"]
    files = {
        "pkg/__init__.py": "\n".join(imports if is_first else imports[::-1]),
        "pkg/libuser.so": library(LINUX, "", ["libcore.so"], ["$ORIGIN"], code=calling("added")),
        "pkg/libcore.so": library(LINUX, "libcore.so", code=new),
    }
    wheel = build(files)
    venv.install(wheel, friend)
    fails = is_first and is_old
    venv.execute("import pkg", status=int(fails))
    expected = {"shadowed-library"} if fails else set()
    assert codes(check(wheel, siblings=[friend])) == expected
    assert codes(check("pkg", installed=True, python=venv.python)) == expected
    if fails:
        error = venv.execute("import pkg", status=1).stderr
        answer = cli("why", "-", "--python", venv.python, input=error, status=1).stdout
        assert "friend>1.0" in answer


@pytest.mark.parametrize(
    ("others", "fails"),
    [
        ({}, True),
        ({"pkg/_ext.py": ""}, False),
        ({"pkg/__init__.py": "try:\n    from . import _ext\nexcept ImportError:\n    pass"}, False),
        ({"pkg/_ext.cpython-312-x86_64-linux-gnu.so": LINUX}, False),
    ],
    ids=["required", "with its source", "caught", "for several systems"],
)
def test_module_for_one_system_in_a_pure_wheel(build, others, fails):
    files = {"pkg/__init__.py": "from . import _ext", "pkg/_ext.cpython-312-darwin.so": ARM_MAC}
    files = {
        name: each if isinstance(each, str) else library(each, code=INIT)
        for name, each in (files | others).items()
    }
    assert codes(check(build(files, "any")), "error") == ({"not-pure"} if fails else set())


def test_module_for_one_python_under_the_tag_py3_is_an_assumption(build):
    files = {f"pkg/_ext.cpython-312-{LINUX.triple}.so": library(LINUX, code=INIT)}
    (assumption,) = check(build(files, LINUX)).assumptions
    assert "Python 3.12" in assumption.message
    assert not check(build(files, LINUX, python="cp312-cp312")).assumptions


def test_only_library_is_for_another_architecture(build):
    opens = "import ctypes; ctypes.CDLL(__path__[0] + '/libcore.dylib')"
    files = {"pkg/__init__.py": opens, "pkg/libcore.dylib": library(INTEL_MAC)}
    assert codes(check(build(files, ARM_MAC)), "error") == {"missing-architecture"}


LAUNCHER = """\
import os, subprocess, sys
here = os.path.dirname(__file__)
def main():
    env = dict(os.environ)
    env[{variable!r}] = os.path.join(here, {folder!r}) + os.pathsep + env.get("OLD", "")
    sys.exit(subprocess.call([os.path.join(here, "bin", "tool")], env=env))
"""


@pytest.mark.parametrize(
    ("variable", "folder", "severity"),
    [
        ("LD_LIBRARY_PATH", "lib", "warning"),
        ("LD_LIBRARY_PATH", "other", "error"),
        ("DYLD_LIBRARY_PATH", "lib", "error"),
    ],
)
def test_launcher_that_sets_the_search_path(build, variable, folder, severity):
    files = {
        "pkg/__init__.py": LAUNCHER.format(variable=variable, folder=folder),
        "pkg/bin/tool": program(LINUX, ["libcore.so"]),
        "pkg/lib/libcore.so": library(LINUX, "libcore.so"),
        "pkg-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = pkg:main\n",
    }
    assert codes(check(build(files)), severity) == {"unreachable-library"}


def test_module_that_only_its_name_shows_to_be_for_musl(build):
    files = {f"pkg/_ext.cpython-312-{MUSL.triple}.so": library(MUSL, code=INIT)}
    wheel = build(files, PLAIN_LINUX, python="cp312-cp312")
    assert codes(check(wheel)) == {"plain-linux-tag"}
    assert "musllinux" in repair(wheel, bundle=True).output.name


def test_plat_of_a_bundle_chooses_the_c_library(build):
    files = {MODULE: library(MUSL, "", ["libstdc++.so.6"], code=INIT)}
    wheel = build(files, PLAIN_LINUX)
    for plat, is_external in [(LINUX.platform, False), (MUSL.platform, True)]:
        report = repair(wheel, bundle=True, dry_run=True, plat=plat)
        assert ("missing-library" in codes(report)) == is_external


def test_fresh_build_is_offered_the_bundler_first(build, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "libexternal.so").write_bytes(library(LINUX, "libexternal.so"))
    wheel = build({f"pkg/_ext{EXT}": extension("_ext", ["libexternal.so"])}, PLAIN_LINUX)
    *_, command, _ = cli("check", wheel, status=1).stdout.splitlines()
    cli(*shlex.split(command)[1:], env={"LD_LIBRARY_PATH": str(folder)})
    assert "manylinux" in run("ls", wheel.parent).stdout

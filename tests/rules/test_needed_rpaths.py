"""An rpath stays while anything may be looked for through it. The real loader is the judge."""

import sys

import pytest
from support import wheels
from support.commands import codes, left_alone, linux_only, messages, repair, repaired, run
from support.modes import in_both_modes, repair_into
from support.readers import links
from support.toolchain import (
    ARM_MAC,
    LINUX,
    MUSL,
    PLAIN_LINUX,
    gcc,
    library,
    linked_to,
    program,
    versioned,
)

pytestmark = linux_only

OPS = "pkg/libops.so"
CXX = "libstdc++.so.6"
REQUIRED = "import ctypes\nprint(ctypes.CDLL(__path__[0] + '/libops.so').f_main())"
OPTIONAL = "try:\n    from . import _fast\nexcept ImportError:\n    print('slow')"
MODULE_CODE = """
    #include <Python.h>
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast"};
    PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""


def output(site):
    return run(sys.executable, "-W", "error", "-c", "import pkg", cwd=site).stdout


@pytest.fixture
def vendor(tmp_path):
    """A folder outside the package."""
    (tmp_path / "vendor").mkdir()
    return tmp_path / "vendor"


@pytest.fixture
def survives(tmp_path, vendor, is_installed):
    """Assert that a package prints the same after a repair, and return the report."""

    def attempt(wheel, expected, **options):
        site = wheels.unpack(wheel, tmp_path / "site")
        assert output(site) == expected
        unmounted = vendor.rename(tmp_path / "unmounted")
        report = repair_into(site, wheel, is_installed, **options)
        unmounted.rename(vendor)
        assert output(site) == expected
        return report

    return attempt


def put(folder, name, data):
    (folder / name).write_bytes(data)
    return {name: data}


@in_both_modes
@pytest.mark.parametrize("version", ["GLIBCXX_3.4.32", "GLIBCXX_3.4.99"])
@pytest.mark.parametrize("tag", [LINUX, PLAIN_LINUX], ids=str)
def test_newer_cxx_runtime(build, vendor, survives, tag, version):
    runtime = put(vendor, CXX, versioned(CXX, version, value=7))
    wheel = build({"pkg/__init__.py": REQUIRED, OPS: linked_to(runtime, [vendor])}, tag)
    assert f"It stays, because {CXX} is looked for there" in messages(survives(wheel, "7\n"))


@in_both_modes
def test_newer_cxx_runtime_that_another_file_needs(build, vendor, survives):
    runtime = put(vendor, CXX, versioned(CXX, "GLIBCXX_3.4.32", value=7))
    flags = ["-Wl,--no-as-needed", vendor / CXX, f"-Wl,-rpath,{vendor}"]
    files = {
        "pkg/__init__.py": f"import ctypes\nctypes.CDLL(__path__[0] + '/libfirst.so')\n{REQUIRED}",
        "pkg/libfirst.so": gcc("int x;", flags=flags),
        OPS: linked_to(runtime),
    }
    survives(build(files, LINUX), "7\n")


@in_both_modes
def test_optional_accelerator(build, vendor, survives):
    accelerator = put(vendor, "libaccel.so", library(LINUX, "libaccel.so"))
    module = linked_to(accelerator, [vendor], MODULE_CODE)
    wheel = build({"pkg/__init__.py": OPTIONAL, "pkg/_fast.abi3.so": module}, LINUX)
    assert "libaccel.so is looked for there" in messages(survives(wheel, ""))


@in_both_modes
def test_optional_module_that_has_symbols_only_from_there(build, vendor, survives):
    cxx = put(vendor, CXX, library(LINUX, CXX))
    module = linked_to(cxx, [vendor], MODULE_CODE)
    survives(build({"pkg/__init__.py": OPTIONAL, "pkg/_fast.abi3.so": module}, LINUX), "")


@in_both_modes
@pytest.mark.parametrize(
    ("name", "exclude", "reason"),
    [("libvendor.so", ["libvendor*"], "is excluded"), ("libcuda.so.1", [], "comes with a driver")],
)
def test_library_that_users_provide(build, vendor, survives, name, exclude, reason):
    theirs = put(vendor, name, library(LINUX, name, value=7))
    wheel = build({"pkg/__init__.py": REQUIRED, OPS: linked_to(theirs, [vendor])}, LINUX)
    assert reason in messages(survives(wheel, "7\n", exclude=exclude))


def with_middle(vendor, *, hands_down=True, inherits=True):
    """libops has the rpath, and only libmiddle needs anything from outside."""
    return {
        "pkg/__init__.py": REQUIRED,
        OPS: library(LINUX, "", ["libmiddle.so"], [str(vendor), "$ORIGIN"], old_dtags=hands_down),
        "pkg/libmiddle.so": library(
            LINUX, "libmiddle.so", ["libvendor.so"], [] if inherits else ["$ORIGIN"]
        ),
    }


@in_both_modes
def test_inherited_rpath(build, vendor, survives):
    put(vendor, "libvendor.so", library(LINUX, "libvendor.so", value=5))
    survives(build(with_middle(vendor), LINUX), "7\n", exclude=["libvendor.so"])


@pytest.mark.parametrize("barrier", ["hands_down", "inherits"])
def test_runpath_keeps_an_rpath_from_being_inherited(build, vendor, barrier):
    wheel = build(with_middle(vendor, **{barrier: False}), LINUX)
    assert links(repaired(wheel, exclude=["libvendor.so"])[OPS]).rpaths == ["$ORIGIN"]


@in_both_modes
@pytest.mark.parametrize("is_needed", [True, False])
def test_rpath_that_a_sibling_inherits(build, tmp_path, vendor, survives, is_needed):
    put(vendor, "libvendor.so", library(LINUX, "libvendor.so", value=5))
    needs = ["libvendor.so" if is_needed else "libpart.so"]
    theirs = {
        "friend/libengine.so": library(LINUX, "libengine.so", needs),
        "friend/libpart.so": library(LINUX, "libpart.so", value=5),
    }
    friend = build(theirs, LINUX, name="friend")
    wheels.unpack(friend, tmp_path / "site")
    ops = library(LINUX, "", ["libengine.so"], [str(vendor), "$ORIGIN/../friend"], old_dtags=True)
    wheel = build({"pkg/__init__.py": REQUIRED, OPS: ops}, LINUX, requires=["friend"])
    survives(wheel, "7\n", siblings=[friend])
    rpaths = links((tmp_path / "site" / OPS).read_bytes()).rpaths
    assert (str(vendor) in rpaths) == is_needed


OPENS = """
    #include <dlfcn.h>
    int f_main(void) { return dlopen("libaccel.so", RTLD_NOW) ? 7 : 0; }
"""


@in_both_modes
def test_library_that_c_code_opens(build, vendor, survives):
    put(vendor, "libaccel.so", library(LINUX, "libaccel.so"))
    files = {"pkg/__init__.py": REQUIRED, OPS: gcc(OPENS, flags=[f"-Wl,-rpath,{vendor}"])}
    assert "calls dlopen" in messages(survives(build(files, LINUX), "7\n"))


@pytest.mark.parametrize("rpath", ["/home/me/build/lib", "/home/runner/deps/lib"])
def test_dlopen_does_not_hold_a_folder_that_is_named_like_a_build(build, rpath):
    wheel = build({OPS: gcc(OPENS, flags=[f"-Wl,-rpath,{rpath}"])}, LINUX)
    assert links(repaired(wheel, ignore=["newer-than-tag"])[OPS]).rpaths == []


def test_rpath_from_the_working_directory(build, tmp_path):
    ops = library(LINUX, "", ["libvendor.so"], ["vendor"])
    wheel = build({"pkg/__init__.py": REQUIRED, OPS: ops}, LINUX)
    assert codes(left_alone(wheel, exclude=["libvendor.so"])) == {"working-directory-path"}
    site = wheels.unpack(wheel, tmp_path / "site")
    (site / "vendor").mkdir()
    put(site / "vendor", "libvendor.so", library(LINUX, "libvendor.so", value=6))
    assert output(site) == "7\n"


def test_folder_that_looks_misspelt_and_that_another_package_fills(build, tmp_path):
    ops = library(LINUX, "", ["libcore.so", "libvendor.so"], ["$ORIGIN/cuda11"])
    files = {
        "pkg/__init__.py": REQUIRED,
        OPS: ops,
        "pkg/cuda12/libcore.so": library(LINUX, "libcore.so"),
    }
    site = tmp_path / "site"
    repair_into(site, build(files, LINUX), is_installed=False, exclude=["libvendor.so"])
    (site / "pkg/cuda11").mkdir()
    put(site / "pkg/cuda11", "libvendor.so", library(LINUX, "libvendor.so", value=5))
    assert output(site) == "7\n"


@pytest.mark.parametrize(
    ("tag", "name", "version", "goes"),
    [
        (LINUX, CXX, "GLIBCXX_3.4.24", True),  # the tag is older, and counts as manylinux_2_28
        (LINUX, CXX, "GLIBCXX_3.4.26", False),
        (LINUX.platform.replace("2_17", "2_34"), CXX, "GLIBCXX_3.4.29", True),
        (LINUX, "libz.so.1", "ZLIB_1.2.0", True),
        (PLAIN_LINUX, CXX, "GLIBCXX_3.4", False),
        (PLAIN_LINUX, "libz.so.1", "ZLIB_1.2.0", False),
        (PLAIN_LINUX, "librt.so.1", "GLIBC_2.17", True),
    ],
    ids=str,
)
def test_what_a_tag_guarantees(build, tag, name, version, goes):
    with_version = versioned(name, version)
    flags = ["-Wl,--no-as-needed", "-lc"]
    wheel = build({OPS: linked_to({name: with_version}, ["/home/ci"], flags=flags)}, tag)
    (finding,) = [
        each for each in repair(wheel, dry_run=True).findings if each.code == "build-path"
    ]
    assert bool(finding.fix) == goes


def test_program_may_need_its_own_c_library(build):
    libm = {"libm.so.6": versioned("libm.so.6", "GLIBC_2.38")}
    interpreter = 'const char loader[] __attribute__((section(".interp"))) = "/home/ci/ld.so";'
    data = linked_to(libm, ["/home/ci"], interpreter, ["-Wl,-e,f_main"])
    assert "build-path" in codes(left_alone(build({"pkg/bin/tool": data}, LINUX), 1))


@pytest.mark.parametrize("target", [LINUX, MUSL, ARM_MAC], ids=str)
def test_rpath_goes_once_the_repair_has_found_all_its_libraries(build, target):
    needs = [target.name("core"), target.name("torch")]
    files = {
        "pkg/bin/tool": program(target, [target.name("core")], ["/home/ci"]),
        OPS: library(target, "", needs, ["/home/ci"]),
        f"pkg/lib/{target.file('core')}": library(target, target.name("core")),
    }
    after = repaired(build(files, target))
    assert links(after[OPS]).rpaths == [f"{target.origin}/lib", f"{target.origin}/../torch/lib"]
    assert links(after["pkg/bin/tool"]).rpaths == [f"{target.origin}/../lib"]


def test_weak_dependency(build):
    data = library(ARM_MAC, rpath=["/Users/me/accel"], weak=("@rpath/libaccel.dylib",))
    assert "libaccel.dylib is looked for" in messages(left_alone(build({OPS: data}, ARM_MAC)))

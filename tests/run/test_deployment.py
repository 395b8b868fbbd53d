"""check --plat and --python-version, which judge for another machine."""

import json
import shlex

import pytest
from support import wheels
from support.commands import check, cli, codes, linux_only, subjects
from support.toolchain import ARM_MAC, LINUX, MUSL, S390X, library, linked_to, needing_version

import wheelfix

pytestmark = linux_only

INIT = "int PyInit__ext(void) { return 0; }"
ARCH = LINUX.triple.partition("-")[0]


def manylinux(minor):
    return f"manylinux_2_{minor}_{ARCH}"


@pytest.fixture
def layer(build, tmp_path):
    """Add a package to a folder, as `pip install --target` does."""

    def add(name, files, target=LINUX, python="cp312-abi3"):
        files = {f"{name}/{each}": data for each, data in files.items()}
        return wheels.unpack(build(files, target, name, python=python), tmp_path / "python")

    return add


def audit(folder, *flags, status=0, **options):
    return cli("check", "--installed", "--path", folder, *flags, status=status, **options).stdout


def one(folder, **options):
    return check("pkg", installed=True, path=[folder], **options)


def test_layer_for_another_processor(layer):
    folder = layer("pkg", {"_ext.abi3.so": library(S390X, code=INIT)}, S390X)
    layer("pure", {"__init__.py": ""}, "any", "py3-none")
    assert codes(one(folder)) == {"foreign-wheel"}
    assert "2 packages: 2 ok" in audit(folder, "--plat", S390X.platform)


@pytest.mark.parametrize("plat", [S390X.platform, MUSL.platform, ARM_MAC.platform, "win_amd64"])
def test_layer_for_this_machine_does_not_suit_another(layer, plat):
    folder = layer("pkg", {"_ext.abi3.so": library(LINUX, code=INIT)})
    assert codes(one(folder, plat=plat), "error") == {"foreign-wheel"}


def test_summary_names_the_oldest_glibc_and_who_sets_it(layer):
    layer("old", {"_ext.abi3.so": needing_version("GLIBC_2.17", code=INIT)}, manylinux(34))
    caught = "try:\n    from . import _ext\nexcept ImportError:\n    pass"
    layer(
        "optional",
        {"__init__.py": caught, "_ext.abi3.so": needing_version("GLIBC_2.35", code=INIT)},
    )
    folder = layer("pkg", {"_ext.abi3.so": needing_version("GLIBC_2.27", code=INIT)}, manylinux(28))
    summary = "The oldest glibc that will do is 2.27, because of pkg."
    assert summary in audit(folder, "--plat", manylinux(27))

    # The binaries decide, and not the tags. On a named machine, even an old glibc is an error.
    assert summary in audit(folder, "--plat", manylinux(26), status=1)
    document = json.loads(audit(folder, "--plat", manylinux(26), "--format=json", status=1))
    results = {x["source"]: (x["exit_code"], x["oldest_glibc"]) for x in document["packages"]}
    assert results == {"old": (0, "2.17"), "optional": (0, None), "pkg": (1, "2.27")}


def test_nothing_of_this_machine_counts(layer, venv, tmp_path):
    (tmp_path / "libhere.so").write_bytes(library(LINUX, "libhere.so"))
    (venv.site / "libtheirs.so").write_bytes(library(LINUX, "libtheirs.so"))
    needs = ["libhere.so", "libtheirs.so", "libbz2.so.1.0"]
    folder = layer("pkg", {"_ext.abi3.so": library(LINUX, "", needs, [str(tmp_path)], code=INIT)})
    report = one(folder, plat=manylinux(34), python=venv.python)
    assert subjects(report, "missing-library") == set(needs)


def test_library_that_python_opens_is_not_looked_for_here(layer):
    source = "import ctypes; ctypes.CDLL('libbz2.so.1.0')"
    folder = layer("pkg", {"__init__.py": source}, "any", "py3-none")
    assert not one(folder).findings
    assert codes(one(folder, plat=manylinux(34)), "warning") == {"missing-library"}


def test_desktop_library_is_a_warning(layer):
    folder = layer("pkg", {"_ext.abi3.so": library(LINUX, "", ["libGL.so.1"], code=INIT)})
    assert subjects(one(folder, plat=manylinux(34)), "system-path") == {"libGL.so.1"}
    assert not one(folder, plat=manylinux(34), exclude=["libGL*"]).findings


@pytest.mark.parametrize(("minor", "severity"), [(34, "warning"), (41, "error")])
def test_executable_stack_depends_on_the_targets_glibc(layer, minor, severity):
    folder = layer("pkg", {"_ext.abi3.so": linked_to({}, code=INIT, flags=["-Wl,-z,execstack"])})
    assert codes(one(folder, plat=manylinux(minor)), severity) == {"executable-stack"}


@pytest.mark.parametrize(
    ("python", "version", "fits"),
    [
        ("cp312-cp312", "3.12", True),
        ("cp312-cp312", "312", True),
        ("cp312-cp312", "3.12.4", True),
        ("cp312-cp312", "3.13", False),
        ("cp312-abi3", "3.13", True),
        ("cp312-abi3", "3.11", False),
        ("cp312-abi3", "3.13t", False),
    ],
)
def test_python_version(build, layer, python, version, fits):
    files = {"_ext.abi3.so": library(LINUX, code=INIT)}
    expected = set() if fits else {"foreign-wheel"}
    assert codes(check(build(files, python=python), python_version=version)) == expected
    assert codes(one(layer("pkg", files, python=python), python_version=version)) == expected


def test_files_without_metadata_are_judged_for_the_target(tmp_path):
    (tmp_path / f"_ext.cpython-312-{S390X.triple}.so").write_bytes(library(S390X, code=INIT))
    audit(tmp_path, "--plat", S390X.platform, "--python-version=3.12")
    flags = ["--plat", S390X.platform, "--python-version=3.13"]
    assert "wrong-suffix" in audit(tmp_path, *flags, status=1)


@pytest.mark.parametrize(
    ("tag", "plat", "fits"),
    [
        (manylinux(28), manylinux(34), True),
        (manylinux(28), manylinux(26), False),
        (manylinux(17), f"manylinux2014_{ARCH}", True),
        ("any", "win_arm64", True),
        ("macosx_11_0_universal2", "macosx_14_0_arm64", True),
        ("macosx_15_0_arm64", "macosx_14_0_arm64", False),
    ],
)
def test_wheel_has_to_install_there(build, tag, plat, fits):
    report = check(build({"pkg/__init__.py": ""}, tag), plat=plat)
    assert codes(report) == (set() if fits else {"foreign-wheel"})


def test_suggested_repair_runs(broken):
    lines = cli("check", broken, "--plat", manylinux(34), status=1).stdout.splitlines()
    cli(*shlex.split(lines[lines.index("To repair it:") + 1])[1:])
    cli("check", broken, "--plat", manylinux(34))


def test_the_bundlers_plat_names_no_target(build, tmp_path):
    wheel = build({"pkg/__init__.py": ""}, ARM_MAC)
    (tmp_path / "pyproject.toml").write_text(f"[tool.wheelfix]\nplat = '{manylinux(28)}'")
    cli("check", wheel, cwd=tmp_path)
    assert check(wheel, bundle=True, plat=manylinux(28)).exit_code == 0


@pytest.mark.parametrize(
    "options",
    [
        {"plat": "manylinux_2_28"},
        {"plat": "manylinux_2_28_arm64"},
        {"plat": "lambda"},
        {"plat": "any"},
        {"plat": ""},
        {"python_version": "3"},
        {"python_version": "2.7"},
        {"plat": LINUX.platform, "load_test": True},
    ],
    ids=str,
)
def test_bad_target_is_refused(broken, options):
    with pytest.raises(wheelfix.WheelfixError, match=r"--plat|--python-version"):
        check(broken, **options)

"""Published wheels, each against its known right result."""

import os
import platform
import re
import shutil
import sys

import pytest
from installer.sources import WheelFile
from published import ROWS, fetch
from support import signatures, wheels
from support.commands import (
    Venv,
    check,
    codes,
    left_alone,
    messages,
    otool,
    repaired,
    run,
    subjects,
)
from support.readers import all_links, is_binary, links

pytestmark = pytest.mark.slow
on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="loads x86-64 Linux code"
)

HANDLER = "executorch/kernels/quantized/__init__.py"
BUILD_MACHINE = re.compile(r"/Users/|/__w/|/var/folders/|/lib/(intel64|win-x64)|$")


@pytest.fixture
def published(tmp_path):
    return lambda glob: tmp_path / shutil.copy(fetch(glob), tmp_path)


def mended(wheel, keeps_build_paths=(), **options):
    """Repair, hold the result to what every output owes, and return the files that changed."""
    original = fetch(wheel.name)
    after = repaired(wheel, **options)
    changed = wheels.changed(original, wheel)
    for finding in check(original, **options).findings:
        if finding.code == "not-executable":
            changed.add(finding.file)
    old, new = wheels.stored_form(original), wheels.stored_form(wheel)
    assert list(old) == list(new)
    assert all(old[n] == new[n] for n in old if n not in changed and not n.endswith("/RECORD"))
    with WheelFile.open(wheel) as source:
        source.validate_record()
    for name in filter(lambda name: is_binary(after[name]), changed):
        assert after[name].startswith(b"\x7fELF") or signatures.faults(after[name]) == []
        for each in all_links(after[name]):
            assert any(map(BUILD_MACHINE.match, each.rpaths)) == (name in keeps_build_paths), name
            assert len(set(each.rpaths)) == len(each.rpaths)

    scratch = wheel.parent / "accepted"
    row = ROWS[wheel.name]
    run(sys.executable, "-m", "wheel", "unpack", "-d", scratch, wheel)
    target = ["--no-deps", "--no-index", "--python-version", row["python"], "--target"]
    pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--platform", row["platform"]]
    run(*pip, *target, scratch / "pip", wheel)
    # uv has no name for every platform tag, so it gets the same bytes under one that fits anywhere.
    anywhere = scratch / f"{'-'.join(wheel.name.split('-')[:2])}-py3-none-any.whl"
    Venv.create(scratch / "uv").uv_install(shutil.copy(wheel, anywhere), cache=scratch / "cache")
    shutil.rmtree(scratch)
    return {name: after[name] for name in changed}


def only(files, fragment):
    (data,) = (data for name, data in files.items() if fragment in name)
    return data


def executorch(*versions):
    return [name for name in ROWS if name.startswith(tuple(f"executorch-{v}" for v in versions))]


@pytest.mark.parametrize("name", [n for n in executorch("0.6", "1.0", "1.4") if "win_" not in n])
def test_executorch_with_the_misspelt_rpath(published, name):
    wheel = published(name)
    report = check(wheel)
    assert report.exit_code == 1
    assert "extensions/pybindings does not exist" in messages(report)
    changed = mended(wheel)
    assert [each for each in changed if not is_binary(changed[each])] == [HANDLER]
    origin = "@loader_path" if "macosx" in name else "$ORIGIN"
    assert links(only(changed, "libquantized_ops")).rpaths == [
        f"{origin}/../../extension/pybindings",
        f"{origin}/../../../torch/lib",
    ]
    assert f"{origin}/../../pybindings" in links(only(changed, "libcustom_ops")).rpaths
    binaries = filter(is_binary, wheels.members(wheel).values())
    assert not any("libpython" in need for data in binaries for need in links(data).needs)
    assert codes(check(wheel)) == ({"unpinned-abi"} if "-1.4." in name else set())


@pytest.mark.parametrize("name", executorch("0.4"))
def test_executorch_whose_library_has_another_name(published, name):
    wheel = published(name)
    assert check(wheel).exit_code == 1
    changed = mended(wheel)
    for fragment in ("libquantized_ops", "libcustom_ops"):
        after = links(only(changed, fragment))
        assert after.needs[0].endswith("_portable_lib.so")
        assert after.tag == ("" if "macosx" in name else "DT_RPATH")


@pytest.mark.parametrize("name", [n for n in executorch("1.5", "1.6") if "win_" not in n])
def test_executorch_where_only_the_handler_changes(published, name):
    wheel = published(name)
    assert check(wheel).exit_code == 0
    assert list(mended(wheel)) == [HANDLER]


def test_executorch_for_macos_as_apples_linker_and_llvm_see_it(published, tmp_path):
    wheel = published("executorch-1.4.0-cp311-*-macosx_*")
    linked = list(filter(is_binary, wheels.members(wheel).values()))
    assert [signatures.faults(data) for data in linked] == [[]] * 10
    changed = mended(wheel)
    assert len(changed) == 6
    (tmp_path / "library").write_bytes(only(changed, "libquantized_ops"))
    assert re.findall(r" path (\S+)", run(otool(), "-l", tmp_path / "library").stdout) == [
        "@loader_path/../../extension/pybindings",
        "@loader_path/../../../torch/lib",
    ]


@on_x86_linux
def test_executorch_on_a_statically_linked_python(published, tmp_path):
    python = os.environ.get("WHEELFIX_STATIC_PYTHON") or pytest.skip("needs WHEELFIX_STATIC_PYTHON")
    wheel = published("executorch-1.4.0-cp312-*linux*")

    def load(folder):
        site = wheels.unpack(wheel, tmp_path / folder) / "executorch/extension/pybindings"
        return run(python, "-c", "import data_loader", cwd=site, status=None)

    assert "libpython3.12.so.1.0" in load("before").stderr
    repaired(wheel)
    assert load("after").returncode == 0


def test_networkit(published):
    changed = mended(published("networkit-*"))
    rpaths = [links(data).rpaths for data in changed.values()]
    assert rpaths == [["$ORIGIN/../networkit.libs", "$ORIGIN/.."]] * 31


@on_x86_linux
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the wheel is for Python 3.11")
def test_networkit_builds_a_graph(published, venv):
    wheel = published("networkit-*")
    code = "import networkit; g = networkit.Graph(3); g.addEdge(0, 1); print(g.numberOfEdges())"
    venv.pip("install", wheel)
    assert "libnetworkit.so" in venv.execute(code, status=1).stderr
    repaired(wheel)
    venv.install(wheel)
    assert venv.execute(code).stdout == "1\n"


def test_torchcodec(published):
    wheel = published("torchcodec-*")
    assert "libavcodec.so.58" in subjects(left_alone(wheel, 1), "missing-library")
    changed = mended(wheel, exclude=["libav*", "libsw*"])
    assert len(changed) == 15
    for name, data in changed.items():
        own = [] if "_core" in name else ["$ORIGIN"]
        assert links(data).rpaths == [*own, "$ORIGIN/../torch/lib"]


def test_torchvision_for_linux(published):
    after = links(mended(published("torchvision-0.28*"))["torchvision/_C.so"])
    assert "libcudart.so.13" in after.needs
    assert after.rpaths == ["$ORIGIN/../torch/lib", "$ORIGIN/../nvidia/cu13/lib"]


def test_torchvision_for_macos(published):
    wheel = published("torchvision-0.11*")
    report = left_alone(wheel, 1)
    assert "duplicate-path" in codes(report)
    assert subjects(report, "missing-library") == {"libpng16.16.dylib", "libjpeg.9.dylib"}
    image = "torchvision/image.so"  # it looks for the excluded libraries in its build path
    changed = mended(wheel, keeps_build_paths=[image], exclude=["libpng*", "libjpeg*"])
    assert links(changed[image]).rpaths[1:] == ["@loader_path/../torch/lib"]
    assert links(changed["torchvision/_C.so"]).rpaths == ["@loader_path/../torch/lib"]


def test_nvrtc(published):
    changed = mended(published("nvidia_cuda_nvrtc*"))
    assert [(links(d).tag, links(d).rpaths) for d in changed.values()] == [
        ("DT_RUNPATH", ["$ORIGIN"])
    ] * 2


def test_cbcbox(published):
    wheel = published("cbcbox-*")
    before = {n: d for n, d in wheels.members(wheel).items() if is_binary(d) and "dSYM" not in n}
    invalid = {name for name, data in before.items() if signatures.faults(data)}
    assert len(invalid) == 6
    assert mended(wheel).keys() == invalid
    assert codes(check(wheel)) == {"identical-copies"}


def test_opensim(published):
    wheel = published("opensim-*")
    # Its tag also offers it to Intel Macs, where none of its modules loads.
    assert "missing-architecture" in codes(left_alone(wheel, 1), "error")
    changed = mended(wheel, ignore=["missing-architecture"])
    plugins = [links(data).rpaths for name, data in changed.items() if "libcasadi_" in name]
    assert plugins == [["@loader_path"]] * 54
    assert (
        "@loader_path/libgfortran.5.dylib" in links(changed["opensim/libcoinmumps.3.dylib"]).needs
    )
    assert not any("homebrew" in need for data in changed.values() for need in links(data).needs)
    assert codes(check(wheel)) == {"missing-architecture", "identical-copies"}


def test_proxsuite(published):
    after = links(only(mended(published("proxsuite-*")), "pywrap"))
    assert (after.needs, after.rpaths) == (["/usr/lib/libc++.1.dylib"], [])


def test_xrootd(published):
    wheel = published("xrootd-*")
    left_alone(wheel)
    changed = mended(wheel, add_rpath=["libXrdUtils*=@loader_path"])
    assert {tuple(links(data).rpaths) for data in changed.values()} == {("@loader_path",)}


def test_litert(published):
    report = left_alone(published("ai_edge_litert-*"), 1)
    assert subjects(report, "missing-library") == {"libpywrap_litert_common.dylib"}


def test_pillow_for_macos(published):
    (data,) = mended(published("pillow-*macosx*")).values()
    assert links(data).rpaths == []
    assert b"/DLC/PIL/.dylibs/libjpeg" in data


@pytest.mark.parametrize(
    "glob", ["lightgbm-*", "pillow-*linux*", "bcrypt-*", "playwright-*", "MarkupSafe-*", "six-*"]
)
def test_healthy_wheel_is_byte_identical(published, glob):
    assert left_alone(published(glob)).outcome == "unchanged"


def test_pyscf_has_dealt_with_its_load_error():
    assert not check(fetch("pyscf-*")).findings


def test_panda3d_copies_its_stubs_into_apps():
    findings = check(fetch("panda3d-*macosx*")).findings
    rewritten = {each.file: bool(each.fix) for each in findings if each.code == "misnamed-need"}
    assert rewritten == {
        "panda3d_tools/deploy-stub": False,
        "panda3d_tools/deploy-stubw": False,
        "panda3d_tools/p3dcparse": True,
    }

"""Published wheels that fail to load for another reason than a library that is not found."""

import os
import shutil

import pytest
from published import fetch
from support import wheels
from support.commands import check, codes, left_alone, messages, repair, repaired, run, subjects
from support.readers import dlopen, python_on_new_glibc

pytestmark = pytest.mark.slow


@pytest.fixture
def published(tmp_path):
    return lambda glob: tmp_path / shutil.copy(fetch(glob), tmp_path)


def files_with(report, code):
    return [each.file for each in report.findings if each.code == code]


def test_ctranslate2_on_glibc_2_41(published, tmp_path):
    wheel = published("ctranslate2-*")
    assert codes(check(wheel), "error") == {"executable-stack"}
    before = wheels.unpack(wheel, tmp_path / "before") / "ctranslate2"
    repaired(wheel)
    after = wheels.unpack(wheel, tmp_path / "after") / "ctranslate2"
    python = os.environ.get("WHEELFIX_STATIC_PYTHON") or pytest.skip("needs a Python 3.12")
    command = [
        *python_on_new_glibc(python),
        "-c",
        "import _ext; print(_ext.get_cuda_device_count())",
    ]
    assert "executable stack" in run(*command, cwd=before, status=1).stderr
    assert run(*command, cwd=after).stdout == "0\n"


def test_pyscn(published):
    report = left_alone(published("pyscn-*"), 1)
    assert (len(files_with(report, "newer-than-tag")), subjects(report, "newer-than-tag")) == (
        2,
        {"GLIBC_2.34"},
    )


def test_cramjam(published):
    assert subjects(left_alone(published("cramjam-*")), "newer-than-tag") == {"macOS 11.0"}


def test_tabmat(published):
    report = left_alone(published("tabmat-*"), 1)
    assert "libjemalloclocal" in files_with(report, "static-tls")[0]
    assert "6,216" in messages(report)
    assert "GLIBC_TUNABLES" in messages(report)


def test_pillow_for_aarch64(published):
    assert len(files_with(left_alone(published("Pillow-7*")), "page-size")) == 17


def test_microsandbox(published):
    wheel = published("microsandbox-*")
    assert codes(left_alone(wheel, 1, exclude=["libcap-ng*"]), "error") == {
        "newer-than-tag",
        "not-executable",
    }
    report = repair(wheel, exclude=["libcap-ng*"], ignore=["newer-than-tag"])
    assert (report.outcome, report.exit_code) == ("repaired", 0)
    assert files_with(report, "not-executable") == ["microsandbox/_bundled/bin/msb"]
    assert subjects(report, "newer-than-tag") == {"GLIBC_2.39"}


def test_mkl_random():
    assert subjects(check(fetch("mkl_random-*")), "missing-companion") == {"libmkl_core.so.2"}


def test_mysql():
    assert "libssl.so.3" in subjects(check(fetch("mysql*")), "shadowed-library")


def test_pyqt_beside_two_versions_of_qt():
    wheel = fetch("PyQt6-6*")
    report = check(wheel, siblings=[fetch("PyQt6_Qt6-6.6.1*")])
    assert "PyQt6/QtCore.abi3.so" in files_with(report, "undefined-symbol")
    assert (
        "Qt_6_PRIVATE_API, but libQt6Core.so.6 of pyqt6-qt6 6.6.1 has it only at Qt_6."
        in messages(report)
    )
    assert "undefined-symbol" not in codes(check(wheel, siblings=[fetch("PyQt6_Qt6-6.6.0*")]))


def test_pandas_uses_libm_without_naming_it():
    assert not check(fetch("pandas-2.3.3-*")).findings


def test_headroom_uses_new_symbols_without_a_version():
    report = check(fetch("headroom*"))
    assert codes(report, "error") == {"newer-than-tag"}
    assert "__isoc23_strtoll" in subjects(report, "newer-than-tag")
    assert "manylinux_2_38" in messages(report)


def test_freud_ships_tbb_under_another_name(published, tmp_path):
    wheel = published("freud*")
    assert codes(check(wheel), "error") == {"misnamed-need"}
    before = wheels.unpack(wheel, tmp_path / "before") / "freud/libfreud.so"
    assert "freud_analysis.libs/libtbb" not in run("ldd", before).stdout
    repaired(wheel)
    after = wheels.unpack(wheel, tmp_path / "after") / "freud/libfreud.so"
    assert "freud_analysis.libs/libtbb" in run("ldd", after).stdout
    assert dlopen(after).returncode == 0


def test_pantab_beside_an_old_tableauhyperapi():
    assert "shadowed-library" not in codes(check(fetch("pantab*")))
    report = check(fetch("pantab*"), siblings=[fetch("tableauhyperapi*")])
    assert "shadowed-library" in codes(report, "error")
    assert "hyper_numeric_to_double" in subjects(report, "shadowed-library")


def test_torchvision_without_its_image_library():
    report = check(fetch("torchvision-0.14*"))
    assert (report.exit_code, subjects(report, "missing-library")) == (0, {"image"})
    assert "missing-library" not in codes(check(fetch("torchvision-0.28*")))


def test_module_for_one_mac_in_a_pure_wheel():
    assert codes(check(fetch("apple_foundation*")), "error") == {"not-pure"}


def test_curl_cffi_for_android_needs_one_python():
    assert subjects(check(fetch("curl_cffi*")), "links-libpython") == {"libpython3.13.so"}


def test_panda3d_starts_its_tools_with_a_search_path():
    findings = check(fetch("panda3d-*manylinux*")).findings
    assert {each.file.partition(".")[0] for each in findings if each.severity == "error"} == {
        "deploy_libs/_hashlib",
        "deploy_libs/_sqlite3",  # it needs libsqlite3.so, which only a developer's machine has
        "deploy_libs/_ssl",
        "panda3d_tools/pstats",  # it needs GTK 2
    }
    assert check(fetch("panda3d-*win*")).exit_code == 0

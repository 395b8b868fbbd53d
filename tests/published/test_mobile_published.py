"""Published wheels for iOS and Android. The checks are static: no device loads them here."""

import io
import shutil

import pytest
from elftools.elf.elffile import ELFFile
from published import ROWS, fetch
from support import wheels
from support.commands import check, codes, linux_only, messages, repair, repaired, run, subjects

from wheelfix.binary.elf import patchelf

pytestmark = pytest.mark.slow

BROKEN = "pillow-11.3.0-cp313-cp313-ios_13_0_arm64_iphoneos.whl"
FOR_ONE_PYTHON = "curl_cffi-0.16.0-cp313-abi3-android_24_arm64_v8a.whl"
MOBILE = [name for name, row in ROWS.items() if row["platform"].startswith(("ios", "android"))]


def test_pillow_that_needs_the_build_machines_libjpeg():
    report = check(fetch(BROKEN))
    assert (report.exit_code, codes(report)) == (1, {"missing-library"})
    assert subjects(report, "missing-library") == {"libjpeg.62.dylib"}


@pytest.mark.parametrize("name", [name for name in MOBILE if name not in (BROKEN, FOR_ONE_PYTHON)])
def test_working_wheel_is_clean(name):
    assert not check(fetch(name)).findings


@linux_only
@pytest.mark.parametrize("abi", ["arm64_v8a", "x86_64"])
@pytest.mark.parametrize("bundle", [False, True], ids=["repair", "bundle"])
def test_pyzmq_finds_its_cxx_runtime_again(build, tmp_path, monkeypatch, abi, bundle):
    tag = f"android_24_{abi}"
    site = wheels.unpack(fetch(f"pyzmq-*-{tag}.whl"), tmp_path / "site")
    (module,) = site.glob("zmq/backend/cython/_zmq.*.so")
    run(patchelf.executable(), "--remove-rpath", module)
    if bundle:
        shutil.move(site / "pyzmq.libs", tmp_path / "ndk")
        monkeypatch.setenv("AUDITWHEEL_LD_LIBRARY_PATH", str(tmp_path / "ndk"))
    files = {path.relative_to(site).as_posix(): path.read_bytes() for path in site.rglob("*.so")}
    wheel = build(files, tag, name="pyzmq", python="cp313-cp313")
    assert check(wheel).exit_code == 1

    if bundle:
        report = repair(wheel, bundle=True)
        assert report.exit_code == 0, messages(report)
    else:
        repaired(wheel)
    assert not check(wheel).findings
    elf = ELFFile(io.BytesIO(wheels.members(wheel)[module.relative_to(site).as_posix()]))
    (runpath,) = elf.get_section_by_name(".dynamic").iter_tags("DT_RUNPATH")
    assert runpath.runpath == "$ORIGIN/../../../pyzmq.libs"

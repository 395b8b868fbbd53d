"""Only the program that the patchelf package installed is used."""

import sys

import pytest

from wheelfix.binary.elf import patchelf
from wheelfix.errors import RepairError

find = patchelf.executable.__wrapped__  # without the cache


@pytest.fixture
def program(tmp_path, monkeypatch):
    site = tmp_path / "lib"
    dist_info = site / "patchelf-0.19.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "RECORD").write_text("share/patchelf,,\n\n../bin/patchelf,sha256=x,0\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/patchelf").touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path / "absent.zip"), str(site), *sys.path])
    return tmp_path / "bin/patchelf"


def test_first_package_on_the_import_path_is_used(program):
    assert find() == program.resolve()


def test_missing_package_is_reported(program, monkeypatch):
    program.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", sys.path[:2])
        with pytest.raises(RepairError, match="needs the patchelf package"):
            find()

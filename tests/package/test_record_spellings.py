"""Wheels that break the specification, and that pip installs all the same."""

import io
import re
import zipfile

import pytest
from installer.sources import WheelFile
from support.archives import FILENAME, sample, with_record
from support.commands import Venv, left_alone, repair, repaired
from support.wheels import VALUE


def standard_base64(text):
    def respell(match):
        return match[0].replace(b"-", b"+").replace(b"_", b"/") + b"="

    result = re.sub(rb"sha256=[^,]+", respell, text)
    assert re.search(rb"sha256=[^,]*[+/]", result)
    return result


def repeated_folder():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("pkg/", b"")
        for name, data in sample().items():
            archive.writestr(name, data)
        with pytest.warns(UserWarning, match="Duplicate"):
            archive.writestr("pkg/", b"")
    return buffer.getvalue()


def edited(pattern, replacement):
    return lambda: with_record(lambda text: re.sub(pattern, replacement, text, flags=re.M))


SPELLINGS = {
    "blank rows": edited(rb"\A", rb" \n,\n,,\n"),
    "two columns": edited(rb",\d*$", rb""),
    "a fourth, empty column": edited(rb"\n", rb",\n"),
    "dot": edited(rb"^pkg", rb"./pkg"),
    "backslashes": edited(rb"/", rb"\\"),
    "standard base64": lambda: with_record(standard_base64),
    "repeated folder": repeated_folder,
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_what_pip_installs_is_repaired(tmp_path, venv, kind):
    wheel = tmp_path / FILENAME
    wheel.write_bytes(SPELLINGS[kind]())
    venv.install(wheel)
    report = repair("pkg", installed=True, python=venv.python)
    assert (report.outcome, report.exit_code) == ("repaired", 0)
    assert venv.execute(VALUE).stdout == "42\n"

    repaired(wheel)
    with WheelFile.open(wheel) as source:
        if kind != "two columns":  # an untouched file's row gets no size
            source.validate_record()
    other = Venv.create(tmp_path / "uv")
    other.uv_install(wheel, cache=tmp_path / "cache")
    assert other.execute(VALUE).stdout == "42\n"


@pytest.mark.parametrize("spelling", [b"./pkg/data.txt", b"pkg\\data.txt"])
def test_hash_of_an_oddly_spelt_path_is_still_checked(tmp_path, spelling):
    row = spelling + b",sha256=" + b"A" * 43
    wheel = tmp_path / FILENAME
    wheel.write_bytes(with_record(lambda text: re.sub(rb"pkg/data.txt.*", lambda _: row, text)))
    assert "does not match its hash" in left_alone(wheel, 2).error

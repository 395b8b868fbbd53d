"""Each stage is made to go wrong, and the commit has to be refused."""

import io
from dataclasses import replace

import pytest
from elftools.elf.elffile import ELFFile
from support import signatures, wheels
from support.commands import left_alone, messages, repair
from support.toolchain import ARM_MAC, INTEL_MAC, LINUX

from wheelfix import paths
from wheelfix.binary.elf import patchelf
from wheelfix.binary.macho import codesign
from wheelfix.binary.macho import edit as macho_edit
from wheelfix.blob import MemoryBlob
from wheelfix.package import record, repack
from wheelfix.package.zip.write import ZipWriter
from wheelfix.run.planner import Planner


@pytest.fixture
def refused(build):
    def attempt(target):
        report = left_alone(build(wheels.broken_files(target), target), 1)
        assert report.outcome == "refused"
        assert "failed verification" in messages(report)
        return messages(report)

    return attempt


@pytest.fixture
def corrupt(monkeypatch):
    """Pass every edited binary through a function."""

    def install(change):
        real_elf, real_macho = patchelf.apply, macho_edit.apply

        def elf(path, *arguments):
            real_elf(path, *arguments)
            path.write_bytes(change(path.read_bytes()))

        def macho(*arguments):
            edited = real_macho(*arguments)
            return MemoryBlob(change(edited.read(0, edited.size)))

        monkeypatch.setattr(patchelf, "apply", elf)
        monkeypatch.setattr(macho_edit, "apply", macho)

    return install


def flip(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]


def text_offset(data):
    if data.startswith(b"\x7fELF"):
        return ELFFile(io.BytesIO(data)).get_section_by_name(".text")["sh_offset"]
    return int.from_bytes(data[data.index(b"__text") + 48 :][:4], "little")


@pytest.mark.parametrize("target", [LINUX, INTEL_MAC], ids=str)
def test_editor_writes_a_wrong_route(refused, corrupt, target):
    corrupt(lambda data: data.replace(b"extension/core", b"extension/cure"))
    assert "not those planned" in refused(target)


def test_planner_chooses_a_wrong_route(refused, monkeypatch, target):
    real = Planner.run

    def wrong(self):
        settled = real(self)
        bad = (paths.route(target.origin, "a", "b"),)
        edits = {key: replace(edit, add=bad) for key, edit in settled.edits.items()}
        return settled._replace(edits=edits)

    monkeypatch.setattr(Planner, "run", wrong)
    assert "no rpath leads there" in refused(target)


def test_stale_page_hash(refused, monkeypatch):
    real = codesign.Template.sign

    def stale(self, code):
        return real(self, MemoryBlob(flip(code.read(0, code.size), 100)))

    monkeypatch.setattr(codesign.Template, "sign", stale)
    assert "signature" in refused(ARM_MAC)


@pytest.mark.parametrize("target", [LINUX, INTEL_MAC], ids=str)
def test_changed_code_byte(refused, corrupt, target):
    corrupt(lambda data: flip(data, text_offset(data)))
    assert "the edit changed" in refused(target)


def test_changed_code_byte_under_a_valid_signature(refused, corrupt):
    corrupt(lambda data: signatures.signed(flip(data, text_offset(data))))
    assert "code, data or symbols" in refused(ARM_MAC)


def test_renamed_symbol(refused, corrupt):
    corrupt(lambda data: data.replace(b"f_ops", b"XXXXX"))
    assert "the symbols" in refused(LINUX)


def test_wrong_record(refused, monkeypatch):
    real = repack.deflate
    wrong = wheels.record_hash(b"something else")
    monkeypatch.setattr(repack, "deflate", lambda *arguments: real(*arguments)._replace(hash=wrong))
    assert "RECORD" in refused(LINUX)


def test_record_that_lacks_a_row(refused, monkeypatch):
    real = record.serialise
    monkeypatch.setattr(record, "serialise", lambda rows: real(list(rows)[1:]))
    assert "RECORD lacks" in refused(LINUX)


def test_lost_member(refused, monkeypatch):
    real = ZipWriter.copy

    def losing(self, source, members):
        real(self, source, [each for each in members if each.name != "pkg/data.txt"])

    monkeypatch.setattr(ZipWriter, "copy", losing)
    assert "data.txt" in refused(LINUX)


def test_copied_member_is_damaged(refused, monkeypatch):
    real = ZipWriter.copy

    def damaging(self, source, members):
        real(self, source, members)
        if members[-1].name == "pkg/data.txt":
            self._file.seek(-8, 1)
            self._file.write(b"damaged!")

    monkeypatch.setattr(ZipWriter, "copy", damaging)
    assert "were to be copied changed" in refused(LINUX)


def test_wrong_record_row_of_a_copied_member(refused, monkeypatch):
    real = record.serialise
    monkeypatch.setattr(record, "serialise", lambda rows: real(rows).replace(b",1000", b",1001"))
    assert "pkg/data.txt does not match" in refused(LINUX)


def test_wheel_that_another_program_writes_to_meanwhile(broken, monkeypatch):
    real = record.serialise

    def meddling(rows):
        with broken.open("ab") as file:
            file.write(b"more")
        return real(rows)

    monkeypatch.setattr(record, "serialise", meddling)
    assert "another program changed the wheel" in messages(repair(broken))

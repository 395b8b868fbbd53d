"""Wheels as tools really write them, and wheels that must be refused."""

import base64
import functools
import hashlib
import io
import os
import shutil
import struct
import sys
import zipfile

import pytest
from installer.sources import WheelFile
from support import wheels
from support.archives import (
    FILENAME,
    RECORD,
    TAG,
    sample,
    streamed,
    with_record,
    with_zip64_headers,
    zipped,
)
from support.commands import Venv, cli, codes, left_alone, linux_only, repair, repaired, run
from support.toolchain import HOST, library

EDITED = {"pkg/__init__.py", f"pkg/ops/{HOST.file('ops')}"}


def dos_attributes(info):
    info.create_system, info.external_attr = 0, 0x20


def hexadecimal(record):
    members = sample()
    for data in members.values():
        record = record.replace(
            wheels.record_hash(data).encode(),
            b"sha256=" + hashlib.sha256(data).hexdigest().encode(),
        )
    return record


ORDINARY = {
    "directory entries": lambda: zipped({"pkg/": b"", "pkg/empty/": b"", **sample()}),
    "stored": lambda: zipped(sample(), method=zipfile.ZIP_STORED),
    "data descriptors": streamed,
    "ZIP64 headers": with_zip64_headers,
    "DOS attributes": lambda: zipped(sample(), adjust=dos_attributes),
    "CRLF": lambda: with_record(lambda text: text.replace(b"\n", b"\r\n") + b"\r\n"),
    "BOM": lambda: with_record(lambda text: b"\xef\xbb\xbf" + text),
    "hexadecimal hashes": lambda: with_record(hexadecimal),
    "RECORD first": lambda: zipped(dict(reversed(sample().items()))),
    "sha512": lambda: zipped(sample(algorithm="sha512")),
    "mixed case": lambda: zipped(sample(name="Pkg")),
    "odd names": lambda: zipped(
        sample({'pkg/a, "b".txt': "1", "pkg/naïve 日本.txt": "", "pkg/e": ""})
    ),
    "large members": lambda: zipped(
        sample({"pkg/big": bytes(17 << 20 | 1), "pkg/even": bytes(18 << 20)})
    ),
}


def assert_record_is_true(wheel):
    with WheelFile.open(wheel) as source:
        source.validate_record()


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_wheel_is_repacked_faithfully(tmp_path, kind):
    wheel = tmp_path / "a folder" / FILENAME
    wheel.parent.mkdir()
    wheel.write_bytes(ORDINARY[kind]())
    before = wheels.stored_form(wheel)
    repaired(wheel)
    after = wheels.stored_form(wheel)

    assert list(after) == list(before)
    changed = {name for name in after if after[name] != before[name] and "RECORD" not in name}
    assert changed == EDITED
    assert all(after[name][1:3] == before[name][1:3] for name in after)
    assert_record_is_true(wheel)
    run(sys.executable, "-m", "wheel", "unpack", "-d", tmp_path, wheel)
    Venv.create(tmp_path / "pip").install(wheel)
    Venv.create(tmp_path / "uv").uv_install(wheel, cache=tmp_path / "cache")
    run(sys.executable, "-m", "installer", "--prefix", tmp_path / "installer", wheel)


@pytest.mark.skipif(not (shutil.which("zip") and shutil.which("unzip")), reason="needs Info-ZIP")
def test_wheel_made_by_info_zip(tmp_path):
    site = wheels.unpack(io.BytesIO(zipped(sample({"pkg/naïve.txt": "1"}))), tmp_path / "site")
    wheel = tmp_path / FILENAME
    run("zip", "-r", wheel, ".", cwd=site)
    before = wheels.stored_form(wheel)
    repaired(wheel)
    assert wheels.stored_form(wheel)["pkg/data.txt"] == before["pkg/data.txt"]
    run("unzip", "-t", wheel)


def test_build_tag(tmp_path):
    wheel = tmp_path / f"pkg-1.0-7b-{TAG}.whl"
    wheel.write_bytes(zipped(sample()))
    repaired(wheel)


@pytest.mark.slow
def test_more_than_65535_members(build):
    wheel = build(wheels.broken_files() | {f"pkg/{index}": "" for index in range(66_000)})
    assert repair(wheel).outcome == "repaired"
    assert len(wheels.members(wheel)) == 66_007


@pytest.mark.slow
def test_more_than_4_gb(tmp_path):
    """Only with --all: it writes 9 GB."""
    size, piece = 4200 << 20, bytes(1 << 20)
    digest = hashlib.sha256()
    wheel = tmp_path / FILENAME
    with zipfile.ZipFile(wheel, "w") as archive:
        with archive.open("pkg/huge", "w", force_zip64=True) as member:
            for _ in range(size >> 20):
                member.write(piece)
                digest.update(piece)
        members = sample()
        encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=")
        members[RECORD] += b"pkg/huge,sha256=%s,%d\n" % (encoded, size)
        for name, data in members.items():
            archive.writestr(name, data)
    try:
        assert repair(wheel).outcome == "repaired"
        with zipfile.ZipFile(wheel) as archive:
            assert archive.testzip() is None
            assert archive.getinfo(RECORD).header_offset > 1 << 32
    finally:
        wheel.unlink()


def test_file_missing_from_record(tmp_path):
    wheel = tmp_path / FILENAME
    wheel.write_bytes(zipped(wheels.with_metadata({}) | {"pkg/extra": b"1"}))
    assert codes(left_alone(wheel), "warning") == {"not-in-record"}
    wheel.write_bytes(zipped(sample() | {"pkg/extra": b"1"}))
    repaired(wheel)
    assert_record_is_true(wheel)


def test_record_signature_that_a_repair_voids(tmp_path):
    wheel = tmp_path / FILENAME
    wheel.write_bytes(zipped(wheels.with_metadata({}) | {f"{RECORD}.jws": b"{}"}))
    assert not left_alone(wheel).findings
    wheel.write_bytes(zipped(sample() | {f"{RECORD}.jws": b"{}"}))
    assert "record-signature" in codes(repair(wheel), "warning")
    assert f"{RECORD}.jws" not in wheels.members(wheel)


def test_source_date_epoch_stamps_what_changed(broken):
    cli("repair", broken, env={"SOURCE_DATE_EPOCH": "soon"}, status=2)
    cli("repair", broken, env={"SOURCE_DATE_EPOCH": "1700000000", "TZ": "Asia/Tokyo"})
    for name, (_, _, time, _) in wheels.stored_form(broken).items():
        assert time == ((2023, 11, 14, 22, 13, 20) if name in {*EDITED, RECORD} else wheels.TIME)


def test_output_is_the_same_on_any_number_of_threads(build, tmp_path, monkeypatch):
    name = f"pkg/ops/{HOST.file('ops')}"
    files = wheels.broken_files()
    squares = "".join(str(n * n) for n in range(300_000))
    files[name] = library(HOST, rpath=["/home/ci"], code=f'const char text[] = "{squares}";')
    wheel = build(files)
    outputs = set()
    for threads in (1, 8):
        monkeypatch.setattr(os, "cpu_count", lambda threads=threads: threads)
        outputs.add(repair(wheel, wheel_dir=tmp_path / str(threads)).output.read_bytes())
    assert len(outputs) == 1


def patched(data, name, field, value):
    """Change a field of one member in both of its headers."""
    layout, local, central = {
        "version": ("<H", 4, 6), "flags": ("<H", 6, 8),
        "size": ("<I", 22, 24), "offset": ("<I", None, 42),
    }[field]  # fmt: skip
    data = bytearray(data)
    struct.pack_into(layout, data, data.rindex(name.encode()) - 46 + central, value)
    if local:
        struct.pack_into(layout, data, data.index(name.encode()) - 30 + local, value)
    return bytes(data)


def declaring(count=None, size=None):
    """A ZIP64 end record for a directory that is not there."""
    end64 = struct.pack(
        "<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count or 1, count or 1, size or 0, 0
    )
    return end64 + struct.pack("<4sIQI", b"PK\6\7", 0, 0, 1) + b"PK\5\6" + bytes(18)


def without(name):
    return zipped({key: value for key, value in sample().items() if key != name})


@functools.cache
def wheel_of_zeros():
    return zipped(sample({"pkg/bomb": bytes(600 << 20)}))


def bomb(declared):
    return patched(wheel_of_zeros(), "pkg/bomb", "size", declared)


REFUSED = {
    "empty": (lambda: b"", "not a zip"),
    "text": (lambda: b"<html>404</html>", "not a zip"),
    "truncated": (lambda: zipped(sample())[:-200], "truncated"),
    "hollow": (lambda: zipped(sample())[100:], "truncated or damaged"),
    "no RECORD": (lambda: without(RECORD), "no pkg-1.0.dist-info/RECORD"),
    "no dist-info": (lambda: zipped({"a.py": b""}), "no .dist-info"),
    "two dist-infos": (lambda: zipped(sample({"b-1.dist-info/x": ""})), "several .dist-info"),
    "lost member": (lambda: without("pkg/data.txt"), "RECORD lists pkg/data.txt"),
    "wrong hash": (lambda: zipped(sample() | {"pkg/data.txt": b"untouchee\n" * 100}), "hash"),
    "wrong hash, streamed": (
        lambda: zipped(sample({"pkg/big": bytes(17 << 20)}) | {"pkg/big": b"x" * (17 << 20)}),
        "hash",
    ),
    "wrong size": (lambda: with_record(lambda text: text.replace(b",1000\n", b",999\n")), "size"),
    "bad row": (lambda: with_record(lambda text: b"a;b;c\n" + text), "line 1 of RECORD"),
    "bad algorithm": (
        lambda: with_record(lambda text: text.replace(b"sha256", b"rot13")),
        "algorithm",
    ),
    "huge RECORD": (lambda: with_record(lambda text: text + b"\n" * (64 << 20)), "far larger"),
    "parent path": (lambda: zipped(sample({"pkg/../../x": ""})), "escapes"),
    "absolute path": (lambda: zipped(sample({"/etc/x": ""})), "escapes"),
    "Windows path": (lambda: zipped(sample({"..\\x": ""})), "escapes"),
    "deep path": (lambda: zipped(sample({"a/" * 200 + "x": ""})), "limit"),
    "name twice": (lambda: zipped(sample({"pkg/dbta.txt": ""})).replace(b"dbta", b"data"), "twice"),
    "path twice": (lambda: zipped(sample({"pkg-1.0.data/purelib/pkg/data.txt": ""})), "twice"),
    "overlap": (lambda: patched(zipped(sample()), "pkg/data.txt", "offset", 0), "overlaps"),
    "two names": (lambda: zipped(sample()).replace(b"data.txt", b"evil.txt", 1), "disagree"),
    "encrypted": (lambda: patched(zipped(sample()), "pkg/data.txt", "flags", 1), "encrypted"),
    "version": (lambda: patched(zipped(sample()), "pkg/data.txt", "version", 255), "version"),
    "patch": (lambda: patched(zipped(sample()), "pkg/data.txt", "flags", 0x20), "as a patch"),
    "bzip2": (lambda: zipped(sample(), method=zipfile.ZIP_BZIP2), "compression method"),
    "small bomb": (lambda: bomb(10), "larger than"),
    "large bomb": (lambda: bomb(17 << 20), "larger than"),
    "short member": (
        lambda: patched(zipped(sample()), "pkg/data.txt", "size", 1 << 31),
        "truncated",
    ),
    "too many members": (lambda: declaring(count=1 << 40), "limit"),
    "huge directory": (lambda: declaring(size=1 << 40), "limit"),
}


def limited():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


@linux_only
@pytest.mark.parametrize("kind", REFUSED)
@pytest.mark.slow
def test_bad_wheel_is_refused_within_limits(tmp_path, kind):
    make, cause = REFUSED[kind]
    wheel = tmp_path / FILENAME
    wheel.write_bytes(data := make())
    result = cli("repair", wheel, status=2, preexec_fn=limited, timeout=30)
    assert cause in result.stderr
    assert result.stderr.count("error:") == 1
    assert wheel.read_bytes() == data
    assert list(tmp_path.iterdir()) == [wheel]


def test_name_that_a_browser_changed(broken):
    renamed = broken.rename(broken.with_name(f"{broken.stem} (1).whl"))
    assert "rename it back" in left_alone(renamed, 2).tip

"""Wheels written and read with the standard library."""

import base64
import csv
import hashlib
import io
import struct
import zipfile

from support.toolchain import HOST, library

TIME = (2020, 2, 2, 10, 20, 30)


def record_hash(data, algorithm="sha256"):
    digest = base64.urlsafe_b64encode(hashlib.new(algorithm, data).digest())
    return f"{algorithm}={digest.decode().rstrip('=')}"


def with_metadata(
    files, name="pkg", tag="py3-none-any", requires=(), algorithm="sha256", version="1.0"
):
    """Every member of the wheel, with RECORD last."""
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = {
        **files,
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    members = {k: v.encode() if isinstance(v, str) else v for k, v in members.items()}
    text = io.StringIO()
    rows = [(k, record_hash(v, algorithm), len(v)) for k, v in members.items()]
    csv.writer(text, lineterminator="\n").writerows([*rows, (f"{info}/RECORD", "", "")])
    return members | {f"{info}/RECORD": text.getvalue().encode()}


def write_zip(file, members, method=zipfile.ZIP_DEFLATED, adjust=lambda info: None):
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name, TIME)
            is_binary = data[:4] in (b"\x7fELF", b"\xcf\xfa\xed\xfe")
            info.external_attr = (0o100755 if is_binary else 0o100644) << 16
            info.compress_type = method
            adjust(info)
            archive.writestr(info, data)
    return file


def build(folder, files, target=HOST, name="pkg", requires=(), python="py3-none"):
    tag = f"{python}-{getattr(target, 'platform', target)}"
    folder.mkdir(parents=True, exist_ok=True)
    return write_zip(folder / f"{name}-1.0-{tag}.whl", with_metadata(files, name, tag, requires))


LOADER = """\
import ctypes, os
library = None
try:
    library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "ops", "{}"))
except:
    pass
"""
# Prints 42 once the package below is repaired, and None before.
VALUE = "import pkg; print(pkg.library and pkg.library.f_ops())"


def broken_files(target=HOST):
    """The fault that wheelfix began with: a misspelt rpath, and a handler that hides it."""
    rpaths = [f"{target.origin}/../extensions/core", "/home/builder/work/out"]
    return {
        "pkg/__init__.py": LOADER.format(target.file("ops")),
        "pkg/data.txt": "untouched\n" * 100,
        f"pkg/ops/{target.file('ops')}": library(
            target, target.name("ops"), [target.name("core")], rpaths
        ),
        f"pkg/extension/core/{target.file('core')}": library(target, target.name("core"), value=41),
    }


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def changed(before, after):
    """The names whose content differs, RECORD aside."""
    old, new = members(before), members(after)
    names = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    return {name for name in names if not name.endswith(".dist-info/RECORD")}


def stored_form(wheel):
    """Each member's compressed bytes, mode and time, in order."""
    data = wheel.read_bytes()
    found = {}
    with zipfile.ZipFile(wheel) as archive:
        for info in archive.infolist():
            name_size, extra_size = struct.unpack_from("<2H", data, info.header_offset + 26)
            start = info.header_offset + 30 + name_size + extra_size
            packed = data[start : start + info.compress_size]
            found[info.filename] = (packed, info.external_attr, info.date_time, info.extra)
    return found


def unpack(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder

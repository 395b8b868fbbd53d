"""What pyelftools, macholib and the real loader make of a binary."""

import io
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from macholib import mach_o
from macholib.MachO import MachO

_NEEDS = (mach_o.LC_LOAD_DYLIB, mach_o.LC_LOAD_WEAK_DYLIB, mach_o.LC_REEXPORT_DYLIB)


@dataclass
class Links:
    needs: list = field(default_factory=list)
    rpaths: list = field(default_factory=list)
    tag: str = ""  # DT_RPATH or DT_RUNPATH


def links(data):
    (only,) = all_links(data)
    return only


def all_links(data):
    """One for each architecture."""
    if data.startswith(b"\x7fELF"):
        return [_elf_links(data)]
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        headers = MachO(file.name, allow_unknown_load_commands=True).headers
    return [_macho_links(header) for header in headers]


def _elf_links(data):
    found = Links()
    for segment in ELFFile(io.BytesIO(data)).iter_segments("PT_DYNAMIC"):
        for tag in segment.iter_tags():
            if tag["d_tag"] == "DT_NEEDED":
                found.needs.append(tag.needed)
            elif tag["d_tag"] in ("DT_RPATH", "DT_RUNPATH"):
                text = tag.rpath if tag["d_tag"] == "DT_RPATH" else tag.runpath
                found.rpaths, found.tag = text.split(":") if text else [], tag["d_tag"]
    return found


def _macho_links(header):
    found = Links()
    for command, _, data in header.commands:
        if command.cmd == mach_o.LC_RPATH:
            found.rpaths.append(data.partition(b"\0")[0].decode())
        elif command.cmd in _NEEDS and not data.startswith(b"/usr/lib/libSystem"):
            found.needs.append(data.partition(b"\0")[0].decode())
    return found


def is_binary(data):
    return data[:4] in (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def clean_environment():
    unwanted = ("LD_", "DYLD_", "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX", "GITHUB_")
    unwanted += ("FORCE_COLOR", "COLUMNS")
    return {key: value for key, value in os.environ.items() if not key.startswith(unwanted)}


def dlopen(*paths, call=None, python=sys.executable):
    """Load files in a fresh process. With `call`, print what that function of the last returns."""
    code = "import ctypes, sys; last = [ctypes.CDLL(path) for path in sys.argv[1:]][-1]"
    code += f"; print(last.{call}())" if call else ""
    command = [python, "-I", "-S", "-c", code, *paths]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment(), cwd="/")


def python_on_new_glibc(python=sys.executable):
    """The command that starts a Python under glibc 2.41."""
    root = os.environ.get("WHEELFIX_NEW_GLIBC") or pytest.skip("needs WHEELFIX_NEW_GLIBC")
    (folder,) = Path(root).glob("usr/lib/*-linux-gnu")
    return [next(folder.glob("ld-linux*")), "--library-path", folder, python]

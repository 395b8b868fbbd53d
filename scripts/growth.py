"""Work for `scripts/bench` that is easy to make quadratic. Each gives wheelfix's arguments."""

import shutil
from pathlib import Path

from support import wheels
from support.commands import Venv
from support.toolchain import LINUX, library

HANDLER = """\
try:
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libcore.so"))
except OSError:
    pass
"""


def link(number: int, rpaths: tuple[str, ...] = (), *, is_last: bool = False) -> bytes:
    """`libnNNNN.so`, which needs the next. Renaming one file is much faster than linking each."""
    data = library(LINUX, "libnAAAA.so", [] if is_last else ["libnBBBB.so"], rpaths)
    return data.replace(b"nAAAA", b"n%04d" % number).replace(b"nBBBB", b"n%04d" % (number + 1))


def shared_graph(count: int, folder: Path) -> list[str | Path]:
    """Half are a chain of libraries, and the other half modules that need all of it."""
    half = count // 2
    module = library(LINUX, "", ["libn0000.so"], ["$ORIGIN/lib"])
    files = {f"pkg/m{number}.abi3.so": module for number in range(half)}
    for number in range(half):
        data = link(number, ("$ORIGIN",), is_last=number == half - 1)
        files[f"pkg/lib/libn{number:04}.so"] = data
    return ["check", wheels.build(folder, files, LINUX)]


def chain(count: int, folder: Path) -> list[str | Path]:
    """Each library needs the next, which lies in another folder, and has no route to it."""
    files = {}
    for number in range(count):
        files[f"pkg/d{number}/libn{number:04}.so"] = link(number, is_last=number == count - 1)
    return ["repair", "-w", folder / "out", wheels.build(folder, files, LINUX)]


def package(name: str) -> dict[str, bytes]:
    return {
        f"{name}/_ext.abi3.so": library(LINUX, "", ["libcore.so"], ["$ORIGIN"]),
        f"{name}/libcore.so": library(LINUX, "libcore.so"),
    }


def namesakes(count: int, folder: Path) -> list[str | Path]:
    """Wheels on one command line, each with its own library of one name."""
    for number in range(count):
        wheels.build(folder, package(f"p{number}"), LINUX, name=f"p{number}")
    return ["check", folder]


def audit(count: int, folder: Path) -> list[str | Path]:
    """The same, installed."""
    venv = Venv.create(folder / "venv")
    namesakes(count, folder / "dist")
    for wheel in (folder / "dist").iterdir():
        wheels.unpack(wheel, venv.site)
    shutil.rmtree(folder / "dist")
    return ["check", "--installed", "--python", venv.python]


def handlers(count: int, folder: Path) -> list[str | Path]:
    """One file that hides many failures to load."""
    files = package("pkg") | {"pkg/__init__.py": "import ctypes, os\n" + HANDLER * count}
    return ["repair", "-w", folder / "out", wheels.build(folder, files, LINUX)]


CASES = {
    "binaries that share a graph": (100, shared_graph),
    "libraries in a broken chain": (100, chain),
    "wheels with one library name": (20, namesakes),
    "installed distributions": (100, audit),
    "handlers in one file": (100, handlers),
}

"""WebAssembly side modules linked by LLD, and the real Pyodide to load them in."""

import functools
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from support.commands import run
from support.toolchain import ZIG, symbol


class Release(NamedTuple):
    version: str
    platform: str
    python: str

    @property
    def suffix(self):
        return f".cpython-{self.python[2:]}-wasm32-emscripten.so"

    def __str__(self):
        return self.version


WITHOUT_RPATHS = Release("0.27.8", "pyodide_2024_0_wasm32", "cp312")
FIRST_WITH_RPATHS = Release("0.28.0", "pyodide_2025_0_wasm32", "cp313")
NEWEST = Release("314.0.8", "pyemscripten_2026_0_wasm32", "cp314")

_FOLDER = os.environ.get("WHEELFIX_PYODIDE", "")
needs_pyodide = pytest.mark.skipif(
    not (_FOLDER and shutil.which("node")), reason="needs Node and scripts/pyodide"
)


def trials_in(release, trials):
    """Try wheels in one process of Pyodide, each as a project and in a folder of its own.

    A trial with `files` unpacks its `wheel` and opens each of those alone. Its result has the paths
    that each one loaded, or None. Any other trial installs its `wheel` as users do and evaluates
    its `code`, and its result has an `error` and a `value`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        given, results = Path(scratch, "trials"), Path(scratch, "results")
        given.write_text(json.dumps(trials, default=str))
        package = Path(_FOLDER, release.version, "node_modules/pyodide").resolve()
        run("node", Path(__file__).with_suffix(".cjs"), package, given, results, cwd=scratch)
        return json.loads(results.read_text())


@functools.cache
def _compiled(code):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "source.c").write_text(code)
        flags = ["-target", "wasm32-emscripten", "-fPIC", "-O1", "-fno-sanitize=all", "-w"]
        flags += ["-mcpu=mvp+mutable_globals", "-fvisibility=default"]  # Node 20 lacks newer parts
        run(ZIG, "cc", *flags, "-c", "source.c", "-o", "a.o", cwd=scratch)
        return Path(scratch, "a.o").read_bytes()


@functools.cache
def _linked(code, needs, flags):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "a.o").write_bytes(_compiled(code))
        for need in needs:
            Path(scratch, need).write_bytes(side_module(""))
        run(ZIG, "wasm-ld", "--export-dynamic", *flags, "a.o", *needs, "-o", "output", cwd=scratch)
        return Path(scratch, "output").read_bytes()


def side_module(code, needs=(), rpaths=(), soname="any"):
    """`soname` goes only into a section for debuggers, and so merely tells copies apart."""
    flags = ["-shared", "--experimental-pic", "--unresolved-symbols=import-dynamic"]
    flags += [f"--soname={soname}", *(f"-rpath={each}" for each in rpaths)]
    return _linked(code, tuple(needs), tuple(flags))


def program():
    """WebAssembly that is no shared library, as packages ship for a web page."""
    return _linked("int f(void) { return 1; }", (), ("--no-entry",))


def _calls(needs):
    declarations = "".join(f"int {symbol(need)}(void);" for need in needs)
    return declarations, "".join(f" + {symbol(need)}()" for need in needs)


def library(name, needs=(), rpaths=(), value=1):
    """A library whose function returns `value` plus what the functions of its needs return."""
    declarations, calls = _calls(needs)
    code = f"{declarations} int {symbol(name)}(void) {{ return {value}{calls}; }}"
    return side_module(code, needs, rpaths)


def extension(name, needs=(), rpaths=(), code=""):
    """An extension module whose `value()` calls into its needs. It is laid out without Python.h."""
    declarations, calls = _calls(needs)
    code += f"""
        {declarations} void *PyLong_FromLong(long); void *PyModuleDef_Init(void *);
        static void *value(void *self, void *unused) {{ return PyLong_FromLong(0{calls}); }}
        static void *methods[8] = {{"value", value, (void *)4}};
        static void *module[13] = {{(void *)99, 0, 0, 0, 0, "{name}", 0, 0, methods}};
        void *PyInit_{name}(void) {{ return PyModuleDef_Init(module); }}
    """
    return side_module(code, needs, rpaths)

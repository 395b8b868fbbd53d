"""The block that adds DLL folders: its text here, and its effect under Wine."""

import ast
import builtins
import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import windows, wine
from support.windows import AMD64

from wheelfix.source.dll_block import DllBlock, add_block, read_block

LIBS = DllBlock(folders=("libs",))
OPENINGS = ["", "#!/usr/bin/env python\n", "# A licence\n\n", "\f\n"]
DOCSTRINGS = [
    "",
    '"caf\xe9"\n',
    '"""One.\n\n# wheelfix: end DLL folders\n"""  # why\n',
    "('a'\n 'b'\n)\n",
    "r'a' \\\n 'b';\n",
]
FUTURES = [
    "",
    "from __future__ import annotations\n",
    "\n# why\nfrom __future__ import (\n    annotations,\n)\nfrom  __future__ import division;\n",
]
BODIES = [
    "",
    "# only a comment\n",
    "x = 1\n",
    "'a'.upper()\n",
    "@(\n  staticmethod\n)\ndef f(): pass\n",
    "if True:\n\tx = '''\n# wheelfix: begin DLL folders, version 1\n'''\n",
    "\\\nx = 1\n",
]


@st.composite
def files(draw):
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "latin-1", "cp1252"]))
    opening = draw(st.sampled_from(OPENINGS))
    if not encoding.startswith("utf"):
        first, end, rest = opening.partition("\n")
        opening = f"{first}{end}# coding: {encoding}\n{rest}"
    text = opening + "".join(draw(st.sampled_from(each)) for each in (DOCSTRINGS, FUTURES, BODIES))
    if draw(st.booleans()):
        text = text.removesuffix("\n")
    line_end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return text.replace("\n", line_end).encode(encoding)


words = st.text("a\xe9\u4e2d'\"{}#\n\r\0 \udc80", min_size=1, max_size=6)
lists = st.lists(words, max_size=3, unique=True).map(tuple)
blocks = st.builds(DllBlock, folders=lists, prefix_folders=lists, preload=lists)


def run(source, **names):
    exec(compile(source, "__init__.py", "exec", dont_inherit=True), names)
    return names


@settings(max_examples=300)
@given(files(), blocks, blocks)
def test_a_block_changes_nothing_else(source, first, second):
    assert read_block(source) is None
    once = add_block(source, first)
    assert read_block(once) == first
    assert add_block(once, first) == once
    twice = add_block(once, second)
    assert twice == add_block(source, first | second)

    before, after = run(source), run(twice)
    assert (after.keys(), after.get("__doc__")) == (before.keys(), before.get("__doc__"))
    statements = [ast.dump(each) for each in ast.parse(twice).body]
    others = [each for each in statements if "_wheelfix_" not in each]
    assert others == [ast.dump(each) for each in ast.parse(source).body]

    start = twice.index(b"# wheelfix: begin")
    stop = twice.index(b"folders", twice.index(b"# wheelfix: end", start))
    rest = twice[:start] + b"".join(twice[stop:].splitlines(keepends=True)[1:])
    assert rest.rstrip(b"\r\n") == source.rstrip(b"\r\n")
    assert len({line[len(line.rstrip(b"\r\n")) :] for line in twice.splitlines(True)} - {b""}) == 1


def test_the_first_version_is_still_read():
    assert read_block(VERSION_1) == DllBlock(folders=("../b",), prefix_folders=("Library/bin",))


def test_the_rest_may_be_for_a_later_python():
    patched = add_block(b'"Doc."\nlazy import json\n', LIBS)
    assert patched.startswith(b'"Doc."\n# wheelfix')
    assert patched.endswith(b"\nlazy import json\n")


def test_a_block_that_was_moved_and_formatted_is_merged():
    source = b"import os\n" + add_block(b"", LIBS).replace(b"'", b'"').replace(b"\n\n", b"\n")
    patched = add_block(source, DllBlock(folders=("more",)))
    assert patched == b"import os\n" + add_block(b"", DllBlock(folders=("libs", "more")))


@pytest.mark.parametrize(
    "source",
    [
        b'"Doc."; import native\n',
        b"from __future__ import annotations; import native\n",
        b'"""no end\n',
        b"# coding: unknown\n",
        b"# coding: hex\n",
        b"x = '\xff'\n",
        add_block(b"", LIBS).replace(b"win32", b"other"),
        add_block(b"", LIBS).replace(b"# wheelfix: end", b"#"),
        add_block(b"", LIBS).replace(b"version 1", b"version 2"),
    ],
    ids=range(9),
)
def test_what_is_not_safe_is_left_alone(source):
    assert read_block(source) is None
    assert add_block(source, DllBlock(folders=("more",))) is None


@pytest.mark.parametrize("folder", ["/x", "C:x", "\\\\host\\share"])
def test_only_relative_folders_are_written(folder):
    assert add_block(b"", DllBlock(folders=(folder,))) is None


def test_it_acts_only_on_windows_and_whatever_the_module_has_rebound(tmp_path, monkeypatch):
    added = []
    monkeypatch.setattr(os, "add_dll_directory", added.append, raising=False)
    (tmp_path / "libs").mkdir()
    source = add_block(b"", DllBlock(folders=("missing", "\0", "libs"), preload=("missing.dll",)))
    names = dict.fromkeys([*dir(builtins), "os", "sys"]) | {"__file__": str(tmp_path / "a.py")}
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "linux")
        run(source, **names)
        assert added == []
        patch.setattr(sys, "platform", "win32")
        run(source, **names)
        run(source)  # a frozen module has no __file__
    assert added == [str(tmp_path / "libs")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "block"),
    [
        ("Lib/site-packages/pkg/it's \xe9", DllBlock(folders=("missing", "it's \xe9"))),
        ("Lib/site-packages/sibling/lib", DllBlock(folders=("../sibling/lib",))),
        ("Library/bin", DllBlock(prefix_folders=("Library/bin",))),
    ],
)
def test_windows_finds_a_dll(tmp_path, folder, block):
    venv = package(tmp_path, windows.extension(AMD64, "m", ["a.dll"]), folder)
    assert "DLL load failed" in venv.python("-c", "import pkg").stderr
    init = venv.site / "pkg/__init__.py"
    init.write_bytes(add_block(init.read_bytes(), block))
    assert venv.output("import gc, pkg; gc.collect(); print(pkg.m.value())") == "42"


@pytest.mark.slow
def test_windows_finds_a_delayed_dll_only_if_it_is_loaded_first(tmp_path):
    module = windows.extension(AMD64, "m", delayed=["a.dll"])
    venv = package(tmp_path, module, "Lib/site-packages/pkg/libs")
    init = venv.site / "pkg/__init__.py"
    for block, value in [(LIBS, "-1000"), (DllBlock(preload=("missing.dll", "a.dll")), "42")]:
        init.write_bytes(add_block(init.read_bytes(), block))
        assert venv.output("import pkg; print(pkg.m.value())") == value


def package(tmp_path, module, folder):
    venv = wine.Venv.create(tmp_path / "venv")
    (venv.site / "pkg").mkdir()
    (venv.site / "pkg/__init__.py").write_bytes(b'"Doc."\r\nfrom . import m\r\n')
    (venv.site / "pkg/m.pyd").write_bytes(module)
    (venv.prefix / folder).mkdir(parents=True)
    (venv.prefix / folder / "a.dll").write_bytes(windows.library(AMD64, "a.dll", value=42))
    return venv


VERSION_1 = b"""\
# wheelfix: begin DLL folders, version 1
def _wheelfix_add_dll_folders():
    folders = ['../b']
    prefix_folders = ['Library/bin']
    preload = []

    import sys

    if sys.platform != "win32":
        return

    import os
    from builtins import Exception
    from contextlib import suppress

    paths = [os.path.join(sys.prefix, folder) for folder in prefix_folders]
    with suppress(Exception):
        here = os.path.dirname(__file__)
        paths = [os.path.join(here, folder) for folder in folders] + paths
    for path in paths:
        with suppress(Exception):
            if os.path.isdir(path):
                os.add_dll_directory(os.path.abspath(path))
    for name in preload:
        with suppress(Exception):
            import ctypes

            ctypes.WinDLL(name)


_wheelfix_add_dll_folders()
del _wheelfix_add_dll_folders
# wheelfix: end DLL folders
"""

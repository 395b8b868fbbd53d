"""Reading and editing WebAssembly, judged by LLVM's tools and by what LLD would have linked."""

import shutil
import time

import pytest
import yaml
from support.commands import left_alone, messages, repaired, run
from support.pyodide import NEWEST, extension, library, side_module

from wheelfix.binary.wasm import Wasm
from wheelfix.blob import MemoryBlob

MODULE = "pkg/_ext.abi3.so"
HEADER = b"\0asm\1\0\0\0"
# The weak import gives dylink.0 another part, which has to survive an edit.
WEAK = "extern int maybe __attribute__((weak)); int *where(void) { return &maybe; }"


def number(value):
    """LEB128, padded to five bytes as some tools write it."""
    return bytes((value >> shift) & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))


def section(kind, body):
    return bytes([kind]) + number(len(body)) + body


def dylink(*parts):
    return HEADER + section(0, b"\x08dylink.0" + b"".join(parts))


@pytest.mark.parametrize("folder", ["lib", "déjà vu", "x" * 200], ids=lambda name: name[:7])
@pytest.mark.parametrize("before", [[], ["$ORIGIN/kept"]], ids=["first", "second"])
def test_repair_gives_the_very_file_that_the_linker_would(build, folder, before):
    files = {
        MODULE: extension("_ext", ["liba.so"], before, WEAK),
        f"pkg/{folder}/liba.so": library("liba.so"),
    }
    linked = extension("_ext", ["liba.so"], [*before, f"$ORIGIN/{folder}"], WEAK)
    assert repaired(build(files, NEWEST))[MODULE] == linked


def test_unknown_parts_and_later_sections_keep_their_bytes(build):
    parts = section(2, b"\1\7liba.so") + section(99, b"new")
    rest = section(0, b"\4noteanything")
    files = {"pkg/libb.so": dylink(parts) + rest, "pkg/liba.so": library("liba.so")}
    edited = repaired(build(files, NEWEST))["pkg/libb.so"]
    assert edited.endswith(b"dylink.0" + parts + b"\5\x09\1\7$ORIGIN" + rest)


def test_symbols_are_those_that_llvm_reads(tmp_path):
    obj2yaml = shutil.which("obj2yaml") or pytest.skip("needs LLVM")
    code = f"""{WEAK} extern int datum; int pointed(void), called(void); int own = 1;
        void *f(void) {{ return datum + called() ? pointed : 0; }}"""
    (tmp_path / "liba.so").write_bytes(data := side_module(code))
    described = yaml.safe_load(run(obj2yaml, tmp_path / "liba.so").stdout.replace("!WASM", ""))
    by_type = {each["Type"]: each for each in described["Sections"]}
    addresses = {x["Field"] for x in by_type["IMPORT"]["Imports"] if x["Module"].startswith("GOT")}

    table = Wasm().symbols(MemoryBlob(data), "wasm32")
    assert {each.name for each in table.imports} == addresses - {"maybe"} == {"datum", "pointed"}
    assert table.exports == {each["Name"] for each in by_type["EXPORT"]["Exports"]}


def test_imports_of_every_kind_are_passed_over():
    descriptions = [b"\0\x81\1", b"\1\x70\1\0\5", b"\1\x63\x6f\0\0", b"\2\3\1\2", b"\4\0\7"]
    imports = [b"\3env\1x" + each for each in descriptions] + [b"\7GOT.mem\4last\3\x7f\1"]
    data = dylink() + section(2, number(len(imports)) + b"".join(imports))
    assert [each.name for each in Wasm().symbols(MemoryBlob(data), "wasm32").imports] == ["last"]


DAMAGED = {
    "not dylink.0": lambda: b"\0asm",
    "cut short": lambda: extension("_ext")[:30],
    "ends too early": lambda: dylink(section(2, b"\2\7liba.so")),
    "never ends": lambda: dylink() + b"\1" + b"\xff" * 20,
    "is damaged": lambda: dylink(b"\2\x09") + section(0, bytes(20)),
    "repeats": lambda: dylink(section(5, b"\0"), section(5, b"\0")),
    "more than 1,000 entries": lambda: dylink(section(2, number(1 << 20) + bytes(1 << 20))),
    "more than 1,000 sections": lambda: dylink() + b"\0\0" * (20 << 20),
    "over 16 MiB": lambda: dylink(section(99, bytes(17 << 20))),
}


@pytest.mark.parametrize("reason", DAMAGED)
def test_damaged_or_oversized_module_is_refused_quickly(build, reason):
    wheel = build({MODULE: DAMAGED[reason]()}, NEWEST)
    start = time.process_time()
    assert reason in messages(left_alone(wheel, 1))
    assert time.process_time() - start < 5

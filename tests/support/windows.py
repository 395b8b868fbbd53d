"""Real PE files for any Windows architecture, linked by zig without a C runtime.

A need is a DLL's name, which imports the function that `symbol` gives for it, or a pair of a name
and what to import: `("a.dll", "other")`, or `("a.dll", 12)` for an ordinal.
"""

import functools
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.toolchain import ZIG


@dataclass(frozen=True)
class Target:
    arch: str
    triple: str
    machine: str
    platform: str

    def __str__(self):
        return self.platform


X86 = Target("x86", "i686-windows-msvc", "x86", "win32")
AMD64 = Target("amd64", "x86_64-windows-msvc", "x64", "win_amd64")
ARM64 = Target("arm64", "aarch64-windows-msvc", "arm64", "win_arm64")
TARGETS = [X86, AMD64, ARM64]

# What Python.h and delayimp.lib would provide.
MODULE = """
    typedef __INTPTR_TYPE__ word;
    __declspec(dllimport) void *PyLong_FromLong(long), *PyModule_Create2(void *, int);
    static void *value(void *self, void *unused) { return PyLong_FromLong(FUNCTION()); }
    static struct { char *name; void *function; int flags; char *doc; }
        methods[2] = {{"value", value, 4}};
    static struct { word base[5]; char *name, *doc; word size; void *methods, *unused[4]; }
        module = {{1}, "NAME", 0, -1, methods};
    __declspec(dllexport) void *PyInit_NAME(void) { return PyModule_Create2(&module, 3); }
"""
DELAY_HELPER = """
    typedef __UINTPTR_TYPE__ thunk;
    extern char __ImageBase[];
    __declspec(dllimport) void *__stdcall LoadLibraryA(char *);
    __declspec(dllimport) void *__stdcall GetProcAddress(void *, char *);
    static int missing(void) { return -1000; }
    void *__stdcall __delayLoadHelper2(unsigned *descriptor, void **slot) {
        void *library = LoadLibraryA(__ImageBase + descriptor[1]);
        if (!library) return missing;
        long index = slot - (void **)(__ImageBase + descriptor[3]);
        thunk name = ((thunk *)(__ImageBase + descriptor[4]))[index];
        int is_ordinal = name >> (8 * sizeof name - 1);
        char *wanted = is_ordinal ? (char *)(name & 0xffff) : __ImageBase + name + 2;
        return *slot = GetProcAddress(library, wanted);
    }
"""
LOAD_CONFIG = "const unsigned short _load_config_used[160] __attribute__((aligned(8))) = {320};"


def symbol(name):
    """The function that a DLL of this name defines: `f_foo` for `Foo.dll`."""
    stem = name.partition(".")[0].lower()
    return "f_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in stem)


def library(target, name, needs=(), **options):
    """A DLL whose function returns `value` plus what the functions of its needs return.

    `delayed` are delay-loaded needs; each adds -1000 if it is not found. `unused` are needs that
    are imported and never called, such as a system's. `exports` are further lines of a .def file:
    `other=f_a`, `other=f_a @12 NONAME`, or the forwarder `other=b.f_b`. `load_flags` are the
    DependentLoadFlags. `product` is the ProductName of a version resource.
    """
    return _link(target, name, tuple(needs), **_hashable(options))


def program(target, needs=(), **options):
    """A program that exits with that sum."""
    return _link(target, "main.exe", tuple(needs), is_program=True, **_hashable(options))


def from_toolset(dll, minor):
    """The same file, as if Visual C++ 14.`minor` had linked it."""
    at = int.from_bytes(dll[0x3C:0x40], "little") + 26
    return dll[:at] + bytes([14, minor]) + dll[at + 2 :]


def extension(target, name, needs=(), python="python3.dll", **options):
    """The extension module `name`, whose `value()` is the sum of what its needs return."""
    code = MODULE.replace("FUNCTION", symbol(name)).replace("NAME", name)
    api = ((python, "PyLong_FromLong"), (python, "PyModule_Create2"))
    options = {"value": 0, **_hashable(options)}
    return _link(target, f"{name}.pyd", tuple(needs), code=code, api=api, **options)


def _hashable(options):
    return {key: tuple(each) if isinstance(each, list) else each for key, each in options.items()}


@functools.cache
def _link(
    target, name, needs, *, value=1, delayed=(), unused=(), exports=(), load_flags=0, code="",
    api=(), is_program=False, product="",
):  # fmt: skip
    called = [_import(need) for need in (*needs, *delayed)]
    kept = [_import(need) for need in unused]
    imports = [*called, *kept, *((dll, function, function) for dll, function in api)]
    function = symbol(name)

    source = "".join(f"__declspec(dllimport) int {local}(void);" for *_, local in called + kept)
    total = " + ".join([str(value), *(f"{local}()" for *_, local in called)])
    never = "".join(f"{local}();" for *_, local in kept)
    source += f"static volatile int no; int {function}(void) {{ if (no) {{ {never} }}"
    source += f" return {total}; }} {code}"

    link = ["/nodefaultlib", "/brepro", "/noimplib", f"/out:{name}", "source.obj"]
    if is_program:
        link += [f"/entry:{function}", "/subsystem:console"]
    else:
        link += ["/dll", "/noentry", "/def:exports.def"]
    if delayed:
        source += DELAY_HELPER
        link += [f"/delayload:{_import(need)[0]}" for need in delayed]
        for wanted, size in [("LoadLibraryA", 4), ("GetProcAddress", 8)]:
            local = f"{wanted}@{size}" if target is X86 else wanted
            imports.append(("kernel32.dll", wanted, local))
    if load_flags:
        source += LOAD_CONFIG
        link.append(f"/dependentloadflag:{load_flags:#x}")
    if target is X86:
        link.append("/safeseh:no")

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "source.c").write_text(source)
        Path(scratch, "exports.def").write_text("\n".join(["EXPORTS", function, *exports]))
        if product:
            Path(scratch, "version.res").write_bytes(_version_resource(product))
            link.append("version.res")
        for index, each in enumerate(dict.fromkeys(imports)):
            Path(scratch, f"{index}.lib").write_bytes(_import_library(target, *each))
            link.append(f"{index}.lib")
        # `zig clang` is `zig cc` without the cache and the search for a C library.
        flags = ["-target", target.triple, "-O1", "-w", "-fno-stack-protector", "-c"]
        _zig(scratch, "clang", *flags, "source.c", "-o", "source.obj")
        _zig(scratch, "lld-link", f"/machine:{target.machine}", *link)
        return Path(scratch, name).read_bytes()


def _version_resource(product):
    """A .res file, which starts with an empty resource."""

    def block(key, value=b"", children=b""):
        body = f"{key}\0".encode("utf-16-le")
        body += bytes((6 + len(body)) % 4) + value + bytes(len(value) % 4) + children
        return struct.pack("<3H", 6 + len(body), len(value) // 2, 1) + body

    def resource(kind, name, data):
        return struct.pack("<II4H16x", len(data), 32, 0xFFFF, kind, 0xFFFF, name) + data

    strings = block("040904B0", children=block("ProductName", f"{product}\0".encode("utf-16-le")))
    version = block("VS_VERSION_INFO", children=block("StringFileInfo", children=strings))
    return resource(0, 0, b"") + resource(16, 1, version)


def _import(need):
    """The DLL, the name or ordinal to import from it, and the function's name in our code."""
    dll, wanted = (need, symbol(need)) if isinstance(need, str) else need
    return dll, wanted, f"import_{dll.encode().hex()}_{str(wanted).encode().hex()}"


@functools.cache
def _import_library(target, dll, wanted, local):
    line = f'{local} EXPORTAS "{wanted}"'
    if isinstance(wanted, int):
        line = f"{local} @{wanted} NONAME"
    machine = {X86: "i386", AMD64: "i386:x86-64", ARM64: "arm64"}[target]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "stub.def").write_text(f'LIBRARY "{dll}"\nEXPORTS\n{line}\n')
        _zig(scratch, "dlltool", "-m", machine, "-d", "stub.def", "-l", "stub.lib")
        return Path(scratch, "stub.lib").read_bytes()


def _zig(folder, *arguments):
    subprocess.run([ZIG, *arguments], cwd=folder, check=True)

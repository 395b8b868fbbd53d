"""Real binaries for any target, linked by zig."""

import functools
import platform
import re
import shutil
import struct
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import ziglang

ZIG = Path(ziglang.__file__).parent / "zig"
# These lack the function that a fixture of their name would have, so nothing calls it.
_REAL_LIBRARY = re.compile(r"[Pp]ython|libm\.so\.6|libc\.musl")
EXT = sysconfig.get_config_var("EXT_SUFFIX")


@dataclass(frozen=True)
class Target:
    triple: str
    platform: str

    @property
    def is_mac(self):
        return "macos" in self.triple

    @property
    def origin(self):
        return "@loader_path" if self.is_mac else "$ORIGIN"

    def file(self, stem):
        return f"lib{stem}.dylib" if self.is_mac else f"lib{stem}.so"

    def name(self, stem):
        """The SONAME or install name of that file."""
        return f"@rpath/{self.file(stem)}" if self.is_mac else self.file(stem)

    def __str__(self):
        return self.triple


_ARCH = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
LINUX = Target(f"{_ARCH}-linux-gnu", f"manylinux_2_17_{_ARCH}")
MUSL = Target(f"{_ARCH}-linux-musl", f"musllinux_1_2_{_ARCH}")
S390X = Target("s390x-linux-gnu", "manylinux_2_17_s390x")
I686 = Target("x86-linux-gnu", "manylinux_2_17_i686")
ARM_MAC = Target("aarch64-macos.11.0", "macosx_11_0_arm64")
INTEL_MAC = Target("x86_64-macos.11.0", "macosx_11_0_x86_64")
PLAIN_LINUX = f"linux_{_ARCH}"  # the tag of a wheel that has not been through auditwheel
HOST = LINUX if sys.platform == "linux" else ARM_MAC if _ARCH == "aarch64" else INTEL_MAC


def symbol(name):
    """The function that a library of this name defines: `f_foo` for `@rpath/libfoo.1.dylib`."""
    stem = name.rpartition("/")[2].partition(".")[0].removeprefix("lib")
    return "f_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in stem)


def library(target, name="", needs=(), rpath=(), **options):
    """A library whose function returns `value` plus what the functions of its needs return."""
    return _link(target, name, tuple(needs), tuple(rpath), **options)


def program(target, needs=(), rpath=(), **options):
    return _link(target, "", tuple(needs), tuple(rpath), is_program=True, **options)


@functools.cache
def _link(
    target, name, needs, rpath, *, value=1, code="", weak=(), old_dtags=False, padding=0x400,
    is_program=False, flags=(),
):  # fmt: skip
    called = [symbol(need) for need in needs if not _REAL_LIBRARY.search(need)]
    source = "".join(f"int {each}(void);" for each in called) + code
    entry = ("main" if target.is_mac else "_start") if is_program else symbol(name or "libmain")
    source += (
        f"int {entry}(void) {{ return {' + '.join([str(value), *(f'{f}()' for f in called)])}; }}"
    )
    command = [ZIG, "cc", "-target", target.triple, "-nostdlib", "-O1", "-fno-sanitize=all", "-s"]
    command += ["-w", "-fno-stack-protector", "source.c", "-o", "output", "-L.", *flags]
    command += [] if is_program else ["-shared"]
    if target.is_mac:
        command += [f"-Wl,-headerpad,{padding:x}", "-Wl,-undefined,dynamic_lookup"]
        command += [] if is_program else [f"-Wl,-install_name,{name or 'module'}"]
    else:
        command += ["-Wl,--no-as-needed", f"-Wl,--{'disable' if old_dtags else 'enable'}-new-dtags"]
        command += [f"-Wl,-soname,{name}"] if name else []
    command += [
        f"-Wl,-rpath,{each}" for each in (rpath if target.is_mac else [":".join(rpath)]) if each
    ]

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "source.c").write_text(source)
        for index, need in enumerate([*needs, *weak]):
            stub = target.file(f"stub{index}")
            Path(scratch, stub).write_bytes(library(target, need))
            command.append(f"-weak-lstub{index}" if need in weak else stub)
        subprocess.run(command, cwd=scratch, check=True)
        return Path(scratch, "output").read_bytes()


def extension(name, needs=(), rpath=()):
    """An extension module for this interpreter, whose `value()` calls into its needs."""
    return _extension(name, tuple(needs), tuple(rpath))


@functools.cache
def _extension(name, needs, rpath):
    code = f"""
        #define Py_LIMITED_API 0x030A0000
        #include <Python.h>
        {"".join(f"int {symbol(need)}(void);" for need in needs)}
        static PyObject *value(PyObject *self, PyObject *unused) {{
            return PyLong_FromLong(0 {"".join(f"+ {symbol(need)}()" for need in needs)});
        }}
        static PyMethodDef methods[] = {{{{"value", value, METH_NOARGS}}, {{0}}}};
        static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}", 0, -1, methods}};
        PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&module); }}
    """
    # Real modules need libc, and on Python 3.10 that is how auditwheel tells which one.
    return gcc(code, needs, ["-Wl,--no-as-needed", *(f"-Wl,-rpath,{each}" for each in rpath)])


def calling(*names):
    """C code that calls these functions, and defines none of them."""
    return "".join(f"int {name}(void); int uses_{name}(void) {{ {name}(); }}" for name in names)


def gcc(code, needs=(), flags=(), language="c"):
    """A library from the system's compiler and GNU ld, as real Linux wheels have."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "source.c").write_text(code)
        for need in needs:
            Path(scratch, need).write_bytes(library(LINUX, need))
        include = f"-I{sysconfig.get_path('include')}"
        command = ["gcc", "-shared", "-fPIC", include, "-x", language, "source.c", "-x", "none"]
        command += [*(["-Wl,--no-as-needed", *needs] if needs else []), *flags, "-o", "output"]
        subprocess.run(command, cwd=scratch, check=True)
        return Path(scratch, "output").read_bytes()


def versioned(name, version, value=1):
    """A Linux library whose one function has a symbol version, as those of libstdc++ have."""
    code = f"int {symbol(name)}(void) {{ return {value}; }}"
    with tempfile.NamedTemporaryFile("w") as script:
        print(f"{version} {{ global: *; }};", file=script, flush=True)
        return gcc(code, flags=[f"-Wl,-soname,{name}", f"-Wl,--version-script,{script.name}"])


def linked_to(libraries, rpath=(), code="", flags=()):
    """A Linux library whose `f_main` adds up the functions of these libraries, given by name."""
    calls = [f"{symbol(name)}()" for name in libraries]
    code += "".join(f"int {symbol(name)}(void);" for name in libraries)
    code += f"int f_main(void) {{ return {' + '.join(['0', *calls])}; }}"
    with tempfile.TemporaryDirectory() as scratch:
        for name, data in libraries.items():
            Path(scratch, name).write_bytes(data)
        flags = [*flags, *(f"-Wl,-rpath,{each}" for each in rpath)]
        return gcc(code, flags=[*(Path(scratch, name) for name in libraries), *flags])


def needing_version(version, name="libm.so.6", **options):
    """A Linux library that takes a function of this symbol version from a system library."""
    return linked_to({name: versioned(name, version)}, **options)


def fat(*slices, wide=False):
    head = struct.pack(">2I", 0xCAFEBABF if wide else 0xCAFEBABE, len(slices))
    body = b""
    for data in slices:
        body += bytes(-len(body) % 0x4000)
        cpu, subtype = struct.unpack_from("<2I", data, 4)
        layout = ">2I2QI4x" if wide else ">5I"
        head += struct.pack(layout, cpu, subtype, 0x4000 + len(body), len(data), 14)
        body += data
    return head.ljust(0x4000, b"\0") + body

"""What goes wrong when a running Python opens ELF files that a program could have started with."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wheelfix import paths
from wheelfix.binary.elf.model import ElfBinary, Stack
from wheelfix.binary.model import Edit
from wheelfix.codes import Code
from wheelfix.platforms.base import Flaw

Files = Sequence[tuple[str, ElfBinary]]  # of one load, the entry point first

# What glibc 2.36 has to spare in a Python that has loaded nothing else.
_STATIC_TLS_SURPLUS = 1712
# The libraries that modules of the standard library need, with the module.
_LOADED_BY_STANDARD_MODULE = {
    "bz2": "bz2", "crypto": "hashlib", "expat": "pyexpat", "ffi": "ctypes", "lzma": "lzma",
    "ncursesw": "curses", "readline": "readline", "sqlite3": "sqlite3", "ssl": "ssl",
    "tinfo": "readline", "uuid": "uuid", "z": "zlib",
}  # fmt: skip
_VERSIONED_NAME = re.compile(r"lib(\w+)\.so(\.\d+)+")


def under_glibc(files: Files) -> Iterator[Flaw]:
    """Every such flaw of one load."""
    for file, binary in files:
        if binary.refuses_dlopen:
            message = "It was linked with -z nodlopen, so Python cannot load it."
            advice = "Link it without that flag."
            yield Flaw(binary, Code.NOT_LOADABLE.finding("error", file, message, advice))
        if binary.stack is not Stack.PLAIN:
            yield _executable_stack(file, binary)
    yield from _static_tls(files, _STATIC_TLS_SURPLUS)
    yield from _shadowed(files)


def under_musl(files: Files) -> Iterator[Flaw]:
    """Every such flaw of one load."""
    yield from _static_tls(files, surplus=0)
    yield from _shadowed(files)


def _executable_stack(file: str, binary: ElfBinary) -> Flaw:
    message = "It asks for an executable stack, so glibc 2.41 and later refuse to load it."
    finding = Code.EXECUTABLE_STACK.finding("error", file, message)
    if binary.stack is Stack.NEEDLESSLY_EXECUTABLE:
        finding = replace(finding, fix=("make its stack not executable",))
        return Flaw(binary, finding, Edit(protect_stack=True))
    advice = (
        "It was left alone: its code may run nested functions on the stack. If you know that it "
        f"does not, run patchelf --clear-execstack {shlex.quote('./' + paths.basename(file))}."
    )
    return Flaw(binary, replace(finding, advice=advice))


def _static_tls(files: Files, surplus: int) -> Iterator[Flaw]:
    """A library that no module loads may be meant for LD_PRELOAD, where any size fits."""
    _, entry_point = files[0]
    total = sum(binary.static_tls_size for _, binary in files)
    if total <= surplus or not entry_point.is_module:
        return
    file, binary = max(files, key=lambda each: each[1].static_tls_size)
    message = f"It wants {binary.static_tls_size:,} bytes of static thread-local storage"
    advice = "Compile it without -ftls-model=initial-exec."
    if not surplus:
        message += ", and musl has none for what Python loads."
    else:
        if binary.static_tls_size <= surplus:
            message += f", and the libraries loaded with it {total - binary.static_tls_size:,} more"
        message += f". glibc has about {surplus:,} for all that Python loads."
        advice += (
            " Until then, users can set "
            f"GLIBC_TUNABLES=glibc.rtld.optional_static_tls={2 ** total.bit_length()}."
        )
    yield Flaw(binary, Code.STATIC_TLS.finding("error", file, message, advice))


def _shadowed(files: Files) -> Iterator[Flaw]:
    for file, binary in files[1:]:
        name = paths.basename(file)
        match = _VERSIONED_NAME.fullmatch(name)
        if match and (module := _LOADED_BY_STANDARD_MODULE.get(match[1])):
            message = (
                f"It keeps the name of a library that `import {module}` loads from the system. "
                "Whichever is loaded first then serves both."
            )
            advice = "Give it a name of its own, as auditwheel does."
            finding = Code.SHADOWED_LIBRARY.finding(
                "warning", file, message, advice, subjects=[name]
            )
            yield Flaw(binary, finding)

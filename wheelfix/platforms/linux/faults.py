"""What stops an ELF file from loading on Linux, apart from its dependencies."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wheelfix import paths
from wheelfix.binary.elf.model import ElfBinary, Stack
from wheelfix.binary.model import Edit
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.platforms.linux.libraries import GlibcVersion

_ARCHS_WITH_LARGE_PAGES = ("aarch64", "ppc64le", "ppc64")
_LARGE_PAGE = 64 << 10
_FIRST_TO_REFUSE_EXECUTABLE_STACKS = (2, 41)

Files = Sequence[tuple[str, ElfBinary]]  # of one load, the root first

# What glibc 2.36 has to spare in a Python that has loaded nothing else.
_STATIC_TLS_SURPLUS = 1712
# The libraries that modules of the standard library need, with the module.
_LOADED_BY_STANDARD_MODULE = {
    "bz2": "bz2", "crypto": "hashlib", "expat": "pyexpat", "ffi": "ctypes", "lzma": "lzma",
    "ncursesw": "curses", "readline": "readline", "sqlite3": "sqlite3", "ssl": "ssl",
    "tinfo": "readline", "uuid": "uuid", "z": "zlib",
}  # fmt: skip
_VERSIONED_NAME = re.compile(r"lib(\w+)\.so(\.\d+)+")


def small_pages(file: str, binary: ElfBinary) -> Iterator[Fault]:
    """Yield a fault if some kernels for its architecture have pages too large to map it."""
    if binary.arch in _ARCHS_WITH_LARGE_PAGES and binary.largest_page < _LARGE_PAGE:
        message = (
            f"Its segments are laid out for pages of {binary.largest_page >> 10} KiB, so it does "
            f"not load on the {binary.arch} kernels that have larger ones."
        )
        advice = "Link it with -Wl,-z,max-page-size=65536, and edit it only with patchelf 0.19+."
        yield Fault(Code.PAGE_SIZE, Effect.MAY_FAIL, file, message, advice, arch=binary.arch)


def opened_with_glibc(files: Files) -> Iterator[Fault]:
    """Yield what glibc refuses in a running Python, though a program could start with it."""
    for file, binary in files:
        if binary.refuses_dlopen:
            message = "It was linked with -z nodlopen, so Python cannot load it."
            advice = "Link it without that flag."
            yield Fault(Code.NOT_LOADABLE, Effect.FAILS, file, message, advice, arch=binary.arch)
        if binary.stack is not Stack.PLAIN:
            yield _executable_stack(file, binary)
    yield from _static_tls(files, _STATIC_TLS_SURPLUS)
    yield from _shadowed(files)


def opened_with_musl(files: Files) -> Iterator[Fault]:
    """Yield what musl refuses in a running Python, though a program could start with it."""
    yield from _static_tls(files, surplus=0)
    yield from _shadowed(files)


def _executable_stack(file: str, binary: ElfBinary) -> Fault:
    code = Code.EXECUTABLE_STACK
    message = "It asks for an executable stack, so glibc 2.41 and later refuse to load it."
    if binary.stack is Stack.NEEDLESSLY_EXECUTABLE:
        assumption = "It runs no code on its stack. wheelfix saw no such code, but cannot be sure."
        advice = (
            "The repair assumes that it runs no code on its stack, and it crashes if it does. Test "
            f"that with --test-command, or refuse the repair with --ignore {code}."
        )
        fix = ("make its stack not executable",)
        fault = Fault(code, Effect.FAILS, file, message, advice, fix=fix, assumption=assumption)
        return fault.fixed_by(binary, Edit(protect_stack=True))
    advice = (
        "It was left alone: it may run code on its stack, as nested functions and libffi's "
        "closures can. If you know that it does not, run "
        f"patchelf --clear-execstack {shlex.quote('./' + paths.basename(file))}."
    )
    return Fault(code, Effect.FAILS, file, message, advice, arch=binary.arch)


def allowed_by_old_glibc(fault: Fault, glibc: GlibcVersion | None, whose: str) -> Fault:
    """Return a fault as it is with one release of glibc, which may allow an executable stack."""
    is_lenient = glibc is not None and glibc < _FIRST_TO_REFUSE_EXECUTABLE_STACKS
    if fault.code is not Code.EXECUTABLE_STACK or not is_lenient:
        return fault
    message = f"{fault.message} {whose} glibc is older, and allows it."
    if fault.edit:
        fault = fault.left_alone("It was left alone, since it loads all the same.")
    return replace(fault, effect=Effect.MAY_FAIL, message=message)


def _static_tls(files: Files, surplus: int) -> Iterator[Fault]:
    _, root = files[0]
    total = sum(binary.static_tls_size for _, binary in files)
    # A library that no module loads may be meant for LD_PRELOAD, where any size fits.
    if total <= surplus or not root.is_module:
        return
    file, binary = max(files, key=lambda each: each[1].static_tls_size)
    message = f"It wants {binary.static_tls_size:,} bytes of static thread-local storage"
    advice = "Compile it without -ftls-model=initial-exec."
    if not surplus:
        message += ", and musl reserves none for libraries that Python loads."
    else:
        if binary.static_tls_size <= surplus:
            message += f", and the libraries loaded with it {total - binary.static_tls_size:,} more"
        message += f". glibc reserves about {surplus:,} for all the libraries that Python loads."
        advice += (
            " Until then, users can set "
            f"GLIBC_TUNABLES=glibc.rtld.optional_static_tls={2 ** total.bit_length()}."
        )
    yield Fault(Code.STATIC_TLS, Effect.FAILS, file, message, advice, arch=binary.arch)


def _shadowed(files: Files) -> Iterator[Fault]:
    for file, binary in files[1:]:
        name = paths.basename(file)
        match = _VERSIONED_NAME.fullmatch(name)
        if match and (module := _LOADED_BY_STANDARD_MODULE.get(match[1])):
            message = (
                f"It has the same name as a library that `import {module}` loads from the system. "
                "The whole process uses whichever is loaded first."
            )
            advice = "Give it a unique name, as auditwheel does."
            code = Code.SHADOWED_LIBRARY
            yield Fault(
                code, Effect.MAY_FAIL, file, message, advice, subjects=[name], arch=binary.arch
            )

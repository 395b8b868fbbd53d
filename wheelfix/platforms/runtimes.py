"""The symbols that Python and the language runtimes define. None of this comes from the host."""

import functools
import re
from collections.abc import Collection
from pathlib import Path

_PYTHON = re.compile(r"_?(Py|PY_|pypy_|HPy|Graal)")
_CXX = re.compile(r"_Z|_R[A-Z]")
_CXX_RUNTIME = re.compile(
    r"""
    _Z (GTt|GV|T[CcTVIS]|T[hv][n\d_]+)? [PKZ]* N?[KVRO]* (S[tabsiod]|\d+__(gnu_\w|cxxabiv1))
    | _Z (GTt)? (nw|na|dl|da)          # operators new and delete
    | _ZT[IS] [PK]* ([a-z]|D\w+)$      # the types of the language
    | __cxa_ | __gxx_ | __dynamic_cast | __once_proxy
    """,
    re.VERBOSE,
)
_COMPILER_RUNTIME = re.compile(
    r"_Unwind_|__(gcc|emutls|aeabi|gnu|atomic|cpu|sync)_|__clear_cache|__(de)?register_frame"
    r"|__[a-z]+[sdtxhbk][ifc]\d?$"  # arithmetic, such as __divti3
)


def is_pythons(name: str) -> bool:
    """Say whether the name is one of those that an interpreter exports."""
    return bool(_PYTHON.match(name))


def is_cxx(name: str) -> bool:
    """Say whether the name is mangled, and so cannot come from a library written in C."""
    return bool(_CXX.match(name))


def is_in_cxx_runtime(name: str) -> bool:
    """Say whether the name lies in a part of the namespace that the C++ standard library owns."""
    return bool(_CXX_RUNTIME.match(name))


def is_in_compiler_runtime(name: str) -> bool:
    """Say whether the name is one that libgcc or compiler-rt defines."""
    return bool(_COMPILER_RUNTIME.match(name))


def is_in_any_runtime(name: str) -> bool:
    """Say whether the name belongs to the C++ standard library, or to the compiler's own."""
    return is_in_cxx_runtime(name) or is_in_compiler_runtime(name)


def c_libraries_with(name: str) -> Collection[str]:
    """Return those of `glibc` and `musl` that have the name."""
    return _providers("c_library.txt").get(name, ())


def glibc_release_of(name: str) -> tuple[int, int] | None:
    """Return the release of glibc that added a name, unless every manylinux has it or none."""
    for release in _providers("glibc_releases.txt").get(name, ()):
        major, minor = release.split(".")
        return int(major), int(minor)
    return None


def cpythons_with(name: str) -> Collection[str]:
    """Return the builds of CPython that export a name, if others are known not to."""
    return _providers("python_names.txt").get(name, ())


@functools.cache
def known_cpythons() -> frozenset[str]:
    """Return the builds of CPython whose exports are known, such as `3.11` and `3.13t`."""
    return frozenset().union(*_providers("python_names.txt").values())


@functools.cache
def _providers(filename: str) -> dict[str, tuple[str, ...]]:
    """Read a list in which each name stands under a heading with the providers that have it."""
    _, *sections = Path(__file__).with_name(filename).read_text("ascii").split("[")
    providers = {}
    for section in sections:
        heading, _, names = section.partition("]")
        providers.update(dict.fromkeys(names.split(), tuple(heading.split())))
    return providers

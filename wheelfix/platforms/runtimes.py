"""The symbols that Python and the language runtimes define. None of this comes from the host."""

import functools
import re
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
    """Whether the name is one of those that an interpreter exports."""
    return bool(_PYTHON.match(name))


def is_cxx(name: str) -> bool:
    """Whether the name is mangled, and so cannot come from a library written in C."""
    return bool(_CXX.match(name))


def is_in_cxx_runtime(name: str) -> bool:
    """Whether the name lies in a part of the namespace that the C++ standard library owns."""
    return bool(_CXX_RUNTIME.match(name))


def is_in_compiler_runtime(name: str) -> bool:
    """Whether the name is one that libgcc or compiler-rt defines."""
    return bool(_COMPILER_RUNTIME.match(name))


def is_in_c_library(name: str) -> bool:
    """Whether glibc or musl has the name, in any version and on any architecture."""
    return name in _c_library()


@functools.cache
def _c_library() -> frozenset[str]:
    _, _, names = Path(__file__).with_name("c_library.txt").read_text("ascii").partition("\n")
    return frozenset(names.split())

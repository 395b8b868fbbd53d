"""The names that C++ and Rust compilers give their symbols."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress

_START_OF_NAME = re.compile(r"_+Z(N[KVRO]*)?")
_LENGTH = re.compile(r"\d+")
# How the demangler spells what the two string ABIs of libstdc++ mangle differently.
_ABI_MARKS = re.compile(r"__cxx11::|\[abi:cxx11\]| ")
_STRING = "std::basic_string<char,std::char_traits<char>,std::allocator<char>>"


def demangled(name: str) -> str:
    """The name as its source spells it, or as it is if it is not mangled."""
    if not name.startswith(("_Z", "_R")):
        return name  # the demangler would take `f` for the type float
    try:
        return _demangler()(name) or name
    except ValueError:
        return name


@functools.cache
def _demangler() -> Callable[[str], str | None]:
    """Return pycxxfilt's demangler, or else libstdc++'s, or else one that knows no name."""
    with suppress(ImportError):
        import pycxxfilt

        demangler: Callable[[str], str | None] = pycxxfilt.demangle  # untyped where it is absent
        return demangler
    try:
        import ctypes

        runtime = ctypes.CDLL("libstdc++.so.6")
        cxa_demangle, free = runtime["__cxa_demangle"], runtime["free"]
    except (ImportError, OSError, AttributeError):
        return lambda name: None
    cxa_demangle.restype = ctypes.c_void_p
    free.argtypes = [ctypes.c_void_p]

    def demangle(name: str) -> str | None:
        address = cxa_demangle(name.encode(), None, None, None)
        if not address:
            return None
        text = ctypes.string_at(address)
        free(address)
        return text.decode()

    return demangle


def without_parameters(name: str) -> str:
    """Cut the parameters off a mangled C++ name, or return an empty string for any other name.

    `_ZN2at3addEii`, which is `at::add(int, int)`, becomes `_ZN2at3add`.
    """
    start = _START_OF_NAME.match(name)
    if start is None:
        return ""
    end = start.end()
    while length := _LENGTH.match(name, end):
        end = length.end() + int(length[0][:9])
        if not start[1]:
            break  # it is in no namespace, so a parameter's type comes next
    return name[:end]


def has_cxx11_abi(name: str) -> bool:
    """Whether the name mentions the string or list type of libstdc++'s newer ABI."""
    return "7__cxx11" in name or "B5cxx11" in name


def differ_in_abi(one: str, other: str) -> bool:
    """Whether two mangled names are one function, compiled for the two string ABIs."""
    if has_cxx11_abi(one) == has_cxx11_abi(other):
        return False
    return _for_either_abi(one) == _for_either_abi(other)


def _for_either_abi(name: str) -> str:
    return _ABI_MARKS.sub("", demangled(name)).replace(_STRING, "std::string")

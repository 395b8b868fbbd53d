"""Where a user's Windows machine gets a DLL from, going by its name."""

import functools
import importlib
import re
from enum import Enum, auto

from wheelfix.errors import UsageError


class Supplier(Enum):
    """What puts a DLL on a user's machine."""

    LOADER = auto()  # an API set or a KnownDLL, which wins over any file of that name
    SYSTEM = auto()  # Windows 10 or later, in System32
    PYTHON = auto()  # the interpreter, in its own folder
    REDISTRIBUTABLE = auto()  # a Visual C++ redistributable, which a new machine lacks
    GPU_DRIVER = auto()  # it must match the hardware, so no wheel may ship it


_API_SET = re.compile(r"(api|ext)-[\w-]+-l\d+-\d+-\d+\.dll")
# Those that Windows 10 and 11 both list, and the ones that these need.
_KNOWN_DLLS = re.compile(
    r"(advapi32|bcryptprimitives|clbcatq|combase|comdlg32|coml2|difxapi|gdi32|gdi32full|gdiplus"
    r"|imagehlp|imm32|kernel32|kernelbase|msctf|msvcp_win|msvcrt|normaliz|nsi|ntdll|ole32|oleaut32"
    r"|psapi|rpcrt4|sechost|setupapi|shcore|shell32|shlwapi|ucrtbase|user32|win32u|wldap32|ws2_32)"
    r"\.dll"
)
# What Windows has gained since the editions that delvewheel lists.
_NEWER_SYSTEM_DLLS = re.compile(r"(avicap32|dxcore|glu32|icu|mscoree|opengl32)\.dll")
# CPython's, PyPy's and GraalPy's. `pythoncom311.dll` is not one.
_INTERPRETERS = re.compile(r"(python\d+t?(_d)?|libpypy[\d.]*-c|python-native|vcruntime140)\.dll")
# A final `d` marks a debug build, which like libomp140 comes only with Visual Studio.
_REDISTRIBUTABLES = re.compile(
    r"((concrt|msvcp|vcamp|vccorlib|vcomp)(90|1[0124]0)|(atl|msvcr)(90|1[012]0)"
    r"|mfcm?(90|1[0124]0)u?|msvcp140_(1|2|atomic_wait|codecvt_ids)|vcruntime140_threads)\.dll"
)
_GPU_DRIVERS = re.compile(
    r"(nvcuda|nvcuvid|nvml|nvapi(64)?|nvencodeapi(64)?|nvofapi(64)?|nvoptix"
    r"|amdhip64(_\d+)?|amfrt(32|64)|atiadlx[xy]|ze_loader|opencl|vulkan-1)\.dll"
)


def supplier_of(name: str, arch: str) -> Supplier | None:
    """What supplies a DLL, or None if a package must: a debug runtime, say, or one of MinGW's."""
    name = name.lower()
    if "." not in name:
        name += ".dll"  # as the loader does
    if _API_SET.fullmatch(name) or _KNOWN_DLLS.fullmatch(name):
        return Supplier.LOADER
    if _INTERPRETERS.fullmatch(name) or (name == "vcruntime140_1.dll" and arch != "x86"):
        return Supplier.PYTHON
    if _REDISTRIBUTABLES.fullmatch(name):
        return Supplier.REDISTRIBUTABLE
    if _GPU_DRIVERS.fullmatch(name):
        return Supplier.GPU_DRIVER
    if _NEWER_SYSTEM_DLLS.fullmatch(name) or name in _system_dlls(arch):
        return Supplier.SYSTEM
    return None


@functools.cache
def _system_dlls(arch: str) -> frozenset[str]:
    """The DLLs of Windows, from a module of delvewheel's that holds only lists."""
    try:
        lists = importlib.import_module("delvewheel._dll_list")
    except ImportError:
        tip = "Reinstall wheelfix with its dependencies."
        raise UsageError("delvewheel is not installed", tip) from None
    since_windows_7 = {"x86": lists.ignore_names_x86, "amd64": lists.ignore_names_x64}
    # The list for arm64 starts at Windows 10, and so has what the other two lack.
    return frozenset(lists.ignore_names_arm64).union(since_windows_7.get(arch, ()))

"""From a PE file to the shared model."""

from struct import Struct

from wheelfix.binary.model import Kind, Need
from wheelfix.binary.pe import imports
from wheelfix.binary.pe.exports import ExportTable
from wheelfix.binary.pe.file import Directory, PeFile
from wheelfix.binary.pe.model import PeBinary

_ARCHS = {0x14C: "x86", 0x8664: "amd64", 0xAA64: "arm64", 0x1C4: "arm", 0x200: "ia64"}
_PROGRAM_SUBSYSTEMS = (2, 3)  # with windows, and with a console
_FIRMWARE_SUBSYSTEMS = range(10, 14)

_DOTNET_FLAGS = Struct("<16xI")
_IL_ONLY, _IL_LIBRARY = 0x1, 0x4

# The load configuration starts with its size. Each of these picks one later field.
_CONFIG_SIZE = Struct("<I")
_DEPENDENT_LOAD_FLAGS_32 = Struct("<54xH")
_DEPENDENT_LOAD_FLAGS_64 = Struct("<78xH")
_HYBRID_METADATA = Struct("<200xQ")


def is_native_code(pe: PeFile) -> bool:
    """Whether the loader links the file: not so a .NET assembly, a driver or mere resources."""
    if pe.subsystem in _FIRMWARE_SUBSYSTEMS:
        return False
    if not pe.is_dll and pe.subsystem not in _PROGRAM_SUBSYSTEMS:
        return False
    dotnet = pe.directory(Directory.DOTNET)
    if dotnet is not None:
        (flags,) = pe.unpack(_DOTNET_FLAGS, dotnet.start)
        if flags & (_IL_ONLY | _IL_LIBRARY):
            return False
    tables = (pe.directory(Directory.IMPORTS), pe.directory(Directory.EXPORTS))
    return bool(pe.entry_point) or tables != (None, None)


def arch(pe: PeFile) -> str:
    """The architecture, spelt as in platform tags.

    ARM64EC claims to be amd64, but runs only on an Arm processor. ARM64X, which adds ARM64EC code
    to an arm64 file, is read as an arm64 process sees it.
    """
    name = _ARCHS.get(pe.machine, f"machine {pe.machine:#x}")
    if name == "amd64" and _load_config_field(pe, _HYBRID_METADATA):
        return "arm64ec"
    return name


def describe(pe: PeFile, filename: str) -> PeBinary:
    """What the loader reads in the file."""
    flags_field = _DEPENDENT_LOAD_FLAGS_64 if pe.is_64_bit else _DEPENDENT_LOAD_FLAGS_32
    return PeBinary(
        arch=arch(pe),
        dependent_load_flags=_load_config_field(pe, flags_field),
        kind=Kind.LIBRARY if pe.is_dll else Kind.EXECUTABLE,
        soname=filename,
        rpaths=(),
        is_module=pe.is_dll and _is_module(pe, filename),
        needs=tuple(map(Need, imports.libraries(pe))),
        delayed_needs=tuple(map(Need, imports.delayed_libraries(pe))),
    )


def _load_config_field(pe: PeFile, field: Struct) -> int:
    """A field of the load configuration, or zero if the file is from before it was added."""
    config = pe.directory(Directory.LOAD_CONFIG)
    if config is None or pe.unpack(_CONFIG_SIZE, config.start)[0] < field.size:
        return 0
    value: int = pe.unpack(field, config.start)[0]
    return value


def _is_module(pe: PeFile, filename: str) -> bool:
    """Whether it is a .pyd file with the function that Python calls to import that name."""
    if not filename.lower().endswith(".pyd"):
        return False
    exports = ExportTable(pe).addresses()
    name = filename.partition(".")[0]
    if name == "__init__":  # the function is named after the folder
        return any(export.startswith(("PyInit", "PyModExport")) for export in exports)
    if name.isascii():
        endings = [f"_{name}", f"_{name.removesuffix('_d')}"]  # a debug build adds _d to the file
    else:
        endings = ["U_" + name.encode("punycode").decode().replace("-", "_")]
    return any(f"PyInit{each}" in exports or f"PyModExport{each}" in exports for each in endings)

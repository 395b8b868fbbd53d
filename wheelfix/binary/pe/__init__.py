"""The PE format, and how a file of it is read into the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from struct import Struct
from typing import ClassVar

from wheelfix.binary.model import Binary, Dependency, Edit, Fingerprint, Format, Kind, Machine
from wheelfix.binary.pe.file import MAGIC, Directory, PeFile, header_offset
from wheelfix.binary.pe.symbols import ExportTable, PeSymbols, delayed_libraries, imported_libraries
from wheelfix.binary.reading import checksum, decode
from wheelfix.blob import Blob
from wheelfix.errors import MalformedBinaryError, RepairError

_NEVER_EDITED = "wheelfix does not edit Windows binaries"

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

_EXPORTED_NAME = Struct("<12xI")
# A resource directory counts its named and its numbered entries. Each has an ID and an offset.
_RESOURCE_DIRECTORY = Struct("<12xHH")
_RESOURCE_ENTRY = Struct("<II")
_RESOURCE_DATA = Struct("<II")  # an address and a size
_IS_DIRECTORY = 1 << 31
_RT_VERSION = 16
_WINDOWS_PRODUCT = "Windows\N{REGISTERED SIGN} Operating System".encode("utf-16-le")


@dataclass(frozen=True, slots=True, kw_only=True)
class PeBinary(Binary):
    """A DLL, an extension module or a program.

    It has no rpaths, and its soname is the name of its file: Windows knows a DLL only by that.
    """

    format: ClassVar[str] = "PE"

    dependent_load_flags: int = 0  # unless zero, the LOAD_LIBRARY_SEARCH_ flags to search with
    name_in_windows: str = ""  # what it was called, if it is a renamed file of Windows itself

    @property
    def travels_as_data(self) -> bool:
        return self.kind is Kind.EXECUTABLE  # such as the launchers in pip and setuptools

    def edited(self, edit: Edit) -> "PeBinary":
        return self

    def why_not_editable(self, *, may_replace_signature: bool) -> str:
        return f"It was left alone: {_NEVER_EDITED}."


class Pe(Format):
    """The format of Windows. A file holds one architecture, and is never edited."""

    magics = (MAGIC,)

    def read(self, content: Blob, filename: str) -> tuple[Binary, ...]:
        pe = _loadable(content)
        if pe is None:
            return ()
        return (_describe(pe, filename),)

    def linkable_as(self, content: Blob) -> frozenset[Machine]:
        pe = _loadable(content)
        if pe is None:
            return frozenset()
        return frozenset([Machine(PeBinary.format, _arch(pe))])

    def symbols(self, content: Blob, arch: str) -> PeSymbols:
        return PeSymbols(PeFile(content))

    def edit(self, copy: Path, filename: str, edits: Mapping[Binary, Edit]) -> Blob:
        raise RepairError(f"{filename} was left alone: {_NEVER_EDITED}")

    def fingerprint(self, content: Blob) -> Fingerprint:
        return {"the whole file": checksum(content)}


def _loadable(content: Blob) -> PeFile | None:
    # Two letters are a weak magic: text and MS-DOS programs start with them too.
    if header_offset(content) is None:
        return None
    pe = PeFile(content)
    return pe if _is_native_code(pe) else None


def _is_native_code(pe: PeFile) -> bool:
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


def _arch(pe: PeFile) -> str:
    """The architecture, spelt as in platform tags.

    ARM64EC claims to be amd64, but runs only on an Arm processor. ARM64X, which adds ARM64EC code
    to an arm64 file, is read as an arm64 process sees it.
    """
    name = _ARCHS.get(pe.machine, f"machine {pe.machine:#x}")
    if name == "amd64" and _load_config_field(pe, _HYBRID_METADATA):
        return "arm64ec"
    return name


def _describe(pe: PeFile, filename: str) -> PeBinary:
    """What the loader reads in the file."""
    flags_field = _DEPENDENT_LOAD_FLAGS_64 if pe.is_64_bit else _DEPENDENT_LOAD_FLAGS_32
    return PeBinary(
        arch=_arch(pe),
        dependent_load_flags=_load_config_field(pe, flags_field),
        name_in_windows=_name_in_windows(pe, filename),
        kind=Kind.LIBRARY if pe.is_dll else Kind.EXECUTABLE,
        soname=filename,
        rpaths=(),
        is_module=pe.is_dll and _is_module(pe, filename),
        dependencies=tuple(map(Dependency, imported_libraries(pe))),
        delay_loaded=tuple(map(Dependency, delayed_libraries(pe))),
        toolset=pe.linker_version,
    )


def _load_config_field(pe: PeFile, field: Struct) -> int:
    """A field of the load configuration, or zero if the file is from before it was added."""
    config = pe.directory(Directory.LOAD_CONFIG)
    if config is None or pe.unpack(_CONFIG_SIZE, config.start)[0] < field.size:
        return 0
    value: int = pe.unpack(field, config.start)[0]
    return value


def _name_in_windows(pe: PeFile, filename: str) -> str:
    """Return the name that a renamed DLL was linked under, if its product is Windows."""
    exports = pe.directory(Directory.EXPORTS)
    if exports is None:
        return ""
    try:
        (address,) = pe.unpack(_EXPORTED_NAME, exports.start)
        name = decode(pe.string(address)).lower()
        if name != filename.lower() and _WINDOWS_PRODUCT in _version_resource(pe):
            return name
    except MalformedBinaryError:
        pass  # the loader reads neither, so the file may be sound
    return ""


def _version_resource(pe: PeFile) -> bytes:
    """Return the resource that names a file's product and version, or nothing if it has none."""
    resources = pe.directory(Directory.RESOURCES)
    if resources is None:
        return b""
    address = resources.start
    # The tree's levels are the type, the name and the language. Any name and language will do.
    for wanted in (_RT_VERSION, None, None):
        count = sum(pe.unpack(_RESOURCE_DIRECTORY, address))
        entries = pe.read(address + _RESOURCE_DIRECTORY.size, count * _RESOURCE_ENTRY.size)
        for identifier, offset in _RESOURCE_ENTRY.iter_unpack(entries):
            if wanted in (identifier, None):
                address = resources.start + (offset & ~_IS_DIRECTORY)
                break
        else:
            return b""
    return pe.read(*pe.unpack(_RESOURCE_DATA, address))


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

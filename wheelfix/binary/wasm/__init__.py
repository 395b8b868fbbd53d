"""WebAssembly shared libraries, whose first section, dylink.0, lists dependencies and rpaths."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency, Edit, Fingerprint, Format, Kind, Machine
from wheelfix.binary.reading import checksum, is_extension_module
from wheelfix.binary.wasm import file as fmt
from wheelfix.binary.wasm.symbols import WasmSymbols
from wheelfix.blob import Blob, FileBlob, Joined, Window
from wheelfix.errors import MalformedBinaryError

ARCH = "wasm32"

_LARGEST_DYLINK = 16 << 20  # it also lists weak imports, of which C++ has many
_MOST_NAMES = 1000  # dependencies, or rpaths


@dataclass(frozen=True, slots=True, kw_only=True)
class WasmBinary(Binary):
    """What Emscripten calls a side module."""

    format: ClassVar[str] = "WebAssembly"

    is_named_like_library: bool

    @property
    def travels_as_data(self) -> bool:
        return not self.is_named_like_library  # as a .wasm file for a web page

    def edited(self, edit: Edit) -> "WasmBinary":
        new_names = dict(edit.rename)
        names = [new_names.get(name, name) for name, _ in self.dependencies]
        names = [name for name in [*names, *edit.link] if name not in edit.drop]
        rpaths = edit.new_rpaths(self.rpaths)
        return replace(self, dependencies=tuple(map(Dependency, names)), rpaths=rpaths)

    def why_not_editable(self, *, may_replace_signature: bool) -> str:
        return ""


class Wasm(Format):
    """The format of Pyodide. No offset in a module counts from the start of its file."""

    magics = (fmt.MAGIC,)

    def read(self, content: Blob, filename: str) -> tuple[Binary, ...]:
        is_named_like_library = paths.looks_like_library(filename)
        if not is_named_like_library and fmt.dylink_of(content) is None:
            return ()  # a program for some other host
        dylink = _require_dylink(content)
        is_module = False
        for section in fmt.sections(content):
            if section.id == fmt.EXPORT:
                # In place of the zero that ends a name elsewhere, an export has its kind: 0.
                exports = Window(content, section.body, section.end)
                is_module |= is_extension_module(filename, exports)
        binary = WasmBinary(
            arch=ARCH,
            kind=Kind.LIBRARY,
            soname="",
            dependencies=tuple(map(Dependency, _names(content, dylink, fmt.NEEDED))),
            rpaths=tuple(_rpaths(content, dylink)),
            is_module=is_module,
            is_named_like_library=is_named_like_library,
        )
        return (binary,)

    def linkable_as(self, content: Blob) -> frozenset[Machine]:
        if fmt.dylink_of(content) is None:
            return frozenset()
        return frozenset([Machine(WasmBinary.format, ARCH)])

    def symbols(self, content: Blob, arch: str) -> WasmSymbols:
        return WasmSymbols(content, _require_dylink(content))

    def edit(self, copy: Path, filename: str, edits: Mapping[Binary, Edit]) -> Blob:
        ((old, edit),) = edits.items()
        new = old.edited(edit)
        content = FileBlob(copy)
        dylink = _require_dylink(content)
        subsections = {}
        for each in fmt.subsections(content, dylink):
            subsections[each.id] = content.read(each.start, each.end - each.start)
        if new.dependencies != old.dependencies:
            names = [dependency.name for dependency in new.dependencies]
            subsections[fmt.NEEDED] = fmt.encode_names(fmt.NEEDED, names)
        subsections[fmt.RUNTIME_PATH] = fmt.encode_names(fmt.RUNTIME_PATH, new.rpaths)
        rest = Window(content, dylink.end, content.size)
        return Joined(fmt.HEADER, fmt.encode_dylink(subsections.values()), rest)

    def fingerprint(self, content: Blob) -> Fingerprint:
        dylink = fmt.dylink_of(content)
        if dylink is None:
            return {"the content": checksum(content)}
        parts = {"the code and data": checksum(Window(content, dylink.end, content.size))}
        for each in fmt.subsections(content, dylink):
            if each.id not in (fmt.NEEDED, fmt.RUNTIME_PATH):
                part = Window(content, each.start, each.end)
                parts[f"part {each.id} of dylink.0"] = checksum(part)
        return parts


def _require_dylink(content: Blob) -> fmt.Section:
    dylink = fmt.dylink_of(content)
    if dylink is None:
        raise MalformedBinaryError("its first section is not dylink.0, so it is no side module")
    if dylink.end - dylink.body > _LARGEST_DYLINK:
        raise MalformedBinaryError(f"its dylink.0 section has over {_LARGEST_DYLINK >> 20} MiB")
    kinds = [each.id for each in fmt.subsections(content, dylink)]
    if len(set(kinds)) < len(kinds):
        raise MalformedBinaryError("its dylink.0 section repeats one of its parts")
    return dylink


def _names(content: Blob, dylink: fmt.Section, kind: int) -> list[str]:
    reader = fmt.Reader(fmt.list_in(content, fmt.subsections(content, dylink), kind))
    return [reader.name() for _ in reader.items(_MOST_NAMES)]


def _rpaths(content: Blob, dylink: fmt.Section) -> Iterator[str]:
    """Yield each folder of each entry. An entry may be a list, as CMake writes for `a;b`.

    The loader replaces $ORIGIN only at the start of an entry. Elsewhere it keeps a colon before it
    here, and so means the same if it is written back as an entry of its own.
    """
    for entry in _names(content, dylink, fmt.RUNTIME_PATH):
        for index, rpath in enumerate(re.split(r"[:\n]", entry)):
            if index and rpath.startswith("$ORIGIN"):
                yield f":{rpath}"
            elif rpath:
                yield rpath

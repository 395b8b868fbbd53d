"""The imports and exports of a WebAssembly shared library."""

from collections.abc import Collection, Sequence
from functools import cached_property

from wheelfix.binary.model import Import, SymbolTable
from wheelfix.binary.wasm import file as fmt
from wheelfix.blob import Blob

_TABLE, _MEMORY, _GLOBAL, _TAG = 1, 2, 3, 4
_REFERENCE_TYPES = (0x63, 0x64)  # a heap type follows
_HAS_MAXIMUM = 1
_BINDING_MASK, _WEAK = 3, 1


class WasmSymbols(SymbolTable):
    """A library needs only addresses in order to load. A function is bound at its first call."""

    def __init__(self, content: Blob, dylink: fmt.Section) -> None:
        sections = list(fmt.sections(content))
        subsections = fmt.subsections(content, dylink)
        self._imports = fmt.list_in(content, sections, fmt.IMPORT)
        self._exports = fmt.list_in(content, sections, fmt.EXPORT)
        self._import_info = fmt.list_in(content, subsections, fmt.IMPORT_INFO)

    @cached_property
    def imports(self) -> Sequence[Import]:
        weak = self._weak_names()
        reader = fmt.Reader(self._imports)
        imports = []
        for _ in reader.items():
            module, name = reader.name(), reader.name()
            _skip_description(reader)
            if module in ("GOT.mem", "GOT.func") and name not in weak:
                imports.append(Import(name))
        return imports

    @cached_property
    def exports(self) -> Collection[str]:
        reader = fmt.Reader(self._exports)
        names = set()
        for _ in reader.items():
            names.add(reader.name())
            reader.take(1)  # its kind
            reader.number()  # its index
        return names

    def _weak_names(self) -> set[str]:
        reader = fmt.Reader(self._import_info)
        names = set()
        for _ in reader.items():
            _module, name, flags = reader.name(), reader.name(), reader.number()
            if flags & _BINDING_MASK == _WEAK:
                names.add(name)
        return names


def _skip_description(reader: fmt.Reader) -> None:
    """Read past the kind of an import, and its type."""
    (kind,) = reader.take(1)
    if kind in (_TABLE, _GLOBAL) and reader.number() in _REFERENCE_TYPES:
        reader.number()
    if kind == _TAG:
        reader.number()  # its attribute
    last = reader.number()  # the index of a type, a mutability, or the flags of two limits
    if kind in (_TABLE, _MEMORY):
        reader.number()
        if last & _HAS_MAXIMUM:
            reader.number()

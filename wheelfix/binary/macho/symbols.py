"""The symbols of a Mach-O slice, from the tables that dyld reads."""

import struct
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from wheelfix.binary.macho import binds
from wheelfix.binary.macho import file as fmt
from wheelfix.binary.macho.binds import Bind
from wheelfix.binary.macho.file import Command, Slice
from wheelfix.binary.macho.trie import ExportTrie
from wheelfix.binary.reading import copy_table, decode
from wheelfix.binary.symbols import Import, SymbolTable
from wheelfix.errors import MalformedBinaryError

_LC_DYLD_INFO = (0x22, 0x80000022)
_LC_DYLD_EXPORTS_TRIE, _LC_DYLD_CHAINED_FIXUPS = 0x80000033, 0x80000034
_MH_TWOLEVEL = 0x80
_FLAT_LOOKUP = -2

_NLIST = struct.Struct("<IBxH8x")  # name, type, description
_N_STAB, _N_PEXT, _N_TYPE, _N_EXT = 0xE0, 0x10, 0x0E, 0x01
_N_WEAK_REF = 0x40


class MachOSymbols(SymbolTable):
    """Names keep the underscore that the compiler puts before them."""

    def __init__(self, image: Slice) -> None:
        def copy(command: Command, at: int, row_size: int = 1) -> bytes:
            offset, count = command.fields("<2I", at)
            return copy_table(image.content, offset, count * row_size)

        self._is_two_level = bool(image.header[6] & _MH_TWOLEVEL)
        self._libraries = [c for c in image.commands if c.type in fmt.LIBRARY_COMMANDS]
        self._opcodes = self._lazy_opcodes = self._fixups = self._trie = b""
        has_dyld_tables = False
        for command in image.commands:
            if command.type in _LC_DYLD_INFO:
                self._opcodes = copy(command, 16)
                self._lazy_opcodes = copy(command, 32)
                self._trie = copy(command, 40)
            elif command.type == _LC_DYLD_CHAINED_FIXUPS:
                self._fixups = copy(command, 8)
            elif command.type == _LC_DYLD_EXPORTS_TRIE:
                self._trie = copy(command, 8)
            else:
                continue
            has_dyld_tables = True

        # Files from before macOS 10.6 have only the linker's table.
        self._rows = self._strings = b""
        if not has_dyld_tables:
            for command in image.find(fmt.LC_SYMTAB):
                self._rows, self._strings = copy(command, 8, _NLIST.size), copy(command, 16)

    @cached_property
    def imports(self) -> Sequence[Import]:
        imports = []
        for bind in dict.fromkeys(self._binds()):
            # The other special ordinals mean the file itself, the program, or a weak definition.
            if bind.is_weak or (bind.ordinal <= 0 and bind.ordinal != _FLAT_LOOKUP):
                continue
            if bind.ordinal == _FLAT_LOOKUP or not self._is_two_level:
                imports.append(Import(bind.name))
            elif bind.ordinal <= len(self._libraries):
                imports.append(Import(bind.name, self._libraries[bind.ordinal - 1].text))
            else:
                raise MalformedBinaryError("a symbol is bound to a library that it does not name")
        return imports

    @cached_property
    def exports(self) -> Collection[str]:
        if self._rows:
            return {name for name, is_defined, _ in self._linkers_symbols() if is_defined}
        return ExportTrie(self._trie)

    @property
    def reexported(self) -> Sequence[str]:
        return [command.text for command in self._libraries if command.is_reexport]

    def _binds(self) -> Iterator[Bind]:
        yield from binds.from_opcodes(self._opcodes, is_lazy=False)
        yield from binds.from_opcodes(self._lazy_opcodes, is_lazy=True)
        yield from binds.from_chained_fixups(self._fixups)
        for name, is_defined, description in self._linkers_symbols():
            if not is_defined:
                ordinal = binds.signed_ordinal(description >> 8, bits=8)
                if not self._is_two_level:
                    ordinal = _FLAT_LOOKUP
                yield Bind(name, ordinal, bool(description & _N_WEAK_REF))

    def _linkers_symbols(self) -> Iterator[tuple[str, bool, int]]:
        for start, kind, description in _NLIST.iter_unpack(self._rows):
            if kind & _N_EXT and not kind & (_N_STAB | _N_PEXT):
                name, _ = binds.string_at(self._strings, start)
                yield decode(name), bool(kind & _N_TYPE), description

"""The symbols of a PE file."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from wheelfix.binary.pe.exports import ExportTable
from wheelfix.binary.pe.file import PeFile
from wheelfix.binary.pe.imports import ImportTable
from wheelfix.binary.symbols import Import, SymbolTable


class PeSymbols(SymbolTable):
    """A PE file's symbols. Exports are listed both by name and by ordinal, spelt `#12`."""

    def __init__(self, pe: PeFile) -> None:
        self._export_table = ExportTable(pe)
        self._import_table = ImportTable(pe)

    @cached_property
    def imports(self) -> Sequence[Import]:
        return self._import_table.parse()

    @cached_property
    def exports(self) -> Collection[str]:
        return frozenset(self._export_table.addresses())

    @cached_property
    def forwarders(self) -> Mapping[str, Import]:
        return self._export_table.forwarders()

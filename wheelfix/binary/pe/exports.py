"""The export table: what a PE file offers, by name and by ordinal."""

import struct

from wheelfix.binary.pe.file import Directory, PeFile
from wheelfix.binary.pe.names import Names
from wheelfix.binary.symbols import Import
from wheelfix.errors import MalformedBinaryError

# The first ordinal, the numbers of exports and of names, and the addresses of three arrays.
_HEADER = struct.Struct("<16x6I")
_MAX_EXPORTS = 1 << 19  # only 65,536 can be told apart, but GNU ld used to write more


class ExportTable:
    """A copy of the export table."""

    def __init__(self, pe: PeFile) -> None:
        directory = pe.directory(Directory.EXPORTS)
        header = (0,) * 6 if directory is None else pe.unpack(_HEADER, directory.start)
        self._first_ordinal, count, name_count, addresses_at, names_at, indexes_at = header
        self._addresses = _array(pe, "I", addresses_at, count)
        self._name_addresses = _array(pe, "I", names_at, name_count)
        self._name_indexes = _array(pe, "H", indexes_at, name_count)
        self._names = Names(pe, self._name_addresses)
        # An address within the table itself is that of a text, which says where else to look.
        inside = directory or range(0)
        self._forwarders = Names(pe, [each for each in self._addresses if each in inside])

    def addresses(self) -> dict[str, int]:
        """The address of each export, under its ordinal (`#12`) and under its names."""
        exports = {}
        for ordinal, address in enumerate(self._addresses, self._first_ordinal):
            if address:
                exports[f"#{ordinal}"] = address
        names = self._names.by_address()
        for name_address, index in zip(self._name_addresses, self._name_indexes, strict=True):
            if index < len(self._addresses) and self._addresses[index]:
                exports[names[name_address]] = self._addresses[index]
        return exports

    def forwarders(self) -> dict[str, Import]:
        """The exports that are passed on from another DLL, each with what it stands for."""
        targets = {}
        for address, text in self._forwarders.by_address().items():
            library, _, name = text.rpartition(".")
            if not library:
                continue  # data that a linker happened to put there
            if "." not in library:
                library += ".dll"
            targets[address] = Import(name, library)
        if not targets:
            return {}
        return {name: targets[at] for name, at in self.addresses().items() if at in targets}


def _array(pe: PeFile, code: str, address: int, count: int) -> tuple[int, ...]:
    if count > _MAX_EXPORTS:
        raise MalformedBinaryError("it has too many exports")
    layout = struct.Struct(f"<{count}{code}")
    return pe.unpack(layout, address)

"""The import tables: which DLLs a PE file needs, and what it takes from each."""

from collections.abc import Iterator
from struct import Struct

from wheelfix.binary.pe.file import Directory, PeFile
from wheelfix.binary.pe.names import Names
from wheelfix.binary.reading import decode
from wheelfix.binary.symbols import Import
from wheelfix.errors import MalformedBinaryError

# The addresses of the lookup table, the DLL's name, and the table that the loader fills in.
_DESCRIPTOR = Struct("<I8xII")
# The attributes, and the address of the DLL's name.
_DELAY_DESCRIPTOR = Struct("<II24x")
_HAS_RELATIVE_ADDRESSES = 1
_THUNK_32, _THUNK_64 = Struct("<I"), Struct("<Q")
_HINT_SIZE = 2  # a guess at the export's position comes before each name

_MAX_DESCRIPTORS = 1 << 14  # some linkers write one for each function
_MAX_IMPORTS = 1 << 19
_MAX_PATH = 260


def libraries(pe: PeFile) -> list[str]:
    """The DLLs that are loaded with the file, in order."""
    return list(dict.fromkeys(library for library, _ in _lookup_tables(pe)))


def delayed_libraries(pe: PeFile) -> list[str]:
    """The DLLs that the file loads itself, when it first calls into them."""
    directory = pe.directory(Directory.DELAY_IMPORTS)
    if directory is None:
        return []
    spellings: dict[str, str] = {}
    for attributes, name in pe.records(_DELAY_DESCRIPTOR, directory.start, _MAX_DESCRIPTORS):
        if not name:
            break
        if not attributes & _HAS_RELATIVE_ADDRESSES and name >= pe.image_base:
            name -= pe.image_base
        library = _library_at(pe, name)
        spellings.setdefault(library.lower(), library)
    return list(spellings.values())


class ImportTable:
    """A copy of the import table."""

    def __init__(self, pe: PeFile) -> None:
        layout = _thunk_layout(pe)
        self._by_ordinal = 1 << (8 * layout.size - 1)
        self._thunks: list[tuple[str, int]] = []
        limit = min(_MAX_IMPORTS, pe.size // layout.size)
        for library, address in _lookup_tables(pe):
            for (thunk,) in pe.records(layout, address, limit - len(self._thunks)):
                if not thunk:
                    break
                self._thunks.append((library, thunk))
        named = [thunk for _, thunk in self._thunks if not thunk & self._by_ordinal]
        self._names = Names(pe, [thunk + _HINT_SIZE for thunk in named])

    def parse(self) -> list[Import]:
        """Each import. One by ordinal is spelt `#12`."""
        names = self._names.by_address()
        imports = []
        for library, thunk in self._thunks:
            if thunk & self._by_ordinal:
                imports.append(Import(f"#{thunk & 0xFFFF}", library))
            else:
                imports.append(Import(names[thunk + _HINT_SIZE], library))
        return imports


def _lookup_tables(pe: PeFile) -> Iterator[tuple[str, int]]:
    """Each DLL, always spelt as it first was, with the address of a table of its imports."""
    directory = pe.directory(Directory.IMPORTS)
    if directory is None:
        return
    spellings: dict[str, str] = {}
    for lookup, name, filled_in in pe.records(_DESCRIPTOR, directory.start, _MAX_DESCRIPTORS):
        if not name or not filled_in:
            break
        address = lookup or filled_in
        # The loader does not look for a DLL from which nothing is taken.
        if pe.unpack(_thunk_layout(pe), address) != (0,):
            library = _library_at(pe, name)
            yield spellings.setdefault(library.lower(), library), address


def _library_at(pe: PeFile, address: int) -> str:
    name = pe.string(address, _MAX_PATH)
    if not name:
        raise MalformedBinaryError("one of its dependencies has no name")
    return decode(name)


def _thunk_layout(pe: PeFile) -> Struct:
    return _THUNK_64 if pe.is_64_bit else _THUNK_32

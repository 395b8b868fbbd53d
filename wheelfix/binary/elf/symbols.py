"""The dynamic symbols of an ELF file, found as the loader finds them: through the hash table."""

import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from wheelfix.binary.elf import file as fmt
from wheelfix.binary.elf.file import ElfFile
from wheelfix.binary.model import Import, SymbolTable
from wheelfix.binary.reading import copy_table, decode, table, unpack
from wheelfix.errors import MalformedBinaryError

_STB_LOCAL, _STB_WEAK = 0, 2
_HIDDEN = 0x8000  # in a version's number: not the default, and so only for those who name it
_OLDEST_VERSION = 2
_MAX_NAME_BYTES = 1 << 30


class ElfSymbols(SymbolTable):
    """The symbols and their versions."""

    def __init__(self, elf: ElfFile) -> None:
        self._row = elf.layout("I8xB3x", "IB19x")  # name, and binding and type
        self._section_at = 7 if elf.bits == 32 else 3  # in a row, counted in half words
        self._number = elf.layout("H")
        self._strings = self._rows = self._version_numbers = b""
        self.required_versions = fmt.required_versions(elf)
        self.defined_versions = fmt.defined_versions(elf)
        if not elf.tags[fmt.DT_SYMTAB]:
            return
        count = _count(elf)
        self._strings = copy_table(elf.strings, 0, elf.strings.size)
        rows_at = elf.offset_of(elf.tags[fmt.DT_SYMTAB][-1])
        self._rows = copy_table(elf.content, rows_at, count * self._row.size)
        if elf.tags[fmt.DT_VERSYM]:
            numbers_at = elf.offset_of(elf.tags[fmt.DT_VERSYM][-1])
            self._version_numbers = copy_table(elf.content, numbers_at, count * self._number.size)

    @property
    def has_versions(self) -> bool:
        """Whether its symbols carry versions at all, of its own or of its dependencies."""
        return bool(self.defined_versions or self.required_versions)

    @cached_property
    def imports(self) -> Sequence[Import]:
        return [symbol for symbol in self.strong_and_weak_imports if not symbol.is_weak]

    @cached_property
    def strong_and_weak_imports(self) -> Sequence[Import]:
        """Every undefined symbol."""
        imports = []
        for name, number, binding in self._symbols(are_defined=False):
            library, version, _ = self.required_versions.get(number & ~_HIDDEN, ("", "", False))
            imports.append(Import(name, library, version, binding == _STB_WEAK))
        return imports

    @property
    def exports(self) -> Collection[str]:
        return self._definitions

    def versions_of(self, name: str) -> Collection[str]:
        numbers = (number & ~_HIDDEN for number in self._definitions.get(name, ()))
        return list(filter(None, map(self.defined_versions.get, numbers)))

    def lacks_version(self, version: str) -> bool:
        return bool(self.defined_versions) and version not in self.defined_versions.values()

    def provides(self, symbol: Import) -> bool:
        """Whether glibc would bind the import here."""
        for number in self._definitions.get(symbol.name, ()):
            version = self.defined_versions.get(number & ~_HIDDEN)
            if symbol.version and version:
                is_match = version == symbol.version
            else:
                # Code from before there were versions gets the oldest one, or else the default.
                is_match = not number & _HIDDEN or number == _HIDDEN | _OLDEST_VERSION
            if is_match:
                return True
        return False

    def provides_by_default(self, name: str) -> bool:
        """Whether musl, which takes only the default version of a name, would bind it here."""
        return any(not number & _HIDDEN for number in self._definitions.get(name, ()))

    @cached_property
    def _definitions(self) -> dict[str, tuple[int, ...]]:
        """The version numbers of each exported name."""
        definitions: dict[str, tuple[int, ...]] = {}
        for name, number, _ in self._symbols(are_defined=True):
            if name in definitions:
                definitions[name] += (number,)
            else:
                definitions[name] = (number,)
        return definitions

    def _symbols(self, *, are_defined: bool) -> Iterator[tuple[str, int, int]]:
        """The name, version number and binding of each export, or of each import."""
        strings = self._strings.decode("latin-1")  # which keeps the offsets
        numbers = itertools.chain(
            self._number.iter_unpack(self._version_numbers), itertools.repeat((1,))
        )
        # Names may share their bytes, so their total length is not bounded by the table's.
        bytes_left = min(16 * len(strings) + 256 * len(self._rows), _MAX_NAME_BYTES)
        rows = zip(self._row.iter_unpack(self._rows), numbers, strict=False)
        # A large library has a hundred exports for each import, so they are sifted in bulk. The
        # section of an import is 0.
        sections = memoryview(self._rows).cast("H")[self._section_at :: self._row.size // 2]
        wanted = sections if are_defined else map(operator.not_, sections)
        for (start, info), (number,) in itertools.compress(rows, wanted):
            if info >> 4 != _STB_LOCAL and start:
                end = strings.find("\0", start)
                bytes_left -= end - start
                if end < 0 or bytes_left < 0:
                    raise MalformedBinaryError("a symbol's name has no end")
                name = strings[start:end]
                if not name.isascii():
                    name = decode(self._strings[start:end])
                yield name, number, info >> 4


def _count(elf: ElfFile) -> int:
    """The number of dynamic symbols, which no tag states."""
    word = elf.layout("I")
    if elf.tags[fmt.DT_GNU_HASH] and (count := _count_by_gnu_hash(elf)):
        return count
    if elf.tags[fmt.DT_HASH]:
        if elf.arch == "s390x":
            word = elf.layout("Q")
        offset = elf.offset_of(elf.tags[fmt.DT_HASH][-1]) + word.size
        chain_count: int = unpack(word, elf.content, offset)[0]
        return chain_count
    # A file that exports nothing has an empty hash table, which says nothing of its imports.
    for section in elf.sections:
        if section.type == fmt.SHT_DYNSYM:
            return section.size // elf.layout("16x", "24x").size
    return 0


def _count_by_gnu_hash(elf: ElfFile) -> int:
    """Count the symbols by following the last hash chain to its end. Zero if there is none."""
    header, word = elf.layout("3I4x"), elf.layout("I")
    offset = elf.offset_of(elf.tags[fmt.DT_GNU_HASH][-1])
    bucket_count, first_export, filter_words = unpack(header, elf.content, offset)
    buckets_at = offset + header.size + filter_words * elf.bits // 8
    last: int = max(table(word, elf.content, buckets_at, bucket_count), default=(0,))[0]
    if not last or last < first_export:
        return 0
    chain_at = buckets_at + (bucket_count + last - first_export) * word.size
    for length in range(1, 1 << 20):
        (hashed,) = unpack(word, elf.content, chain_at + (length - 1) * word.size)
        if hashed & 1:
            return last + length
    raise MalformedBinaryError("a chain in its hash table has no end")

"""A cheap look at a script's bytes, for the binaries that it may have to do with."""

import re
from collections.abc import Collection

from wheelfix import paths
from wheelfix.source.screen import Patterns, possible_literals

_LOADS = Patterns(
    rb"DLL\b",
    rb"dlopen",
    rb"load\w*[lL]ib",
    rb"Load\w*[lL]ib",
    rb"find_lib",
    rb"spec_from_file",
    rb"ExtensionFileLoader",
)
_LIBRARY_WORDS = (b"_lib", b".so", b"DLL", b"dlopen", b"oadLib", b".dylib", b"'lib", b'"lib')
_LISTS_A_FOLDER = re.compile(rb"\b(listdir|scandir|iterdir|walk|[ir]?glob)\(")
_LISTS_A_TREE = re.compile(rb"rglob\(|walk\(|\*\*/")
_ANY_LIBRARY = re.compile(rb"""["'/](lib)?\*?\.(so|dylib|dll)\*?["']""")
# The start of a literal's last part, up to a wildcard, a placeholder or a suffix.
_PIECE_OF_A_NAME = re.compile(rb"""["'/{}]\**([\w\x80-\xff+-]{4,})(?=["'*%{}.])""")


def loads_libraries(source: bytes) -> bool:
    """Whether the script seems to load some library by its name or path."""
    return _LOADS.occur_in(source)


class Screen:
    """Picks out of some extension modules and other binaries those that a script may use."""

    def __init__(self, modules: Collection[str], others: Collection[str]) -> None:
        self._modules = modules
        self._libraries = set(filter(paths.looks_like_library, others))
        self._by_stem: dict[bytes, list[str]] = {}
        for path in [*modules, *others]:
            self._by_stem.setdefault(_encode(paths.library_stem(path)), []).append(path)
        self._first_parts = {
            path: _encode(paths.basename(path).partition(".")[0]) for path in self._libraries
        }
        self._all_first_parts = b" ".join(self._first_parts.values())

    def look_at(self, script: str, source: bytes) -> tuple[set[str], set[str]]:
        """Those that the script may load without a name, and those that it may name."""
        named = self._named_whole(source)
        if not self._libraries or not any(map(source.__contains__, _LIBRARY_WORDS)):
            return set(), named
        return self._loaded_unnamed(script, source), named | self._named_in_part(source)

    def _named_whole(self, source: bytes) -> set[str]:
        found = set()
        for stem, namesakes in self._by_stem.items():
            if stem not in source:
                continue
            for path in namesakes:
                if path not in self._modules or _may_name_module(source, path):
                    found.add(path)
        return found

    def _loaded_unnamed(self, script: str, source: bytes) -> set[str]:
        """The libraries that the script may load without a name, as by listing their folder."""
        if not loads_libraries(source):
            return set()
        found = {path for path in self._libraries if path.startswith(script.removesuffix("py"))}
        if not _LISTS_A_FOLDER.search(source):
            return found
        home = paths.folder_of(script)
        is_relative = b"__file__" in source
        takes_all_below = (
            is_relative and _LISTS_A_TREE.search(source) and _ANY_LIBRARY.search(source)
        )
        words = {word for text in possible_literals(source) for word in text.split("/")}
        for path in self._libraries:
            folder = paths.folder_of(path)
            is_listed = paths.basename(folder) in words or (is_relative and folder == home)
            if is_listed or (takes_all_below and folder.startswith(f"{home}/")):
                found.add(path)
        return found

    def _named_in_part(self, source: bytes) -> set[str]:
        """The libraries of whose names the script has a piece, which may belong to a pattern."""
        found: set[str] = set()
        for piece in set(_PIECE_OF_A_NAME.findall(source)):
            if piece in self._all_first_parts:
                found.update(path for path, part in self._first_parts.items() if piece in part)
        return found


def _may_name_module(source: bytes, path: str) -> bool:
    """Whether the module's name stands as a word, and not as a part of some other package."""
    stem = re.escape(_encode(paths.library_stem(path)))
    package = re.escape(_encode(paths.basename(paths.folder_of(path))))
    lead = re.compile(rb"(%b\.|(?<!\w)(?<!\w\.))(lib)?\Z" % package)
    for mention in re.finditer(stem + rb"(?![A-Za-z0-9])", source):
        if lead.search(source, max(0, mention.start() - len(package) - 4), mention.start()):
            return True
    return False


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")

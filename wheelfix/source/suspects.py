"""A cheap look at a script's bytes, for the binaries that it may have to do with."""

import re
from collections.abc import Collection

from wheelfix import paths
from wheelfix.source.screen import possible_literals

_LOADS = re.compile(rb"DLL\b|dlopen|[lL]oad\w*[lL]ib|find_lib|spec_from_file|ExtensionFileLoader")
_LIBRARY_WORDS = (b"DLL", b"dlopen", b"oadLib", b"_lib", b".so", b".dylib", b"'lib", b'"lib')
_LISTS_A_FOLDER = re.compile(rb"\b(listdir|scandir|iterdir|walk|[ir]?glob)\(")
_LISTS_A_TREE = re.compile(rb"rglob\(|walk\(|\*\*/")
_ANY_LIBRARY = re.compile(rb"""["'/](lib)?\*?\.(so|dylib|dll)\*?["']""")


def loads_libraries(source: bytes) -> bool:
    """Whether the script seems to load some library by its name or path."""
    return _LOADS.search(source) is not None


def loaded_unnamed(script: str, source: bytes, libraries: Collection[str]) -> set[str]:
    """The libraries that a script may load without a name: it lists their folder, for example."""
    if not any(word in source for word in _LIBRARY_WORDS) or not loads_libraries(source):
        return set()
    found = {path for path in libraries if path.startswith(script.removesuffix("py"))}
    if not _LISTS_A_FOLDER.search(source):
        return found
    home = paths.folder_of(script)
    is_relative = b"__file__" in source
    takes_all_below = is_relative and _LISTS_A_TREE.search(source) and _ANY_LIBRARY.search(source)
    words = {word for text in possible_literals(source) for word in text.split("/")}
    for path in libraries:
        folder = paths.folder_of(path)
        is_listed = paths.basename(folder) in words or (is_relative and folder == home)
        if is_listed or (takes_all_below and folder.startswith(f"{home}/")):
            found.add(path)
    return found


def named_in_part(source: bytes, libraries: Collection[str]) -> set[str]:
    """The libraries of whose names a script has a piece, which may belong to a pattern."""
    if not libraries or not any(word in source for word in _LIBRARY_WORDS):
        return set()
    stems = {path: paths.basename(path).partition(".")[0] for path in libraries}
    all_stems = " ".join(stems.values())
    found: set[str] = set()
    for text in possible_literals(source):
        piece = re.split(r"[*%{.]", paths.basename(text).lstrip("*"), maxsplit=1)[0]
        if len(piece) > 3 and piece in all_stems:
            found.update(path for path, stem in stems.items() if piece in stem)
    return found


def may_name_module(source: bytes, path: str) -> bool:
    """Whether the module's name stands as a word, and not as a part of some other package."""
    stem = re.escape(paths.library_stem(path))
    package = re.escape(paths.basename(paths.folder_of(path)))
    pattern = rf"({package}\.|(?<!\w)(?<!\w\.))(lib)?{stem}(?![A-Za-z0-9])"
    return re.search(pattern.encode(errors="replace"), source) is not None

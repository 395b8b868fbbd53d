"""The calls that the reader looks for, and the test by which it skips a file."""

import functools
import re
from enum import Enum, auto


class Action(Enum):
    """What a piece of code does with its target."""

    IMPORT = auto()  # a dotted name
    LOAD = auto()  # a library, as ctypes does
    ADD_DIRECTORY = auto()  # to the search for DLLs
    SET_DLOPEN_FLAGS = auto()  # for later imports. It has no target
    RUN = auto()  # a program
    CHMOD = auto()
    MENTION = auto()  # a string, which may reach code that is not Python
    UNREAD = auto()  # a statement, a file or the rest of start-up could not be read


LIBRARY_LOADERS = ("cdll", "oledll", "pydll", "windll")
FUNCTIONS = {
    Action.IMPORT: ("import_module", "__import__"),
    Action.LOAD: (
        *LIBRARY_LOADERS, "CDLL", "OleDLL", "PyDLL", "WinDLL", "dlopen", "_dlopen", "LoadLibrary",
        "LoadLibraryA", "LoadLibraryW", "LoadLibraryEx", "LoadLibraryExA", "LoadLibraryExW",
        "load_library", "_load_library", "load_library_permanently", "load_op_library",
    ),
    Action.ADD_DIRECTORY: (
        "add_dll_directory", "AddDllDirectory", "SetDllDirectoryA", "SetDllDirectoryW",
    ),
    Action.SET_DLOPEN_FLAGS: ("setdlopenflags",),
    Action.RUN: (
        "Popen", "call", "check_call", "check_output", "run", "execl", "execv", "execve", "execvp",
        "popen", "system",
    ),
    Action.CHMOD: ("chmod",),
}  # fmt: skip
# Each loader has one of these. A pattern that starts with fixed text is found the most quickly.
_PARTS_OF_LOADERS = [
    re.compile(rb"DLL"),
    re.compile(rb"dl(?:l|open)"),
    re.compile(rb"brary(?<=(?:oadL|ad_l|op_l|nd_l)ibrary)"),
]
_TOKEN = re.compile(
    rb"""
    \#[^\n]*
    | \"{3}(?:\\.|[^\\])*?\"{3} | '{3}(?:\\.|[^\\])*?'{3}
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | \b(?P<keyword>try|except|finally)\b
    | (?P<assigned>=[\s\\(]*(?:\w+\s*\.\s*)*)?
      \b(?P<loader>%b)\b(?P<after>\s*[(\[.]|[\s\\]+as\b)?
    """
    % "|".join(FUNCTIONS[Action.LOAD]).encode(),
    re.VERBOSE | re.DOTALL,
)
_HANDLER_THAT_ACTS = re.compile(rb"except[^:#]*:\s*(raise\b|print\b|continue\b|return +\w|\w+ *:)")
_OPENERS = (b"find_library", b"CDLL", b"LoadLibrary", b"dlopen", b"load_library")
_LIBRARY_LIKE = re.compile(rb"""find_library\b|\.(so|dylib|dll)[.\d]*["']""")
_LIBRARY_NAME = re.compile(
    rb"""find_library\(\s*["']([a-z][\w.+-]*)(?<!\.dll)(?<!\.dylib)["']"""
    rb"""|["'](lib[\w.+-]+\.so(?:\.\d+)+)["']"""
)
# A definition at the top level, as far as the next line that starts with a word or a decorator.
_DEFINITION = re.compile(rb"^(?:def|class) +(\w+).*(?:\n(?![\w@]).*)*", re.MULTILINE)


def may_call(source: bytes, action: Action) -> bool:
    """Whether the source has the name of one of an action's functions."""
    if action is Action.LOAD and not has_a_loader(source):
        return False  # this is only quicker
    return any(name.encode() in source for name in FUNCTIONS[action])


def has_a_loader(source: bytes) -> bool:
    """Whether the source may name a function that loads or finds a library. Few files do."""
    return any(part.search(source) for part in _PARTS_OF_LOADERS)


def may_open_library(source: bytes) -> bool:
    """Whether the source has a function that opens a library, and perhaps a name to give it."""
    if not has_a_loader(source) or not any(name in source for name in _OPENERS):
        return False
    return _LIBRARY_LIKE.search(source) is not None


@functools.lru_cache(maxsize=64)
def may_open_on_import(source: bytes) -> bool:
    """Whether that may happen at the top level, or in a function that is called from there."""
    if not may_open_library(source):
        return False
    definitions = {match[1]: match[0] for match in _DEFINITION.finditer(source)}
    pending = [_DEFINITION.sub(b"", source)]
    for code in pending:
        if any(name + b"(" in code for name in _OPENERS):
            return True
        called = [name for name in definitions if name + b"(" in code]
        pending += map(definitions.pop, called)
    return False


def library_names(source: bytes) -> list[str]:
    """List the names such as `libpq.so.5`, and what `find_library` is plainly given."""
    return [(stem or soname).decode() for stem, soname in _LIBRARY_NAME.findall(source)]


def may_catch(source: bytes) -> bool:
    """Whether the source has a word with which an error is caught."""
    return b"except" in source or b"suppress" in source


@functools.lru_cache(maxsize=64)  # a repair asks again when it verifies
def may_catch_a_load(source: bytes) -> bool:
    """Whether a handler may silently catch a loader's error, or a loader gets another name.

    This is many times as quick as the parser.
    """
    if b"except" not in source or not may_call(source, Action.LOAD):
        return False
    source = source.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    open_tries: set[int] = set()  # by column
    with_a_load: set[int] = set()
    for token in _TOKEN.finditer(source):
        if keyword := token["keyword"]:
            line_start = source.rfind(b"\n", 0, token.start())
            column = token.start() - line_start
            if keyword == b"try":
                open_tries.add(column)
                with_a_load.discard(column)
                continue
            open_tries.discard(column)
            is_handler = keyword == b"except" and column in with_a_load
            if is_handler and not _HANDLER_THAT_ACTS.match(source, token.start()):
                return True
        elif token["loader"]:
            after = token["after"] or b""
            if after.endswith(b"as") or (token["assigned"] and not after):
                return True
            with_a_load |= open_tries
    return False

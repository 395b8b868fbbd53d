"""The calls that the reader looks for, and the test by which it skips a file."""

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
    re.compile(part) for part in (rb"DLL", rb"dl(?:l|open)", rb"oad(?:L|_l|_op_l)ibrary")
]
_LOADER = re.compile("|".join(FUNCTIONS[Action.LOAD]).encode())
_TOKEN = re.compile(
    rb"""
    \#[^\r\n]*
    | (?P<string>\"{3}(?:\\.|[^\\])*?\"{3} | '{3}(?:\\.|[^\\])*?'{3}
        | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*')
    | \b(?P<keyword>try|except|finally)\b
    | \b(?P<loader>%b)\b(?P<call>\s*[(\[.])?
    """
    % _LOADER.pattern,
    re.VERBOSE | re.DOTALL,
)


def may_call(source: bytes, action: Action) -> bool:
    """Whether the source has the name of one of an action's functions."""
    if action is Action.LOAD and not any(part.search(source) for part in _PARTS_OF_LOADERS):
        return False  # this is only quicker
    return any(name.encode() in source for name in FUNCTIONS[action])


def may_catch(source: bytes) -> bool:
    """Whether the source has a word with which an error is caught."""
    return b"except" in source or b"suppress" in source


def may_catch_a_load(source: bytes) -> bool:
    """Whether a loader is called in the body of a `try`, or may be given another name anywhere."""
    if b"except" not in source or not may_call(source, Action.LOAD):
        return False
    open_tries: list[int] = []  # the column of each
    for token in _TOKEN.finditer(source):
        if keyword := token["keyword"]:
            line_start = max(source.rfind(end, 0, token.start()) for end in (b"\n", b"\r"))
            if keyword == b"try":
                open_tries.append(token.start() - line_start)
            elif open_tries[-1:] == [token.start() - line_start]:
                open_tries.pop()
        elif (token["loader"] and (open_tries or not token["call"])) or (
            token["string"] and _LOADER.fullmatch(token["string"].strip(b"\"'"))
        ):
            return True
    return False

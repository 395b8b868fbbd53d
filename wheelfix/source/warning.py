"""Adding a warning to a handler by editing its text, so that all else stays as it was written."""

import ast
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wheelfix.source import edits, patch
from wheelfix.source.edits import LineEdit
from wheelfix.source.loads import Function, Module

# The module may have rebound any name, even a built-in one, so the function imports all it uses.
# Some loaders wrap the reason in an error of their own, and keep it in `__cause__`.
_CODE = """\
def {function}():  # added by wheelfix
\timport builtins, sys, warnings
\terror = sys.exc_info()[1]
\tmessage = {message} % (error.__cause__ or error)
\twarnings.warn(message, builtins.RuntimeWarning)
{function}()
del {function}"""
_FUNCTION = "_warn_of_load_error"


class Patched(NamedTuple):
    """A file with its warnings added."""

    content: bytes
    diff: str


def add_warnings(
    name: str, source: bytes, module: Module, libraries: Mapping[ast.ExceptHandler, str]
) -> Patched | None:
    """Make each handler warn about its library. None if that cannot be done safely."""
    try:
        text, encoding = patch.decode(source)
    except (SyntaxError, UnicodeError):
        return None
    if text.encode(encoding) != source:
        return None
    function = _FUNCTION
    while function in text:
        function += "_"

    lines = patch.split_lines(text)
    changes = []
    for handler in sorted(libraries, key=lambda handler: handler.lineno):
        code = _code_for(module, handler, function, libraries[handler])
        if code is None:
            return None
        changes.append(_insertion(lines, handler, code))
    content = edits.apply(lines, changes).encode(encoding)
    if not patch.compiles(content):
        return None
    return Patched(content, edits.diff(name, lines, changes))


def _code_for(
    module: Module, handler: ast.ExceptHandler, function: str, library: str
) -> list[str] | None:
    """The lines to add, indented by tabs. None if the function has nowhere safe to live."""
    code = []
    if any(isinstance(outer, ast.ClassDef) for outer in module.ancestors(handler)):
        # A metaclass sees every name that a class body binds, so this one has to be global. In a
        # function, two threads could then delete it under each other.
        if isinstance(module.scope(handler), Function):
            return None
        function += f"_{handler.lineno}"  # a body cannot declare a name that it has used
        code.append(f"global {function}")
    message = ascii(f"could not load {library.replace('%', '%%')}: %s")
    return code + _CODE.format(function=function, message=message).split("\n")


def _insertion(lines: Sequence[str], handler: ast.ExceptHandler, code: Sequence[str]) -> LineEdit:
    """The edit that puts the code first in the handler's body."""
    row, column = _find_colon(lines, handler)
    clause = lines[row][: column + 1]
    rest = lines[row][column + 1 :].lstrip(" \t\f")
    outer = _indent(lines[handler.lineno - 1])
    newline = _line_end(lines[handler.lineno - 2])  # the last line may have none

    if rest.startswith(("#", "\r", "\n")):
        indent = _indent(lines[handler.body[0].lineno - 1])
        block = _indented(code, indent, indent.removeprefix(outer), newline)
        return LineEdit(row + 1, row + 1, block)

    # The body follows the colon, where no function can be defined, so it moves to its own line.
    stop = row + 1
    while rest.startswith("\\"):
        rest = lines[stop].lstrip(" \t\f")
        stop += 1
    step = "    "
    if "\t" in outer:
        step = "\t"
    block = _indented(code, outer + step, step, newline)
    return LineEdit(row, stop, [clause + newline, *block, outer + step + rest])


def _find_colon(lines: Sequence[str], handler: ast.ExceptHandler) -> tuple[int, int]:
    """The row and column, both from 0, of the colon that ends the `except` clause."""
    row, column = handler.lineno - 1, 0
    if caught := handler.type:
        assert caught.end_lineno is not None
        row = caught.end_lineno - 1
        column = len(lines[row].encode()[: caught.end_col_offset].decode(errors="ignore"))
    # No string can follow the exception's type, so a hash starts a comment.
    while ":" not in lines[row][column:].partition("#")[0]:
        row, column = row + 1, 0
    return row, lines[row].index(":", column)


def _indented(code: Sequence[str], indent: str, step: str, newline: str) -> list[str]:
    return [indent + line.replace("\t", step) + newline for line in code]


def _indent(line: str) -> str:
    width = len(line) - len(line.lstrip(" \t\f"))
    return line[:width].rpartition("\f")[2]  # a form feed starts the count again


def _line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]

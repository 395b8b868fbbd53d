"""Adding a warning to a handler by editing its text, so that all else stays as it was written."""

import ast
import difflib
import io
import re
import threading
import tokenize
import warnings
from collections.abc import Collection, Mapping

# From the end of the exception's type to the colon: closing brackets, comments and white space.
_TO_COLON = re.compile(r"(?:[^:#]|#[^\r\n]*[\r\n])*:")
_REST_OF_LINE = re.compile(r"[ \t\f]*(?:#[^\r\n]*)?(\r\n|\r|\n)")
_WARNINGS_LOCK = threading.Lock()


def parse(source: bytes) -> ast.Module | None:
    """None for what this interpreter cannot parse."""
    tree = _compiled(source, ast.PyCF_ONLY_AST)
    return tree if isinstance(tree, ast.Module) else None


def _compiled(source: bytes, flags: int = 0) -> object | None:
    # The compiler's remarks on another project's code are not ours to print.
    with _WARNINGS_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result: object = compile(source, "<source>", "exec", flags, dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
    return result


def decode(source: bytes) -> tuple[str, str]:
    """The text, with its line ends as they are, and its encoding."""
    encoding, _ = tokenize.detect_encoding(iter(source.splitlines(keepends=True)).__next__)
    return source.decode(encoding), encoding


def split_lines(text: str) -> list[str]:
    """As the compiler splits them. `str.splitlines` also splits at a form feed."""
    return io.StringIO(text, newline="").readlines()


def diff(name: str, before: bytes, after: bytes) -> str:
    """The change to a file as a unified diff."""
    old_lines = re.split(r"\r\n?|\n", decode(before)[0])
    new_lines = re.split(r"\r\n?|\n", decode(after)[0])
    lines = difflib.unified_diff(old_lines, new_lines, f"a/{name}", f"b/{name}", lineterm="")
    return "\n".join(lines)


def add_warnings(
    source: bytes, libraries: Mapping[ast.ExceptHandler, str], taken: Collection[str]
) -> bytes | None:
    """Make each handler warn about its library. None if that cannot be done safely."""
    try:
        text, encoding = decode(source)
    except (SyntaxError, UnicodeError):
        return None
    if text.encode(encoding) != source:
        return None
    variable = "_load_error"
    while variable in taken:
        variable += "_"
    # From the bottom up, so that earlier positions stay true.
    for handler in sorted(libraries, key=lambda handler: handler.lineno, reverse=True):
        text = _add_warning(text, handler, libraries[handler], handler.name or variable)
    patched = text.encode(encoding)
    return patched if _compiled(patched) else None


def _add_warning(text: str, handler: ast.ExceptHandler, library: str, variable: str) -> str:
    lines = split_lines(text)

    def position(line: int, utf8_column: int) -> int:
        column = len(lines[line - 1].encode()[:utf8_column].decode(errors="ignore"))
        return sum(map(len, lines[: line - 1])) + column

    if (caught := handler.type) is None:
        start = position(handler.lineno, handler.col_offset)
    else:
        start = position(caught.end_lineno or caught.lineno, caught.end_col_offset or 0)
    to_colon = _TO_COLON.match(text, start)
    colon = to_colon.end() - 1 if to_colon else start

    clause = text[:colon]
    clause += "" if handler.type else " Exception"
    clause += "" if handler.name else f" as {variable}"

    # `__import__` and the handler's own variable leave no new name in the module. Some loaders
    # wrap the reason in an error of their own, and keep it in `__cause__`.
    function = '__import__("warnings").warn('
    message = ascii(f"could not load {library}: ")
    arguments = [f"{message} + str({variable}.__cause__ or {variable})", "RuntimeWarning"]

    rest_of_line = _REST_OF_LINE.match(text, colon + 1)
    if rest_of_line is None:
        return f"{clause}: {function}{', '.join(arguments)});{text[colon + 1 :]}"
    indent, outer = (_indent(lines[node.lineno - 1]) for node in (handler.body[0], handler))
    step = indent.removeprefix(outer)
    added = [function, *(f"{step}{argument}," for argument in arguments), ")"]
    block = "".join(indent + line + rest_of_line[1] for line in added)
    return clause + text[colon : rest_of_line.end()] + block + text[rest_of_line.end() :]


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t\f"))]

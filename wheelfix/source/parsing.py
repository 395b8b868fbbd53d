"""Parsing source that may have been written for another version of Python."""

import ast
import io
import re
import threading
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

# Each statement that is skipped costs one more parse of the file. This bounds them, in characters.
_MOST_REPARSING = 30 << 20

# What stands in for a statement, by how it starts. The body of a compound statement is kept.
_STAND_INS = {
    r"((?:async\s+)?def\s+\w+)": r"\1(*_):",
    r"(class\s+\w+)": r"\1(_):",
    r"except ([\w., ]+):": r"except (\1):",
    r"(elif|except|case)\b": r"\1 _:",
    r"(else|try|finally)\b": r"\1:",
    r"type\s+\w": "pass",
    r"@": "@_",
    r"(return|break|continue)\b": "return _",
    r"(\w+)\s*[-+/]?=": r"\1 = _",
}
# To the reader, this is code that may raise an error and that does not keep quiet.
_ANY_STATEMENT = "assert _"
_ONLY_DECLARES = re.compile(r"(async def|def|class|type) \w")
_NOT_CODE = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT)

_WARNINGS_LOCK = threading.Lock()


class Readable(NamedTuple):
    """As much of a file as this interpreter understands."""

    tree: ast.Module
    source: bytes | str  # what the tree was made from, with every line in its place
    skipped: dict[int, str]  # by line, the code that a stand-in hides. A declaration hides none


class _Statement(NamedTuple):
    """A simple statement, or the header of a compound one. Rows count from 0."""

    rows: range
    indent: str
    code: str  # without its comments


def parse_readable(source: bytes) -> Readable | None:
    """Parse a file, with a stand-in for each statement that this interpreter cannot parse.

    Python 3.11 thus reads all of a file but for its `type X = int`. Returns None if the text
    cannot be decoded, or cannot be split into statements.
    """
    if tree := parse(source):
        return Readable(tree, source, {})
    try:
        lines = io.StringIO(decode(source)[0], newline=None).readlines()
    except (SyntaxError, UnicodeError, LookupError):
        return None

    statement_at = {row: each for each in _statements(lines) for row in each.rows}
    skipped: dict[int, str] = {}
    for _ in range(_MOST_REPARSING // len(source)):
        text = "".join(lines)
        result = _compile(text, ast.PyCF_ONLY_AST)
        if isinstance(result, ast.Module):
            return Readable(result, text, skipped)
        statement = statement_at.get((getattr(result, "lineno", None) or 0) - 1)
        if statement is None or statement.rows.start + 1 in skipped:
            return None
        is_declaration = _ONLY_DECLARES.match(statement.code)
        skipped[statement.rows.start + 1] = "" if is_declaration else statement.code
        for row in statement.rows:
            lines[row] = "\n"
        lines[statement.rows.start] = f"{statement.indent}{_stand_in(statement.code)}\n"
    return None


def _statements(lines: list[str]) -> Iterator[_Statement]:
    """Yield the logical lines, as far as this interpreter can tell them apart."""
    tokens: list[tokenize.TokenInfo] = []
    with suppress(tokenize.TokenError, SyntaxError, SystemError):  # the last, for a null byte
        for token in tokenize.generate_tokens(iter(lines).__next__):
            if token.type == tokenize.NEWLINE and tokens:
                row, column = tokens[0].start
                code = " ".join(each.string for each in tokens)
                yield _Statement(range(row - 1, token.end[0]), lines[row - 1][:column], code)
                tokens = []
            elif token.type not in _NOT_CODE:
                tokens.append(token)


def _stand_in(code: str) -> str:
    has_block = code.endswith(":")
    for start, replacement in _STAND_INS.items():
        if match := re.match(start, code):
            stand_in = match.expand(replacement)
            if stand_in.endswith(":") and not has_block:
                return f"{stand_in} {_ANY_STATEMENT}"
            return stand_in
    return "if _:" if has_block else _ANY_STATEMENT


def parse(source: bytes) -> ast.Module | None:
    """Return the syntax tree, or None unless this interpreter can parse every statement."""
    result = _compile(source, ast.PyCF_ONLY_AST)
    return result if isinstance(result, ast.Module) else None


def compiles(source: bytes | str) -> bool:
    """Say whether this interpreter accepts the source. It checks more than `parse` does."""
    return not isinstance(_compile(source), Exception)


def _compile(source: bytes | str, flags: int = 0) -> object:
    """Return what the compiler makes of the source, or else its error."""
    # The compiler's remarks on another project's code are not ours to print.
    with _WARNINGS_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return compile(source, "<source>", "exec", flags, dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return error


def decode(source: bytes) -> tuple[str, str]:
    """Return the text, with its line ends as they are, and its encoding."""
    encoding, _ = tokenize.detect_encoding(iter(source.splitlines(keepends=True)).__next__)
    return source.decode(encoding), encoding


def split_lines(text: str) -> list[str]:
    """Split as the compiler does. `str.splitlines` also splits at a form feed."""
    return io.StringIO(text, newline="").readlines()

"""Parsing and decoding Python source, so that it can be edited as text."""

import ast
import difflib
import io
import re
import threading
import tokenize
import warnings

_WARNINGS_LOCK = threading.Lock()


def parse(source: bytes) -> ast.Module | None:
    """None for what this interpreter cannot parse."""
    tree = _compiled(source, ast.PyCF_ONLY_AST)
    return tree if isinstance(tree, ast.Module) else None


def compiles(source: bytes) -> bool:
    """Whether this interpreter accepts the source. It checks more than `parse` does."""
    return _compiled(source) is not None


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

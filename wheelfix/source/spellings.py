"""Whether a string in Python source can stand for a file. A doubtful match counts."""

import ast
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from wheelfix import paths
from wheelfix.source.loads import Module

# %s, {} and {name}, in a name that is completed at run time.
_PLACEHOLDER = re.compile(r"%[sd]|\{[^{}]*\}")
_PATTERN = re.compile(r"[\w.*?+\[\]-]{1,200}")
_SUFFIXES = re.compile(r"\b(lib|so|dylib|dll|pyd)\b")
_DISTINCTIVE = re.compile(r"[^\W_]{3}")
_MOST_WILDCARDS = 6


def strings(module: Module) -> Iterator[tuple[ast.AST, str]]:
    """Each string but the docstrings, with `*` for any part that is filled in at run time."""
    for node, parent in module.parents.items():
        if isinstance(node, ast.JoinedStr):
            yield node, "".join(map(_part_of_f_string, node.values))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if not isinstance(parent, ast.Expr):
                yield node, node.value
            if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add):
                yield node, f"{node.value}*" if node is parent.left else f"*{node.value}"


def spells_library(text: str, filename: str) -> bool:
    """Whether the text is the file's name, that name without its suffix, or a pattern for it."""
    name = _last_part(text)
    stem = filename.partition(".")[0]
    spellings = (filename, stem, stem.removeprefix("lib"))
    if name in spellings or filename.startswith(f"{name.removesuffix('.')}."):
        return True
    if name.startswith(f"{filename}."):
        return True
    if not is_pattern(name) or not _DISTINCTIVE.search(_SUFFIXES.sub("", name)):
        return False
    return any(fnmatchcase(spelling, name) for spelling in (filename, stem))


def spells_program(text: str, filename: str) -> bool:
    """Whether the text is the program's name, or a command line that starts with it."""
    for candidate in (text, text.partition(" ")[0]):
        if _last_part(candidate).strip("*") in (filename, filename.removesuffix(".exe")):
            return True
    return False


def spells_module(text: str, dotted_name: str) -> bool:
    """Whether the text is the end of a module's dotted name, or a pattern for it."""
    name = _PLACEHOLDER.sub("*", text).partition(":")[0]
    last = name.rpartition(".")[2]
    if is_pattern(last) and _DISTINCTIVE.search(last):
        return fnmatchcase(dotted_name.rpartition(".")[2], last)
    return f".{dotted_name}".endswith(f".{name.lstrip('*.')}")


def is_pattern(name: str) -> bool:
    """Whether a name has wildcards, and is plain enough to be a glob."""
    return 0 < name.count("*") <= _MOST_WILDCARDS and _PATTERN.fullmatch(name) is not None


def _last_part(text: str) -> str:
    return paths.basename(_PLACEHOLDER.sub("*", text).replace("\\", "/"))


def _part_of_f_string(part: ast.expr) -> str:
    if isinstance(part, ast.Constant):
        return str(part.value)
    return "*"

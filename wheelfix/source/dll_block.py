"""The block in an `__init__.py` that tells Windows where a package's DLLs are.

Repaired wheels keep the block, so its markers and its code are a stored format.
"""

import ast
import re
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath

from wheelfix.source.parsing import decode, parse, split_lines

_BEGIN = "# wheelfix: begin DLL folders, version 1"
_END = "# wheelfix: end DLL folders"
_FUNCTION = "_wheelfix_add_dll_folders"
# All that it uses is imported inside the function, so the module's own names do not matter.
_TEMPLATE = """\
{begin}
def {function}():
    folders = {folders}
    prefix_folders = {prefix_folders}
    preload = {preload}

    import sys

    if sys.platform != "win32":
        return

    import os
    from builtins import Exception
    from contextlib import suppress

    paths = [os.path.join(sys.prefix, folder) for folder in prefix_folders]
    with suppress(Exception):
        here = os.path.dirname(__file__)
        paths = [os.path.join(here, folder) for folder in folders] + paths
    for path in paths:
        with suppress(Exception):
            if os.path.isdir(path):
                os.add_dll_directory(os.path.abspath(path))
    for name in preload:
        with suppress(Exception):
            import ctypes

            ctypes.WinDLL(name)


{function}()
del {function}
{end}
"""
_LINE_END = re.compile(r"\r\n|\r|\n")
_BLANK_OR_COMMENT = re.compile(r"[ \t\f]*(#.*)?")
_UNREADABLE = (SyntaxError, ValueError, LookupError, tokenize.TokenError)


@dataclass(frozen=True, slots=True, kw_only=True)
class DllBlock:
    """What a block does. Folders are relative, and are written with `/`."""

    folders: tuple[str, ...] = ()  # from the folder of the file that holds the block
    prefix_folders: tuple[str, ...] = ()  # from sys.prefix
    preload: tuple[str, ...] = ()  # names of DLLs in those, as delay loading does not look there

    def __or__(self, other: "DllBlock") -> "DllBlock":
        return DllBlock(
            folders=_unique(self.folders + other.folders),
            prefix_folders=_unique(self.prefix_folders + other.prefix_folders),
            preload=_unique(self.preload + other.preload),
        )

    def describe(self) -> list[str]:
        """A phrase for each thing that the block does."""
        phrases = [f"add the DLL directory {folder}" for folder in self.folders]
        phrases += (f"add the DLL directory <prefix>/{folder}" for folder in self.prefix_folders)
        phrases += (f"load {name} first" for name in self.preload)
        return phrases


def read_block(source: bytes) -> DllBlock | None:
    """The content of the file's block. None without one, or if its code has been changed."""
    if _BEGIN.encode() not in source:
        return None
    try:
        lines = split_lines(decode(source)[0])
        return _content(lines[_marked_lines(lines)])
    except _UNREADABLE:
        return None


def add_block(source: bytes, block: DllBlock) -> bytes | None:
    """The file with the block, merged into the one that it has. None if that would not be safe.

    Only the start of the file is parsed, so the rest may be written for a later Python.
    """
    if not _is_relative(block):
        return None
    present = read_block(source)
    merged = (present or DllBlock()) | block
    if merged == present:
        return source
    try:
        text, encoding = decode(source)
        if text.encode(encoding) != source or (present is None and _FUNCTION in text):
            return None
        lines = split_lines(text)
        place = _marked_lines(lines) if present else _after_prologue(lines)
        if place is None:
            return None
        patched = _with_block(lines, place, merged).encode(encoding)
    except _UNREADABLE:
        return None
    return patched if read_block(patched) == merged else None


def _with_block(lines: list[str], place: slice, block: DllBlock) -> str:
    before, after = "".join(lines[: place.start]), "".join(lines[place.stop :])
    first_line_end = _LINE_END.search("".join(lines))
    line_end = first_line_end[0] if first_line_end else "\n"
    if before and not before.endswith(("\r", "\n")):
        before += line_end
    return before + _render(block).replace("\n", line_end) + after


def _render(block: DllBlock) -> str:
    return _TEMPLATE.format(
        begin=_BEGIN,
        end=_END,
        function=_FUNCTION,
        # `ascii` keeps any name a mere string, in a file of any encoding.
        folders=ascii(list(block.folders)),
        prefix_folders=ascii(list(block.prefix_folders)),
        preload=ascii(list(block.preload)),
    )


def _content(lines: list[str]) -> DllBlock | None:
    """What the lines of a block say. A formatter may have been over them."""
    tree = parse("".join(lines).encode())
    if tree is None or not tree.body or not isinstance(tree.body[0], ast.FunctionDef):
        return None
    lists = []
    for statement in tree.body[0].body[:3]:
        lists.append(tuple(_strings(statement)))
    folders, prefix_folders, preload = lists
    block = DllBlock(folders=folders, prefix_folders=prefix_folders, preload=preload)
    expected = parse(_render(block).encode())
    if expected is None or not _are_equal(tree, expected):
        return None
    return block


def _strings(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def _are_equal(tree: ast.Module, expected: ast.Module) -> bool:
    try:
        return ast.dump(tree) == ast.dump(expected)
    except RecursionError:
        return False


def _marked_lines(lines: list[str]) -> slice:
    """The lines from one marker to the other, or no lines. A marker in a string is none."""
    start = None
    for token in _tokens(lines):
        row, column = token.start
        if token.type != tokenize.COMMENT or column:
            continue
        if token.string == _BEGIN:
            start = row - 1
        elif token.string == _END and start is not None:
            return slice(start, row)
    return slice(0, 0)


def _after_prologue(lines: list[str]) -> slice | None:
    """The place after the opening comments, the docstring and the `__future__` imports.

    None if another statement shares a line with one of those.
    """
    row = 0
    while row < len(lines) and _BLANK_OR_COMMENT.fullmatch(lines[row].rstrip("\r\n")):
        row += 1
    for index, tokens in enumerate(_logical_lines(lines)):
        words = [token.string for token in tokens]
        length = words.index(";") if ";" in words else len(words) - 1
        is_docstring = index == 0 and _is_string(tokens[:length])
        if not is_docstring and words[:2] != ["from", "__future__"]:
            break
        if len(words) > length + 2:
            return None
        row = tokens[-1].start[0]
    return slice(row, row)


def _is_string(tokens: list[tokenize.TokenInfo]) -> bool:
    types = {token.type for token in tokens if token.string not in ("(", ")")}
    return types == {tokenize.STRING}


def _logical_lines(lines: list[str]) -> Iterator[list[tokenize.TokenInfo]]:
    """The tokens of each line of code, of which the last is the line's end."""
    tokens = []
    for token in _tokens(lines):
        if token.type not in (tokenize.COMMENT, tokenize.NL):
            tokens.append(token)
        if token.type == tokenize.NEWLINE:
            yield tokens
            tokens = []


def _tokens(lines: list[str]) -> Iterator[tokenize.TokenInfo]:
    # Unlike the compiler, `tokenize` does not end a line at a lone carriage return.
    plain_lines = (line.rstrip("\r\n") + "\n" for line in lines)
    return tokenize.generate_tokens(lambda: next(plain_lines, ""))


def _is_relative(block: DllBlock) -> bool:
    """Whether no folder starts at a drive or a root, and each DLL is a bare name."""
    if any(PureWindowsPath(folder).anchor for folder in block.folders + block.prefix_folders):
        return False
    return all(name and PureWindowsPath(name).name == name for name in block.preload)


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))

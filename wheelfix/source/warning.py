"""Adding a warning to a handler by editing its text, so that all else stays as it was written."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wheelfix.source import parsing
from wheelfix.source.module import Module, last_name, run_by

# A failed `import` in the same `try` raises no OSError, and a failed `open` has a filename. Some
# loaders wrap the reason in an error of their own, and keep it in `__cause__`. The names get an
# underscore, because a package's `error` or `warnings` may be a submodule that no line mentions.
_CODE = """\
import {imports}  # added by wheelfix
{error} = {sys}.exc_info()[1]
if {isinstance}({error}, {OSError}) and {error}.filename is None:
\t{warnings}.warn(f"{message}{{{error}.__cause__ or {error}}}", {RuntimeWarning})
del {bound}"""
_BUILT_INS = ("isinstance", "OSError", "RuntimeWarning")
_RAISE_NO_OS_ERROR = frozenset(["load_op_library", "load_library_permanently"])
_CONTEXT = 3  # lines


class LineEdit(NamedTuple):
    """New lines in place of `lines[start:stop]`. Edits are kept in order, and do not overlap."""

    start: int
    stop: int
    lines: Sequence[str]


class Patched(NamedTuple):
    """A file with its warnings added."""

    content: bytes
    diff: str


def add_warnings(
    name: str, source: bytes, module: Module, libraries: Mapping[ast.ExceptHandler, str]
) -> Patched | None:
    """Make each handler warn that it could not load its library, which is given by name.

    Returns None if that cannot be done safely.
    """
    try:
        text, encoding = parsing.decode(source)
    except (SyntaxError, UnicodeError):
        return None
    if text.encode(encoding) != source:
        return None

    names = _names_for(module, text)
    lines = parsing.split_lines(text)
    changes = []
    for handler in sorted(libraries, key=lambda handler: handler.lineno):
        if _is_seen_by_a_metaclass(module, handler) or _catches_another_error(module, handler):
            return None
        if handler.lineno in module.skipped:
            return None  # its columns are those of a stand-in
        changes.append(_insertion(lines, handler, _code_for(libraries[handler], names)))
    content = _edited(lines, changes).encode(encoding)
    readable = parsing.parse_readable(content)
    if readable is None or not parsing.compiles(readable.source):
        return None
    if list(readable.skipped.values()) != list(module.skipped.values()):
        return None  # the added code would be among what cannot be parsed
    return Patched(content, _diff(name, lines, changes))


def _is_seen_by_a_metaclass(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether the handler is in the body of a class such as an Enum, which notes every name."""
    scope = module.scope_of(handler)
    return isinstance(scope, ast.ClassDef) and bool(scope.bases or scope.keywords)


def _catches_another_error(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether the `try` calls a loader whose failure the added code would not recognise."""
    names = map(last_name, run_by(module.parents[handler]))
    return not _RAISE_NO_OS_ERROR.isdisjoint(names)


def _names_for(module: Module, text: str) -> dict[str, str]:
    """Spell the names of the added code so that they clash with none of the file's."""
    words = Counter(re.findall(r"\w+", text))

    def unused(name: str) -> str:
        while name in words:
            name += "_"
        return name

    def may_be_rebound(name: str) -> bool:
        uses = [node for node in module.references.get(name, ()) if isinstance(node, ast.Name)]
        return words[name] > len(uses)

    modules = ["sys", "warnings"]
    prefix = ""
    if "*" in module.references or any(map(may_be_rebound, _BUILT_INS)):
        modules.insert(0, "builtins")
        prefix = unused("_builtins") + "."
    names = {name: unused(f"_{name}") for name in [*modules, "error"]}
    return {
        **names,
        **{name: prefix + name for name in _BUILT_INS},
        "imports": ", ".join(f"{name} as {names[name]}" for name in modules),
        "bound": ", ".join(names.values()),
    }


def _code_for(library: str, names: Mapping[str, str]) -> list[str]:
    """The lines to add, indented by tabs."""
    message = f"could not load {library}: ".encode("unicode_escape").decode()
    message = message.replace('"', '\\"').replace("{", "{{").replace("}", "}}")
    return _CODE.format(message=message, **names).split("\n")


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

    # The body follows the colon, where no `if` can stand, so it moves to its own line.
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


def _edited(lines: Sequence[str], edits: Sequence[LineEdit]) -> str:
    """The text with the edits made."""
    result: list[str] = []
    position = 0
    for edit in edits:
        result += lines[position : edit.start]
        result += edit.lines
        position = edit.stop
    result += lines[position:]
    return "".join(result)


def _diff(name: str, lines: Sequence[str], edits: Sequence[LineEdit]) -> str:
    """The edits as a unified diff. difflib would take quadratic time to find them again."""
    output = [f"--- a/{name}", f"+++ b/{name}"]
    shift = 0
    for group in _neighbours(edits):
        start = max(group[0].start - _CONTEXT, 0)
        stop = min(group[-1].stop + _CONTEXT, len(lines))
        hunk: list[str] = []
        position = start
        growth = 0
        for edit in group:
            hunk += _marked(" ", lines[position : edit.start])
            hunk += _marked("-", lines[edit.start : edit.stop])
            hunk += _marked("+", edit.lines)
            position = edit.stop
            growth += len(edit.lines) - (edit.stop - edit.start)
        hunk += _marked(" ", lines[position:stop])

        size = stop - start
        output.append(f"@@ -{start + 1},{size} +{start + 1 + shift},{size + growth} @@")
        output += hunk
        shift += growth
    return "\n".join(output)


def _neighbours(edits: Sequence[LineEdit]) -> list[list[LineEdit]]:
    """The edits in groups whose contexts touch."""
    groups: list[list[LineEdit]] = []
    for edit in edits:
        if not groups or edit.start - groups[-1][-1].stop > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(edit)
    return groups


def _marked(mark: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line.rstrip("\r\n")

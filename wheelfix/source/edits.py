"""Changes to the lines of a file, as data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_CONTEXT = 3  # lines


class LineEdit(NamedTuple):
    """New lines in place of `lines[start:stop]`. Edits are kept in order, and do not overlap."""

    start: int
    stop: int
    lines: Sequence[str]


def apply(lines: Sequence[str], edits: Sequence[LineEdit]) -> str:
    """The text with the edits made."""
    result: list[str] = []
    position = 0
    for edit in edits:
        result += lines[position : edit.start]
        result += edit.lines
        position = edit.stop
    result += lines[position:]
    return "".join(result)


def diff(name: str, lines: Sequence[str], edits: Sequence[LineEdit]) -> str:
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

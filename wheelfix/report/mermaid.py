"""`wheelfix show --format mermaid`: who needs what, as one diagram."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wheelfix import paths
from wheelfix.report.model import Report, Result
from wheelfix.report.terminal import printable
from wheelfix.resolve.graph import Binding, State
from wheelfix.resolve.tree import Node, Origin


class _Box(NamedTuple):
    package: str  # two wheels may each have a file of one name
    label: str
    style: str


def render(results: Sequence[Result]) -> Iterator[str]:
    """The lines of the diagram. System libraries are left out, since everything needs them."""
    boxes: list[_Box] = []
    arrows: list[tuple[_Box, str, _Box]] = []
    for result in results:
        for load in result.loads:
            boxes.append(_file(result.report, load.root))
            for binding in load.bindings:
                if binding.state is not State.SYSTEM:
                    arrows.append(_arrow(result.report, binding))
    for start, _, end in arrows:
        boxes += [start, end]
    names = {box: f"n{number}" for number, box in enumerate(dict.fromkeys(boxes))}

    yield "flowchart LR"
    for box, name in names.items():
        yield f'  {name}["{_escaped(box.label)}"]{box.style}'
    for start, line, end in dict.fromkeys(arrows):
        yield f"  {names[start]} {line} {names[end]}"
    yield "  classDef outside stroke-dasharray:4"
    yield "  classDef missing stroke:#c00,color:#c00"


def _arrow(report: Report, binding: Binding) -> tuple[_Box, str, _Box]:
    start = _file(report, binding.requester)
    if binding.provider:
        return start, "-->", _file(report, binding.provider)
    style = ":::missing" if binding.state is State.MISSING else ":::outside"
    return start, "-.->", _Box(report.source, f"{binding.need.name} ({binding.state.value})", style)


def _file(report: Report, node: Node) -> _Box:
    style = "" if node.origin is Origin.PACKAGE else ":::outside"
    return _Box(report.source, paths.display(node.path), style)


def _escaped(text: str) -> str:
    return re.sub(r"[^\w ./@+()-]", lambda match: f"#{ord(match[0])};", printable(text))

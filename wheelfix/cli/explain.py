"""`wheelfix explain`."""

import sys
from collections.abc import Iterator

from wheelfix.cli.grammar import Flags
from wheelfix.codes import Code, Topic, code_named
from wheelfix.report import output
from wheelfix.report.terminal import Terminal


def run(flags: Flags) -> int:
    """Explain each code, or list them all."""
    terminal = Terminal.of(sys.stdout)
    # A code is usually copied from a report, as in `error[build-path]:`.
    names = [word.rpartition("[")[2].rstrip("]:") for word in flags["targets"]]
    for code in list(map(code_named, names)):
        output.write(_page(code, terminal))
    if not names:
        output.write(_index(terminal))
    return 0


def _index(terminal: Terminal) -> Iterator[str]:
    for topic in Topic:
        yield terminal.paint(topic.value, "title")
        for code in Code:
            if code.value.topic is topic:
                yield from terminal.paragraph(f"{code}:", code.value.cause, "note", indent=2)
        yield ""
    yield "For an example and the remedy, run: wheelfix explain CODE"


def _page(code: Code, terminal: Terminal) -> Iterator[str]:
    about, recipe = code.value, code.value.recipe
    yield from terminal.paragraph(str(code), f"({about.severity})", "title")
    yield ""
    if about.example:
        yield from terminal.paragraph("Example:", about.example, "note")
    yield from terminal.paragraph("Cause:", about.cause, "note")
    yield from terminal.paragraph("Remedy:", about.remedy, "note")
    if prevention := " ".join(filter(None, [about.prevention, recipe.goal if recipe else ""])):
        yield from terminal.paragraph("In the build:", prevention, "note")
    if recipe:
        yield ""
        yield f"  CMake       {recipe.cmake}"
        yield f"  meson       {recipe.meson}"
        yield f"  setuptools  {recipe.setuptools}"
        yield f"  linker      {recipe.linker}"
    yield ""

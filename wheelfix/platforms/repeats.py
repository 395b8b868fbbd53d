"""Rpaths that a binary lists more than once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from wheelfix.binary.model import Binary, Edit
from wheelfix.codes import Code
from wheelfix.findings import Severity, listing
from wheelfix.platforms.base import Flaw


def repeated(texts: Iterable[str]) -> list[str]:
    """The texts that occur more than once, leaving out empty ones."""
    return [text for text, count in Counter(texts).items() if text and count > 1]


def repeated_rpaths(
    file: str, binary: Binary, severity: Severity, consequence: str = ""
) -> Iterator[Flaw]:
    """A flaw if the binary repeats an rpath. `consequence` ends its message."""
    if rpaths := repeated(binary.rpaths):
        message = f"Its search path repeats {listing(rpaths)}{consequence}."
        finding = Code.DUPLICATE_PATH.finding(severity, file, message, subjects=rpaths)
        yield Flaw(binary, replace(finding, fix=("remove the repeats",)), Edit())

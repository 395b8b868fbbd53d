"""What the file name of an extension module says of the Python that can import it."""

import re
from typing import NamedTuple

_SHARED_OBJECT = re.compile(
    r"""
    (?P<stem>[^.]+)
    (?:\.(?:
        cpython-(?P<cpython>\d+[a-z]*) | (?P<pypy>pypy\d+-pp\d+) | (?P<other>abi3t?|graalpy[\w-]*?)
    )(?:-(?P<machine>[^.]+))?)?
    \.so
    """,
    re.VERBOSE,
)


class ModuleName(NamedTuple):
    """The parts of such a name."""

    stem: str
    abi: str  # as a wheel's tag would spell it, and empty where the name leaves it open
    machine: str  # as the name spells it, and empty where it does not


def parse_shared_object(filename: str) -> ModuleName | None:
    """The parts of a name that ends in `.so`, if some Python would import a file of that name."""
    if not filename.endswith(".so"):
        return None  # as for most of a package's files, and far cheaper than the pattern
    match = _SHARED_OBJECT.fullmatch(filename)
    if match is None:
        return None
    if match["cpython"]:
        abi = f"cp{match['cpython']}"
    elif match["pypy"]:
        abi = match["pypy"].replace("-", "_")
    elif (match["other"] or "").startswith("abi3"):
        abi = match["other"]
    else:
        return ModuleName(match["stem"], "", "")
    return ModuleName(match["stem"], abi, match["machine"] or "")

"""One module for each kind of fault. A rule yields faults, each with the change that mends it."""

from collections.abc import Callable, Iterable

from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules import copies, flaws, foreign, luck, needs, rpaths, swallowed
from wheelfix.rules.fault import Fault

# These see the package again after each round of edits, until none of them has more to do.
LOAD_RULES: tuple[Callable[[Resolution], Iterable[Fault]], ...] = (
    needs.check,
    rpaths.check,
    flaws.check,
    copies.check,
    luck.check,
    foreign.check,
)

# These run once, and need no model of the loader.
FILE_RULES: tuple[Callable[[Contents], Iterable[Fault]], ...] = (swallowed.check,)

"""One module for each kind of fault. A rule yields faults, each with the change that mends it."""

from collections.abc import Callable, Iterable

from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules import (
    companions,
    copies,
    flaws,
    foreign,
    luck,
    modes,
    needs,
    rpaths,
    runtimes,
    standard_search,
    suffixes,
    swallowed,
    symbols,
)
from wheelfix.rules.fault import Fault

LoadRule = Callable[[Resolution], Iterable[Fault]]

# These see the package again after each round of edits, until none of them has more to do.
LOAD_RULES: tuple[LoadRule, ...] = (
    needs.check,
    rpaths.check,
    flaws.check,
    companions.check,
    standard_search.check,
)

# These see it only when the others have no edit left to ask for: they cost more, or never edit.
LATE_RULES: tuple[LoadRule, ...] = (
    symbols.check,
    modes.check,
    suffixes.check,
    copies.check,
    luck.check,
    runtimes.check,
    foreign.check,
)

# These run once, and need no model of the loader.
FILE_RULES: tuple[Callable[[Contents], Iterable[Fault]], ...] = (swallowed.check,)

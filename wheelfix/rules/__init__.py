"""The rules. Each answers "does it load?" with faults, and says what it had to assume."""

from collections.abc import Callable, Iterable

from wheelfix.faults import Fault
from wheelfix.findings import Assumption
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules import (
    companions,
    copies,
    dependencies,
    files,
    fragile,
    libpython,
    modules,
    rpaths,
    symbols,
    system,
    windows,
)

Rule = Callable[[Resolution], Iterable[Fault | Assumption]]

# These see the package again after each round of edits, until none of them has more to do.
LOAD_RULES: tuple[Rule, ...] = (
    dependencies.check,
    rpaths.check,
    files.check_flaws,
    companions.check,
    windows.check,
)

# These see it only when the others have no edit left to ask for: they cost more, or never edit.
LATE_RULES: tuple[Rule, ...] = (
    symbols.check,
    system.check,
    files.check_modes,
    modules.check_suffixes,
    modules.check_init_functions,
    modules.check_python_symbols,
    libpython.check_versions,
    copies.check,
    copies.check_siblings,
    fragile.check,
    windows.check_runtimes,
    fragile.assumptions,
    modules.assumptions,
    system.assumptions,
    windows.assumptions,
    files.check_architectures,
)

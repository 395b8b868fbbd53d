"""Imports that nothing in a load defines. docs/symbols.md says what is judged."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from wheelfix.binary.model import Kind
from wheelfix.binary.symbols import Import, SymbolTable
from wheelfix.errors import MalformedBinaryError
from wheelfix.platforms.base import Platform
from wheelfix.resolve.graph import Load, State, Visit
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import Library, Scope, library_in
from wheelfix.resolve.tree import Origin
from wheelfix.rules import symbol_causes, underlinked
from wheelfix.rules.fault import Fault


def check(resolution: Resolution) -> Iterator[Fault]:
    """The faults of each binary, from the first load in which any of its symbols is undefined."""
    judge = _Judge(resolution.platform)
    is_content: dict[Visit, bool] = {}
    accused = set()
    # Python binds every symbol at once, and a program only those that it comes to use.
    for load in sorted(resolution.loads, key=_is_program):
        if not load.succeeds:
            continue  # it never gets as far as its symbols
        in_doubt = set()
        for visit in load.visits:
            if visit not in is_content:
                is_content[visit] = _is_content_with_providers(resolution, load, visit, judge)
            if not is_content[visit] and (visit.node, visit.binary.arch) not in accused:
                in_doubt.add(visit.node)
        if not in_doubt:
            continue

        scope = Scope(resolution, load)
        for library in scope.libraries:
            if library.node not in in_doubt:
                continue
            with suppress(MalformedBinaryError):
                if undefined := judge.undefined(library, scope, in_python=not _is_program(load)):
                    accused.add((library.node, library.binary.arch))
                    yield from _faults(resolution, load, scope, library, undefined)


def _is_content_with_providers(
    resolution: Resolution, load: Load, visit: Visit, judge: "_Judge"
) -> bool:
    """Whether a binary's own needs define all its imports, so that the rest cannot matter."""
    library = library_in(resolution, visit.node, load.arch)
    if library is None:
        return True
    scope = Scope(resolution, load, near=visit)
    with suppress(MalformedBinaryError):
        if not any(table.reexported or table.forwarders for table in scope.tables):
            return not judge.undefined(library, scope, in_python=not _is_program(load))
    return False


def unjudged(resolution: Resolution) -> list[str]:
    """The libraries that the package takes symbols from, and that were not seen."""
    if resolution.surroundings.is_installed:
        return []  # there, such a library is absent
    names = set()
    for needs in resolution.bindings.values():
        for binding, *_ in needs.values():
            is_assumed = binding.provider and binding.provider.origin is Origin.ASSUMED
            if is_assumed or binding.state is State.EXCLUDED:
                names.add(binding.filename)
    return sorted(names)


def _is_program(load: Load) -> bool:
    return load.binary.kind is Kind.EXECUTABLE


def _faults(
    resolution: Resolution, load: Load, scope: Scope, library: Library, undefined: Sequence[Import]
) -> Iterator[Fault]:
    faults, rest = underlinked.explain(resolution, load, scope, library, undefined)
    yield from faults
    if rest:
        yield symbol_causes.fault(resolution, load, scope, library, rest)


def _tables_of(libraries: Sequence[Library] | None) -> list[SymbolTable] | None:
    if libraries is None:
        return None
    return [library.symbols for library in libraries]


def _is_forwarded_in_vain(symbol: Import, definer: SymbolTable, scope: Scope) -> bool:
    """Whether the library passes the symbol on from another, which is seen and lacks it."""
    target = definer.forwarders.get(symbol.name)
    if target is None:
        return False
    sources = scope.named(scope.libraries[scope.tables.index(definer)], target.library)
    return sources is not None and not any(each.symbols.provides(target) for each in sources)


class _Judge:
    """Remembers where each binary's imports were found, since many loads share their libraries."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._content_with: dict[tuple[SymbolTable, bool], set[SymbolTable]] = {}

    def undefined(self, library: Library, scope: Scope, *, in_python: bool) -> list[Import]:
        """The library's imports that are certain not to be found in this scope."""
        key = library.symbols, in_python
        if key in self._content_with and self._content_with[key].issubset(scope.tables):
            return []

        loader = self._platform.loader
        named_by: dict[str, list[SymbolTable] | None] = {"": []}
        # Its own exports come last, so that they are seldom parsed.
        tables = sorted(scope.tables, key=lambda table: table is library.symbols)
        definers = set()
        undefined = []
        is_luck_of_this_load = False
        for symbol in loader.imports_of(library.symbols):
            if symbol.library not in named_by:
                named_by[symbol.library] = _tables_of(scope.named(library, symbol.library))
            named = named_by[symbol.library]
            if named is None:
                continue  # it is the system's, or not seen
            is_open = not named and not scope.is_real  # the system could have it, for all we know
            if is_open and self._platform.system_may_define(symbol.name, (), in_python):
                continue
            if not named and scope.unseen:
                is_luck_of_this_load = True
            elif definer := loader.find_definer(symbol, named, tables):
                if _is_forwarded_in_vain(symbol, definer, scope):
                    undefined.append(symbol)
                definers.add(definer)
                is_luck_of_this_load |= bool(named) and definer not in named
            elif is_open and self._platform.system_may_define(symbol.name, scope.system, in_python):
                is_luck_of_this_load = True
            else:
                undefined.append(symbol)
        if not undefined and not is_luck_of_this_load:
            self._content_with[key] = definers
        return undefined

"""Imported symbols that nothing in a load defines, and why. See docs/design/symbols.md."""

import bisect
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from wheelfix import paths, remedies
from wheelfix.binary import mangling
from wheelfix.binary.model import Edit, Import, Kind
from wheelfix.codes import Code
from wheelfix.errors import MalformedBinaryError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption, listing
from wheelfix.platforms.base import Platform
from wheelfix.remedies import Remedy
from wheelfix.resolve import layouts
from wheelfix.resolve.graph import Load, LoadStep, State
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import Library, Scope, SymbolLookup, library_in
from wheelfix.resolve.tree import Node, Origin
from wheelfix.rules.system import imports_of
from wheelfix.source.calls import Action

# A library is a suspect if it has a name that starts alike, up to the end of a namespace or prefix.
_SHARED_PREFIX = re.compile(r"_*(Z\D*\d+\w{2}|[A-Za-z0-9]+_|[A-Za-z]{4})")
_MAX_EXAMINED = 50
_MAX_NAME = 200


def check(resolution: Resolution) -> Iterator[Fault | Assumption]:
    """The faults of each binary, from the first load in which any of its symbols is undefined."""
    lookup = SymbolLookup(resolution.platform)
    is_settled: dict[LoadStep, bool] = {}
    reported = set()
    unreadable = set()
    # Python binds every symbol at once, and a program only those that it comes to use.
    for load in sorted(resolution.loads, key=_is_program):
        if not load.succeeds:
            continue  # it never gets as far as its symbols
        in_doubt = set()
        for step in load.steps:
            if step not in is_settled:
                is_settled[step] = _is_settled_by_providers(resolution, load, step, lookup)
            if not is_settled[step] and (step.node, step.binary.arch) not in reported:
                in_doubt.add(step.node)
        if not in_doubt:
            continue

        scope = Scope(resolution, load)
        for library in scope.libraries:
            if library.node not in in_doubt:
                continue
            try:
                if undefined := lookup.undefined(library, scope, in_python=not _is_program(load)):
                    reported.add((library.node, library.binary.arch))
                    yield from _faults(resolution, load, scope, library, undefined)
            except MalformedBinaryError:
                unreadable.add(library.node)
    yield from _assumptions(resolution, lookup, unreadable)


def _assumptions(
    resolution: Resolution, lookup: SymbolLookup, unreadable: set[Node]
) -> Iterator[Assumption]:
    """What the system is taken to define, and the files whose symbols could not be read."""
    if names := sorted(lookup.left_to_system):
        message = (
            f"The system libraries that it links to define {listing(names, most=3)}. Their exports "
            "are not known."
        )
        yield Assumption(kind="system-symbols", file="", message=message, subjects=tuple(names))
    for node, binary in resolution.binaries():
        if node in unreadable or library_in(resolution, node, binary.arch) is None:
            message = "Its symbol table could not be read, so its symbols are assumed to exist."
            yield Assumption(kind="not-analysed", file=node.name, message=message)


def _is_settled_by_providers(
    resolution: Resolution, load: Load, step: LoadStep, lookup: SymbolLookup
) -> bool:
    """Whether a binary's own dependencies define all its imports, whatever else is loaded."""
    library = library_in(resolution, step.node, load.arch)
    if library is None:
        return True
    scope = Scope(resolution, load, near=step)
    with suppress(MalformedBinaryError):
        if not any(table.reexported or table.forwarders for table in scope.tables):
            return not lookup.undefined(library, scope, in_python=not _is_program(load))
    return False


def _is_program(load: Load) -> bool:
    return load.binary.kind is Kind.EXECUTABLE


def _faults(
    resolution: Resolution, load: Load, scope: Scope, library: Library, undefined: Sequence[Import]
) -> Iterator[Fault]:
    faults, rest = _underlinked(resolution, load, scope, library, undefined)
    yield from faults
    if rest:
        yield _undefined(resolution, load, scope, library, rest)


def _underlinked(
    resolution: Resolution, load: Load, scope: Scope, user: Library, undefined: Sequence[Import]
) -> tuple[list[Fault], list[Import]]:
    """The faults for those undefined symbols that the package defines, and the other symbols."""
    outsiders = _outside(scope, resolution, load.arch)
    loader = resolution.platform.loader
    by_definers: dict[tuple[Library, ...], list[Import]] = {}
    rest = []
    for symbol in undefined:
        definers = []
        if not symbol.library:
            definers = [
                each for each in outsiders if loader.find_definer(symbol, [], [each.symbols])
            ]
        if not definers:
            rest.append(symbol)
        elif not any(each.binary.kind is Kind.EXECUTABLE for each in definers):
            # Otherwise it is a plugin, which that program loads.
            by_definers.setdefault(_without_copies(definers), []).append(symbol)

    faults = []
    for definers_of_group, symbols in by_definers.items():
        faults.append(_not_linked(resolution, load, user, definers_of_group, symbols))
    return faults, rest


def _outside(scope: Scope, resolution: Resolution, arch: str) -> list[Library]:
    """The package's binaries that are not in the scope, and are no other build of one that is."""
    loaded = {library.node for library in scope.libraries}
    names = {library.binary.soname for library in scope.libraries if not library.binary.is_module}
    outsiders = []
    for node in resolution.native:
        library = library_in(resolution, node, arch)
        if library and node not in loaded and library.binary.soname not in names - {""}:
            outsiders.append(library)
    return outsiders


def _without_copies(libraries: Sequence[Library]) -> tuple[Library, ...]:
    """Of identical files, the one that lies under the name that it gives itself."""

    def is_misnamed(library: Library) -> bool:
        return library.node.filename != paths.basename(library.binary.soname)

    kept: list[Library] = []
    for library in sorted(libraries, key=is_misnamed):
        if not any(library.node.is_same_as(other.node) for other in kept):
            kept.append(library)
    return tuple(kept)


def _not_linked(
    resolution: Resolution,
    load: Load,
    user: Library,
    definers: Sequence[Library],
    symbols: Sequence[Import],
) -> Fault:
    places = listing([paths.display(each.node.path) for each in definers])
    message = (
        f"It uses {_describe(resolution.platform, symbols)} from {places}, but is "
        "not linked to that library."
    )
    subjects = [*(each.node.filename for each in definers), *(symbol.name for symbol in symbols)]
    fault = Fault(Code.UNDERLINKED, _effect_in(load), user.node.name, message, subjects=subjects)
    if len(definers) > 1:
        return fault.left_alone("Link it to the right one of them.")
    (definer,) = definers
    if definer.binary.is_module or definer.binary.kind is not Kind.LIBRARY:
        return fault.left_alone("Move what they share into a library, and link both to it.")
    if reason := _why_not_link(resolution, load, definer):
        return fault.left_alone(f"It was left alone: {reason}. Link it yourself if that is right.")
    if edit := _link(resolution, user, definer):
        return fault.fixed_by(user.binary, edit)
    return fault.left_alone("Move both files into one folder, and link them.")


def _why_not_link(resolution: Resolution, load: Load, definer: Library) -> str:
    """The harm that a dependency on a library could do, as a clause, or an empty string."""
    name, platform = definer.node.filename, resolution.platform
    its_load = resolution.load(definer.node, load.arch)
    needed_already = {binding.filename for binding in load.bindings}
    for binding in its_load.bindings:
        provider = binding.provider
        is_shipped = provider is not None and provider.origin is Origin.PACKAGE
        is_everywhere = binding.state is State.SYSTEM and layouts.is_runtime(binding.filename)
        if not is_shipped and not is_everywhere and binding.filename not in needed_already:
            return f"{name} needs {binding.filename}, which users may not have"
    files = [(step.node.name, step.binary) for step in its_load.steps]
    flaws = [*platform.flaws_when_opened(files), *platform.flaws(*files[0])]
    flaws += platform.too_new(*files[0], imports_of(resolution, definer.node, definer.binary))
    if any(flaw.effect in (Effect.FAILS, Effect.MAY_FAIL) for flaw in flaws):
        return f"{name} may not load everywhere"

    python = resolution.contents.python
    for fact in [*python.find(Action.LOAD), *python.find(Action.SET_DLOPEN_FLAGS)]:
        if fact.is_global is not False and fact.path != definer.node.path:
            return f"a library loaded with RTLD_GLOBAL may define them already ({fact.place})"
    return ""


def _link(resolution: Resolution, user: Library, definer: Library) -> Edit | None:
    platform = resolution.platform
    start, wanted = user.node, definer.node
    rpath = platform.route(start.folder, wanted.folder)
    if rpath is None or start.scheme != wanted.scheme:
        return None
    if name := platform.name_by_path(start.folder, wanted.path):
        return Edit(link=(name,))
    edit = Edit(link=(platform.name_through_rpaths(wanted.filename),))
    if wanted.folder in resolution.rpath_folders(start, user.binary).values():
        return edit
    return edit | Edit(add=(rpath,))


def _undefined(
    resolution: Resolution, load: Load, scope: Scope, user: Library, symbols: Sequence[Import]
) -> Fault:
    """One fault for all of a binary's undefined symbols, led by the one that tells most."""
    diagnosis = _Diagnosis(resolution, scope, user, symbols)
    message, culprit = diagnosis.cause()
    advice, actions = Remedy("Link it to the library that defines them, or define them.")
    if culprit is not None:
        advice, actions = remedies.for_symbols(resolution, culprit.node)
    subjects = [symbol.name or symbol.version for symbol in symbols]
    fault = Fault(
        Code.UNDEFINED_SYMBOL, _effect_in(load), user.node.name, message, advice, subjects=subjects
    )
    versions = tuple(sorted({symbol.version for symbol in symbols if symbol.version}))
    return replace(fault, blames_no_library=culprit is None, versions=versions, actions=actions)


def _effect_in(load: Load) -> Effect:
    """What an undefined symbol does. A program may bind it late, and so never."""
    if load.binary.kind is Kind.EXECUTABLE:
        return Effect.MAY_FAIL
    return Effect.FAILS


def _describe(platform: Platform, symbols: Sequence[Import]) -> str:
    """The first symbol as its source spells it, and how many more there are."""
    first = symbols[0]
    text = mangling.demangled(platform.plain_symbol(first.name)) or f"the version {first.version}"
    if len(text) > _MAX_NAME:
        text = f"{text[:_MAX_NAME]}..."
    if len(symbols) == 2:
        return f"{text} and 1 more symbol"
    if len(symbols) > 2:
        return f"{text} and {len(symbols) - 1:,} more symbols"
    return text


class _Diagnosis:
    def __init__(
        self, resolution: Resolution, scope: Scope, user: Library, symbols: Sequence[Import]
    ) -> None:
        self._platform = resolution.platform
        self._scope = scope
        self._user = user
        # The shortest name is the easiest to read, and to search for.
        self._symbols = sorted(symbols, key=lambda symbol: (not symbol.name, len(symbol.name)))

    def cause(self) -> tuple[str, Library | None]:
        """The message, and the library that it blames."""
        examined = [(each, self._suspect(each)) for each in self._symbols[:_MAX_EXAMINED]]
        suspects = [(symbol, library) for symbol, library in examined if library]
        for explain in (self._other_string_abi, self._other_version, self._lacking):
            for symbol, library in suspects:
                if message := explain(symbol, library):
                    return message, library
        uses = self._led_by(self._symbols[0])
        return f"It uses {uses}, which nothing that it loads defines.", None

    def _other_string_abi(self, symbol: Import, library: Library) -> str:
        plain = self._platform.plain_symbol
        prefix = mangling.without_parameters(symbol.name)
        if not prefix:
            return ""
        names = self._sorted_exports[library]
        start = bisect.bisect_left(names, prefix)
        for name in names[start : start + _MAX_EXAMINED]:
            if name.startswith(prefix) and mangling.differ_in_abi(plain(symbol.name), plain(name)):
                theirs = int(mangling.has_cxx11_abi(name))
                return (
                    f"It was built with _GLIBCXX_USE_CXX11_ABI={1 - theirs} and {_name(library)} "
                    f"with {theirs}, so it does not find {self._led_by(symbol)}."
                )
        return ""

    def _other_version(self, symbol: Import, library: Library) -> str:
        versions = sorted(library.symbols.versions_of(symbol.name))
        if not versions:
            return ""
        wanted = f"at version {symbol.version}" if symbol.version else "at its default version"
        return (
            f"It uses {self._led_by(symbol, wanted)}, but {_name(library)} has it only at "
            f"{listing(versions)}."
        )

    def _lacking(self, symbol: Import, library: Library) -> str:
        if symbol.name and symbol.version and library.symbols.lacks_version(symbol.version):
            return (
                f"It needs the version {symbol.version}, which {_name(library)} does not have, "
                f"for {self._led_by(symbol)}."
            )
        return f"It uses {self._led_by(symbol)}, which {_name(library)} does not have."

    def _led_by(self, symbol: Import, remark: str = "") -> str:
        alone = _describe(self._platform, [symbol])
        others = [each for each in self._symbols if each != symbol]
        more = _describe(self._platform, [symbol, *others]).removeprefix(alone)
        if remark:
            return f"{alone} {remark}{more}"
        return alone + more

    def _suspect(self, symbol: Import) -> Library | None:
        """The library that the import names, or else the one with the most similar export."""
        if symbol.library:
            return next(iter(self._scope.named(self._user, symbol.library) or ()), None)
        best, longest = None, ""
        for library, names in self._sorted_exports.items():
            at = bisect.bisect_left(names, symbol.name)
            for neighbour in names[max(at - 1, 0) : at + 1]:
                shared = symbol.name[: paths.shared_length(symbol.name, neighbour)]
                if len(shared) > len(longest):
                    best, longest = library, shared
        if _SHARED_PREFIX.match(longest):
            return best
        return None

    @cached_property
    def _sorted_exports(self) -> dict[Library, list[str]]:
        others = (library for library in self._scope.libraries if library != self._user)
        return {library: sorted(library.symbols.exports) for library in others}


def _name(library: Library) -> str:
    node = library.node
    if node.origin is Origin.HOST:
        return paths.display(node.path)
    if node.seen_file and (owner := node.seen_file.owner):
        return f"{node.filename} of {owner.name} {owner.version}"
    return node.filename

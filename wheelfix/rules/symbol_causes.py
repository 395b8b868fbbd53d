"""Saying why symbols are undefined: which library should have had them, and what it has instead."""

import bisect
import os
import re
from collections.abc import Sequence
from functools import cached_property

from wheelfix import paths
from wheelfix.binary import mangling
from wheelfix.binary.model import Kind
from wheelfix.binary.symbols import Import
from wheelfix.codes import Code
from wheelfix.findings import Severity, listing
from wheelfix.platforms.base import Platform
from wheelfix.resolve.graph import Load
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import Library, Scope
from wheelfix.resolve.tree import Origin
from wheelfix.rules import remedies
from wheelfix.rules.fault import Fault, Remedy

# A library is a suspect if it has a name that starts alike, up to the end of a namespace or prefix.
_TELLING_PREFIX = re.compile(r"_*(Z\D*\d+\w{2}|[A-Za-z0-9]+_|[A-Za-z]{4})")
_MAX_EXAMINED = 50
_MAX_NAME = 200


def fault(
    resolution: Resolution, load: Load, scope: Scope, user: Library, symbols: Sequence[Import]
) -> Fault:
    """One fault for all of a binary's undefined symbols, led by the one that tells most."""
    inquiry = _Inquiry(resolution, scope, user, symbols)
    message, culprit = inquiry.cause()
    advice, command = Remedy("Link it to the library that defines them, or define them.")
    if culprit is not None:
        advice, command = remedies.for_symbols(resolution, culprit.node)
    subjects = [symbol.name or symbol.version for symbol in symbols]
    finding = Code.UNDEFINED_SYMBOL.finding(
        severity_in(load), user.node.name, message, advice, subjects=subjects
    )
    return Fault(finding, is_open_ended=culprit is None, command=command)


def severity_in(load: Load) -> Severity:
    """How bad an undefined symbol is. A program may bind it late, and so never."""
    if load.binary.kind is Kind.EXECUTABLE:
        return "warning"
    return "error"


def describe(platform: Platform, symbols: Sequence[Import]) -> str:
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


class _Inquiry:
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
        alone = describe(self._platform, [symbol])
        others = [each for each in self._symbols if each != symbol]
        more = describe(self._platform, [symbol, *others]).removeprefix(alone)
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
                shared = os.path.commonprefix([symbol.name, neighbour])  # noqa: RUF071 (no paths)
                if len(shared) > len(longest):
                    best, longest = library, shared
        if _TELLING_PREFIX.match(longest):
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

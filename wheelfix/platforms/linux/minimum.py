"""The oldest Linux that a binary loads on, and whether that is newer than its tag promises."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from wheelfix.binary import mangling
from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Import
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.platforms import runtimes
from wheelfix.platforms.base import Imports, MinimumGlibc
from wheelfix.platforms.linux import libraries
from wheelfix.platforms.linux.libraries import GlibcVersion

_SYMBOLS_SHOWN = 4
_LONGEST_NAME = 120


def minimum_glibc(
    binary: ElfBinary, imports: Imports, shipped: Collection[str], newer_than: GlibcVersion
) -> MinimumGlibc | None:
    """Return the oldest glibc that will do, unless `newer_than` would.

    A version of libstdc++ counts as the glibc of the first manylinux tag that has it.
    """
    versions: defaultdict[GlibcVersion, set[str]] = defaultdict(set)
    for library, version, is_weak in binary.required_versions:
        if is_weak or library in shipped:
            continue
        if glibc := libraries.oldest_tag_with(version, binary.arch, newer_than):
            versions[glibc].add(version)

    # Code that was compiled with new headers and linked to an old glibc has no version to show.
    unversioned: defaultdict[GlibcVersion, set[str]] = defaultdict(set)
    for symbol in imports.symbols:
        glibc = None if symbol.version else runtimes.glibc_release_of(symbol.name)
        if glibc and glibc > newer_than and imports.is_left_to_system(symbol):
            unversioned[glibc].add(symbol.name)

    newest = max([*versions, *unversioned], default=None)
    if newest is None:
        return None
    # The newest come first, but the build is mended only once all of them are gone.
    symbols = []
    for glibc in sorted({*versions, *unversioned}, reverse=True):
        found = [each for each in imports.symbols if each.version in versions[glibc]]
        found += map(Import, unversioned[glibc])
        symbols += sorted(found, key=lambda symbol: (len(symbol.name), symbol.name))
    return MinimumGlibc(newest, sorted(versions[newest]), sorted(unversioned[newest]), symbols)


def newer_than_tag(
    file: str, arch: str, minimum: MinimumGlibc, promised: GlibcVersion, *, is_target: bool
) -> Fault:
    """Return the fault of a binary whose `minimum` is newer than the glibc that was promised."""
    needs = listing(minimum.versions) or "glibc {}.{}".format(*minimum.release)
    if is_target:
        message = f"It needs {needs}, which {_tag(promised)} does not have."
        advice = f"Use a build for {_tag(promised)}, or deploy to {_tag(minimum.release)} or later."
    else:
        message = (
            f"It needs {needs}, which {_tag(promised)} does not promise. Its true tag is "
            f"{_tag(minimum.release)}."
        )
        advice = "Build it on the older system, or correct the tag."
    if minimum.symbols:
        message += f" It uses {_some_of(minimum.symbols)}."

    # Below that release, only systems that have reached their end of life would fail.
    is_hit = is_target or minimum.release > libraries.OLDEST_SUPPORTED
    effect = Effect.FAILS if is_hit else Effect.MAY_FAIL
    subjects = [*minimum.versions, *minimum.unversioned]
    return Fault(Code.NEWER_THAN_TAG, effect, file, message, advice, subjects=subjects, arch=arch)


def _some_of(symbols: Sequence[Import]) -> str:
    """Name the first few as a linker does, such as `dlopen@GLIBC_2.34`, and count the rest."""
    names = [symbol.name for symbol in symbols]
    for index, symbol in enumerate(symbols[:_SYMBOLS_SHOWN]):
        name = mangling.demangled(symbol.name)[:_LONGEST_NAME]
        names[index] = f"{name}@{symbol.version}" if symbol.version else name
    return listing(names, most=_SYMBOLS_SHOWN)


def _tag(glibc: GlibcVersion) -> str:
    return f"manylinux_{glibc[0]}_{glibc[1]}"

"""The Pythons that a wheel's tags promise, and the file names that each of them imports."""

import re
from collections.abc import Collection
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from wheelfix.package.metadata import Metadata, header_values
from wheelfix.platforms import runtimes
from wheelfix.platforms.base import ModuleName

Version = tuple[int, int]

STABLE_ABIS = ("abi3", "abi3t")
_CPYTHON = re.compile(r"cp(\d)(\d+)([a-z]*)")


def version_of(name: str) -> Version | None:
    """Return the version of CPython in a part of a tag, such as `cp313t`."""
    if match := _CPYTHON.fullmatch(name):
        return int(match[1]), int(match[2])
    return None


def interpreter_tag(version: Version) -> str:
    """Return a version of CPython as a tag spells it, such as `cp313`."""
    return f"cp{version[0]}{version[1]}"


def real_tags(metadata: Metadata) -> list[Tag]:
    """Return the tags, without those such as `cp311-cp312` that a compound tag also spells."""
    tags = sorted(metadata.tags, key=str)
    real = [tag for tag in tags if version_of(tag.abi) in (None, version_of(tag.interpreter))]
    return real or tags


def only_for(version: Version, tag: Tag) -> Tag:
    """Return the tag of a wheel for the same platform, and for one version of CPython alone."""
    name = interpreter_tag(version)
    return Tag(name, name, tag.platform)


def imports(tag: Tag, module: ModuleName, shipped_abis: Collection[str]) -> bool:
    """Say whether the Pythons of a tag import a file name, in a package with these ABIs."""
    if not module.abi or tag.interpreter.startswith("py"):
        return True  # one of the two names no interpreter
    if module.abi in STABLE_ABIS:
        return _imports_stable_abi(tag, module)
    if tag.abi in STABLE_ABIS:
        # Some packages for the stable ABI ship a module for each version instead.
        return len(set(shipped_abis).difference(["", *STABLE_ABIS])) > 1
    if tag.abi == "none":
        return _digits(module.abi) == _digits(tag.interpreter)
    version = version_of(tag.abi)
    if version is None or module.abi == tag.abi:
        return module.abi == tag.abi
    if tag.platform.startswith("win"):
        # The suffix has no flag but `t`. A debug build wants `_d` at the end of the stem instead.
        is_marked = "d" not in tag.abi or module.stem.endswith("_d")
        return is_marked and module.abi == re.sub("[dmu]", "", tag.abi)
    return version >= (3, 8) and module.abi == tag.abi.replace("d", "")  # a debug build takes both


def allows_others_than(version: Version, metadata: Metadata) -> bool:
    """Say whether Requires-Python lets the release before or after this one install a package."""
    major, minor = version
    return any(_is_allowed((major, other), metadata) for other in (minor - 1, minor + 1))


def _imports_stable_abi(tag: Tag, module: ModuleName) -> bool:
    if not tag.interpreter.startswith("cp"):
        return False
    if tag.abi == "abi3t":
        return module.abi == "abi3t"
    version = version_of(tag.interpreter)
    if version and version >= (3, 15):
        return module.abi == "abi3t" or "t" not in tag.abi
    # Until then free-threaded builds take this suffix too, and no build takes a longer one.
    return module.abi == "abi3" and not module.machine


def _digits(name: str) -> list[str]:
    return re.findall(r"\d+", name)[:1]


def versions_for(module: ModuleName, metadata: Metadata) -> list[Version]:
    """Return the versions of CPython that are promised to import a module, oldest first.

    The list is empty where neither the tags nor the file's name say.
    """
    if module.abi not in ("", *STABLE_ABIS):
        version = version_of(module.abi)
        if version and any(_covers(tag, version) for tag in real_tags(metadata)):
            return [version]
        return []

    versions = set()
    for tag in real_tags(metadata):
        if (oldest := version_of(tag.interpreter)) and imports(tag, module, ()):
            versions.add(oldest)
            versions.update(each for each in _known_versions() if _covers(tag, each))
    return [version for version in sorted(versions) if _is_allowed(version, metadata)]


def _covers(tag: Tag, version: Version) -> bool:
    oldest = version_of(tag.interpreter)
    if oldest is None:
        return tag.interpreter.startswith("py")
    return version == oldest or (tag.abi in STABLE_ABIS and version > oldest)


def _is_allowed(version: Version, metadata: Metadata) -> bool:
    """Say whether Requires-Python lets some release of the version install the package."""
    for text in header_values(metadata.document, "Requires-Python"):
        with suppress(InvalidSpecifier):
            releases = (f"{spelt(version)}.{micro}" for micro in (0, 99))
            return any(SpecifierSet(text).filter(releases))
    return True


def _known_versions() -> list[Version]:
    minors = {each.removeprefix("3.").removesuffix("t") for each in runtimes.known_cpythons()}
    return [(3, int(minor)) for minor in minors]


def flags_for(module: ModuleName, metadata: Metadata) -> str:
    """Return `t` if a module may be for a free-threaded build, and `d` if for a debug build."""
    abis = module.abi + "".join(tag.abi for tag in metadata.tags)
    return "".join(flag for flag in "td" if flag in abis)


def lacks(build: str, symbol: str) -> bool:
    """Say whether a build of CPython, such as `3.13t`, is known not to export a symbol."""
    exporters = runtimes.cpythons_with(symbol)
    return bool(exporters) and build in runtimes.known_cpythons() and build not in exporters


def spelt(version: Version) -> str:
    """Return the version as `3.11`."""
    return f"{version[0]}.{version[1]}"

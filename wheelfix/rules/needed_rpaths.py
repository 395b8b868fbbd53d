"""The proof that a binary can do without an rpath.

An rpath such as `/home/ci/lib` is nearly always a relic of the build. But on some machine it may
be what leads to a vendor's library or to a newer libstdc++, and the package alone cannot show
that. So the rpath goes only if every library that is looked for through it has another source.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, BinaryId, Kind
from wheelfix.codes import Code
from wheelfix.errors import MalformedBinaryError
from wheelfix.faults import Fault
from wheelfix.platforms.rpaths import names_a_build_folder
from wheelfix.resolve.graph import Binding, State
from wheelfix.resolve.layouts import WELL_KNOWN
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import library_in
from wheelfix.resolve.tree import Node, Origin
from wheelfix.rules import libpython


class _Search(NamedTuple):
    """A search by one binary that may end outside the package."""

    binary_id: BinaryId
    reason: str  # a clause that says what is looked for
    is_by_sibling: bool = False  # the binary has only handed its search path down


def reasons_to_keep(
    repaired: Resolution, removals: Mapping[BinaryId, Sequence[str]], faults: Iterable[Fault] = ()
) -> dict[BinaryId, str]:
    """Return the binaries that may need the rpaths which they are to lose, each with the reason.

    `repaired` is the package after all its edits, and `faults` are those that it is left with.
    """
    if not removals:
        return {}
    searches = [*_for_dependencies(repaired), *_for_symbols(repaired, faults)]
    reasons = _by_owner_of_rpaths(repaired, searches)

    # What `dlopen` will be asked for is not known, so here only its name can condemn a folder.
    in_doubt = {key for key, rpaths in removals.items() if any(map(_may_be_meant, rpaths))}
    if in_doubt - reasons.keys():
        for key, reason in _by_owner_of_rpaths(repaired, _by_dlopen(repaired)).items():
            if key in in_doubt:
                reasons.setdefault(key, reason)
    return {key: reason for key, reason in reasons.items() if key in removals}


def _may_be_meant(rpath: str) -> bool:
    return rpath.startswith("/") and not names_a_build_folder(rpath)


def _by_owner_of_rpaths(repaired: Resolution, searches: Iterable[_Search]) -> dict[BinaryId, str]:
    """Map each binary whose rpaths take part in one of the searches to that search's reason."""
    loaded_by: defaultdict[BinaryId, list[BinaryId]] = defaultdict(list)
    for step in repaired.steps:
        for provider in step.providers:
            if provider.origin is Origin.PACKAGE and (binary := provider.binary(step.binary.arch)):
                loaded_by[_id(provider, binary)].append(_id(step.node, step.binary))

    def shares_rpaths(key: BinaryId) -> bool:
        # As it is on disk, since a file that loses its last DT_RUNPATH starts to share.
        return repaired.platform.loader.shares_rpaths(repaired.contents.binary(key))

    reasons: dict[BinaryId, str] = {}
    visited = set()
    for searcher, reason, is_by_sibling in searches:
        if not is_by_sibling:
            reasons.setdefault(searcher, reason)
            if not shares_rpaths(searcher):
                continue
        pending = [searcher]
        while pending:
            key = pending.pop()
            if key not in visited:
                visited.add(key)
                pending += loaded_by[key]
                if shares_rpaths(key):
                    reasons.setdefault(key, reason)
    return reasons


def _id(node: Node, binary: Binary) -> BinaryId:
    return BinaryId(node.name, binary.arch)


def _for_dependencies(repaired: Resolution) -> Iterator[_Search]:
    """Yield a search for each dependency that the package cannot be sure to find."""
    loader = repaired.platform.loader
    external = []
    for step in repaired.steps:
        for binding in step.bindings:
            if loader.is_built_in(binding.dependency, binding.binary):
                continue
            if binding.provider and binding.provider.origin is Origin.PACKAGE:
                continue
            external.append((binding, _doubt_about(repaired, binding)))

    # One copy of a library serves a whole process. So if one library needs a newer libstdc++, it
    # may be the rpath of another that finds it.
    shared_doubts: dict[str, str] = {}
    for binding, doubt in external:
        if doubt and binding.binary.kind is not Kind.EXECUTABLE:
            shared_doubts.setdefault(binding.dependency.name, doubt)

    beyond_siblings: dict[tuple[Node, str], str] = {}
    for binding, own_doubt in external:
        key, name = _id(binding.requester, binding.binary), binding.dependency.name
        doubt = own_doubt or shared_doubts.get(name, "")
        if doubt and loader.searched_name(binding.dependency):
            yield _Search(key, f"{name} is looked for there, and {doubt}")
        elif binding.provider and binding.provider.origin is Origin.SIBLING:
            sibling = binding.provider, key.arch
            if sibling not in beyond_siblings:
                beyond_siblings[sibling] = _search_by_sibling(repaired, *sibling)
            if reason := beyond_siblings[sibling]:
                yield _Search(key, reason, is_by_sibling=True)


def _doubt_about(repaired: Resolution, binding: Binding) -> str:
    """Say, as a clause, why users may lack a library that the package does not ship."""
    platform, provider, filename = repaired.platform, binding.provider, binding.filename
    if provider and (provider.origin is Origin.SIBLING or provider.folder in WELL_KNOWN):
        return ""
    if provider and provider.origin is Origin.ASSUMED:
        return f"it is only a guess that another package has it in {paths.display(provider.folder)}"
    if _is_the_interpreters(repaired, binding):
        return ""
    if paths.matches_any(filename, repaired.options.exclude):
        return "it is excluded"
    if platform.is_driver(filename):
        return "it comes with a driver"
    if platform.is_libpython(filename):
        return "not every Python has it"
    if repaired.options.bundle and not binding.dependency.weak:
        return ""  # the bundler copies it, or gives the wheel a tag that guarantees it
    is_found_by_chance = binding.system_file and not platform.system_name(filename)
    if binding.state is not State.SYSTEM or is_found_by_chance:
        return "no known package ships it"
    if not platform.guarantees(binding.dependency, binding.binary):
        return "the tag does not guarantee a version that is new enough"
    return ""


def _is_the_interpreters(repaired: Resolution, binding: Binding) -> bool:
    """Say whether an installed package gets the library from the Python that imports it."""
    machine = repaired.surroundings.machine
    if not (machine and binding.system_file):
        return False
    if binding.system_file.node not in machine.python_libraries:
        return False
    if repaired.platform.is_libpython(binding.filename):
        return not libpython.is_embedded(repaired, binding.requester)
    return True


def _search_by_sibling(repaired: Resolution, first: Node, arch: str) -> str:
    """Say what a sibling's library, or one that it loads, looks for in the rpaths it inherits."""
    platform = repaired.platform
    nodes = [first]
    for node in nodes:
        if node.folder in WELL_KNOWN or node.origin is Origin.PACKAGE:
            continue
        library = library_in(repaired, node, arch)
        if library is None:
            return f"{node.filename} inherits it, and could not be read"
        binary = library.binary
        folders = {node.folder, *repaired.rpath_folders(node, binary).values()}
        for dependency in binary.dependencies:
            filename = paths.basename(dependency.name)
            namesakes = [
                *repaired.tree.by_filename[filename],
                *repaired.surroundings.lookup(filename),
            ]
            if reached := [each for each in namesakes if each.folder in folders]:
                if not any(map(reached[0].is_same_as, nodes)):
                    nodes.append(reached[0])
            elif platform.loader.shares_rpaths(binary) and platform.loader.searched_name(
                dependency
            ):
                is_system = platform.system_name(filename) and not platform.is_driver(filename)
                if not (is_system and platform.guarantees(dependency, binary)):
                    return f"{node.filename} inherits it, and looks for {dependency.name} there"
    return ""


def _for_symbols(repaired: Resolution, faults: Iterable[Fault]) -> Iterator[_Search]:
    """Yield a search for each binary to which the known libraries are not enough."""
    for fault in faults:
        if fault.code is Code.UNDEFINED_SYMBOL:
            reason = f"a library there may have the symbols that {paths.basename(fault.file)} lacks"
            for binary in repaired.contents.binaries.get(fault.file, ()):
                yield _Search(BinaryId(fault.file, binary.arch), reason)


def _by_dlopen(repaired: Resolution) -> Iterator[_Search]:
    """Yield a search for each binary that opens libraries while it runs."""
    for key, table in repaired.contents.symbols.items():
        with suppress(MalformedBinaryError):
            if any(repaired.platform.plain_symbol(each.name) == "dlopen" for each in table.imports):
                yield _Search(key, f"{paths.basename(key.file)} calls dlopen, which looks there")

"""Giving a binary a way to the files chosen for it."""

import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit, Format, Need
from wheelfix.findings import Code, Finding, error, finding, listing
from wheelfix.loader import tokens
from wheelfix.loader.scene import Scene
from wheelfix.loader.tree import Node, Origin
from wheelfix.rules.problem import Problem, fixable, severity_of
from wheelfix.rules.providers import distance


class Wanted(NamedTuple):
    need: Need
    provider: Node


def connect(
    scene: Scene, node: Node, binary: Binary, wanted: Sequence[Wanted]
) -> Iterator[Problem]:
    # Nearer folders go first, so that a farther one cannot answer with a file of the same name.
    def order(each: Wanted) -> tuple[bool, tuple[int, int]]:
        return each.provider.origin is not Origin.PACKAGE, distance(node, each.provider)

    by_folder: dict[str, list[Wanted]] = {}
    for each in sorted(wanted, key=order):
        if obstacle := _obstacle(node, binary, each):
            yield Problem(obstacle)
        elif (folder := _search_folder(binary, each)) is not None:
            by_folder.setdefault(folder, []).append(each)
        else:
            yield _rename(node, binary, each)
    for folder, group in by_folder.items():
        yield _add_entry(scene, node, binary, folder, group)


def to_system(node: Node, binary: Binary, need: Need, system_name: str) -> Problem:
    message = f"It needs {need.name}, but the system has that library as {system_name}."
    problem = finding(severity_of(need), Code.MISNAMED_NEED, node.name, message)
    return fixable(problem, binary, Edit(rename=((need.name, system_name),)))


def _obstacle(node: Node, binary: Binary, wanted: Wanted) -> Finding | None:
    need, provider = wanted
    where = paths.display(provider.path)
    if provider.scheme != node.scheme:
        return finding(
            severity_of(need),
            Code.CROSS_SCHEME,
            node.name,
            f"It needs {where}, and the way from the {node.scheme} scheme to the "
            f"{provider.scheme} scheme depends on the install prefix.",
            "Move both files into one scheme, or name the route with --add-rpath.",
        )
    way = paths.route("", node.folder, provider.folder)
    if binary.format is Format.ELF and set(way) & set(":$\n"):
        return error(
            Code.UNREACHABLE_LIBRARY,
            node.name,
            f"It needs {where}, whose folder cannot be spelt in a search path.",
            "Rename the folder so that it has no colon or dollar sign.",
        )
    return None


def _search_folder(binary: Binary, wanted: Wanted) -> str | None:
    """The folder in which a search finds the provider under the needed name, if there is one."""
    need, provider = wanted
    if binary.format is Format.ELF:
        return provider.folder if need.name == provider.filename else None
    tail = need.name.removeprefix("@rpath")
    if tail != need.name and f"/{provider.path}".endswith(tail):
        return provider.path[: -len(tail)]
    return None


def _add_entry(
    scene: Scene, node: Node, binary: Binary, folder: str, group: Sequence[Wanted]
) -> Problem:
    provider = group[0].provider
    names = listing([paths.basename(each.need.name) for each in group])
    where = paths.display(folder)
    misspelt = _misspellings(scene, node, binary, folder)
    if provider.origin is Origin.PACKAGE:
        code = Code.UNREACHABLE_LIBRARY
        message = f"It needs {names}, which the package ships in {where}, but no entry leads there."
        for missing in misspelt.values():
            message = (
                f"It needs {names}, but its search path is misspelt: {paths.display(missing)} "
                f"does not exist; the library is in {where}."
            )
    else:
        code = Code.SIBLING_WITHOUT_ROUTE
        message = (
            f"It needs {names} from {where} ({_evidence(provider)}), and has no route "
            "there, so it loads only after something else has loaded that sibling."
        )
    is_error = provider.origin is Origin.PACKAGE and not all(each.need.weak for each in group)
    edit = Edit(
        remove=tuple(misspelt), add=(paths.route(binary.format.origin, node.folder, folder),)
    )
    compact = None
    if binary.format is Format.MACHO and provider.origin is not Origin.ASSUMED:
        renames = tuple((each.need.name, _direct_name(node, binary, each)) for each in group)
        compact = Edit(remove=edit.remove, rename=renames)
    problem = finding("error" if is_error else "warning", code, node.name, message)
    return fixable(problem, binary, edit, compact)


def _rename(node: Node, binary: Binary, wanted: Wanted) -> Problem:
    need, provider = wanted
    holder = "the package ships" if provider.origin is Origin.PACKAGE else "a sibling has"
    message = f"It needs {need.name}, which {holder} as {paths.display(provider.path)}"
    message += f" ({_evidence(provider)})." if provider.evidence else "."
    problem = finding(severity_of(need), Code.MISNAMED_NEED, node.name, message)
    if binary.format is Format.MACHO and provider.origin is not Origin.ASSUMED:
        edit = Edit(rename=((need.name, _direct_name(node, binary, wanted)),))
        return fixable(problem, binary, edit)
    # $ORIGIN in DT_NEEDED fails on musl, and on glibc with versioned symbols. So use an entry.
    entry = paths.route(binary.format.origin, node.folder, provider.folder)
    name = provider.filename
    name = name if binary.format is Format.ELF else f"@rpath/{name}"
    is_reached = any(
        _folder_of_entry(text, node, binary) == provider.folder for text in binary.entries
    )
    edit = Edit(rename=((need.name, name),), add=() if is_reached else (entry,))
    return fixable(problem, binary, edit)


def _direct_name(node: Node, binary: Binary, wanted: Wanted) -> str:
    folder = paths.route(binary.format.origin, node.folder, wanted.provider.folder)
    return f"{folder}/{wanted.provider.filename}"


def _evidence(provider: Node) -> str:
    verb = "assumed: " if provider.origin is Origin.ASSUMED else "seen in "
    return verb + provider.evidence


def _folder_of_entry(text: str, node: Node, binary: Binary) -> str | None:
    path = tokens.expand(text, binary.format, node.folder)
    return path and paths.normalise(path)


def _misspellings(scene: Scene, node: Node, binary: Binary, folder: str) -> dict[str, str]:
    """Entries that lead to a folder which cannot exist and is one slip away from `folder`."""
    found = {}
    wanted = folder.split("/")
    for text in binary.entries:
        actual = _folder_of_entry(text, node, binary)
        if not actual or actual in scene.tree.folders or scene.is_kept(node, binary, text):
            continue
        parts = actual.split("/")
        slips = [i for i, pair in enumerate(zip(parts, wanted, strict=False)) if len(set(pair)) > 1]
        if len(parts) != len(wanted) or len(slips) != 1:
            continue
        # Directly in site-packages, the folder could be another package.
        parent = "/".join(parts[: slips[0]])
        is_ours = paths.in_site(parent) and parent in scene.contents.folders
        similarity = difflib.SequenceMatcher(None, parts[slips[0]], wanted[slips[0]]).ratio()
        if is_ours and similarity >= 0.8:
            found[text] = actual
    return found

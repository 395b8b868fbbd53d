"""Libraries that exist and that a binary cannot reach, with the rpath or name that would."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency, Edit, Kind
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, effect_of_missing
from wheelfix.findings import listing
from wheelfix.resolve.providers import distance
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin

_LEAST_SIMILARITY = 0.8


class Wanted(NamedTuple):
    """A dependency, and the file that should serve it."""

    dependency: Dependency
    provider: Node


def connect(
    resolution: Resolution, node: Node, binary: Binary, wanted: Sequence[Wanted]
) -> Iterator[Fault]:
    """A new rpath for each folder that a search can find providers in; else a new name."""
    router = _Router(resolution, node, binary)

    # Nearer folders go first, so that a farther one cannot answer with a file of the same name.
    def order(each: Wanted) -> tuple[bool, tuple[int, int]]:
        return each.provider.origin is not Origin.PACKAGE, distance(node, each.provider)

    by_folder: dict[str, list[Wanted]] = {}
    for each in sorted(wanted, key=order):
        if obstacle := router.obstacle(each):
            yield obstacle
        elif (folder := router.search_folder(each)) is not None:
            by_folder.setdefault(folder, []).append(each)
        else:
            yield router.rename(each)
    for folder, group in by_folder.items():
        yield router.add_rpath(folder, group)


@dataclass(frozen=True)
class _Router:
    """Makes the routes of one binary."""

    resolution: Resolution
    node: Node
    binary: Binary

    def obstacle(self, wanted: Wanted) -> Fault | None:
        """Why no route to the provider can be made, if none can."""
        dependency, provider = wanted
        where = paths.display(provider.path)
        platform = self.resolution.platform
        if platform.routes_in_python:
            return self._flags_in_the_way(wanted)
        if provider.scheme != self.node.scheme and not self._site_in_prefix:
            message = (
                f"It needs {where}, but the path from the {self.node.scheme} folder to the "
                f"{provider.scheme} folder differs from one install to another."
            )
            advice = "Move both files into one of them, or name the rpath with --add-rpath."
            if self.node.scheme == "scripts" and self.binary.kind is Kind.EXECUTABLE:
                advice += " --bundle moves a program into site-packages, behind a launcher."
            return self._fault(
                Code.CROSS_SCHEME, effect_of_missing([dependency]), [wanted], message, advice
            )
        if platform.route(self.node.folder, provider.folder) is None:
            reason, advice = platform.no_route
            message, effect = f"It needs {where}, but {reason}.", Effect.FAILS
            if self._may_be_loaded_first(wanted):
                message += " It loads only if that other package is loaded first."
                effect = Effect.MAY_FAIL
            return self._fault(Code.UNREACHABLE_LIBRARY, effect, [wanted], message, advice)
        return None

    def _flags_in_the_way(self, wanted: Wanted) -> Fault | None:
        if self.resolution.platform.loader.shares_rpaths(self.binary):
            return None
        message = (
            f"It needs {paths.display(wanted.provider.path)}, but its DependentLoadFlags keep the "
            "loader from looking there."
        )
        advice = "Link it without /DEPENDENTLOADFLAG, or load that DLL first."
        return self._fault(Code.UNREACHABLE_LIBRARY, Effect.FAILS, [wanted], message, advice)

    def search_folder(self, wanted: Wanted) -> str | None:
        """The folder in which a search finds the provider under the needed name, if any."""
        name = self.resolution.platform.loader.searched_name(wanted.dependency)
        path = wanted.provider.path
        if name is None or not paths.name_key(f"/{path}").endswith(paths.name_key(f"/{name}")):
            return None
        return path[: -len(name)].removesuffix("/")

    def add_rpath(self, folder: str, group: Sequence[Wanted]) -> Fault:
        """The fault that an rpath to `folder` repairs, for all the dependencies that it serves."""
        misspelt = _misspellings_of(folder, self.resolution, self.node, self.binary)
        if group[0].provider.origin is Origin.PACKAGE:
            fault = self._unreachable(folder, group, list(misspelt.values()))
        else:
            fault = self._sibling_without_route(folder, group)
        edit = Edit(remove=tuple(misspelt), add=(self._route_to(folder),))

        renames = []
        for each in group:
            if name := self._name_by_path(each.provider):
                renames.append((each.dependency.name, name))
        compact = None
        if len(renames) == len(group):
            compact = Edit(remove=edit.remove, rename=tuple(renames))
        return fault.fixed_by(self.binary, edit, compact)

    def rename(self, wanted: Wanted) -> Fault:
        """The fault of a dependency that no rpath can serve under its present name."""
        dependency, provider = wanted
        where = paths.display(provider.path)
        if provider.origin is Origin.PACKAGE:
            message = f"It needs {dependency.name}, which the package ships as {where}."
        else:
            where = f"{where} ({_evidence(provider)})"
            message = f"It needs {dependency.name}, which another package has as {where}."
        fault = self._fault(Code.MISNAMED_NEED, effect_of_missing([dependency]), [wanted], message)

        if name := self._name_by_path(provider):
            return fault.fixed_by(self.binary, Edit(rename=((dependency.name, name),)))
        name = self.resolution.platform.name_through_rpaths(provider.filename)
        edit = Edit(rename=((dependency.name, name),))
        if provider.folder not in self.resolution.rpath_folders(self.node, self.binary).values():
            edit |= Edit(add=(self._route_to(provider.folder),))
        return fault.fixed_by(self.binary, edit)

    def _unreachable(self, folder: str, group: Sequence[Wanted], absent: list[str]) -> Fault:
        names, where = listing(_filenames(group)), paths.display(folder)
        if absent:
            cause = (
                f"but its search path is misspelt: {paths.display(absent[-1])} does not exist; "
                f"the library is in {where}"
            )
        elif self.resolution.platform.routes_in_python:
            cause = f"which the package ships in {where}, but nothing adds that DLL directory first"
        else:
            cause = f"which the package ships in {where}, but no rpath leads there"
        effect = effect_of_missing(each.dependency for each in group)
        message = f"It needs {names}, {cause}."
        return self._fault(Code.UNREACHABLE_LIBRARY, effect, group, message)

    def _sibling_without_route(self, folder: str, group: Sequence[Wanted]) -> Fault:
        message = (
            f"It needs {listing(_filenames(group))} from {paths.display(folder)} "
            f"({_evidence(group[0].provider)}), but does not search there"
        )
        if self._may_be_loaded_first(group[0]):
            message += ", so it loads only if that other package is loaded first"
            effect = Effect.MAY_FAIL
        else:
            effect = effect_of_missing(each.dependency for each in group)
        return self._fault(Code.SIBLING_WITHOUT_ROUTE, effect, group, f"{message}.")

    def _may_be_loaded_first(self, wanted: Wanted) -> bool:
        """Whether importing a sibling could settle a dependency, with no search for it."""
        dependency, provider = wanted
        if provider.origin is Origin.PACKAGE:
            return False
        # No import ever loads a sibling that is only libraries in the prefix.
        if provider.scheme != "site" and self.resolution.surroundings.is_installed:
            return False
        return bool(self.resolution.platform.loader.answers_to(provider.filename, dependency))

    @property
    def _site_in_prefix(self) -> str:
        return self.resolution.surroundings.site_in_prefix

    def _route_to(self, folder: str) -> str:
        start = self.node.folder
        if self._site_in_prefix:  # between schemes, the way leads through its real name
            start = start.replace(paths.SITE, self._site_in_prefix, 1)
            folder = folder.replace(paths.SITE, self._site_in_prefix, 1)
        rpath = self.resolution.platform.route(start, folder)
        assert rpath is not None  # `obstacle` has ruled that out
        return rpath

    def _name_by_path(self, provider: Node) -> str | None:
        # A dependency that is a path never matches a loaded library by its name, and so would
        # miss a sibling that lies in another site-packages.
        if provider.origin is not Origin.PACKAGE or provider.scheme != self.node.scheme:
            return None
        return self.resolution.platform.name_by_path(self.node.folder, provider.path)

    def _fault(
        self,
        code: Code,
        effect: Effect,
        group: Sequence[Wanted],
        message: str,
        advice: str = "",
    ) -> Fault:
        return Fault(code, effect, self.node.name, message, advice, subjects=_filenames(group))


def _filenames(group: Sequence[Wanted]) -> list[str]:
    return [paths.basename(each.dependency.name) for each in group]


def _evidence(provider: Node) -> str:
    """How wheelfix knows of a sibling's file."""
    if provider.origin is Origin.ASSUMED:
        return f"assumed: {provider.evidence}"
    return f"seen in {provider.evidence}"


def _misspellings_of(
    folder: str, resolution: Resolution, node: Node, binary: Binary
) -> dict[str, str]:
    """The binary's misspellings of `folder`, each with the absent folder that it leads to."""
    found = {}
    for rpath, actual in resolution.rpath_folders(node, binary).items():
        if actual in resolution.tree.folders or resolution.is_kept(node, rpath):
            continue
        parent = _parent_of_slip(actual, folder)
        # Directly in site-packages, or in a folder that is not ours, it could be another package's.
        if parent and paths.in_site(parent) and parent in resolution.contents.folders:
            found[rpath] = actual
    return found


def _parent_of_slip(actual: str, meant: str) -> str | None:
    """If two paths differ in one part, and only slightly, the folder that holds that part."""
    actual_parts, meant_parts = actual.split("/"), meant.split("/")
    if len(actual_parts) != len(meant_parts):
        return None
    slips = [index for index, part in enumerate(actual_parts) if part != meant_parts[index]]
    if len(slips) != 1:
        return None
    (index,) = slips
    similarity = difflib.SequenceMatcher(None, actual_parts[index], meant_parts[index]).ratio()
    if similarity < _LEAST_SIMILARITY:
        return None
    return "/".join(actual_parts[:index])

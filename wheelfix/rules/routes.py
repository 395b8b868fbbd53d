"""Giving a binary a way to the files chosen for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit, Kind, Need
from wheelfix.codes import Code
from wheelfix.findings import Finding, Severity, listing
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin
from wheelfix.rules import misspellings
from wheelfix.rules.fault import Fault, fixable, severity_of
from wheelfix.rules.providers import distance


class Wanted(NamedTuple):
    """A need, and the file that should serve it."""

    need: Need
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
            yield Fault(obstacle)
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

    def obstacle(self, wanted: Wanted) -> Finding | None:
        """Why no route to the provider can be made, if none can."""
        need, provider = wanted
        where = paths.display(provider.path)
        platform = self.resolution.platform
        if platform.routes_in_python:
            return self._flags_in_the_way(wanted)
        if provider.scheme != self.node.scheme and not self._site_in_prefix:
            message = (
                f"It needs {where}, and the way from the {self.node.scheme} scheme to the "
                f"{provider.scheme} scheme depends on the install prefix."
            )
            advice = "Move both files into one scheme, or name the route with --add-rpath."
            if self.node.scheme == "scripts" and self.binary.kind is Kind.EXECUTABLE:
                advice += " --bundle moves a program into site-packages, behind a launcher."
            return self._finding(Code.CROSS_SCHEME, severity_of([need]), [wanted], message, advice)
        if platform.route(self.node.folder, provider.folder) is None:
            message = f"It needs {where}, whose folder cannot be spelt in a search path."
            advice = "Rename the folder so that it has no colon or dollar sign."
            return self._finding(Code.UNREACHABLE_LIBRARY, "error", [wanted], message, advice)
        return None

    def _flags_in_the_way(self, wanted: Wanted) -> Finding | None:
        if self.resolution.platform.loader.shares_rpaths(self.binary):
            return None
        message = (
            f"It needs {paths.display(wanted.provider.path)}, but its DependentLoadFlags keep the "
            "loader from looking there."
        )
        advice = "Link it without /DEPENDENTLOADFLAG, or load that DLL first."
        return self._finding(Code.UNREACHABLE_LIBRARY, "error", [wanted], message, advice)

    def search_folder(self, wanted: Wanted) -> str | None:
        """The folder in which a search finds the provider under the needed name, if any."""
        name = self.resolution.platform.loader.searched_name(wanted.need)
        path = wanted.provider.path
        if name is None or not paths.name_key(f"/{path}").endswith(paths.name_key(f"/{name}")):
            return None
        return path[: -len(name)].removesuffix("/")

    def add_rpath(self, folder: str, group: Sequence[Wanted]) -> Fault:
        """The fault that an rpath to `folder` mends, for all the needs that it serves."""
        misspelt = misspellings.of(folder, self.resolution, self.node, self.binary)
        if group[0].provider.origin is Origin.PACKAGE:
            finding = self._unreachable(folder, group, list(misspelt.values()))
        else:
            finding = self._sibling_without_route(folder, group)
        edit = Edit(remove=tuple(misspelt), add=(self._route_to(folder),))

        renames = []
        for each in group:
            if name := self._need_by_path(each.provider):
                renames.append((each.need.name, name))
        compact = None
        if len(renames) == len(group):
            compact = Edit(remove=edit.remove, rename=tuple(renames))
        return fixable(finding, self.binary, edit, compact)

    def rename(self, wanted: Wanted) -> Fault:
        """The fault of a need that no rpath can serve under its present name."""
        need, provider = wanted
        where = paths.display(provider.path)
        if provider.origin is Origin.PACKAGE:
            message = f"It needs {need.name}, which the package ships as {where}."
        else:
            message = (
                f"It needs {need.name}, which a sibling has as {where} ({_evidence(provider)})."
            )
        finding = self._finding(Code.MISNAMED_NEED, severity_of([need]), [wanted], message)

        if name := self._need_by_path(provider):
            return fixable(finding, self.binary, Edit(rename=((need.name, name),)))
        name = self.resolution.platform.need_through_rpaths(provider.filename)
        edit = Edit(rename=((need.name, name),))
        if provider.folder not in self.resolution.rpath_folders(self.node, self.binary).values():
            edit |= Edit(add=(self._route_to(provider.folder),))
        return fixable(finding, self.binary, edit)

    def _unreachable(self, folder: str, group: Sequence[Wanted], absent: list[str]) -> Finding:
        names, where = listing(_filenames(group)), paths.display(folder)
        if absent:
            cause = (
                f"but its search path is misspelt: {paths.display(absent[-1])} does not exist; "
                f"the library is in {where}"
            )
        elif self.resolution.platform.routes_in_python:
            cause = f"which the package ships in {where}, but nothing adds that folder first"
        else:
            cause = f"which the package ships in {where}, but no rpath leads there"
        severity = severity_of(each.need for each in group)
        message = f"It needs {names}, {cause}."
        return self._finding(Code.UNREACHABLE_LIBRARY, severity, group, message)

    def _sibling_without_route(self, folder: str, group: Sequence[Wanted]) -> Finding:
        message = (
            f"It needs {listing(_filenames(group))} from {paths.display(folder)} "
            f"({_evidence(group[0].provider)}), and has no route there, so it loads only after "
            "something else has loaded that sibling."
        )
        severity: Severity = "warning"
        # No import ever loads a sibling that is only libraries in the prefix.
        if group[0].provider.scheme != "site" and self.resolution.surroundings.is_installed:
            severity = severity_of(each.need for each in group)
        return self._finding(Code.SIBLING_WITHOUT_ROUTE, severity, group, message)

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

    def _need_by_path(self, provider: Node) -> str | None:
        # A need that is a path never matches a loaded library by its name, and so would miss a
        # sibling that lies in another site-packages.
        if provider.origin is not Origin.PACKAGE or provider.scheme != self.node.scheme:
            return None
        return self.resolution.platform.need_by_path(self.node.folder, provider.path)

    def _finding(
        self,
        code: Code,
        severity: Severity,
        group: Sequence[Wanted],
        message: str,
        advice: str = "",
    ) -> Finding:
        return code.finding(severity, self.node.name, message, advice, subjects=_filenames(group))


def _filenames(group: Sequence[Wanted]) -> list[str]:
    return [paths.basename(each.need.name) for each in group]


def _evidence(provider: Node) -> str:
    """How wheelfix knows of a sibling's file."""
    if provider.origin is Origin.ASSUMED:
        return f"assumed: {provider.evidence}"
    return f"seen in {provider.evidence}"

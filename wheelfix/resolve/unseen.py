"""Inferring the files of unseen siblings. docs/design/rules.md ranks the evidence."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency
from wheelfix.package.metadata import Metadata
from wheelfix.platforms.base import Platform
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Binding, Load
from wheelfix.resolve.layouts import NEVER_PACKAGES, WELL_KNOWN
from wheelfix.resolve.tree import Node, Origin

if TYPE_CHECKING:
    from wheelfix.resolve.dll_directories import DllDirectories

_BY_LAYOUT = "a well-known layout"
_BY_PYTHON = "the package's Python leads there"


@dataclass(frozen=True)
class UnseenSiblings:
    """Guesses at where unseen siblings keep the libraries that a package needs.

    The `evidence` for a library maps each folder to the reason that it may lie there.
    """

    requesters: Sequence[Node]
    metadata: Metadata
    platform: Platform
    known_folders: Collection[str]  # their content was seen, so there is nothing to assume
    dll_directories: "DllDirectories | None"

    def for_names(self, unprovided: Collection[str]) -> Iterator[Node]:
        """Yield an assumed file for each `unprovided` name that a sibling probably has.

        A module that needs `libtorch.so`, for example, gives `torch/lib/libtorch.so`.
        """
        evidence: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for node, binary, dependency in self._dependencies():
            name = paths.name_key(paths.basename(dependency.name))
            if name in unprovided:
                evidence[name] |= siblings.pointed_at(self.platform, node, binary, dependency)

        in_use: set[str] = set()
        for name in unprovided:
            in_use.update(evidence[name])
            folders = self._folders_that_list(name)
            if len(folders) == 1:
                in_use.update(folders)

        for name in sorted(unprovided):
            if self.dll_directories:
                evidence[name] |= dict.fromkeys(sorted(in_use), _BY_LAYOUT)
                for folder in self._folders_that_python_leads_to(name):
                    evidence[name].setdefault(folder, _BY_PYTHON)
            folders = self._well_known_folders(name, evidence[name], in_use)
            for folder in folders or self._likeliest_folders(name, evidence[name]):
                if not siblings.is_common(name) or self._is_reached_by_all(folder, name):
                    yield _assumed(folder, name, evidence[name].get(folder, _BY_LAYOUT))

    def for_inherited(self, unprovided: Collection[str], loads: Sequence[Load]) -> Iterator[Node]:
        """Yield assumed files in the folders that a library searches through inherited rpaths.

        Which rpaths it inherits is known only from `loads`, a first try at loading the package.
        """
        evidence: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for load in loads:
            if not unprovided or load.succeeds:
                continue
            for binding in load.bindings:
                if binding.is_fatal and binding.filename in unprovided:
                    evidence[binding.filename] |= self._evidence_in_attempts(binding, load.root)
        for name in sorted(evidence):
            if siblings.is_common(name):
                continue
            for folder in self._likeliest_folders(name, evidence[name]):
                yield _assumed(folder, name, evidence[name][folder])

    def for_paths(self) -> Iterator[Node]:
        """Yield an assumed file for each dependency that is a path into an unseen sibling.

        An example is `@loader_path/../torch/lib/libomp.dylib`, even if the package has a libomp.
        """
        for node, binary, dependency in self._dependencies():
            if not siblings.names_its_folder(self.platform, dependency):
                continue
            for folder, why in siblings.pointed_at(self.platform, node, binary, dependency).items():
                if why != siblings.BY_RPATH or not self._is_unseen(folder):
                    continue
                if folder in WELL_KNOWN or siblings.is_declared(folder, self.metadata.requires):
                    yield _assumed(folder, paths.basename(dependency.name), why)

    def _dependencies(self) -> Iterator[tuple[Node, Binary, Dependency]]:
        for node in self.requesters:
            for binary in node.binaries:
                for dependency in binary.dependencies:
                    yield node, binary, dependency

    def _evidence_in_attempts(self, miss: Binding, root: Node) -> dict[str, str]:
        """Where the files point whose rpaths were tried for a dependency."""
        evidence: dict[str, str] = {}
        owners = [attempt.rpath.owner or root for attempt in miss.attempts if attempt.rpath]
        for owner in dict.fromkeys(owners):
            if binary := owner.binary(miss.binary.arch):
                evidence |= siblings.pointed_at(self.platform, owner, binary, miss.dependency)
        return evidence

    def _folders_that_python_leads_to(self, name: str) -> list[str]:
        """The siblings' folders in which the package's start-up gives reason to expect a DLL."""
        added, imported = self._folders_in_startup
        requires = self.metadata.requires
        folders = [folder for folder in added if siblings.is_declared(folder, requires)]
        for folder in imported:
            if siblings.is_plausible(f"{folder}/{name}", requires):
                folders.append(folder)
        return folders

    @cached_property
    def _folders_in_startup(self) -> tuple[list[str], list[str]]:
        assert self.dll_directories is not None
        return self.dll_directories.folders_of_siblings()

    def _folders_that_list(self, name: str) -> list[str]:
        folders = []
        for folder, layout in WELL_KNOWN.items():
            if paths.matches_any(name, layout.libraries) and self._may_hold_more(folder):
                folders.append(folder)
        return folders

    def _well_known_folders(
        self, name: str, evidence: dict[str, str], in_use: Collection[str]
    ) -> list[str]:
        """The folders in the table of layouts where the library is to be expected."""
        if listed := self._folders_that_list(name):
            # Some names are the same in CUDA 12 and 13. Other dependencies may settle which.
            settled = [folder for folder in listed if folder in in_use]
            return settled or listed[-1:]
        folders = []
        for folder in filter(self._may_hold_more, evidence):
            if paths.matches_any(name, WELL_KNOWN[folder].sometimes):
                folders.append(folder)
        return folders

    def _likeliest_folders(self, name: str, evidence: dict[str, str]) -> list[str]:
        """Of the other folders that the package points to, those that may hold the library."""
        folders = list(filter(self._may_be_a_siblings, evidence))
        if not folders:
            return []
        requires = self.metadata.requires
        if any(name in node.sonames for node in self.requesters):
            # A file of ours that answers to the name is better than a guess.
            return [each for each in folders if siblings.is_plausible(f"{each}/{name}", requires)]
        namesakes = [folder for folder in folders if siblings.is_named_after(folder, name)]
        if namesakes or siblings.is_common(name):
            return namesakes
        folders = [folder for folder in folders if not self._is_meant_for_another(folder, name)]
        declared = [folder for folder in folders if siblings.is_declared(folder, requires)]
        return declared or folders

    def _is_meant_for_another(self, folder: str, name: str) -> bool:
        """Whether the rpath to a folder is there for another library than `name`.

        An rpath to `pyarrow` is for `libarrow.so`, and is no sign that `libfoo.so.1` lies there.
        """
        if f"{paths.SITE}/{siblings.top_level(folder)}" in self.known_folders:
            return False
        namesakes = [
            each for each in self._dependency_names if siblings.is_named_after(folder, each)
        ]
        return bool(namesakes) and not any(siblings.are_related(name, each) for each in namesakes)

    def _is_reached_by_all(self, folder: str, name: str) -> bool:
        """Whether every file that needs the library looks in the folder already."""
        for node, binary, dependency in self._dependencies():
            if paths.basename(dependency.name) == name:
                evidence = siblings.pointed_at(self.platform, node, binary, dependency)
                if evidence.get(folder) != siblings.BY_RPATH:
                    return False
        return True

    @cached_property
    def _dependency_names(self) -> set[str]:
        """The needed file names that are not the package's own."""
        names = {paths.basename(dependency.name) for _, _, dependency in self._dependencies()}
        return names.difference(node.filename for node in self.requesters)

    def _may_be_a_siblings(self, folder: str) -> bool:
        if folder in WELL_KNOWN or folder in self.known_folders:
            return False
        top = siblings.top_level(folder)
        if paths.matches_any(top, NEVER_PACKAGES) or not top.removesuffix(".libs").isidentifier():
            return False
        return self._is_unseen(folder) or self._is_filled_by_others(top)

    def _is_filled_by_others(self, top: str) -> bool:
        """Whether other wheels install into a top-level folder that was seen."""
        for layout in WELL_KNOWN.values():
            if layout.shared and layout.folder.startswith(f"{top}/"):
                return True
        # The requirement `foo-cuda` may well install into `foo`, beside our own files.
        prefix = f"{canonicalize_name(top)}-"
        return any(f"{name}-".startswith(prefix) for name in self.metadata.always_requires)

    def _may_hold_more(self, folder: str) -> bool:
        """Whether it is a well-known folder that may hold more than was seen."""
        layout = WELL_KNOWN.get(folder)
        return layout is not None and (layout.shared or folder not in self.known_folders)

    def _is_unseen(self, folder: str) -> bool:
        top = siblings.top_level(folder)
        if top.endswith(".libs") and canonicalize_name(top) == f"{self.metadata.name}-libs":
            return False  # where a bundler puts this very package's libraries
        return f"{paths.SITE}/{top}" not in self.known_folders


def _assumed(folder: str, name: str, why: str) -> Node:
    return Node(path=f"{folder}/{name}", origin=Origin.ASSUMED, evidence=why)

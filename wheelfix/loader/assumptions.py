"""Inferring the files of siblings that were not seen. docs/rules.md ranks the evidence."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, Need
from wheelfix.loader import siblings
from wheelfix.loader.graph import Load
from wheelfix.loader.layouts import LAYOUT_AT, NEVER_PACKAGES
from wheelfix.loader.system import matches_any
from wheelfix.loader.tree import Node, Origin
from wheelfix.package.base import Metadata, canonical

_BY_LAYOUT = "a well-known layout"

Evidence = Mapping[str, str]  # for each folder, why a file may lie there


class Assumptions(NamedTuple):
    requesters: Sequence[Node]
    metadata: Metadata
    known_folders: Collection[str]  # their content was seen, so there is nothing to assume

    def for_names(self, unprovided: Collection[str]) -> Iterator[Node]:
        """A sibling's file for each of the `unprovided` names that there is evidence for."""
        evidence: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for node, binary, need in self._needs():
            if (name := paths.basename(need.name)) in unprovided:
                evidence[name] |= siblings.pointed_at(node, binary, need)

        in_use = {folder for folders in evidence.values() for folder in folders}
        for name in unprovided:
            if len(listed := self._folders_that_list(name)) == 1:
                in_use.update(listed)

        for name in sorted(unprovided):
            found = self._from_layouts(name, evidence[name], in_use)
            for folder, why in (found or self._from_entries(name, evidence[name])).items():
                yield _assumed(folder, name, why)

    def for_inherited(self, unprovided: Collection[str], loads: Sequence[Load]) -> Iterator[Node]:
        """The same from inherited entries, which only a first try at loading shows."""
        evidence: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for miss in (binding for load in loads for binding in load.bindings if binding.is_fatal):
            name = paths.basename(miss.need.name)
            for owner in dict.fromkeys(each.entry.owner for each in miss.attempts if each.entry):
                if name in unprovided and (binary := owner.binary(miss.binary.arch)):
                    evidence[name] |= siblings.pointed_at(owner, binary, miss.need)
        for name in sorted(evidence):
            for folder, why in self._from_entries(name, evidence[name]).items():
                yield _assumed(folder, name, why)

    def for_paths(self) -> Iterator[Node]:
        """Files that a need spells the way to. A file of ours with that name changes nothing."""
        for node, binary, need in self._needs():
            if siblings.is_searched_for(need):
                continue
            for folder, why in siblings.pointed_at(node, binary, need).items():
                is_declared = siblings.is_declared(folder, self.metadata.requires)
                is_expected = is_declared or folder in LAYOUT_AT
                if why == siblings.BY_ENTRY and is_expected and self._is_unseen(folder):
                    yield _assumed(folder, paths.basename(need.name), why)

    def _needs(self) -> Iterator[tuple[Node, Binary, Need]]:
        for node in self.requesters:
            for binary in node.binaries:
                yield from ((node, binary, need) for need in binary.needs)

    def _folders_that_list(self, name: str) -> list[str]:
        return [
            folder
            for folder, layout in LAYOUT_AT.items()
            if matches_any(name, layout.libraries) and self._is_open(folder)
        ]

    def _from_layouts(self, name: str, evidence: Evidence, in_use: Collection[str]) -> Evidence:
        # Some names are the same in CUDA 12 and 13. The package's other needs may settle which.
        folders = self._folders_that_list(name)
        folders = [folder for folder in folders if folder in in_use] or folders[-1:]
        folders = folders or [
            folder
            for folder in evidence
            if self._is_open(folder) and matches_any(name, LAYOUT_AT[folder].sometimes)
        ]
        return {folder: evidence.get(folder, _BY_LAYOUT) for folder in folders}

    def _from_entries(self, name: str, evidence: Evidence) -> Evidence:
        folders = list(filter(self._may_be_a_siblings, evidence))
        requires = self.metadata.requires
        if any(name in node.sonames for node in self.requesters):
            # A file of ours that answers to the name is better than a guess.
            folders = [f for f in folders if siblings.is_plausible(f"{f}/{name}", requires)]
        likely = [folder for folder in folders if siblings.is_named_after(folder, name)]
        likely = likely or [folder for folder in folders if siblings.is_declared(folder, requires)]
        return {folder: evidence[folder] for folder in likely or folders}

    def _may_be_a_siblings(self, folder: str) -> bool:
        top = siblings.top_level(folder)
        if folder in LAYOUT_AT or folder in self.known_folders or matches_any(top, NEVER_PACKAGES):
            return False
        is_shared = any(e.shared and e.folder.startswith(f"{top}/") for e in LAYOUT_AT.values())
        # The requirement `foo-cuda` may well install into `foo`, beside our own files.
        prefix = f"{canonical(top)}-"
        has_companion = any(f"{name}-".startswith(prefix) for name in self.metadata.always_requires)
        is_package = top.removesuffix(".libs").isidentifier()
        return is_package and (is_shared or has_companion or self._is_unseen(folder))

    def _is_open(self, folder: str) -> bool:
        """Whether it is a well-known folder that may hold more than was seen."""
        layout = LAYOUT_AT.get(folder)
        return layout is not None and (layout.shared or folder not in self.known_folders)

    def _is_unseen(self, folder: str) -> bool:
        return f"{paths.SITE}/{siblings.top_level(folder)}" not in self.known_folders


def _assumed(folder: str, name: str, why: str) -> Node:
    return Node(path=f"{folder}/{name}", origin=Origin.ASSUMED, evidence=why)

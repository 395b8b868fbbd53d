"""Looking around a package: at its siblings, and at the machine where that is an input."""

import functools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.package.contents import Contents
from wheelfix.package.site import Site
from wheelfix.platforms.base import Platform
from wheelfix.platforms.loader import Loader
from wheelfix.resolve.surroundings import Surroundings
from wheelfix.resolve.tree import Node
from wheelfix.run.siblings import Sibling, SiteSibling

if TYPE_CHECKING:
    from wheelfix.run.machine import MachineFiles


class Survey:
    """For a wheel: only the siblings count, and never the machine."""

    def __init__(self, siblings: Sequence[Sibling]) -> None:
        self._siblings = list(siblings)

    def around(self, contents: Contents, platform: Platform) -> Surroundings:
        """What lies around the package, as far as its needs could come across it."""
        return _look_at(self._siblings, contents)


class BuildMachineSurvey(Survey):
    """For a wheel that is to be bundled: the machine shows its siblings, and nothing is guessed."""

    def around(self, contents: Contents, platform: Platform) -> Surroundings:
        from wheelfix.bundle import guesses

        self._add_environments(contents.rpaths)
        guessed = guesses.made_for(contents, super().around(contents, platform), platform)
        self._add_environments(guessed.values())
        return replace(super().around(contents, platform), never_assumed=frozenset(guessed))

    def siblings_files(
        self, contents: Contents, filename: str, places: Iterable[str]
    ) -> list[Node]:
        """The siblings' files with a name that an external library looks for in `places`."""
        self._add_environments(places)
        nodes = []
        for sibling in self._siblings:
            if sibling.fits(contents.metadata):
                nodes += sibling.nodes([filename], sibling.files_of(contents.metadata.name))
        return nodes

    def _add_environments(self, places: Iterable[str]) -> None:
        """They are kept for the bundler's output, which no longer has the paths that show them."""
        from wheelfix.bundle.build_machine import build_environments

        known = {sibling.path for sibling in self._siblings}
        for folder in build_environments(places):
            if folder not in known:
                self._siblings.append(SiteSibling(Site(folder)))


class InstalledSurvey(Survey):
    """For an installed distribution, which may rightly use the paths of this machine."""

    def __init__(
        self,
        home: SiteSibling,
        siblings: Sequence[Sibling],
        other_sites: Sequence[SiteSibling],
        machine_files: "MachineFiles",
    ) -> None:
        super().__init__([home, *siblings])
        self._site = home.path
        self._other_sites = other_sites
        self._all_sites = [each.site for each in (home, *other_sites)]
        self._machine_files = machine_files

    def around(self, contents: Contents, platform: Platform) -> Surroundings:
        near = super().around(contents, platform)
        near_names = {paths.name_key(node.filename) for node in near.nodes}
        elsewhere: dict[str, str] = {}
        for node in _look_at(self._other_sites, contents).nodes:
            key = paths.name_key(node.filename)
            if key not in near_names and node.scheme == "site":
                elsewhere.setdefault(key, f"{node.evidence}/{paths.in_site(node.path)}")
        absolute_rpaths = (rpath for rpath in contents.rpaths if rpath.startswith("/"))
        return replace(
            near,
            nodes=[*near.nodes, *self._reached_outside_site(contents, platform.loader)],
            is_installed=True,
            machine=self._machine_files.as_seen_by(platform),
            versions=self._version_of,
            site_in_prefix="" if platform.routes_in_python else "/".join(self._site.parts[-3:]),
            existing_rpaths=frozenset(filter(os.path.isdir, absolute_rpaths)),
            elsewhere=elsewhere,
        )

    def _version_of(self, project: str) -> str:
        for site in self._all_sites:
            if project in site.dist_infos:
                return site.version_of(project)
        return ""

    def _reached_outside_site(self, contents: Contents, loader: Loader) -> Iterator[Node]:
        """Files outside site-packages that an rpath or a need leads to."""
        places: set[str] = set()
        folders: set[str] = set()
        for file, binary in contents.each_binary():
            here = paths.folder_of(file.path)
            folders.update(_outside_site(binary.rpaths, loader, here))
            places.update(_outside_site((need.name for need in binary.needs), loader, here))
        for folder in folders:
            places.update(f"{folder}/{name}" for name in contents.needed_names)

        for place in sorted(places):
            real_path = place
            if not place.startswith("/"):
                real_path = os.path.join(self._site, paths.route(".", paths.SITE, place))
            if node := self._machine_files.file_at(real_path):
                yield replace(node, path=place)


def _look_at(siblings: Sequence[Sibling], contents: Contents) -> Surroundings:
    if not contents.binaries:
        return Surroundings()
    metadata = contents.metadata
    own_files = {each: each.files_of(metadata.name) for each in siblings if each.fits(metadata)}

    def libraries_named(filenames: Collection[str]) -> list[Node]:
        nodes = []
        for sibling, own in own_files.items():
            nodes += sibling.nodes(filenames, own)
        return nodes

    folders: set[str] = set()
    for sibling, own in own_files.items():
        folders |= sibling.folders(own)
    return Surroundings(
        nodes=libraries_named(contents.needed_names),
        folders=frozenset(folders),
        lookup=functools.cache(lambda filename: libraries_named([filename])),
    )


def _outside_site(texts: Iterable[str], loader: Loader, folder: str) -> Iterator[str]:
    for text in texts:
        if (path := loader.expand(text, folder)) and not paths.in_site(paths.normalise(path)):
            yield paths.normalise(path)

"""The siblings of a wheel that is to be bundled, as they are installed where it was built.

Whatever a sibling has is left out of the wheel, so nothing about one may be a guess.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wheelfix import paths
from wheelfix.bundle import build_machine, guesses
from wheelfix.bundle.bundlers import BUNDLERS
from wheelfix.environment import surroundings
from wheelfix.environment.siblings import Sibling
from wheelfix.errors import InputError, UsageError
from wheelfix.findings import listing
from wheelfix.options import StrPath
from wheelfix.package import dist_info
from wheelfix.package.contents import Contents
from wheelfix.package.interpreter import inspect
from wheelfix.package.metadata import Metadata, required_name
from wheelfix.package.site import Site
from wheelfix.platforms import can_be_siblings
from wheelfix.platforms.base import Platform
from wheelfix.resolve import siblings
from wheelfix.resolve.layouts import WELL_KNOWN
from wheelfix.resolve.surroundings import Surroundings
from wheelfix.resolve.tree import Node

# `===` takes any text, which a shell could act on once the requirement is pasted into a command.
_PLAIN_SPECIFIER = re.compile(r"[\w.,*+<>=!~-]*")


class BuildSiblings:
    """The siblings of one wheel, for all the steps of its bundling.

    To those that the user gave, it adds each site-packages that the wheel's paths lead into, and
    the wheel's requirements from `sites`. They are kept from one step to the next, because the
    bundler's output no longer has the paths that show them.
    """

    def __init__(self, given: Iterable[Sibling], sites: Sequence[Site]) -> None:
        self._siblings = list(given)
        self._sites = sites

    def surroundings_of(self, contents: Contents, platform: Platform) -> Surroundings:
        """Return what lies around the wheel, with nothing that would be only a guess."""
        self._add_sites(contents.rpaths)
        if platform.bundler:
            known = self._projects_beside(contents.metadata)
            variable = BUNDLERS[platform.bundler].search_variable
            self._siblings += _find_required(contents, self._sites, variable, known)
        guessed = guesses.made_for(contents, surroundings.among(self._siblings, contents), platform)
        self._add_sites(guessed.values())
        seen = surroundings.among(self._siblings, contents)
        return replace(seen, never_assumed=frozenset(guessed))

    def files_named(self, contents: Contents, filename: str, places: Iterable[str]) -> list[Node]:
        """Return the siblings' files with a name that an external library looks for in `places`."""
        self._add_sites(places)
        return surroundings.libraries_named([filename], self._siblings, contents.metadata)

    def install_tip(self, contents: Contents) -> str:
        """Name the wheel's requirements that are not here, as after an isolated build."""
        absent = _required_here(contents.metadata)
        likely = _linked_projects(contents)
        for project in likely:
            absent.setdefault(project, project)
        for project in self._projects_beside(contents.metadata):
            absent.pop(project, None)
            likely.discard(project)
        for name in contents.dependency_names:
            for project in absent:
                if siblings.is_named_after(f"{paths.SITE}/{project}", name):
                    likely.add(project)

        wanted = [absent[project] for project in sorted(likely or absent)]
        if not wanted:
            return ""
        return f"If a requirement has it, install that and repair again: {listing(wanted)}"

    def _projects_beside(self, package: Metadata) -> set[str]:
        projects: set[str] = set()
        for sibling in self._siblings:
            if sibling.fits(package):
                projects.update(sibling.projects)
        return projects

    def _add_sites(self, places: Iterable[str]) -> None:
        known = {sibling.path for sibling in self._siblings if sibling.is_whole_site}
        for folder in build_machine.build_environments(places):
            if folder not in known:
                self._siblings.append(Sibling.of_site(Site(folder)))


def sites_of_pythons(python: StrPath | None) -> list[Site]:
    """Return the site-packages of each Python that a wheel may have been built with, best first."""
    sites = list(inspect(python).sites) if python else []
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    on_path = shutil.which("python") or shutil.which("python3")
    # None stands for the project's .venv, or else the Python that runs wheelfix.
    for other in dict.fromkeys([*filter(None, [active, on_path]), None]):
        with suppress(UsageError):  # the user did not name it, so it may well be broken
            sites += inspect(other).sites
    return sites


def _find_required(
    contents: Contents, sites: Sequence[Site], search_variable: str, given: Collection[str]
) -> Iterator[Sibling]:
    """Yield each installed distribution that the wheel requires, however indirectly.

    The projects that are `given` are siblings already.
    """
    wheel = contents.metadata
    entries = filter(None, os.environ.get(search_variable, "").split(os.pathsep))
    searched = [Path(os.path.realpath(entry)) for entry in entries]
    sites = list(sites)
    for folder in searched:
        sites += map(Site, filter(os.path.isdir, [folder, *folder.parents]))

    certain = list(_required_here(wheel))  # every user has these, whereas an extra is optional
    optional = _linked_projects(contents).union(wheel.requires).difference(certain)
    projects = [*certain, *sorted(optional)]
    for project in projects:
        installed = _first_that_fits(project, sites, wheel)
        if installed is None:
            continue
        site, metadata = installed
        for required in _required_here(metadata):
            if required not in projects:
                projects.append(required)
                if project in certain:
                    certain.append(required)
        if project in given:
            continue

        names = sorted(filter(paths.looks_like_library, site.files_of(project)))
        own = [name for name in names if not _is_vendored(project, name)]
        # A wheel that links torch is to share its libgomp. One that only imports torch cannot
        # count on that, since the next release may have none.
        if not _is_built_on(contents, own, is_certain=project in certain):
            names = [name for name in names if name in own or (site.path / name).parent in searched]
        yield Sibling.of_distribution(site, project, names)


def _required_here(metadata: Metadata) -> dict[str, str]:
    """Map each project that a package requires here, without any extra, to its requirement."""
    projects: dict[str, str] = {}
    for requirement in metadata.requirements_in_force():
        name = required_name(requirement)
        specifier = str(requirement.specifier)
        projects[name] = name + specifier if _PLAIN_SPECIFIER.fullmatch(specifier) else name
    return projects


def _linked_projects(contents: Contents) -> set[str]:
    """Return the well-known projects whose libraries a wheel links, declared or not."""
    projects = set()
    for layout in WELL_KNOWN.values():
        for name in contents.dependency_names:
            if layout.project and paths.matches_any(name, layout.libraries):
                projects.add(layout.project)
    return projects


def _is_built_on(contents: Contents, libraries: Collection[str], *, is_certain: bool) -> bool:
    """Say whether a wheel links a project's libraries: in every binary, if users may lack it."""
    theirs = {paths.name_key(paths.basename(name)) for name in libraries}
    links = []
    for _, binary in contents.each_binary():
        ours = {paths.name_key(paths.basename(each.name)) for each in binary.dependencies}
        links.append(not ours.isdisjoint(theirs))
    return any(links) if is_certain else all(links)


def _first_that_fits(
    project: str, sites: Sequence[Site], wheel: Metadata
) -> tuple[Site, Metadata] | None:
    """Find a sound install of the project that is for the wheel's platform and Python."""
    for site in sites:
        for folder in site.dist_infos.get(project, ()):
            with suppress(InputError, OSError, ValueError):
                document = dist_info.read(folder, "METADATA")
                metadata = Metadata(project, dist_info.tags(folder), document)
                if can_be_siblings(wheel, metadata) and site.files_of(project):
                    return site, metadata
    return None


def _is_vendored(project: str, name: str) -> bool:
    """Say whether a project's file looks like its copy of somebody else's library."""
    filename = paths.basename(name)
    if paths.folder_of(name).endswith((".libs", ".dylibs")):
        return True
    is_namesake = siblings.is_named_after(f"{paths.SITE}/{project}", filename)
    return siblings.is_common(filename) and not is_namesake

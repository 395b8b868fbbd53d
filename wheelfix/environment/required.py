"""The distributions that a wheel requires, as they are installed where it was built."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.environment.libraries import DistributionSibling
from wheelfix.errors import InputError, UsageError
from wheelfix.options import StrPath
from wheelfix.package import dist_info
from wheelfix.package.contents import Contents
from wheelfix.package.interpreter import inspect
from wheelfix.package.metadata import Metadata, header_values
from wheelfix.package.site import Site
from wheelfix.platforms import can_be_siblings
from wheelfix.resolve import siblings
from wheelfix.resolve.layouts import WELL_KNOWN

# `===` takes any text, which a shell could act on once the requirement is pasted into a command.
_PLAIN_SPECIFIER = re.compile(r"[\w.,*+<>=!~-]*")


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


def find_required(
    contents: Contents, sites: Sequence[Site], search_variable: str, given: Collection[str]
) -> Iterator[DistributionSibling]:
    """Yield each installed distribution that the wheel requires, however indirectly.

    The projects that are `given` are siblings already.
    """
    wheel = contents.metadata
    entries = filter(None, os.environ.get(search_variable, "").split(os.pathsep))
    searched = [Path(os.path.realpath(entry)) for entry in entries]
    sites = list(sites)
    for folder in searched:
        sites += map(Site, filter(os.path.isdir, [folder, *folder.parents]))

    certain = list(required_here(wheel))  # every user has these, whereas an extra is optional
    optional = linked_projects(contents).union(wheel.requires).difference(certain)
    projects = [*certain, *sorted(optional)]
    for project in projects:
        installed = _first_that_fits(project, sites, wheel)
        if installed is None:
            continue
        site, metadata = installed
        for required in required_here(metadata):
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
        yield DistributionSibling(site, project, names)


def required_here(metadata: Metadata) -> dict[str, str]:
    """Map each project that a package requires here, without any extra, to its requirement."""
    projects: dict[str, str] = {}
    for requirement in metadata.requirements_in_force():
        name = canonicalize_name(requirement.name)
        specifier = str(requirement.specifier)
        projects[name] = name + specifier if _PLAIN_SPECIFIER.fullmatch(specifier) else name
    return projects


def linked_projects(contents: Contents) -> set[str]:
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
                tags: set[Tag] = set()
                for text in header_values(dist_info.read(folder, "WHEEL"), "Tag"):
                    tags.update(parse_tag(text))
                metadata = Metadata(project, frozenset(tags), dist_info.read(folder, "METADATA"))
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

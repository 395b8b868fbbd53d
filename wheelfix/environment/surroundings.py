"""Picking out what the dependencies of one package could come across outside it."""

import functools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.environment.siblings import Sibling
from wheelfix.package.contents import Contents
from wheelfix.package.metadata import Metadata
from wheelfix.platforms.base import Platform
from wheelfix.resolve.surroundings import Surroundings
from wheelfix.resolve.tree import Node

if TYPE_CHECKING:
    from wheelfix.environment.installed import Environment


def among(siblings: Sequence[Sibling], contents: Contents) -> Surroundings:
    """Return the surroundings of a wheel, where only the siblings count, and never this machine."""
    package = contents.metadata

    def filenames() -> set[str]:
        return {name for each in siblings if each.fits(package) for name in each.filenames}

    if not contents.binaries:
        return Surroundings(filenames=filenames)
    fitting = [sibling for sibling in siblings if sibling.fits(package)]
    folders: set[str] = set()
    for sibling in fitting:
        folders |= sibling.folders(package.name)
    return Surroundings(
        nodes=libraries_named(contents.dependency_names, fitting, package),
        folders=frozenset(folders),
        lookup=functools.cache(lambda filename: libraries_named([filename], fitting, package)),
        filenames=filenames,
    )


def libraries_named(
    filenames: Collection[str], siblings: Iterable[Sibling], package: Metadata
) -> list[Node]:
    """Return the files with these names, of those siblings that could lie beside the package."""
    nodes = []
    for sibling in siblings:
        if sibling.fits(package):
            nodes += sibling.nodes(filenames, package.name)
    return nodes


def in_environment(
    environment: "Environment", siblings: Sequence[Sibling], contents: Contents, platform: Platform
) -> Surroundings:
    """Return the surroundings of an installed package, which may use the paths of this machine."""
    from wheelfix.package.installed import Installed
    from wheelfix.package.unlisted import Unlisted

    assert isinstance(contents.package, Installed | Unlisted)
    site = contents.package.site
    own_site = [each for each in environment.site_siblings if each.path == site]
    other_sites = [each for each in environment.site_siblings if each.path != site]

    near = among([*own_site, *siblings], contents)
    nodes = list(near.nodes)
    if isinstance(contents.package, Unlisted):  # no RECORD tells its files from a sibling's
        own_paths = {file.path for file in contents.files}
        nodes = [node for node in nodes if node.path not in own_paths]

    near_names = {paths.name_key(node.filename) for node in nodes}
    elsewhere: dict[str, str] = {}
    for node in libraries_named(contents.dependency_names, other_sites, contents.metadata):
        key = paths.name_key(node.filename)
        if key not in near_names and node.scheme == "site":
            elsewhere.setdefault(key, f"{node.evidence}/{paths.in_site(node.path)}")

    is_here = environment.interpreter.is_here
    for place in sorted(_places_outside_site(contents, platform)):
        if not is_here and (place.startswith("/") or environment.interpreter.given):
            continue  # that file will not be deployed
        if outside := environment.file_at(_location_of(place, site)):
            nodes.append(replace(outside, path=place))

    def nearest_version(project: str) -> str:
        if own_site and project in own_site[0].projects:
            return own_site[0].version_of(project)
        return environment.version_of(project)

    absolute_rpaths = (rpath for rpath in contents.rpaths if is_here and rpath.startswith("/"))
    return replace(
        near,
        nodes=nodes,
        is_installed=True,
        machine=environment.machine_for(platform),
        versions=nearest_version,
        declared_versions=environment.declared_versions,
        has_module=environment.has_module,
        site_in_prefix="" if platform.routes_in_python else "/".join(site.parts[-3:]),
        existing_rpaths=frozenset(filter(os.path.isdir, absolute_rpaths)),
        elsewhere=elsewhere,
    )


def _places_outside_site(contents: Contents, platform: Platform) -> set[str]:
    """Return the paths outside site-packages at which a loader may look for a dependency."""
    places: set[str] = set()
    folders: set[str] = set()
    for file, binary in contents.each_binary():
        here = paths.folder_of(file.path)
        names = [dependency.name for dependency in binary.dependencies]
        folders.update(_outside_site(binary.rpaths, platform, here))
        places.update(_outside_site(names, platform, here))
    for folder in folders:
        places.update(f"{folder}/{name}" for name in contents.dependency_names)
    return places


def _outside_site(texts: Iterable[str], platform: Platform, folder: str) -> Iterator[str]:
    """Yield where each rpath or dependency of a file in `folder` leads, if not to site-packages."""
    for text in texts:
        path = platform.loader.expand(text, folder)
        if path and not paths.in_site(paths.normalise(path)):
            yield paths.normalise(path)


def _location_of(install_path: str, site: Path) -> str:
    """Return where an install path lies on this machine, for a package in this site-packages."""
    if install_path.startswith("/"):
        return install_path
    return os.path.join(site, paths.route(".", paths.SITE, install_path))

"""What to install, where a library or a symbol is lacking."""

import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.findings import listing
from wheelfix.resolve import siblings
from wheelfix.resolve.layouts import WELL_KNOWN
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin, Release
from wheelfix.rules.fault import Remedy

_LOWER_BOUNDS = (">=", "~=")
_PIP = ("pip", "install")


def for_missing(resolution: Resolution, filenames: Sequence[str]) -> Remedy:
    """For libraries that neither an installed package nor its machine has."""
    for layout in WELL_KNOWN.values():
        version = resolution.surroundings.versions(layout.project)
        listed = [name for name in filenames if paths.matches_any(name, layout.libraries)]
        if version and listed:
            return _other_build(resolution, Release(layout.project, version), listed)
    machine = resolution.surroundings.machine
    if machine and (command := machine.host.install_command(filenames)):
        return Remedy(f"Install the system's package: {' '.join(command)}", command)
    for name in filenames:
        for project in _absent_requirements(resolution):
            if siblings.is_named_after(f"{paths.SITE}/{project}", name):
                return _requirement(resolution, project)
    return Remedy("Install it from the system's packages, or the wheel that has it.")


def for_absent_sibling(resolution: Resolution, folder: str) -> Remedy:
    """For a folder that an installed package looks into, and that no installed package fills."""
    layout = WELL_KNOWN.get(folder)
    if layout and layout.project:
        return _requirement(resolution, layout.project)
    words = set(re.split(r"[/_.]", paths.display(folder).lower()))
    absent = _absent_requirements(resolution)
    likeliest = max(absent, key=lambda name: len(words & {*name.split("-")}), default="")
    if words & {*likeliest.split("-")}:
        return _requirement(resolution, likeliest)
    return Remedy("Install the package that provides it.")


def for_symbols(resolution: Resolution, culprit: Node) -> Remedy:
    """For a library that should have some symbols, and has not."""
    owner = culprit.seen_file.owner if culprit.seen_file else None
    if culprit.origin is Origin.HOST:
        return Remedy("Put a newer build of that file in its place, or install an older package.")
    if owner is None:
        return Remedy(f"Build it against this very {culprit.filename}.")

    advice = f"Use the {owner.name} that it was built against, or build it against this one."
    upgrade = (*_PIP, "--upgrade", resolution.contents.metadata.name)
    for requirement in resolution.contents.metadata.requirements:
        if canonicalize_name(requirement.name) != owner.name:
            continue
        wanted = f"{requirement.name}{requirement.specifier}"
        if not requirement.specifier.contains(owner.version, prereleases=True):
            advice = f"The package declares {wanted}, which {owner.version} is not."
            return Remedy(f"{advice} Install a version that is.", (*_PIP, wanted))
        # A package is usually built against the oldest version that it allows.
        oldest = [each.version for each in requirement.specifier if each.operator in _LOWER_BOUNDS]
        command: tuple[str, ...] = upgrade
        if oldest and oldest[0] != owner.version:
            command = (*_PIP, f"{requirement.name}=={oldest[0]}")
        advice = f"The package declares {wanted}, which wrongly allows {owner.version}. {advice}"
        return Remedy(advice, command)
    return Remedy(f"The package does not declare {owner.name}. {advice}", upgrade)


def _other_build(resolution: Resolution, installed: Release, filenames: Sequence[str]) -> Remedy:
    name = resolution.contents.metadata.name
    public_version, _, label = installed.version.partition("+")
    advice = (
        f"It was built for a {installed.name} that has {listing(filenames)}, and "
        f"{installed.version} has not. Install the build of {name} that comes with this one, or "
        f"another {installed.name}."
    )
    if not label:
        return Remedy(advice)
    # Only `===` tells the plain build from one with a label.
    return Remedy(advice, (*_PIP, f"{installed.name}==={public_version}"))


def _absent_requirements(resolution: Resolution) -> list[str]:
    required = sorted(resolution.contents.metadata.requires)
    return [name for name in required if not resolution.surroundings.versions(name)]


def _requirement(resolution: Resolution, project: str) -> Remedy:
    wanted = project
    for requirement in resolution.contents.metadata.requirements:
        if canonicalize_name(requirement.name) == project:
            wanted = f"{project}{requirement.specifier}"
            break
    return Remedy(f"Install {wanted}.", (*_PIP, wanted))

"""What a package says of itself: its name, its tags and its requirements."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from wheelfix.errors import InputError

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

ACCELERATOR_LABEL = re.compile(r"cpu|xpu|cu\d+|rocm[\d.]+")  # after the `+` of a version


@dataclass(frozen=True)
class Metadata:
    """The identity of a wheel or an installed distribution."""

    name: str  # normalised
    tags: frozenset[Tag]
    document: bytes = b""  # the file METADATA

    @classmethod
    def for_platform(cls, name: str, platform: str, document: bytes = b"") -> "Metadata":
        """Describe code that has no tags of its own as being for any Python on one platform."""
        return cls(name, frozenset([Tag("py3", "none", platform)]), document)

    @property
    def platform_tags(self) -> set[str]:
        """The last part of each tag, such as `win_amd64`."""
        return {tag.platform for tag in self.tags}

    @cached_property
    def requirements(self) -> Sequence["Requirement"]:
        """Every Requires-Dist that an installer could act on."""
        from packaging.requirements import InvalidRequirement, Requirement

        requirements = []
        for line in header_values(self.document, "Requires-Dist"):
            with suppress(InvalidRequirement):
                requirements.append(Requirement(line))
        return requirements

    @cached_property
    def requires(self) -> Collection[str]:
        """The names of the projects that it requires, with any extra."""
        return {required_name(requirement) for requirement in self.requirements}

    @cached_property
    def always_requires(self) -> Collection[str]:
        """The names of the projects that it requires without any extra."""
        names = set()
        for requirement in self.requirements:
            if "extra" not in str(requirement.marker):
                names.add(required_name(requirement))
        return names

    def requirements_in_force(self, python: str = "", extra: str = "") -> Iterator["Requirement"]:
        """Yield the requirements that hold with one extra or none, for a Python such as `3.12.0`.

        With no Python, they are those for the Python that runs wheelfix.
        """
        variables = {"extra": extra}
        if python:
            variables["python_version"] = python.rpartition(".")[0]
            variables["python_full_version"] = python
        for requirement in self.requirements:
            with suppress(ValueError, LookupError):  # a marker that cannot be evaluated
                if not requirement.marker or requirement.marker.evaluate(variables):
                    yield requirement


def required_name(requirement: "Requirement") -> str:
    """The normalised name of the project that a requirement is for."""
    return canonicalize_name(requirement.name)


def allows(specifier: "SpecifierSet", version: str) -> bool:
    """Whether an installed version meets a specifier. One that is not valid meets no bound."""
    try:
        return specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return not specifier


def parse_filename(filename: str) -> Metadata:
    """As much as a wheel's file name says."""
    try:
        name, _, _, tags = parse_wheel_filename(filename)
    except (InvalidWheelFilename, ValueError):
        pass
    else:
        # A browser's " (1)" would otherwise pass for a part of the platform.
        if all(re.fullmatch(r"\w+", tag.platform) for tag in tags):
            return Metadata(name, tags)
    raise InputError(
        "it is not named like a wheel (name-version-python-abi-platform.whl)",
        "The name says which platform the wheel is for. If it was renamed, rename it back.",
    )


def project_of(dist_info: str) -> str:
    """The normalised name of the project that a .dist-info folder belongs to."""
    return canonicalize_name(dist_info.removesuffix(".dist-info").rsplit("-", 1)[0])


def version_in(dist_info: str) -> str:
    """The version in the name of a .dist-info folder."""
    return dist_info.removesuffix(".dist-info").rpartition("-")[2]


def header_values(document: bytes, field: str) -> list[str]:
    """The values of one field of METADATA or WHEEL."""
    text = document.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return re.findall(rf"^{field}:[ \t]*(\S.*?)[ \t]*$", text.partition("\n\n")[0], re.M | re.I)

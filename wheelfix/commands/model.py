"""A command, the refusal to give one, and the checks on text that goes into one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from wheelfix.shell import Step

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
# A user other than `git`, a query and conda's `/t/TOKEN` may all be credentials, so none matches.
_PUBLIC_URL = re.compile(r"[a-z+]+://(git@)?[\w.:-]*(?!/t/)(/[\w.~:/@%+=,!-]*)?", re.ASCII)


class Command(NamedTuple):
    """The steps that carry out an action, and what to know before running them."""

    steps: Sequence[Step]
    notes: Sequence[str] = ()


class NoSafeCommand(Exception):
    """No command for an action is sure to do no harm. The message says why, in whole sentences."""


def requirement(name: str, specifier: SpecifierSet | str = "") -> str:
    """Write a requirement that no installer can take for an option, a file or a URL."""
    try:
        for each in SpecifierSet(str(specifier)):
            Version(each.version.removesuffix(".*"))  # `===` takes any text
    except (InvalidVersion, ValueError):
        raise NoSafeCommand(f"The version in {name}{specifier} is not valid.") from None
    if not _NAME.fullmatch(name):
        raise NoSafeCommand(f"{name} is not a valid name for a package.")
    return f"{name}{specifier}"


def public_url(url: str, project: str) -> str:
    """Return the address that a project came from, if it is safe to print and to fetch."""
    if not _PUBLIC_URL.fullmatch(url):
        raise NoSafeCommand(
            f"{project} came from an address that is unusual or may hold a password. "
            "Install it again from there."
        )
    return url

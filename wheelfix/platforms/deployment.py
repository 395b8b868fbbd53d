"""The machine that `--plat` and `--python-version` name, which a package is checked for."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from packaging.tags import Tag

from wheelfix.binary.elf.file import ARCHITECTURES
from wheelfix.errors import UsageError
from wheelfix.options import Options
from wheelfix.package.metadata import Metadata
from wheelfix.platforms import installable_on, platform_of, pythons
from wheelfix.platforms.pythons import Version

if TYPE_CHECKING:
    from wheelfix.package.interpreter import Interpreter

_PYTHON = re.compile(r"3\.?(?P<minor>\d{1,2})(\.\d+)?(?P<flags>t?)")
_EXAMPLES = "manylinux_2_34_aarch64, musllinux_1_2_x86_64, macosx_14_0_arm64 or win_amd64"


@dataclass(frozen=True)
class Deployment:
    """Where packages are to run. Whatever is not given is taken from each package's own tags."""

    plat: str = ""
    python: Version | None = None
    abiflags: str = ""

    @classmethod
    def from_options(cls, options: Options) -> "Deployment":
        """Read the two options. Raises `UsageError` if one of them names nothing."""
        plat = re.sub(r"[-.]", "_", (options.plat or "").lower())
        if options.plat is not None and not _is_a_machine(plat):
            tip = f"Give one tag with its architecture, such as {_EXAMPLES}."
            raise UsageError(f"--plat {options.plat} is no platform that wheelfix knows", tip)
        if options.python_version is None:
            return cls(plat)
        match = _PYTHON.fullmatch(options.python_version)
        if match is None:
            raise UsageError(
                f"--python-version {options.python_version} is no version of Python 3",
                "Give a version such as 3.12, or 3.14t for a free-threaded build.",
            )
        version = 3, int(match["minor"])
        return cls(plat, version, "m" if version < (3, 8) else match["flags"])

    def __str__(self) -> str:
        if self.python is None:
            return self.plat
        python = f"Python {pythons.spelt(self.python)}{self.abiflags.strip('m')}"
        return f"{python} on {self.plat}" if self.plat else python

    def runs(self, metadata: Metadata, *, is_installed: bool) -> bool:
        """Say whether a package's tags suit it.

        An installer refuses a wheel for a newer system. What is installed already may load all the
        same, and that is for its binaries to show.
        """
        if self.python:
            accepted = installable_on(self.python, self._abi, metadata.platform_tags)
            if metadata.tags.isdisjoint(accepted):
                return False
        here = platform_of([self.plat])
        if here is None or "any" in metadata.platform_tags:
            return True
        fits = here.can_share_machine if is_installed else here.installs
        platforms = (platform_of([tag]) for tag in metadata.platform_tags)
        return any(fits(each) for each in platforms if each)

    def tags_for(self, metadata: Metadata) -> frozenset[Tag]:
        """Return the tags of a package that promised this one machine, and no other."""
        tags = set()
        for tag in metadata.tags:
            interpreter = self._interpreter or tag.interpreter
            tags.add(Tag(interpreter, self._abi or tag.abi, self.plat or tag.platform))
        return frozenset(tags)

    def stand_in(self, interpreter: "Interpreter") -> "Interpreter":
        """Return an interpreter's packages as they will be there. With --path, only those."""
        if given := interpreter.given:
            sites = tuple(site for site in interpreter.sites if site.path in given)
            interpreter = replace(interpreter, folders=given, sites=sites, site_packages=())
        return replace(
            interpreter,
            is_here=False,
            platform=self.plat or interpreter.platform,
            version=self.python or interpreter.version,
        )

    @property
    def _interpreter(self) -> str:
        return pythons.interpreter_tag(self.python) if self.python else ""

    @property
    def _abi(self) -> str:
        return self._interpreter + self.abiflags


def _is_a_machine(plat: str) -> bool:
    platform = platform_of([plat])
    if platform is None or not re.fullmatch(r"\w+", plat):
        return False
    # Any word would pass for an architecture of Linux, even the `2_28` of `manylinux_2_28`.
    return "linux" not in plat or platform.archs <= ARCHITECTURES

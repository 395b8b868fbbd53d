"""What `--bundle` has to know about a platform's bundler."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from wheelfix.blob import Blob
from wheelfix.errors import RepairError
from wheelfix.options import Options
from wheelfix.platforms.host import from_variable

USE_OWN_EXCLUDE = "Use wheelfix's own --exclude, which takes a glob of file names."


class Exclusion(NamedTuple):
    """A library that a bundler must not copy."""

    filename: str  # as the dependency spells it
    files: tuple[Path, ...]  # what that name leads to on this machine, with links followed


class Bundler(ABC):
    """A Python program that copies external libraries into a wheel.

    A subclass sets `name` and `search_variable`, and writes `command`.
    """

    name: str  # as users call it
    search_variable: str  # the environment variable with more folders for it to look in
    hash_length = 0  # of the hash that it puts in the name of a copy, if it does
    sets_tag = True  # so it has work to do even if there is nothing to copy
    sees_what_is_provided = True  # it leaves out the wheel's and the system's libraries unasked
    # Its options that would change the plan behind wheelfix's back, and what to do instead.
    refused_options: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def command(
        self, excluded: Sequence[Exclusion], namespaces: Sequence[str], options: Options
    ) -> list[str]:
        """Return what follows `python -m`, to copy every external library but the `excluded`.

        `namespaces` are the packages that other distributions install into too.
        """

    def check_arguments(self, arguments: Sequence[str]) -> None:
        """Raise `RepairError` for a `--bundler-arg` whose effect wheelfix could not follow."""
        refused = {
            "-w --wheel-dir": "Use wheelfix's own --wheel-dir.",
            "--exclude": USE_OWN_EXCLUDE,
            **self.refused_options,
        }
        for argument in arguments:
            for spellings, tip in refused.items():
                if any(_is_option(argument, option) for option in spellings.split()):
                    raise RepairError(f"--bundler-arg cannot hand {argument} to {self.name}", tip)

    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        """List where it looks for a library, in order. The binaries give the `named` paths."""
        return [*places_from_variable(self.search_variable, filename), *named]

    def tool_folders(self) -> list[Path]:
        """List the folders that must come first on its PATH."""
        return []

    def original_name(self, filename: str) -> str:
        """Return a copy's name without the hash: `libz.so.1` for `libz-1a2b3c4d.so.1`.

        The length has to be exact: the original's name may have a date or another tool's hash.
        """
        if not self.hash_length:
            return filename
        return re.sub(rf"-[0-9a-f]{{{self.hash_length}}}(?=\.|$)", "", filename)

    def keeps_fingerprints(self, options: Options) -> bool:
        """Say whether its edits must leave a binary's code and data alone, as wheelfix's do."""
        return True

    def is_own_change(self, before: bytes, after: bytes) -> bool:
        """Say whether a source file has changed only in the way that this bundler patches them."""
        return False

    def check_output(self, file: str, content: Blob) -> None:
        """Raise `RepairError` if a binary that it wrote has damage that it is known to do."""
        return


def places_from_variable(variable: str, filename: str) -> list[str]:
    """List the file's path in each folder that an environment variable names."""
    return [place.path for place in from_variable(variable, filename)]


def _is_option(argument: str, option: str) -> bool:
    """Say whether argparse would take the argument for the option, which it may abbreviate."""
    if not option.startswith("--"):
        return argument.startswith(option)
    name = argument.partition("=")[0]
    return len(name) > len("--") and option.startswith(name)

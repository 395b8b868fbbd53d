"""What `--bundle` has to know about auditwheel, delocate and delvewheel."""

import ast
import glob
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

from wheelfix import paths
from wheelfix.binary.elf import patchelf
from wheelfix.binary.elf.file import ElfFile, is_aligned
from wheelfix.blob import Blob
from wheelfix.errors import RepairError
from wheelfix.options import Options
from wheelfix.platforms.host import from_variable
from wheelfix.source import parsing

_USE_OWN_EXCLUDE = "Use wheelfix's own --exclude, which takes a glob of file names."
_DELVEWHEEL_PATCH = re.compile(rb"# start delvewheel patch.*?# end delvewheel patch", re.DOTALL)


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
            "--exclude": _USE_OWN_EXCLUDE,
            **self.refused_options,
        }
        for argument in arguments:
            for spellings, tip in refused.items():
                if any(_is_option(argument, option) for option in spellings.split()):
                    raise RepairError(f"--bundler-arg cannot hand {argument} to {self.name}", tip)

    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        """List where it looks for a library, in order. The binaries give the `named` paths."""
        return [*_places_from_variable(self.search_variable, filename), *named]

    def tool_folders(self) -> list[Path]:
        """List the folders that must come first on its PATH."""
        return []

    def original_name(self, filename: str) -> str:
        """Return a copy's name without the hash: `libz.so.1` for `libz-1a2b3c4d.so.1`.

        The length has to be exact: the original's name may have a date or another tool's hash.
        """
        if not self.hash_length:
            return filename
        return paths.without_hash(filename, self.hash_length)

    def keeps_fingerprints(self, options: Options) -> bool:
        """Say whether its edits must leave a binary's code and data alone, as wheelfix's do."""
        return True

    def is_own_change(self, before: bytes, after: bytes) -> bool:
        """Say whether a source file has changed only in the way that this bundler patches them."""
        return False

    def check_output(self, file: str, content: Blob) -> None:
        """Raise `RepairError` if a binary that it wrote has damage that it is known to do."""
        return


class Auditwheel(Bundler):
    """It copies libraries into `NAME.libs` under hashed names, and sets the tag."""

    name = "auditwheel"
    search_variable = "LD_LIBRARY_PATH"
    hash_length = 8
    refused_options: ClassVar = {
        "--ldpaths": "Put the folders in AUDITWHEEL_LD_LIBRARY_PATH.",
        "--strip": "Use wheelfix's own --strip.",
    }

    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        from auditwheel.lddtree import load_ld_paths  # type: ignore[import-untyped]
        from auditwheel.libc import Libc  # type: ignore[import-untyped]

        places = list(named)
        places += _places_from_variable("AUDITWHEEL_LD_LIBRARY_PATH", filename)
        places += _places_from_variable(self.search_variable, filename)
        for libc in (Libc.GLIBC, Libc.MUSL):
            places += (f"{folder}/{filename}" for folder in load_ld_paths(libc)["conf"])
        return places

    def command(
        self, excluded: Sequence[Exclusion], namespaces: Sequence[str], options: Options
    ) -> list[str]:
        command = ["auditwheel", "repair"]
        literals = [glob.escape(each.filename) for each in excluded]
        for pattern in (*literals, *options.exclude):
            command.append(f"--exclude={pattern}")
        if options.plat:
            command.append(f"--plat={options.plat}")
        if options.only_plat:
            command.append("--only-plat")
        if options.strip:
            command.append("--strip")
        return [*command, *options.bundler_arg]

    def tool_folders(self) -> list[Path]:
        return [patchelf.executable().parent]

    def keeps_fingerprints(self, options: Options) -> bool:
        return not options.strip

    def check_output(self, file: str, content: Blob) -> None:
        if not is_aligned(ElfFile(content)):
            raise RepairError(f"the bundler misaligned {file}", "Try without --strip.")


class AuditwheelForAndroid(Auditwheel):
    """For Android, auditwheel leaves out the build machine's own library folders."""

    search_variable = "AUDITWHEEL_LD_LIBRARY_PATH"

    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        return Bundler.places(self, filename, named)

    def command(
        self, excluded: Sequence[Exclusion], namespaces: Sequence[str], options: Options
    ) -> list[str]:
        # It leaves out libpython3.13.so unasked, but not the name that the stable ABI links to.
        stable_abi = Exclusion("libpython3.so", ())
        return super().command([*excluded, stable_abi], namespaces, options)


class Delocate(Bundler):
    """It copies libraries into `.dylibs` under their own names."""

    name = "delocate"
    search_variable = "DYLD_LIBRARY_PATH"
    refused_options: ClassVar = {
        "-e": _USE_OWN_EXCLUDE,
    }

    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        return [
            *super().places(filename, named),
            *_places_from_variable("DYLD_FALLBACK_LIBRARY_PATH", filename),
            f"/usr/local/lib/{filename}",
        ]

    def command(
        self, excluded: Sequence[Exclusion], namespaces: Sequence[str], options: Options
    ) -> list[str]:
        command = [
            "delocate.cmd.delocate_wheel",
            # To delocate a sibling's library is missing. The second repair catches what really is.
            "--ignore-missing-dependencies",
            "--no-sanitize-rpaths",
        ]
        for each in excluded:
            # It takes no globs, and looks for the text in a library's real path.
            for text in (f"/{each.filename}", *each.files):
                command.append(f"--exclude={text}")
        if options.require_archs:
            command.append(f"--require-archs={options.require_archs}")
        return [*command, *options.bundler_arg]

    def keeps_fingerprints(self, options: Options) -> bool:
        return False  # Apple's tools are free to lay out a file's tables anew


class Delvewheel(Bundler):
    """It copies DLLs into `NAME.libs` under hashed names, and adds that folder in Python."""

    name = "delvewheel"
    search_variable = "PATH"
    hash_length = 32
    sets_tag = False
    sees_what_is_provided = False
    refused_options: ClassVar = {
        "--add-path": "Put the folders in PATH.",
        "--no-dll": _USE_OWN_EXCLUDE,
        "--namespace-pkg": "Leave it out: wheelfix finds the namespace packages, and passes them.",
    }

    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        places: list[str] = []
        # This may be another system, whose file names do not ignore case.
        for place in map(Path, _places_from_variable(self.search_variable, filename)):
            with suppress(OSError):
                for name in sorted(os.listdir(place.parent)):
                    if name.lower() == filename.lower():
                        places.append(str(place.with_name(name)))
        return places

    def command(
        self, excluded: Sequence[Exclusion], namespaces: Sequence[str], options: Options
    ) -> list[str]:
        command = ["delvewheel", "repair", "--analyze-existing"]
        if excluded:
            command.append(f"--exclude={os.pathsep.join(each.filename for each in excluded)}")
        if namespaces:
            command.append(f"--namespace-pkg={os.pathsep.join(namespaces)}")
        return [*command, *options.bundler_arg]

    def keeps_fingerprints(self, options: Options) -> bool:
        return False  # it may add a section for the longer names

    def is_own_change(self, before: bytes, after: bytes) -> bool:
        old, new = parsing.parse(before), parsing.parse(_DELVEWHEEL_PATCH.sub(b"", after, count=1))
        if old is None or new is None:
            return False
        if ast.get_docstring(old) is None and ast.get_docstring(new) == "":
            del new.body[0]  # it puts its patch after a docstring, which it makes if need be
        return ast.dump(old) == ast.dump(new)


BUNDLERS: Mapping[str, Bundler] = {
    "auditwheel": Auditwheel(),
    "auditwheel for Android": AuditwheelForAndroid(),
    "delocate": Delocate(),
    "delvewheel": Delvewheel(),
}


def _places_from_variable(variable: str, filename: str) -> list[str]:
    """List the file's path in each folder that an environment variable names."""
    return [place.path for place in from_variable(variable, filename)]


def _is_option(argument: str, option: str) -> bool:
    """Say whether argparse would take the argument for the option, which it may abbreviate."""
    if not option.startswith("--"):
        return argument.startswith(option)
    name = argument.partition("=")[0]
    return len(name) > len("--") and option.startswith(name)

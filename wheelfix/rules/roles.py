"""Which files a package cannot do without. docs/rules.md has the rules."""

import functools
import re
from collections.abc import Collection, Iterator
from functools import cached_property

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.package.contents import Contents
from wheelfix.rules.links import Links
from wheelfix.source.files import Files
from wheelfix.source.uses import Use, Uses

_FOLDERS_OF_COMMANDS = ("bin", "sbin", "libexec", "scripts")
_TEST_OR_EXAMPLE = re.compile(r"test|example|sample|demo|bench", re.IGNORECASE)


class Roles:
    """What the files that lead to some faulty ones are for. Files are given by install path."""

    def __init__(
        self,
        contents: Contents,
        files: Files,
        links: Links,
        *,
        faulty: Collection[str],
        failing: Collection[str],
    ) -> None:
        """Only `faulty` files can be asked about. Of those, the `failing` ones do not load."""
        self._files = files
        self._links = links
        self._faulty = faulty
        self._failing = failing
        self._binaries = {file.path: binary for file, binary in contents.each_binary()}
        self._why_optional = functools.cache(self._find_why_optional)

    def required_by(self, path: str) -> list[str]:
        """The files that are required in their own right and load this one, itself included."""
        return [each for each in self._links.leading_to(path) if not self._why_optional(each)]

    def why_optional(self, path: str) -> str:
        """Why the package works without a file, as a clause; or an empty string if it may not."""
        leading = self._links.leading_to(path)
        if not all(map(self._why_optional, leading)):
            return ""
        if len(leading) == 1 or any(self.uses(path)):
            return f"it {self._why_optional(path)}"
        entry = next((each for each in leading if any(self.uses(each))), leading[-1])
        reason = f"{paths.basename(entry)} {self._why_optional(entry)}"
        return f"only optional files load it ({reason})"

    def uses(self, path: str) -> Iterator[Use]:
        """Where the package's Python imports or names a file."""
        return self._uses.of(path)

    def guarded_uses(self, path: str) -> Iterator[Use]:
        """Where it carries on if the file does not load."""
        return self._uses.guarded(path)

    def is_module(self, path: str) -> bool:
        """Whether a file is an extension module. One that could not be read is taken for one."""
        binary = self._binaries.get(path)
        return binary is None or binary.is_module

    def is_program(self, path: str) -> bool:
        """Whether a file runs in a process of its own."""
        return path in self._binaries and self._binaries[path].kind is Kind.EXECUTABLE

    def has_launcher(self, path: str) -> bool:
        """Whether the file is a program, and a command of its name is installed."""
        command = paths.join(paths.SCHEME_ROOTS["scripts"], paths.basename(path))
        return self.is_program(path) and command in self._files.paths

    def _find_why_optional(self, path: str) -> str:
        """The same for the file in its own right, whatever links it, and without a subject."""
        if self._is_command(path):
            return ""
        if self._has_working_alternative(path):
            return "is one of several alternatives, and another of them loads"
        if any(self.uses(path)):
            if all(use.guard and not use.is_probe for use in self.uses(path)):
                return "is imported only where a failure is caught"
            return ""
        if self.is_module(path) or not self._is_beside_a_product(path):
            return ""
        return "is named by no Python code, and linked by nothing that is required"

    def _is_command(self, path: str) -> bool:
        """Whether the installer puts the file, or something that runs it, on PATH."""
        if self.is_program(path):
            return self.has_launcher(path) or paths.basename(path) in self._words_of_entry_points
        return self.is_module(path) and self._files.module_name(path) in self._words_of_entry_points

    def _is_beside_a_product(self, path: str) -> bool:
        """Whether a file that nothing names is an extra to what the package is really for."""
        if self.is_program(path):
            is_among_commands = paths.basename(paths.folder_of(path)) in _FOLDERS_OF_COMMANDS
            below_package = paths.display(path).partition("/")[2]
            if is_among_commands and not _TEST_OR_EXAMPLE.search(below_package):
                return False
        if self._has_module or self._has_command:
            return True
        if _is_named_like_a_product(path):
            return False
        # A library that is only there for this file is no product of its own.
        products = filter(_is_named_like_a_product, self._binaries)
        return any(path not in self._links.leading_to(each) for each in products)

    def _has_working_alternative(self, path: str) -> bool:
        if any(self.uses(path)) and all(use.is_probe for use in self.uses(path)):
            for use in self.uses(path):
                others = [each for each in self._binaries if use in self._all_uses.of(each)]
                if self._broken.issuperset(others):
                    return False
            return True
        if variant_of := _variant_of(path):
            others = [each for each in self._binaries if _variant_of(each) == variant_of]
            return not self._broken.issuperset(others)
        return False

    @cached_property
    def _broken(self) -> set[str]:
        broken = set()
        for path in self._failing:
            broken.update(self._links.leading_to(path))
        return broken

    @cached_property
    def _has_module(self) -> bool:
        return any(binary.is_module for binary in self._binaries.values())

    @cached_property
    def _has_command(self) -> bool:
        programs = filter(self.is_program, self._binaries)
        return any(self._is_command(each) or any(self._all_uses.of(each)) for each in programs)

    @cached_property
    def _words_of_entry_points(self) -> set[str]:
        words = set()
        for path in self._files.paths:
            if path.endswith(".dist-info/entry_points.txt"):
                words.update(
                    re.findall(r"[\w.+-]+", self._files.read(path).decode(errors="replace"))
                )
        return words

    @cached_property
    def _uses(self) -> Uses:
        wanted = set()
        for path in self._faulty:
            wanted.update(self._links.leading_to(path))
        return self._find_uses(wanted)

    @cached_property
    def _all_uses(self) -> Uses:
        return self._find_uses(self._binaries)

    def _find_uses(self, wanted: Collection[str]) -> Uses:
        modules = set(filter(self.is_module, wanted))
        return Uses(self._files, modules=modules, others=set(wanted) - modules)


def _is_named_like_a_product(path: str) -> bool:
    name = paths.name_key(paths.basename(path))
    return name.startswith("lib") or name.endswith(".dll") or ".framework/" in path


def _variant_of(path: str) -> str:
    """`pkg/MPI.abi3.so` for `pkg/MPI.mpich.abi3.so`: a build that the package picks."""
    match = re.fullmatch(r"(.*/\w+)\.\w+(\.(?:abi3|cpython-[\w-]+)\.so)", path)
    if match is None:
        return ""
    return match[1] + match[2]

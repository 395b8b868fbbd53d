"""Which of a package's binaries a user reaches. docs/design/rules.md has the rules."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.resolve.graph import State
from wheelfix.resolve.layouts import HARDWARE_PLUGINS
from wheelfix.resolve.resolution import Resolution
from wheelfix.source.calls import Action
from wheelfix.source.facts import Fact
from wheelfix.source.patterns import Anchor

_FOLDERS_OF_COMMANDS = ("bin", "sbin", "libexec", "scripts")
_TEST_OR_EXAMPLE = re.compile(r"test|example|sample|demo|bench", re.IGNORECASE)
_BUILD_OF_A_MODULE = re.compile(r"(.*/\w+)\.\w+(\.(?:abi3|cpython-[\w-]+)\.so)")


class Usage:
    """What uses each file of one package. Files are given by install path."""

    def __init__(
        self,
        failing: Collection[str],
        modules: Collection[str],
        before: Resolution,
        after: Resolution,
    ) -> None:
        """`modules` are meant as extension modules, whatever they export."""
        self._modules = modules
        self._failing = failing
        self._python = before.contents.python
        self._binaries = {file.path: binary for file, binary in before.contents.each_binary()}
        self._reasons: dict[str, str] = {}
        # A library is as required as what depends on it, whether or not it is found yet.
        self._requesters: defaultdict[str, set[str]] = defaultdict(set)
        for resolution in (before, after):
            for requester, provider in _links(resolution):
                self._requesters[provider].add(requester)

    def leading_to(self, path: str) -> list[str]:
        """The file itself, and then every file whose load takes it in."""
        found = [path]
        seen = {path}
        for each in found:
            if new := self._requesters[each] - seen:
                found += sorted(new)
                seen |= new
        return found

    def required_by(self, path: str) -> list[str]:
        """The files that are required in their own right and load this one, itself included."""
        return [each for each in self.leading_to(path) if not self._reason(each)]

    def why_optional(self, path: str) -> str:
        """Why the package works without a file, as a clause; or an empty string if it may not."""
        leading = self.leading_to(path)
        if not all(map(self._reason, leading)):
            return ""
        if len(leading) == 1 or any(self.uses(path)):
            return f"it {self._reason(path)}"
        root = next((each for each in leading if any(self.uses(each))), leading[-1])
        return f"only optional files load it ({paths.basename(root)} {self._reason(root)})"

    def is_module(self, path: str) -> bool:
        """Whether a file is an extension module. One that could not be read is taken for one."""
        return path in self._modules or path not in self._binaries or self._binaries[path].is_module

    def is_program(self, path: str) -> bool:
        """Whether a file runs in a process of its own."""
        return path in self._binaries and self._binaries[path].kind is Kind.EXECUTABLE

    def has_launcher(self, path: str) -> bool:
        """Whether the file is a program, and a command of its name is installed."""
        command = paths.join(paths.SCHEME_ROOTS["scripts"], paths.basename(path))
        return self.is_program(path) and command in self._python.files.paths

    def launchers_of(self, path: str) -> list[str]:
        """The source files that start a program: its entry point's, and any that runs it."""
        if not self.is_program(path):
            return []
        files = list(map(self._python.files.file_of, self._modules_of_command(path)))
        files += (fact.file for fact in self._actions_on(path))
        # Where it is only named, the path may be built in a way that was not followed.
        return list(filter(None, files)) or [fact.file for fact in self.uses(path)]

    def _modules_of_command(self, path: str) -> list[str]:
        """The modules of the entry points that are named like a program."""
        command = re.escape(paths.basename(path))
        return re.findall(rf"^{command}\s*=\s*([\w.]+)", self._entry_points, re.MULTILINE)

    def runs_in_place(self, path: str) -> bool:
        """Whether a file is imported, loaded or run from where it is installed, and only there."""
        if not self.is_program(path):
            return self.is_module(path) or any(self._actions_on(path))
        launchers = self._modules_of_command(path)
        for use in self.uses(path):
            is_launcher = self._python.files.module_name(use.file) in launchers
            if use.action is not Action.RUN and not is_launcher:
                return False  # code that names a program and does not run it may copy it
        return self._is_command(path) or any(self._actions_on(path))

    def uses(self, path: str) -> Iterator[Fact]:
        """Where the package's Python may import, load, run or name a file, the likeliest first."""
        files_with_a_use = set()
        for fact in self._actions_on(path):
            files_with_a_use.add(fact.file)
            yield fact
        # A string says less than what the same file was seen to do with it.
        is_library = not self.is_module(path) and not self.is_program(path)
        for fact in self._python.mentions_of(path, with_patterns=is_library):
            if fact.file not in files_with_a_use and self._is_named_by(fact, path):
                yield fact

    def _actions_on(self, path: str) -> Iterator[Fact]:
        python = self._python
        if self.is_program(path):
            if not _TEST_OR_EXAMPLE.search(_below_package(path)):
                runs = python.find(Action.RUN, near=path)
                yield from (f for f in runs if f.anchor is Anchor.PREFIX and f.may_mean(path))
        elif not self.is_module(path):
            yield from (fact for fact in python.find(Action.LOAD, near=path) if fact.may_mean(path))
        else:
            # A short name may be another module's, so it can only make this one more needed.
            imports = python.imports_of(path)
            yield from (f for f in imports if not (f.handler and python.is_short_import(f, path)))

    def _is_named_by(self, mention: Fact, path: str) -> bool:
        if mention.action is Action.UNREAD:
            return True
        if self.is_module(path) and mention.target == self._python.files.module_name(path):
            return "." in mention.target
        # A plain word may be anything. It is taken for a program, or for a library called lib*.
        is_plain_word = "." not in mention.target
        may_be_plain = self.is_program(path) or paths.basename(path).startswith("lib")
        if is_plain_word and (self.is_module(path) or not may_be_plain):
            return False
        return mention.may_mean(path)

    def _reason(self, path: str) -> str:
        """Why a file is optional in its own right, whatever links it, without a subject."""
        if path not in self._reasons:
            self._reasons[path] = self._find_reason(path)
        return self._reasons[path]

    def _find_reason(self, path: str) -> str:
        if self._is_command(path):
            return ""
        if paths.matches_any(path, HARDWARE_PLUGINS):
            return "is opened only to use hardware that a machine need not have"
        if self._has_working_alternative(path):
            return "is one of several alternatives, and another of them loads"
        if self.is_module(path):
            is_caught = any(self._actions_on(path)) and all(map(_is_caught, self.uses(path)))
            return "is imported only where a failure is caught" if is_caught else ""
        if not self._is_beside_a_product(path) or any(self.uses(path)):
            return ""
        return "is named by no Python code, and linked by nothing that is required"

    def _is_command(self, path: str) -> bool:
        """Whether the installer puts the file, or something that runs it, on PATH."""
        if self.is_program(path):
            return self.has_launcher(path) or paths.basename(path) in self._words_of_entry_points
        name = self._python.files.module_name(path)
        return self.is_module(path) and name in self._words_of_entry_points

    def _has_working_alternative(self, path: str) -> bool:
        if match := _BUILD_OF_A_MODULE.fullmatch(path):  # such as `MPI.mpich.abi3.so`
            builds = filter(None, map(_BUILD_OF_A_MODULE.fullmatch, self._binaries))
            return any(m.groups() == match.groups() and m[0] not in self._broken for m in builds)
        actions = self._actions_on(path)
        first = next(actions, None)
        if first is None or not first.alternatives:
            return False
        working = [each for each in self._binaries if each not in self._broken]
        for use in self.uses(path):
            tried = [use._replace(pattern=pattern) for pattern in use.alternatives]
            pairs = itertools.product([fact for fact in tried if not fact.is_open_ended], working)
            if not any(self._python.loads(fact, other) for fact, other in pairs):
                return False
        return True

    def _is_beside_a_product(self, path: str) -> bool:
        """Whether a file that nothing names is an extra to what the package is really for."""
        is_among_commands = paths.basename(paths.folder_of(path)) in _FOLDERS_OF_COMMANDS
        is_a_command = is_among_commands and not _TEST_OR_EXAMPLE.search(_below_package(path))
        if self.is_program(path) and is_a_command:
            return False
        if any(binary.is_module for binary in self._binaries.values()) or self._has_command:
            return True
        if _is_named_like_a_product(path):
            return False
        # A library that is only there for this file is no product of its own.
        products = filter(_is_named_like_a_product, self._binaries)
        return any(path not in self.leading_to(each) for each in products)

    @cached_property
    def _broken(self) -> set[str]:
        broken = set()
        for path in self._failing:
            broken.update(self.leading_to(path))
        return broken

    @cached_property
    def _has_command(self) -> bool:
        programs = filter(self.is_program, self._binaries)
        return any(self._is_command(each) or any(self.uses(each)) for each in programs)

    @cached_property
    def _entry_points(self) -> str:
        files = self._python.files
        listings = sorted(p for p in files.paths if p.endswith(".dist-info/entry_points.txt"))
        return b"\n".join(map(files.read, listings)).decode(errors="replace")

    @cached_property
    def _words_of_entry_points(self) -> set[str]:
        return set(re.findall(r"[\w.+-]+", self._entry_points))


def _links(resolution: Resolution) -> Iterator[tuple[str, str]]:
    tree = resolution.tree
    for step in resolution.steps:
        for binding in step.bindings:
            if binding.provider:
                yield binding.requester.path, binding.provider.path
            elif binding.state is State.MISSING:
                for node in [
                    *tree.by_filename[binding.filename],
                    *tree.by_soname[binding.filename],
                ]:
                    yield binding.requester.path, node.path


def _is_caught(use: Fact) -> bool:
    """Whether the package carries on without a module. A loop needs one candidate that works."""
    return use.handler is not None and not use.handler.is_checked_later and not use.alternatives


def _below_package(path: str) -> str:
    return paths.display(path).partition("/")[2]


def _is_named_like_a_product(path: str) -> bool:
    name = paths.name_key(paths.basename(path))
    return name.startswith("lib") or name.endswith(".dll") or ".framework/" in path

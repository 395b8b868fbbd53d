"""Where a package's Python imports or names its binaries."""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from wheelfix import paths
from wheelfix.source import guards, spellings, suspects
from wheelfix.source.files import Files
from wheelfix.source.loads import Module, last_name

_IMPORTS_BY_NAME = re.compile(rb"import_module|__import__|lazy_?(import|load)|import \*")
_MAY_IMPORT = re.compile(r"import|load|spec|DLL|dlopen|exec|eval", re.IGNORECASE)
_IMPORT_CALLS = ("import_module", "__import__")


class Use(NamedTuple):
    """A place where Python imports a file, or has its name."""

    script: str
    line: int
    guard: guards.Guard | None = None  # what lets the program carry on if the import fails
    is_probe: bool = False  # a loop tries several files on this line, and one of them is enough


class _Suspect(NamedTuple):
    """A script that may have to do with one binary, going by its bytes."""

    script: str
    may_load_unnamed: bool
    may_name: bool
    may_catch: bool


class Uses:
    """The uses of some extension modules and other binaries, which are given by install path.

    Every script is screened at once, but parsed only when an answer depends on it.
    """

    def __init__(self, files: Files, *, modules: Collection[str], others: Collection[str]) -> None:
        self._files = files
        self._modules = modules
        self._suspects: defaultdict[str, list[_Suspect]] = defaultdict(list)
        self._parsed = functools.cache(self._parse)
        self._uses_in = functools.cache(self._find_uses_in)

        screen = suspects.Screen(modules, others)
        for script, source in files.scripts():
            unnamed, named = screen.look_at(script, source)
            if not unnamed and not named:
                continue
            has_handler = b"except" in source or b"suppress" in source
            loads_libraries = has_handler and suspects.loads_libraries(source)
            for path in unnamed | named:
                may_catch = has_handler if path in modules else loads_libraries
                suspect = _Suspect(script, path in unnamed, path in named, may_catch)
                self._suspects[path].append(suspect)

    def of(self, path: str) -> Iterator[Use]:
        """Each use of a binary. The nearest scripts come first, as they settle most questions."""

        def distance(suspect: _Suspect) -> int:
            ups, downs = paths.steps(paths.folder_of(path), paths.folder_of(suspect.script))
            return ups + len(downs)

        for suspect in sorted(self._suspects[path], key=distance):
            yield from self._uses_in(suspect, path)

    def guarded(self, path: str) -> Iterator[Use]:
        """Those after whose failure the program carries on, in the order of the scripts."""
        for suspect in self._suspects[path]:
            if suspect.may_catch:
                yield from (use for use in self._uses_in(suspect, path) if use.guard)

    def _find_uses_in(self, suspect: _Suspect, path: str) -> list[Use]:
        somewhere = Use(suspect.script, 1)
        uses = [somewhere] if suspect.may_load_unnamed else []
        if not suspect.may_name:
            return uses
        if script := self._parsed(suspect.script):
            return uses + script.uses_of(path, is_module=path in self._modules)
        return [somewhere]

    def _parse(self, script: str) -> "_Script | None":
        if tree := self._files.tree(script):
            return _Script(self._files, script, self._files.read(script), Module(tree))
        return None


class _Script:
    """One parsed file."""

    def __init__(self, files: Files, path: str, source: bytes, module: Module) -> None:
        self._files = files
        self._path = path
        self._source = source
        self._module = module
        self._strings = list(spellings.strings(module))
        self._imports = list(self._import_statements())
        self._loads_libraries = suspects.loads_libraries(source)

    def uses_of(self, path: str, *, is_module: bool) -> list[Use]:
        uses = []
        name = self._files.module_name(path)
        for statement, imported in self._imports:
            if imported == name:
                uses.append(self._use(statement, guards.CATCHES_IMPORTS))
            elif name.endswith(f".{imported}"):
                # It may be this file, if sys.path was changed. That can only make it more needed.
                use = self._use(statement, guards.CATCHES_IMPORTS)
                if use.guard is None:
                    uses.append(use)
        for node, text in self._strings:
            if self._spells(text, path, name if is_module else ""):
                uses += self._uses_of_string(node, is_module)
        return uses

    def _import_statements(self) -> Iterator[tuple[ast.stmt, str]]:
        """Each import statement, with every module that it may import."""
        for node in self._module.parents:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield node, alias.name
            elif isinstance(node, ast.ImportFrom):
                base = self._files.absolute_name(node.module or "", node.level, self._path)
                if base:
                    yield node, base
                for alias in node.names:
                    yield node, f"{base}.{alias.name}"

    def _spells(self, text: str, path: str, module_name: str) -> bool:
        filename = paths.basename(path)
        if not paths.looks_like_library(path):
            return spellings.spells_program(text, filename)
        if module_name and spellings.spells_module(text, module_name):
            is_dotted = "." in text and "*" not in text
            if is_dotted or _IMPORTS_BY_NAME.search(self._source):
                return True
        if not spellings.spells_library(text, filename):
            return False
        # A plain word is taken for a file only where libraries are loaded.
        is_plain_word = "." not in text and not filename.startswith("lib")
        return self._loads_libraries or not is_plain_word

    def _uses_of_string(self, node: ast.AST, is_module: bool) -> list[Use]:
        """A use for each call that loads or imports by the string; without one, the string."""
        uses = []
        for call, reaching in self._loading_calls.items():
            is_import = last_name(call.func) in _IMPORT_CALLS
            if not _literals(node) <= reaching:
                continue
            caught = guards.CATCHES_IMPORTS if is_import else guards.CATCHES_LOADS
            loop = guards.probing_loop(self._module, call, caught)
            if loop and self._varies_with(loop, node):
                guard = guards.guard_of(self._module, call, caught)
                uses.append(Use(self._path, call.lineno, guard, is_probe=True))
            elif is_import and is_module:
                uses.append(self._use(call, caught))
            else:
                uses.append(Use(self._path, call.lineno))
        if uses or (is_module and self._is_only_a_label(node)):
            return uses
        return [Use(self._path, getattr(node, "lineno", 1))]

    @cached_property
    def _loading_calls(self) -> dict[ast.Call, set[str]]:
        """Each call that imports or loads something, with the literals that reach it."""
        calls = {}
        for call in self._module.calls:
            if last_name(call.func) in _IMPORT_CALLS or self._module.is_load(call):
                calls[call] = set(self._module.texts_reaching(call))
        return calls

    def _varies_with(self, loop: ast.For, string: ast.AST) -> bool:
        """Whether the loop goes through names of files, and not through places for one file."""
        if isinstance(string, ast.JoinedStr) and "/" not in "".join(_literals(string)):
            return last_name(loop.target) in map(last_name, ast.walk(string))
        as_argument = ast.Call(ast.Name("iter"), [loop.iter], [])
        return _literals(string) <= set(self._module.texts_reaching(as_argument))

    def _is_only_a_label(self, string: ast.AST) -> bool:
        """Whether the string goes to a function of this file that imports and loads nothing."""
        call = self._module.parents[string]
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            return False
        function = self._module.functions.get(call.func.id)
        if function is None:
            return False
        for node in ast.walk(function):
            if isinstance(node, ast.Call) and _MAY_IMPORT.search(last_name(node.func)):
                return False
            if isinstance(node, ast.Call) and last_name(node.func) in self._module.functions:
                return False
        return True

    def _use(self, node: ast.stmt | ast.expr, caught: frozenset[str]) -> Use:
        return Use(self._path, node.lineno, guards.guard_of(self._module, node, caught))


def _literals(string: ast.AST) -> set[str]:
    return {str(node.value) for node in ast.walk(string) if isinstance(node, ast.Constant)}

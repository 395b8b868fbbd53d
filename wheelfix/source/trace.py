"""The imports, loads and search folders that running some Python files comes to, in order."""

import ast
import functools
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from wheelfix import paths
from wheelfix.source import values
from wheelfix.source.expressions import OutOfPatienceError
from wheelfix.source.files import Files
from wheelfix.source.loads import last_name
from wheelfix.source.statements import Definition, Follower
from wheelfix.source.steps import Action, Step
from wheelfix.source.values import UNKNOWN, Value

_LOADER = re.compile(r"(C|Py|Win|Ole)DLL|LoadLibrary(Ex)?[AW]?|dlopen|_?load_library")
_FOLDER_ADDER = re.compile(r"add_dll_directory|AddDllDirectory|SetDllDirectory[AW]")
_IMPORTERS = ("import_module", "__import__")

# Packages see to their libraries early, and a big one goes on to import a thousand files.
MOST_FILES = 100
_DEEPEST_CALL = 6


class _Defined(NamedTuple):
    node: Definition
    script: str
    variables: ChainMap[str, Value]


class Tracer(Follower):
    """One imagined process, which gathers its `steps`."""

    def __init__(
        self,
        files: Files,
        platform_tags: Collection[str],
        *,
        most_files: int = MOST_FILES,
        follows_doubtful_imports: bool = True,
    ) -> None:
        super().__init__(files, platform_tags)
        self._most_files = most_files
        self._follows_doubtful_imports = follows_doubtful_imports
        self.steps: list[Step] = []
        self._script = ""
        self._globals: dict[str, dict[str, Value]] = {}  # by script
        self._has_run: set[tuple[str, bool]] = set()  # scripts, and whether that was certain
        self._running: list[str] = []  # scripts and functions
        self._defined: dict[str, _Defined] = {}
        self._imports_globally = False
        self._may_load = functools.cache(_may_load)
        self._is_generator = functools.cache(_is_generator)

    def start(self, script: str, *, with_functions: bool = False) -> None:
        """Run a file as the interpreter would, and perhaps each function that it defines."""
        try:
            self._run_script(script)
            if with_functions:
                self._run_functions_of(script)
        except (OutOfPatienceError, RecursionError):
            self.is_certain = False
            self._running.clear()
            self.steps.append(Step(Action.SKIP, None, script, 1, is_certain=False))

    def _run_functions_of(self, script: str) -> None:
        tree = self.files.tree(script)
        if tree is None:
            return
        with self._inside(script, script, ChainMap(self._globals[script])), self.perhaps():
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef):
                    self._call_defined(self.define(node).name, [], {})

    def _run_script(self, script: str) -> None:
        if script in self._running or self._has_run & {(script, True), (script, self.is_certain)}:
            return
        self._has_run.add((script, self.is_certain))
        tree = self.files.tree(script)
        if tree is None:
            self.steps.append(Step(Action.SKIP, script, script, 1, is_certain=False))
            return
        self._globals[script] = {
            "__file__": values.text(values.at(script)),
            "__path__": values.text(values.at(paths.folder_of(script))),
            "__name__": values.text(self.files.module_name(script)),
        }
        with self._inside(script, script, ChainMap(self._globals[script])):
            self.run(tree.body)

    @contextmanager
    def _inside(self, name: str, script: str, variables: ChainMap[str, Value]) -> Iterator[None]:
        outer = self._script, self.variables, self.returned
        self._script, self.variables, self.returned = script, variables, []
        self._running.append(name)
        yield
        self._running.pop()
        self._script, self.variables, self.returned = outer

    def _note(self, action: Action, path: str | None, line: int, is_global: bool = False) -> None:
        self.steps.append(Step(action, path, self._script, line, self.is_certain, is_global))

    # Imports

    def run_import(self, node: ast.Import | ast.ImportFrom) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                self._import(alias.name, node.lineno)
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                self.variables[alias.asname or bound] = Value(name=bound)
            return
        base = self.files.absolute_name(node.module or "", node.level, self._script)
        self._import(base, node.lineno)
        for alias in node.names:
            name = f"{base}.{alias.name}"
            if self.files.module(name):
                self._import(name, node.lineno)
            if alias.name == "*":
                self._import_all(base)
            else:
                self.variables[alias.asname or alias.name] = self.named(name)

    def _import_all(self, module: str) -> None:
        for name, value in list(self._globals.get(self.files.module(module) or "", {}).items()):
            if not name.startswith("_"):
                self.variables[name] = value

    def _import(self, name: str, line: int) -> None:
        parts = name.split(".")
        if not self.files.module(parts[0]) and not self.files.module(name):
            self._note(Action.IMPORT_OTHER, f"{paths.SITE}/{parts[0]}", line)
        for count in range(1, len(parts) + 1):
            path = self.files.module(".".join(parts[:count]))
            if path is None:
                continue
            if not path.endswith(".py"):
                self._note(Action.IMPORT, path, line, self._imports_globally)
            elif not self.is_certain and not self._follows_doubtful_imports:
                self._note(Action.SKIP, path, line)
            elif path in self._globals or len(self._globals) < self._most_files:
                self._run_script(path)
            else:
                self._note(Action.SKIP, None, line)

    def member(self, name: str) -> Value | None:
        module, _, attribute = name.rpartition(".")
        script = self.files.module(module)
        if script in self._globals:
            return self._globals[script].get(attribute)
        folder = values.at(f"{paths.SITE}/{module.replace('.', '/')}")
        if attribute == "__path__":
            return values.text(folder)
        if attribute == "__file__":
            return values.text(values.at(script) if script else f"{folder}/__init__.py")
        return None

    # Calls

    def define(self, node: Definition) -> Value:
        name = f"<{self._script}:{node.lineno}>"
        self._defined[name] = _Defined(node, self._script, self.variables)
        return Value(name=name)

    def call(self, node: ast.Call, name: str, arguments: Sequence[Value]) -> Value | None:
        keywords = {each.arg or "": self.evaluate(each.value) for each in node.keywords}
        owner = name.partition(">")[0] + ">"
        if owner in self._defined:
            return self._call_defined(owner, arguments, keywords)
        function = name.rpartition(".")[2]
        first = [*arguments, *keywords.values(), UNKNOWN][0]
        if _LOADER.fullmatch(function):
            is_global = any("GLOBAL" in last_name(each) for each in ast.walk(node))
            is_global |= any("GLOBAL" in each.name for each in [*arguments, *keywords.values()])
            self._note_paths(Action.LOAD, first, node.lineno, is_global)
            if is_global or _may_be_global(node, function):
                self._note(Action.SHARE, None, node.lineno)
        elif _FOLDER_ADDER.fullmatch(function):
            self._note_paths(Action.ADD_FOLDER, first, node.lineno)
        elif function == "setdlopenflags":
            is_global = any("GLOBAL" in last_name(each) for each in ast.walk(node))
            self._imports_globally = is_global and self.is_certain
            self._note(Action.SHARE, None, node.lineno)
        elif function in _IMPORTERS:
            return self._import_by_name(first, node.lineno)
        else:
            return None
        return UNKNOWN

    def _note_paths(self, action: Action, value: Value, line: int, is_global: bool = False) -> None:
        with self.perhaps(value.is_exact):
            for text in value.texts:
                path = values.install_path(text)
                # A bare name or a path outside the environment is known, and is not the package's.
                if path is not None or values.GAP in text or values.TRUE in text:
                    self._note(action, path, line, is_global)

    def _import_by_name(self, name: Value, line: int) -> Value:
        if not name.is_known or len(name.texts) != 1:
            self._note(Action.IMPORT, None, line)
            return UNKNOWN
        relative = name.texts[0].lstrip(".")
        level = len(name.texts[0]) - len(relative)
        module = self.files.absolute_name(relative, level, self._script)
        self._import(module, line)
        return Value(name=module)

    def _call_defined(
        self, name: str, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        node, script, variables = self._defined[name]
        if name in self._running:
            return UNKNOWN
        depth = sum(each.startswith("<") for each in self._running)
        if isinstance(node, ast.ClassDef) or depth >= _DEEPEST_CALL:
            if self._may_load(node):
                self._note(Action.SKIP, script, node.lineno)
            return UNKNOWN
        local = {each.arg: UNKNOWN for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        positional = [each.arg for each in [*node.args.posonlyargs, *node.args.args]]
        local.update(zip(positional, arguments, strict=False))
        local.update(keywords)
        # A generator's body does not run when it is called, and a decorator can do anything.
        is_plain = not node.decorator_list and not self._is_generator(node)
        with self._inside(name, script, variables.new_child(local)), self.perhaps(is_plain):
            self.run(node.body)
            results = self.returned or [UNKNOWN]
        result = results[0]
        for other in results[1:]:
            result = result.or_else(other)
        return result


def _may_be_global(load: ast.Call, function: str) -> bool:
    modes = [each.value for each in load.keywords if each.arg in ("mode", "flags")]
    if function in ("CDLL", "PyDLL", "dlopen"):
        modes += load.args[1:2]
    return any("LOCAL" not in last_name(mode) for mode in modes)


def _may_load(definition: Definition) -> bool:
    for node in ast.walk(definition):
        name = last_name(node)
        is_route = _LOADER.fullmatch(name) or _FOLDER_ADDER.fullmatch(name)
        if is_route or name in _IMPORTERS or isinstance(node, ast.Import | ast.ImportFrom):
            return True
    return False


def _is_generator(function: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))

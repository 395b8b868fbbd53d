"""Start-up: what has happened, in order, by the time that one of a package's files is imported.

That is the package's .pth files, the `__init__.py` files above the file, and whatever those import
or call by name.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from wheelfix.source.calls import FUNCTIONS, Action
from wheelfix.source.facts import Fact
from wheelfix.source.files import SourceFiles
from wheelfix.source.module import Definition, end_of, last_name, run_by
from wheelfix.source.patterns import UNKNOWN
from wheelfix.source.reader import Reader

# Packages see to their libraries early, and a big one goes on to import a thousand files.
_MOST_FILES = 100
_ACTIONS = (Action.IMPORT, Action.LOAD, Action.ADD_DIRECTORY, Action.SET_DLOPEN_FLAGS)
_RUN_BY_A_NEW_OBJECT = ("__new__", "__init__", "__enter__")
_PLAIN_DECORATORS = frozenset(["cache", "lru_cache"])


class _Call(NamedTuple):
    """A call of one of the package's functions or classes."""

    file: str
    name: str
    always: bool


class _TooLongError(Exception):
    """Start-up is too long to follow to its end."""


class Startup:
    """One imagined process, which puts the facts of the files that it runs into order."""

    def __init__(self, scripts: "Scripts", *, only_certain: bool) -> None:
        """With `only_certain`, code that may not run is left out."""
        self._scripts = scripts
        self._files = scripts.files
        self._only_certain = only_certain
        self._done: dict[str | ast.AST, bool] = {}  # files and functions, and whether for certain
        self._files_run: set[str] = set()

    def run(self, files: Iterable[str]) -> Iterator[Fact]:
        """Yield the facts of running these files, which are read only as far as anyone iterates."""
        try:
            for file in files:
                yield from self._run_file(file, always=True)
        except (_TooLongError, RecursionError):
            yield Fact(Action.UNREAD, UNKNOWN, "", 1)

    def _is_due(self, code: str | ast.AST, always: bool) -> bool:
        """Say whether code has to be run. It runs again only if that has now become certain."""
        if self._done.get(code) in (True, always) or (self._only_certain and not always):
            return False
        self._done[code] = always
        return True

    def _run_file(self, file: str, always: bool) -> Iterator[Fact]:
        if not self._is_due(file, always):
            return
        self._files_run.add(file)
        if len(self._files_run) > _MOST_FILES:
            raise _TooLongError
        reader = self._scripts.reader_of(file) if file.endswith((".py", ".pth")) else None
        if reader is None:
            yield Fact(Action.UNREAD, UNKNOWN, file, 1)
            return
        yield from self._run_body(reader, reader.module.tree, always)
        # Any later code may call a function that adds a directory, in a way that is not seen.
        for function in map(reader.module.body_of, reader.sites(Action.ADD_DIRECTORY)):
            if self._may_be_called(reader, function) and self._is_due(function, always=False):
                yield from self._run_body(reader, function, always=False)

    def _run_body(self, reader: Reader, body: ast.AST, always: bool) -> Iterator[Fact]:
        for step in self._scripts.of(reader, body):
            if isinstance(step, _Call):
                yield from self._run_call(step, always and step.always)
                continue
            fact = step._replace(always=always and step.always)
            if fact.action is Action.IMPORT:
                # The packages above a module run before it is loaded.
                for file in self._files.files_run_by(fact.target):
                    if file.endswith((".py", ".pyc")):
                        yield from self._run_file(file, fact.always and fact.handler is None)
            yield fact

    def _run_call(self, call: _Call, always: bool) -> Iterator[Fact]:
        reader = self._scripts.reader_of(call.file)
        if reader is None:
            return
        functions = _functions_called(reader, call.name)
        for function in functions:
            is_sure = always and len(functions) == 1 and _is_plain(reader, function)
            if self._is_due(function, is_sure):
                yield from self._run_body(reader, function, is_sure)

    def _may_be_called(self, reader: Reader, body: ast.AST) -> bool:
        if not isinstance(body, Definition) or reader.flow.is_entered(body) is False:
            return False
        is_used_here = body.name in reader.module.references or body.decorator_list
        return bool(is_used_here) or len(self._files.with_word(body.name)) > 1


class Scripts:
    """What each file and function of a package does, step by step. Its start-ups share these."""

    def __init__(self, files: SourceFiles, reader_of: Callable[[str], Reader | None]) -> None:
        self.files = files
        self.reader_of = reader_of
        self._steps: dict[ast.AST, list[Fact | _Call]] = {}  # by body

    def of(self, reader: Reader, body: ast.AST) -> list[Fact | _Call]:
        """List a body's facts and calls in the order in which they finish."""
        if body not in self._steps:
            steps: list[Fact | _Call] = []
            for node in sorted(run_by(*getattr(body, "body", ())), key=end_of):
                for action in _ACTIONS:
                    if node in reader.sites(action):
                        steps += reader.facts_at(node, action)
                if isinstance(node, ast.Call):
                    steps += self._calls_by(reader, node)
                elif isinstance(node, ast.stmt) and _hides_a_step(reader, node):
                    steps.append(Fact(Action.UNREAD, UNKNOWN, reader.module.path, node.lineno))
            self._steps[body] = steps
        return self._steps[body]

    def _calls_by(self, reader: Reader, call: ast.Call) -> Iterator[_Call]:
        """Yield what a call may run of the package's own code."""
        module = reader.module
        # A function that is handed on may be called at once.
        handed_on = [each for each in call.args if last_name(each) in module.functions]
        for callee in [call.func, *handed_on]:
            dotted = module.dotted_name(callee)
            name = dotted.rpartition(".")[2] or last_name(callee)
            if dotted:
                files = list(self.files.files_run_by(dotted))[-1:]
            elif module.definitions(name):
                files = [module.path]
            else:
                files = self._star_imports(reader) if isinstance(callee, ast.Name) else []
            for file in files:
                if file.endswith((".py", ".pth")) and reader.flow.runs(call) is not False:
                    is_direct = callee is call.func and bool(dotted or isinstance(callee, ast.Name))
                    always = is_direct and reader.always_runs(call, reader.evaluator)
                    yield _Call(file, name, always)

    def _star_imports(self, reader: Reader) -> list[str]:
        """List the package's files from which one of them imports every name."""
        module = reader.module
        statements = (module.parents[alias] for alias in module.references.get("*", ()))
        names = (module.source_of(each) for each in statements if isinstance(each, ast.ImportFrom))
        return list(filter(None, map(self.files.file_of, names)))


def _functions_called(reader: Reader, name: str) -> list[Definition]:
    """List the functions of this name, and the methods that run when a class of it is used."""
    functions = []
    for definition in reader.module.definitions(name):
        if reader.flow.is_entered(definition) is False:
            continue
        if isinstance(definition, Definition):
            functions.append(definition)
        else:
            methods = (each for each in definition.body if isinstance(each, Definition))
            functions += (each for each in methods if each.name in _RUN_BY_A_NEW_OBJECT)
    return functions


def _is_plain(reader: Reader, function: Definition) -> bool:
    """Say whether calling a function by its name is sure to run its body."""
    if isinstance(reader.module.scope_of(function), ast.ClassDef):
        return False
    for decorator in function.decorator_list:
        if _PLAIN_DECORATORS.isdisjoint(map(last_name, run_by(decorator))):
            return False
    pauses = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in run_by(*function.body))
    return isinstance(function, ast.FunctionDef) and not pauses


def _hides_a_step(reader: Reader, statement: ast.stmt) -> bool:
    """Say whether a statement could not be parsed, and may import, load or call something."""
    code = reader.module.skipped.get(statement.lineno, "")
    names = {"import", *reader.module.functions, *FUNCTIONS[Action.LOAD]} if code else set()
    return not names.isdisjoint(code.split())

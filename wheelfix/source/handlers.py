"""What catches the failure of an import or a load, and whether anybody is told."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from wheelfix.source.module import Comprehension, Module, last_name, run_by

# ModuleNotFoundError is not among them: a module that is there and does not load raises its parent.
IMPORT_ERRORS = frozenset(["BaseException", "Exception", "ImportError"])
_OS_ERRORS = frozenset(["OSError", "IOError", "EnvironmentError", "WindowsError"])
LOAD_ERRORS = _OS_ERRORS | {"BaseException", "Exception"}

_GIVES_UP = re.compile(r"raise|throw|abort|fatal|(^|_)(exit|quit|die|fail)($|_)")
# Calls that the user sees with Python's default settings.
_SPEAKS = re.compile(r"warn|^(error|exception|critical|print\w*|write)$")
_LOGS_QUIETLY = frozenset(["debug", "info", "log"])
_FOR_LOGGING = ("logging", "sys", "traceback")


class Handler(NamedTuple):
    """An `except` clause, or a `contextlib.suppress`, that does not raise or exit."""

    line: int
    clause: ast.ExceptHandler | None
    is_silent: bool
    is_checked_later: bool = False  # it notes a failed import, for a later statement to raise on
    hides_load: bool = False  # it does nothing about a load that has no second chance


class Handlers:
    """The handlers of one file. What takes a look at the whole file is worked out once."""

    def __init__(self, module: Module, loads: Collection[ast.AST]) -> None:
        self._module = module
        self._loads = loads
        self._handlers: dict[tuple[ast.AST, ast.ExceptHandler], Handler | None] = {}
        self._called_by: dict[ast.AST, list[ast.AST]] = {}
        self._code: dict[str, list[ast.AST]] = {}  # of each function

    def around(self, node: ast.AST, errors: frozenset[str]) -> Handler | None:
        """What catches the node's failure. None if nothing does, or if the program may give up."""
        for parent, child in self._module.ancestors(node):
            if isinstance(parent, ast.With) and isinstance(child, ast.stmt):
                names = set(map(last_name, run_by(*parent.items)))
                if "suppress" in names and names & errors:
                    return Handler(parent.lineno, None, is_silent=True)
            elif isinstance(parent, ast.Try) and child in parent.body:
                clause = next((each for each in parent.handlers if _catches(each, errors)), None)
                if clause and not _passes_error_on(clause):
                    if (node, clause) not in self._handlers:
                        self._handlers[node, clause] = self._handler(node, parent, clause)
                    return self._handlers[node, clause]
        return None

    def is_probe(self, node: ast.AST, handler: Handler | None) -> bool:
        """Whether one loop tries candidate after candidate at a node, until one of them works."""
        match [each for each, _ in self._module.ancestors(node) if isinstance(each, ast.For)]:
            case [loop] if handler and loop.lineno < handler.line <= (loop.end_lineno or 0):
                return any(isinstance(each, ast.Break | ast.Return) for each in run_by(loop))
        return False

    def _handler(
        self, node: ast.AST, statement: ast.Try, clause: ast.ExceptHandler
    ) -> Handler | None:
        code = self._with_helpers(clause)
        if any(map(_gives_up, code)):
            return None
        calls = [last_name(each.func) for each in code if isinstance(each, ast.Call)]
        return Handler(
            clause.lineno,
            clause,
            is_silent=not any(map(_SPEAKS.search, calls)) and not self._keeps_error(clause),
            is_checked_later=node not in self._loads and self._is_checked_later(statement),
            hides_load=node in self._loads and self._hides(node, statement, clause),
        )

    def _hides(self, load: ast.AST, statement: ast.Try, clause: ast.ExceptHandler) -> bool:
        if not all(map(_does_nothing, clause.body)):
            return False
        return self._is_only_try(load, statement) and not self._has_probe(statement)

    def _has_probe(self, statement: ast.Try) -> bool:
        """Whether a `try` may fail on purpose with an error that looks like that of its load.

        That is so if it raises an OSError itself, or calls a helper that loads another library.
        """
        own = list(run_by(*statement.body))
        code = list(own)
        for name in self._with_callees(_called_names(n for n in own if n not in self._loads)):
            if any(node in self._loads for node in self._code_of(name)):
                return True
            code += self._code_of(name)
        for node in code:
            if isinstance(node, ast.Raise) and not _OS_ERRORS.isdisjoint(
                map(last_name, run_by(node))
            ):
                return True
        return False

    def _with_helpers(self, clause: ast.ExceptHandler) -> list[ast.AST]:
        """The clause's code, and that of the file's functions that it calls."""
        if clause not in self._called_by:
            code = list(run_by(*clause.body))
            for name in self._with_callees(_called_names(code)):
                code += self._code_of(name)
            self._called_by[clause] = code
        return self._called_by[clause]

    def _with_callees(self, names: Iterable[str]) -> set[str]:
        """The names, and those that the file's functions of these names call in the end."""
        found = set()
        pending = list(names)
        while pending:
            name = pending.pop()
            if name not in found:
                found.add(name)
                pending += _called_names(self._code_of(name))
        return found

    def _code_of(self, name: str) -> list[ast.AST]:
        if name not in self._code:
            function = self._module.functions.get(name)
            self._code[name] = list(run_by(*function.body)) if function else []
        return self._code[name]

    def _keeps_error(self, clause: ast.ExceptHandler) -> bool:
        """An error that is stored or passed on, and not merely logged, may be reported later."""
        for node in ast.walk(clause):
            if isinstance(node, ast.Name) and node.id == clause.name:
                around = [parent for parent, _ in self._module.ancestors(node)]
                if _LOGS_QUIETLY.isdisjoint(_called_names(around)):
                    return True
        return False

    def _is_checked_later(self, statement: ast.Try) -> bool:
        if not self._last_checks:
            return False
        block = self._module.parents[statement]
        for node in run_by(statement):
            is_noted = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            if is_noted and self._last_checks.get((block, last_name(node)), 0) > statement.lineno:
                return True
        return False

    def _is_only_try(self, load: ast.AST, statement: ast.Try) -> bool:
        function = getattr(self._module.body_of(statement), "name", "")
        if self._is_in_loop(statement) or function in self._repeated_functions:
            return False
        # A later load that delivers its result to the same place is a fallback.
        destination = self._destination(load)
        return not destination[1] or self._last_loads[destination] <= (statement.end_lineno or 0)

    def _is_in_loop(self, node: ast.AST) -> bool:
        around = self._module.ancestors(node)
        return any(isinstance(parent, ast.For | ast.While | Comprehension) for parent, _ in around)

    def _destination(self, load: ast.AST) -> tuple[ast.AST, str]:
        body = self._module.body_of(load)
        match self._module.parents[load]:
            case ast.Return():
                return body, "return"
            case ast.Assign(targets=[target]):
                return body, last_name(target)
        return body, ""

    @cached_property
    def _last_loads(self) -> dict[tuple[ast.AST, str], int]:
        in_order = sorted(self._loads, key=lambda load: getattr(load, "lineno", 0))
        return {self._destination(load): getattr(load, "lineno", 0) for load in in_order}

    @cached_property
    def _last_checks(self) -> dict[tuple[ast.AST, str], int]:
        """By block and variable, the line of the last test of it that may raise or exit."""
        checks: dict[tuple[ast.AST, str], int] = {}
        for node, block in self._module.parents.items():
            if isinstance(node, ast.If | ast.Assert) and any(map(_gives_up, run_by(node))):
                checks.update({(block, last_name(each)): node.lineno for each in run_by(node.test)})
        return checks

    @cached_property
    def _repeated_functions(self) -> set[str]:
        """The helpers that are given several places to try, and what a finaliser calls.

        A finaliser runs for each object, and may do so while Python shuts down.
        """
        repeated = self._with_callees(["__del__"])
        for name in self._module.functions:
            with_arguments = [call for call in self._module.calls_of(name) if call.args]
            if len(with_arguments) > 1 or any(map(self._is_in_loop, with_arguments)):
                repeated.add(name)
        return repeated


def _catches(clause: ast.ExceptHandler, errors: frozenset[str]) -> bool:
    return clause.type is None or not errors.isdisjoint(map(last_name, run_by(clause.type)))


def _does_nothing(statement: ast.stmt) -> bool:
    """Whether a statement of a handler at most logs, at a level that users do not see.

    Anything else, such as `HAS_CUDA = False` or `return fallback`, deals with the failure.
    """
    match statement:
        case ast.Pass() | ast.Delete() | ast.Expr(value=ast.Constant()) | ast.Return(value=None):
            return True
        case ast.Import(names=aliases):
            return all(alias.name in _FOR_LOGGING for alias in aliases)
        case ast.ImportFrom(module=module, level=0):
            return module in _FOR_LOGGING
        case ast.Expr(value=ast.Call(func=function, args=arguments)):
            if last_name(function) == "log":
                return bool(arguments) and last_name(arguments[0]) in ("DEBUG", "INFO")
            return last_name(function) in _LOGS_QUIETLY
        case ast.Assign(value=ast.Call(func=function)):
            return last_name(function) == "getLogger"
        case ast.If(body=body, orelse=orelse):
            return all(map(_does_nothing, [*body, *orelse]))
    return False


def _passes_error_on(clause: ast.ExceptHandler) -> bool:
    last = clause.body[-1]
    return isinstance(last, ast.Raise) and last.exc is None


def _gives_up(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return bool(_GIVES_UP.search(last_name(node.func)))
    return isinstance(node, ast.Raise | ast.Assert)


def _called_names(code: Iterable[ast.AST]) -> Iterator[str]:
    return (last_name(node.func) for node in code if isinstance(node, ast.Call))

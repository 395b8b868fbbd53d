"""Deciding whether the error of a load is swallowed."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from wheelfix.source.loads import Function, Module, last_name

_CATCHES_LOAD_ERRORS = frozenset(
    ["BaseException", "Exception", "OSError", "IOError", "EnvironmentError", "WindowsError"]
)
# Calls that the user sees with Python's default settings, or that end the program.
_SPEAKS = re.compile(r"warn|^(error|exception|critical|fatal|print\w*|write|_?exit|abort)$")
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOGS_QUIETLY = frozenset(["debug", "info", "log"])


class Handlers:
    """The handlers of one module. What takes a look at the whole file is worked out once."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._is_silent: dict[ast.ExceptHandler, bool] = {}
        self._repeated_functions = self._find_repeated_functions()

        self._last_load: dict[tuple[ast.AST, str], int] = {}  # its line, by scope and destination
        for load in module.loads():
            self._last_load[module.scope(load), self._destination(load)] = load.lineno

        callees = {}
        callers = defaultdict(list)
        speakers = []
        for name, function in module.functions.items():
            callees[name] = list(_called_names(function))
            for callee in callees[name]:
                callers[callee].append(name)
            if self._speaks_itself(function):
                speakers.append(name)
        self._speaking_functions = _reachable(speakers, callers)
        # These may run while Python shuts down, when nothing can be imported.
        self._finalisers = _reachable(["__del__"], callees)

    def swallowing(self, load: ast.Call) -> ast.ExceptHandler | None:
        """The handler that would catch this load's error and tell nobody."""
        caught = self._catching(load)
        if caught is None:
            return None
        statement, handler = caught
        scope = self._module.scope(statement)
        if isinstance(scope, Function) and scope.name in self._finalisers:
            return None
        if self._is_repeated(statement) or self._has_fallback(load, statement):
            return None
        if handler not in self._is_silent:
            self._is_silent[handler] = not self._speaks(handler) and not self._keeps_error(handler)
        if not self._is_silent[handler] or self._module.is_probe(load):
            return None
        return handler

    def _catching(self, load: ast.Call) -> tuple[ast.Try, ast.ExceptHandler] | None:
        """The innermost handler that catches the load's error and does not pass it on."""
        for outer in self._module.ancestors(load):
            if not isinstance(outer, ast.Try) or not _is_in_body(load, outer):
                continue
            handler = next(filter(_catches_load_errors, outer.handlers), None)
            if handler is not None and not isinstance(handler.body[-1], ast.Raise):
                return outer, handler
        return None

    def _speaks(self, handler: ast.ExceptHandler) -> bool:
        """Whether the handler, or a function of this module that it calls, raises or warns."""
        for statement in handler.body:
            if self._speaks_itself(statement):
                return True
            if not self._speaking_functions.isdisjoint(_called_names(statement)):
                return True
        return False

    def _speaks_itself(self, code: ast.AST) -> bool:
        for node in ast.walk(code):
            if isinstance(node, ast.Raise | ast.Assert):
                return True
            if isinstance(node, ast.Call) and _SPEAKS.search(last_name(node.func)):
                return True
            if self._module.is_load(node):  # a second try, which reports for both
                return True
        return False

    def _keeps_error(self, handler: ast.ExceptHandler) -> bool:
        """An error that is stored or passed on may well be reported later."""
        for node in ast.walk(handler):
            is_use = isinstance(node, ast.Name) and node.id == handler.name
            if is_use and not self._is_only_logged(node):
                return True
        return False

    def _is_only_logged(self, use: ast.AST) -> bool:
        for outer in self._module.ancestors(use):
            if isinstance(outer, ast.Call) and last_name(outer.func) in _LOGS_QUIETLY:
                return True
        return False

    def _is_repeated(self, statement: ast.Try) -> bool:
        """Whether it is one of several tries: in a loop, or in a helper given several places."""
        scope = self._module.scope(statement)
        if isinstance(scope, Function) and scope.name in self._repeated_functions:
            return True
        return self._is_in_loop(statement)

    def _find_repeated_functions(self) -> set[str]:
        called = set()
        repeated = set()
        for call in self._module.calls:
            name = last_name(call.func)
            if call.args and name in self._module.functions:
                if name in called or self._is_in_loop(call):
                    repeated.add(name)
                called.add(name)
        return repeated

    def _is_in_loop(self, node: ast.AST) -> bool:
        return any(isinstance(outer, _LOOPS) for outer in self._module.ancestors(node))

    def _has_fallback(self, load: ast.Call, statement: ast.Try) -> bool:
        """Whether a later load delivers its result to the same place: probing without a loop."""
        destination = self._destination(load)
        if not destination:
            return False
        last_line = self._last_load[self._module.scope(load), destination]
        return last_line > (statement.end_lineno or 0)

    def _destination(self, load: ast.Call) -> str:
        match self._module.parents[load]:
            case ast.Return():
                return "return"
            case ast.Assign(targets=[target]):
                return last_name(target)
        return ""


def _is_in_body(load: ast.Call, statement: ast.Try) -> bool:
    """Whether a load somewhere in the statement comes before its first handler."""
    return bool(statement.handlers) and load.lineno < statement.handlers[0].lineno


def _catches_load_errors(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    return any(last_name(node) in _CATCHES_LOAD_ERRORS for node in ast.walk(handler.type))


def _called_names(code: ast.AST) -> Iterator[str]:
    for node in ast.walk(code):
        if isinstance(node, ast.Call):
            yield last_name(node.func)


def _reachable(starts: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    found = set()
    pending = list(starts)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            pending += edges.get(name, ())
    return found

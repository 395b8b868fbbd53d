"""Deciding whether the error of a load is swallowed."""

import ast
import re

from wheelfix.source.loads import Function, Module, last_name

_CATCHES_LOAD_ERRORS = frozenset(
    ["BaseException", "Exception", "OSError", "IOError", "EnvironmentError", "WindowsError"]
)
# Calls that the user sees with Python's default settings, or that end the program.
_SPEAKS = re.compile(r"warn|^(error|exception|critical|fatal|print\w*|write|_?exit|abort)$")
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOGS_QUIETLY = frozenset(["debug", "info", "log"])


def swallowing_handler(module: Module, load: ast.Call) -> ast.ExceptHandler | None:
    """The handler that would catch this load's error and tell nobody."""
    path = [load, *module.ancestors(load)]
    for index, statement in enumerate(path):
        if not isinstance(statement, ast.Try) or path[index - 1] not in statement.body:
            continue
        handler = next(filter(_catches_load_errors, statement.handlers), None)
        if handler is None or isinstance(handler.body[-1], ast.Raise):
            continue
        if _is_repeated(module, statement) or _has_fallback(module, load, statement):
            return None
        return None if _speaks(module, handler) or _keeps_error(module, handler) else handler
    return None


def _catches_load_errors(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    return any(last_name(node) in _CATCHES_LOAD_ERRORS for node in ast.walk(handler.type))


def _speaks(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether the handler, or a function of this module that it calls, raises or warns."""
    pending: list[ast.AST] = list(handler.body)
    followed = set()
    while pending:
        for node in ast.walk(pending.pop()):
            name = last_name(node.func) if isinstance(node, ast.Call) else ""
            if isinstance(node, ast.Raise | ast.Assert) or _SPEAKS.search(name):
                return True
            if module.is_load(node):  # a second try, which reports for both
                return True
            if name in module.functions and name not in followed:
                followed.add(name)
                pending.append(module.functions[name])
    return False


def _keeps_error(module: Module, handler: ast.ExceptHandler) -> bool:
    """An error that is stored or passed on may well be reported later."""

    def is_only_logged(use: ast.AST) -> bool:
        calls = (outer for outer in module.ancestors(use) if isinstance(outer, ast.Call))
        return any(last_name(call.func) in _LOGS_QUIETLY for call in calls)

    uses = (node for node in ast.walk(handler) if isinstance(node, ast.Name))
    return any(use.id == handler.name and not is_only_logged(use) for use in uses)


def _is_repeated(module: Module, statement: ast.Try) -> bool:
    """Whether it is one of several tries: in a loop, or in a helper given several places."""

    def is_in_loop(node: ast.AST) -> bool:
        return any(isinstance(outer, _LOOPS) for outer in module.ancestors(node))

    scope = module.scope(statement)
    if not isinstance(scope, Function):
        return is_in_loop(statement)
    calls = [call for call in module.calls if last_name(call.func) == scope.name and call.args]
    return len(calls) > 1 or any(map(is_in_loop, [statement, *calls]))


def _has_fallback(module: Module, load: ast.Call, statement: ast.Try) -> bool:
    """Whether a later load delivers its result to the same place: probing without a loop."""

    def destination(call: ast.Call) -> str:
        match module.parents[call]:
            case ast.Return():
                return "return"
            case ast.Assign(targets=[target]):
                return last_name(target)
        return ""

    return bool(destination(load)) and any(
        other.lineno > (statement.end_lineno or 0)
        and destination(other) == destination(load)
        and module.scope(other) is module.scope(load)
        for other in module.loads()
    )

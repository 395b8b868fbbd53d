"""Whether a program carries on when an import or a load fails, and whether it tells anyone."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wheelfix.source.loads import Module, last_name

# ModuleNotFoundError is not among them: a module that is there and does not load raises its parent.
CATCHES_IMPORTS = frozenset(["BaseException", "Exception", "ImportError"])
CATCHES_LOADS = frozenset(["BaseException", "Exception", "OSError"])

_GIVES_UP = re.compile(r"raise|throw|abort|fatal|(^|_)(exit|quit|die|fail)($|_)")
_SPEAKS = re.compile(r"warn|^(error|exception|critical|print\w*|write)$")
_LOGS_QUIETLY = frozenset(["debug", "info", "log"])


class Guard(NamedTuple):
    """A handler, or a `contextlib.suppress`, after which the program carries on."""

    line: int
    is_silent: bool


def guard_of(module: Module, node: ast.AST, caught: frozenset[str]) -> Guard | None:
    """What catches the node's failure. None if nothing does, or if the program may give up."""
    inner = node
    for outer in module.ancestors(node):
        if isinstance(outer, ast.With) and inner in outer.body and _suppresses(outer, caught):
            return Guard(outer.lineno, is_silent=True)
        if isinstance(outer, ast.Try) and inner in outer.body:
            for handler in outer.handlers:
                if handler.type is None or _names_any([handler.type], caught):
                    return _guard(module, outer, handler)
        inner = outer
    return None


def probing_loop(module: Module, call: ast.Call, caught: frozenset[str]) -> ast.For | None:
    """The loop that tries the call for one candidate after another, until one of them works."""
    loops = [outer for outer in module.ancestors(call) if isinstance(outer, ast.For)]
    guard = guard_of(module, call, caught)
    if not loops or guard is None or not loops[0].lineno < guard.line <= (loops[0].end_lineno or 0):
        return None
    if any(isinstance(node, ast.Break | ast.Return) for node in _run_by(loops[0].body)):
        return loops[0]
    return None


def _guard(module: Module, statement: ast.Try, handler: ast.ExceptHandler) -> Guard | None:
    nodes = list(_with_helpers(module, handler))
    if any(map(_gives_up, nodes)) or _gives_up_later(module, statement):
        return None
    calls = [last_name(node.func) for node in nodes if isinstance(node, ast.Call)]
    speaks = any(map(_SPEAKS.search, calls))
    # An error that is kept, and not merely logged, may well be reported later.
    is_kept = _names_any(handler.body, [handler.name or " "]) and _LOGS_QUIETLY.isdisjoint(calls)
    return Guard(handler.lineno, is_silent=not speaks and not is_kept)


def _suppresses(statement: ast.With, caught: frozenset[str]) -> bool:
    for item in statement.items:
        call = item.context_expr
        is_suppress = isinstance(call, ast.Call) and last_name(call.func) == "suppress"
        if is_suppress and _names_any([call], caught):
            return True
    return False


def _names_any(expressions: Iterable[ast.AST], names: Iterable[str]) -> bool:
    mentioned = {last_name(node) for node in _run_by(expressions)}
    return not mentioned.isdisjoint(names)


def _gives_up(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return bool(_GIVES_UP.search(last_name(node.func)))
    return isinstance(node, ast.Raise | ast.Assert)


def _gives_up_later(module: Module, statement: ast.Try) -> bool:
    """Whether the outcome is only noted, for a later statement of the same block to raise on."""
    noted = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            noted.add(node.id)
    for later in ast.iter_child_nodes(module.parents[statement]):
        if not isinstance(later, ast.If | ast.Assert) or later.lineno < statement.lineno:
            continue
        if _names_any([later.test], noted) and any(map(_gives_up, _run_by([later]))):
            return True
    return False


def _with_helpers(module: Module, handler: ast.ExceptHandler) -> Iterator[ast.AST]:
    """The handler's code, and that of the module's functions that it calls."""
    blocks = [handler.body]
    followed = set()
    for block in blocks:
        for node in _run_by(block):
            yield node
            name = last_name(node.func) if isinstance(node, ast.Call) else ""
            if name in module.functions and name not in followed:
                followed.add(name)
                blocks.append(module.functions[name].body)


def _run_by(block: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of a block, without the functions that it only defines."""
    pending = list(block)
    for node in pending:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield node
            pending += ast.iter_child_nodes(node)

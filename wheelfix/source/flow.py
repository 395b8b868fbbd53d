"""Whether a piece of code runs: True for always, False for never, and None for perhaps."""

import ast
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wheelfix.source.module import Comprehension, Module, end_of, last_name, run_by, start_of

EXISTS = frozenset(["exists", "is_dir", "is_file", "isdir", "isfile"])
# These raise no error that a package would wait for.
_NEVER_FAIL = EXISTS | {
    "Path", "absolute", "abspath", "basename", "dirname", "fspath", "join", "joinpath", "normpath",
    "realpath", "resolve", "str",
}  # fmt: skip
_MOST_VARIABLES = 3  # in a row, as for `if IS_WINDOWS:`


class Runtime(NamedTuple):
    """What a wheel's tags promise about the Python that runs it."""

    system: str  # `sys.platform`, or an empty string if that is not known
    oldest_version: tuple[int, int]


def _unknown(node: ast.AST) -> None:
    return None


class Flow:
    """Control flow within the bodies of one file.

    Only tests of the system and of Python's version are worked out here. `decide` may know more:
    it is asked about every other test, and whether each `for` loop has a turn.
    """

    def __init__(
        self, module: Module, runtime: Runtime, decide: Callable[[ast.AST], bool | None] = _unknown
    ) -> None:
        self._module = module
        self._runtime = runtime
        self._decide = decide

    def runs(self, node: ast.AST) -> bool | None:
        """Say whether a node is reached whenever its body runs."""
        runs = self.is_entered(node)
        around = [parent for parent, _ in self._module.ancestors(node)]
        for way_out in self._module.exits.get(around[-1], ()):
            loop = self._innermost_loop(way_out)
            if runs is False or not (isinstance(way_out, ast.Return) or loop in around):
                continue
            if end_of(way_out) <= start_of(node):
                is_taken = self.is_entered(way_out)
                if is_taken is not False:
                    runs = False if is_taken else None
            elif loop in around and not isinstance(way_out, ast.Continue):
                runs = None  # it may have ended an earlier turn
        return runs

    def is_entered(self, node: ast.AST) -> bool | None:
        """Say whether all the blocks around a node are entered."""
        try:
            return _all([self._enters(*each) for each in self._module.ancestors(node)])
        except RecursionError:  # the parser accepts a deeper test than `truth` can follow
            return None

    def completes(self, statement: ast.AST) -> bool:
        """Say whether a statement is sure to be entered, and has nothing in it that may fail."""
        return bool(self.is_entered(statement)) and not any(map(_may_fail, run_by(statement)))

    def _innermost_loop(self, node: ast.AST) -> ast.AST | None:
        around = (parent for parent, _ in self._module.ancestors(node))
        return next((each for each in around if isinstance(each, ast.For | ast.While)), None)

    def _enters(self, parent: ast.AST, child: ast.AST) -> bool | None:
        match parent:
            case ast.If() if child is not parent.test:
                truth = self.truth(parent.test)
                return truth if child in parent.body else _negate(truth)
            case ast.IfExp() if child is not parent.test:
                truth = self.truth(parent.test)
                return truth if child is parent.body else _negate(truth)
            case ast.BoolOp() if child is not parent.values[0]:
                return None
            case ast.For() if child is not parent.iter:
                return self._decide(parent) if child in parent.body else None
            case ast.Try(handlers=handlers) if child not in parent.finalbody:
                if all(isinstance(each.body[-1], ast.Raise) for each in handlers):
                    return None if child in handlers else True
                return _is_reached([*parent.body, *parent.orelse], child)
            case ast.With(items=items) if isinstance(child, ast.stmt):
                if any(last_name(each) == "suppress" for each in run_by(*items)):
                    return _is_reached(parent.body, child)
            case ast.ListComp(generators=[ast.comprehension(ifs=[]) as loop]):
                return True if child is loop else self._decide(loop)
            case ast.While() | ast.match_case() | ast.AsyncFor() | ast.Assert():
                return None
        return None if isinstance(parent, Comprehension) else True

    def truth(self, test: ast.AST, variables: int = 0) -> bool | None:
        """Return the outcome of a test, if it is the same on every machine."""
        match test:
            case ast.Constant(value=value):
                return bool(value)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _negate(self.truth(operand, variables))
            case ast.BoolOp(op=ast.And(), values=operands):
                return _all([self.truth(each, variables) for each in operands])
            case ast.BoolOp(op=ast.Or(), values=operands):
                return _negate(_all([_negate(self.truth(each, variables)) for each in operands]))
            case ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
                return False
            case ast.Name() if variables < _MOST_VARIABLES:
                if value_node := self._only_value(test):
                    return self.truth(value_node, variables + 1)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                if any(last_name(each) == "version_info" for each in ast.walk(left)):
                    return self._compare_version(comparison, right)
                return self._compare_system(left, comparison, right)
            case ast.Call(func=ast.Attribute(value=left, attr="startswith"), args=[right]):
                system, starts = self._system_name(left), _literals(right)
                if system and starts:
                    return system.startswith(tuple(starts))
            case ast.Call(func=ast.Name(id="hasattr"), args=[_, ast.Constant("add_dll_directory")]):
                if self._runtime.system:
                    return self._runtime.system == "win32"
        return self._decide(test)

    def _only_value(self, variable: ast.Name) -> ast.expr | None:
        """Return what a variable is set to, if that happens in one place."""
        match [self._module.parents[each] for each in self._module.bindings(variable)]:
            case [ast.Assign(value=value) | ast.AnnAssign(value=value)]:
                return value
        return None

    def _compare_version(self, comparison: ast.cmpop, right: ast.expr) -> bool | None:
        """Only a version that the oldest Python has reached gives one answer for all."""
        match right, comparison:
            case ast.Tuple([ast.Constant(int(major)), ast.Constant(int(minor)), *_]), (
                ast.GtE() | ast.Gt() | ast.Lt()
            ) if (major, minor) <= self._runtime.oldest_version:
                return not isinstance(comparison, ast.Lt)
        return None

    def _compare_system(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> bool | None:
        if (system := self._system_name(left)) and (names := _literals(right)):
            holds = system in names
        elif (system := self._system_name(right)) and (names := _literals(left)):
            is_part = isinstance(operator, ast.In | ast.NotIn) and names[0] in system
            holds = is_part or system in names
        else:
            return None
        if isinstance(operator, ast.NotEq | ast.NotIn):
            return not holds
        return holds if isinstance(operator, ast.Eq | ast.In) else None

    def _system_name(self, node: ast.expr) -> str:
        """Return the value of `sys.platform`, `os.name` or `platform.system()`, if it is known."""
        system = self._runtime.system
        if isinstance(node, ast.Name):
            node = self._only_value(node) or node
        if isinstance(node, ast.Call) and last_name(node.func) == "lower":
            call = getattr(node.func, "value", None)
            return self._system_name(call).lower() if isinstance(call, ast.Call) else ""
        names = {
            "sys.platform": system,
            "os.name": "nt" if system == "win32" else "posix",
            "platform.system": "Windows" if system == "win32" else system.title(),
        }
        name = self._module.dotted_name(node.func if isinstance(node, ast.Call) else node)
        return system and names.get(name, "")


def _literals(node: ast.expr) -> list[str]:
    """List the strings of a literal, or of a collection that holds nothing else."""
    items = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
    values = [each.value for each in items if isinstance(each, ast.Constant)]
    strings = [value for value in values if isinstance(value, str)]
    return strings if len(strings) == len(items) else []


def _negate(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _all(truths: Sequence[bool | None]) -> bool | None:
    if False in truths:
        return False
    return None if None in truths else True


def _is_reached(block: list[ast.stmt], child: ast.AST) -> bool | None:
    """Say whether a statement is reached in a block whose errors are caught."""
    if not isinstance(child, ast.stmt) or child not in block:
        return None
    earlier = block[: block.index(child)]
    return None if any(map(_may_fail, run_by(*earlier))) else True


def _may_fail(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=function):
            return last_name(function) not in _NEVER_FAIL
        case ast.Import(names=aliases):
            return any(each.name not in sys.stdlib_module_names for each in aliases)
        case ast.ImportFrom(module=source, level=level):
            return bool(level) or source not in sys.stdlib_module_names
    return isinstance(node, ast.Raise | ast.Assert | ast.Subscript)

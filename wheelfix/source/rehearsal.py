"""Whether an import is bound to fail for want of a library that Python opens by name.

A binding such as pyzbar has no binary that could name its library. It tries some names, and gives
up in its own way. So the import is rehearsed, and only code that is certain to run is followed: a
branch on anything unknown is skipped, and what it assigns becomes unknown. A failure that is found
thus happens for real, while one that is not found may still happen.
"""

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from wheelfix.source import values
from wheelfix.source.calls import Action
from wheelfix.source.flow import EXISTS
from wheelfix.source.module import last_name, run_by
from wheelfix.source.python import PackagePython
from wheelfix.source.values import NO_LIBRARY, SOMETHING, UNKNOWN, Frame, Function, Imported, Value

_LOADERS = ("CDLL", "PyDLL", "WinDLL", "LoadLibrary", "dlopen", "load_library")
_MOST_FILES = 100
_MOST_STEPS = 300_000
_MOST_LIBRARIES = 20


class System(ABC):
    """What the machine answers to a package's Python."""

    @abstractmethod
    def loads(self, name: str) -> bool:
        """Say whether `ctypes.CDLL(name)` may work."""

    @abstractmethod
    def finds(self, stem: str) -> bool:
        """Say whether `ctypes.util.find_library(stem)` may find something."""

    @abstractmethod
    def lacks_file(self, install_path: str) -> bool:
        """Say whether a file that should be the package's is known to be absent."""

    @abstractmethod
    def has_module(self, top_level: str) -> bool:
        """Say whether a module that is not the package's may be there to import."""

    @abstractmethod
    def has_variable(self, name: str) -> bool:
        """Say whether an environment variable is set."""


class Miss(NamedTuple):
    """A library that was asked for in vain."""

    name: str  # a file name, what `find_library` was given, or an install path
    file: str
    line: int
    is_stem: bool = False
    is_own: bool = False


def rehearse(
    python: PackagePython, module: str, system: System, follows: Callable[[str], bool]
) -> list[list[Miss]]:
    """List each library without which the import fails, as all the names that were tried for it.

    Only the files that `follows` accepts are run when they are imported.
    """
    needed: list[list[Miss]] = []
    granted: set[str] = set()
    place, misses = _Rehearsal(python, system, follows, granted).failure(module)
    for _ in range(_MOST_LIBRARIES):
        if not misses:
            break
        # With that library the import gets further, and may come upon the next.
        granted.update(miss.name for miss in misses)
        next_place, next_misses = _Rehearsal(python, system, follows, granted).failure(module)
        if next_place is not place or next_misses:
            needed.append(misses)
        place, misses = next_place, next_misses
    return needed


class _RaisedError(Exception):
    """The package's code has raised an error of some class."""

    def __init__(self, kind: str, place: ast.AST) -> None:
        self.kind = kind
        self.place = place


class _TooLongError(Exception):
    """The import is too long to follow to its end."""


class _Exit(NamedTuple):
    """How a block was left early."""

    statement: type[ast.stmt]  # Return, Break or Continue
    value: Value = None
    is_certain: bool = True


class _Rehearsal:
    """One imagined process. The `granted` libraries count as installed."""

    def __init__(
        self,
        python: PackagePython,
        system: System,
        follows: Callable[[str], bool],
        granted: set[str],
    ) -> None:
        self._python = python
        self._system = system
        self._follows = follows
        self._granted = granted
        self._modules: dict[str, Frame] = {}  # by file
        self._steps = 0
        self._open_tries = 0
        self._handling: list[_RaisedError] = []
        self._maybe_made: set[str] = set()  # absent files that the code has noticed
        self._misses: list[Miss] = []  # of the latest top-level statement that had any
        self._are_misses_old = False

    def failure(self, module: str) -> tuple[ast.AST | None, list[Miss]]:
        """Return where the import fails, if it does, and the misses that came just before."""
        try:
            for file in self._python.files.files_run_by(module):
                self._run_file(file)
        except _RaisedError as error:
            return error.place, self._misses
        except (_TooLongError, RecursionError):
            pass
        return None, []

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise _TooLongError

    # Imports

    def _run_file(self, file: str) -> Frame | None:
        if file in self._modules or not file.endswith(".py"):
            return self._modules.get(file)
        if len(self._modules) == _MOST_FILES:
            raise _TooLongError
        reader = self._python.reader(file)
        if reader is None:
            return None
        frame = self._modules[file] = Frame(reader)
        try:
            for statement in reader.module.tree.body:
                self._are_misses_old = True
                self._statement(statement, frame)
        except _RaisedError:
            del self._modules[file]
            raise
        return frame

    def _import(self, name: str, place: ast.AST) -> None:
        files = list(self._python.files.files_run_by(name))
        for file in filter(self._follows, files):
            self._run_file(file)
        # An absent requirement is another fault. Here it matters only as one of several choices.
        if not files and self._open_tries and not self._system.has_module(name.partition(".")[0]):
            raise _RaisedError("ModuleNotFoundError", place)

    def _import_from(self, statement: ast.ImportFrom, frame: Frame) -> None:
        source = frame.reader.module.source_of(statement)
        self._import(source, statement)
        for alias in statement.names:
            if alias.name == "*":
                other = self._modules.get(self._python.files.file_of(source) or "")
                frame.variables |= other.variables if other else {}
            else:
                self._import(f"{source}.{alias.name}", statement)
                frame.set(alias.asname or alias.name, Imported(f"{source}.{alias.name}"))

    def _resolve(self, value: Value) -> Value:
        """Return what an imported name stands for, as far as its own file has been followed."""
        for _ in range(_MOST_FILES):  # files may import a name from each other
            if not isinstance(value, Imported) or self._python.files.file_of(value.name):
                break
            module, _, name = value.name.rpartition(".")
            file = self._python.files.file_of(module)
            if file is None:
                break
            frame = self._run_file(file) if self._python.may_open_library(file) else None
            frame = frame or self._modules.get(file)
            value = frame.get(name) if frame else UNKNOWN
        return value

    # Statements

    def _block(self, statements: Sequence[ast.stmt], frame: Frame) -> _Exit | None:
        for index, statement in enumerate(statements):
            if way_out := self._statement(statement, frame):
                if not way_out.is_certain:
                    return self._skip(statements[index:], frame) or way_out
                return way_out
        return None

    def _skip(self, code: Sequence[ast.AST], frame: Frame) -> _Exit | None:
        """Pass over code that may or may not run. Return the widest way out that it may take."""
        nodes = list(run_by(*code))
        frame.forget(nodes)
        self._spend(len(nodes))
        if any(last_name(node) in _LOADERS for node in nodes):
            self._misses = []
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
            frame.yielded.append(UNKNOWN)
        if any(isinstance(node, ast.Return) for node in nodes):
            return _Exit(ast.Return, UNKNOWN, is_certain=False)
        if any(isinstance(node, ast.Break | ast.Continue) for node in nodes):
            return _Exit(ast.Break, is_certain=False)
        return None

    def _statement(self, node: ast.stmt, frame: Frame) -> _Exit | None:
        self._spend(1)
        match node:
            case ast.Expr(value=value):
                self._value(value, frame)
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, self._value(value, frame), frame)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign([target], self._value(value, frame), frame)
            case ast.FunctionDef(name=name):
                frame.set(name, Function(node, frame) if _is_undecorated(node) else UNKNOWN)
            case ast.ClassDef(name=name):
                frame.set(name, UNKNOWN)
            case ast.Global(names=names):
                frame.global_names.update(names)
            case ast.Import(names=aliases):
                for alias in aliases:
                    self._import(alias.name, node)
                    bound = alias.name if alias.asname else alias.name.partition(".")[0]
                    frame.set(alias.asname or bound, Imported(bound))
            case ast.ImportFrom():
                self._import_from(node, frame)
            case ast.If(test=test, body=body, orelse=orelse):
                truth = self._truth(test, frame)
                if truth is None:
                    return self._skip([*body, *orelse], frame)
                return self._block(body if truth else orelse, frame)
            case ast.For():
                return self._loop(node, frame)
            case ast.Try():
                return self._try(node, frame)
            case ast.With():
                return self._with(node, frame)
            case ast.Return(value=value):
                return _Exit(ast.Return, self._value(value, frame) if value else None)
            case ast.Break() | ast.Continue():
                return _Exit(type(node))
            case ast.Raise(exc=None) if self._handling:
                raise self._handling[-1]
            case ast.Raise(exc=ast.expr() as error):
                raise _RaisedError(last_name(getattr(error, "func", error)), node)
            case ast.Assert(test=test):
                if self._truth(test, frame) is False:
                    raise _RaisedError("AssertionError", node)
            case _:
                return self._skip([node], frame)
        return None

    def _assign(self, targets: Sequence[ast.expr], value: Value, frame: Frame) -> None:
        for target in targets:
            match target:
                case ast.Name(id=name):
                    frame.set(name, value)
                case ast.Attribute(value=owner):  # as in `lib.init.restype = None`
                    self._value(owner, frame)
                case _:
                    frame.forget(run_by(target))

    def _loop(self, loop: ast.For, frame: Frame) -> _Exit | None:
        items = self._value(loop.iter, frame)
        if not isinstance(items, tuple):
            return _unless_a_break(self._skip([loop], frame))
        for item in items:
            self._assign([loop.target], item, frame)
            way_out = self._block(loop.body, frame)
            if way_out and not way_out.is_certain:
                return _unless_a_break(self._skip([loop], frame))
            if way_out and way_out.statement is not ast.Continue:
                return _unless_a_break(way_out)
        return self._block(loop.orelse, frame)

    def _try(self, node: ast.Try, frame: Frame) -> _Exit | None:
        way_out, error = self._guarded(node.body, frame)
        if error is None:
            # Any call that was not followed may have failed.
            unsure = self._skip([*node.handlers, *node.orelse], frame)
            return way_out or unsure or self._block(node.finalbody, frame)
        for handler in node.handlers:
            if handler.type is None or _may_catch([handler.type], error.kind):
                self._handling.append(error)
                try:
                    return self._block(handler.body, frame) or self._block(node.finalbody, frame)
                finally:
                    self._handling.pop()
        if node.handlers and len(node.body) > 1:
            return self._skip([node], frame)  # an earlier statement may have led to a handler
        raise error

    def _with(self, node: ast.With, frame: Frame) -> _Exit | None:
        frame.forget(run_by(*node.items))
        for item in node.items:
            match item.context_expr:
                case ast.Call(func=function, args=kinds) if last_name(function) == "suppress":
                    way_out, error = self._guarded(node.body, frame)
                    if error and not _may_catch(kinds, error.kind):
                        raise error
                    return way_out
                case ast.Call(func=function) if self._is_own(function, frame):
                    return self._skip(node.body, frame)  # it may swallow any error
        return self._block(node.body, frame)

    def _is_own(self, function: ast.expr, frame: Frame) -> bool:
        module = frame.reader.module
        is_imported = self._python.files.is_own(module.dotted_name(function))
        return is_imported or bool(module.definitions(last_name(function)))

    def _guarded(
        self, body: Sequence[ast.stmt], frame: Frame
    ) -> tuple[_Exit | None, _RaisedError | None]:
        self._open_tries += 1
        try:
            return self._block(body, frame), None
        except _RaisedError as error:
            return None, error
        finally:
            self._open_tries -= 1

    # Expressions

    def _truth(self, test: ast.expr, frame: Frame) -> bool | None:
        truth = values.truth(self._resolve(self._value(test, frame)))
        return frame.reader.flow.truth(test) if truth is None else truth

    def _value(self, node: ast.expr, frame: Frame) -> Value:
        self._spend(1)
        match node:
            case ast.Constant(value=constant):
                return values.constant(constant)
            case ast.Name(id=name):
                return frame.get(name)
            case ast.NamedExpr(target=target, value=value):
                frame.set(target.id, result := self._value(value, frame))
                return result
            case ast.Tuple(elts=items) | ast.List(elts=items):
                is_spread = any(isinstance(item, ast.Starred) for item in items)
                return UNKNOWN if is_spread else tuple(self._value(x, frame) for x in items)
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self._value(owner, frame), name, node)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                truth = self._truth(operand, frame)
                return UNKNOWN if truth is None else not truth
            case ast.BoolOp():
                return self._and_or(node, frame)
            case ast.IfExp(test=test) if (truth := self._truth(test, frame)) is not None:
                return self._value(node.body if truth else node.orelse, frame)
            case ast.Compare(left=left, ops=[operator], comparators=[right]):
                one, other = (self._resolve(self._value(each, frame)) for each in (left, right))
                return values.compare(one, operator, other)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return values.add(self._value(left, frame), self._value(right, frame))
            case ast.JoinedStr(values=parts):
                return values.join([self._value(part, frame) for part in parts])
            case ast.FormattedValue(value=value, conversion=-1, format_spec=None):
                return self._value(value, frame)
            case ast.Subscript(value=items, slice=index):
                return values.item(self._value(items, frame), index)
            case ast.Yield(value=ast.expr() as item):
                frame.yielded.append(self._value(item, frame))
            case ast.Call():
                return self._call(node, frame)
            case _:
                self._skip([node], frame)
        return UNKNOWN

    def _and_or(self, node: ast.BoolOp, frame: Frame) -> Value:
        decisive = isinstance(node.op, ast.Or)
        for operand in node.values:
            value = self._resolve(self._value(operand, frame))
            truth = values.truth(value)
            if truth is None and (known := frame.reader.flow.truth(operand)) is not None:
                value = truth = known
            if truth is None:
                self._skip([node], frame)
                return UNKNOWN
            if truth is decisive:
                break
        return value

    def _attribute(self, owner: Value, name: str, place: ast.AST) -> Value:
        if isinstance(owner, Imported):
            return Imported(f"{owner.name}.{name}")
        if owner is NO_LIBRARY and not name.startswith("_"):
            raise _RaisedError("AttributeError", place)
        return UNKNOWN

    # Calls

    def _call(self, call: ast.Call, frame: Frame) -> Value:
        owner: Value = UNKNOWN
        if isinstance(call.func, ast.Attribute):
            owner = self._value(call.func.value, frame)
            callee = self._attribute(owner, call.func.attr, call)
        else:
            callee = self._value(call.func, frame)
        dotted = callee.name if isinstance(callee, Imported) else last_name(call.func)
        name = dotted.rpartition(".")[2]
        arguments = [self._value(each, frame) for each in call.args]
        keywords = {each.arg: self._value(each.value, frame) for each in call.keywords}
        first = self._resolve(arguments[0]) if arguments else UNKNOWN

        if isinstance(function := self._resolve(callee), Function):
            is_spread = None in keywords or any(isinstance(x, ast.Starred) for x in call.args)
            return self._enter(function, None if is_spread else arguments, keywords)
        if dotted == "ctypes.util.find_library":
            return self._find_library(first, call, frame)
        if name in _LOADERS:
            return self._load(first if name != "load_library" else UNKNOWN, call, frame)
        if name == "getattr" and len(arguments) == 2:
            if first is NO_LIBRARY:
                raise _RaisedError("AttributeError", call)
        elif name in EXISTS:
            self._maybe_made.update(frame.reader.paths_in(call))
        elif dotted in ("os.getenv", "os.environ.get") and isinstance(first, str):
            default = arguments[1] if arguments[1:] else keywords.get("default")
            return UNKNOWN if self._system.has_variable(first) else default
        elif isinstance(owner, str) and name in ("lower", "strip") and not arguments:
            return owner.lower() if name == "lower" else owner.strip()
        elif frame.reader.module.definitions(name):
            frame.forget(run_by(call))  # such as a class, whose methods are not followed
        return UNKNOWN

    def _enter(
        self, function: Function, arguments: list[Value] | None, keywords: dict[str | None, Value]
    ) -> Value:
        """Run one of the package's functions. With None, its arguments are not known."""
        definition, outer = function.definition, function.frame
        frame = Frame(outer.reader, outer.top or outer)
        frame.variables |= outer.variables if outer.top else {}
        frame.variables |= values.parameters(definition.args, arguments, keywords)
        way_out = self._block(definition.body, frame)
        if frame.yielded:
            return tuple(frame.yielded)  # with an unknown item for those that were skipped
        return way_out.value if way_out else None

    def _find_library(self, stem: Value, call: ast.Call, frame: Frame) -> Value:
        if not isinstance(stem, str):
            return UNKNOWN
        if stem in self._granted or self._system.finds(stem):
            return SOMETHING
        self._note(Miss(stem, frame.reader.module.path, call.lineno, is_stem=True))
        return None

    def _load(self, name: Value, call: ast.Call, frame: Frame) -> Value:
        if name is None:
            return NO_LIBRARY if self._misses else SOMETHING  # it opens the program itself
        miss = Miss("", frame.reader.module.path, call.lineno)
        if isinstance(name, str) and not self._system.loads(name):
            miss = miss._replace(name=name)
        elif name is UNKNOWN:
            match frame.reader.facts_at(call, Action.LOAD, asks_callers=False):
                case [fact] if fact.pattern.is_certain and fact.path not in self._maybe_made:
                    if fact.path and self._system.lacks_file(fact.path):
                        miss = miss._replace(name=fact.path, is_own=True)
        if miss.name and miss.name not in self._granted:
            self._note(miss)
            raise _RaisedError("OSError", call)
        self._misses = []
        return SOMETHING

    def _note(self, miss: Miss) -> None:
        if self._are_misses_old:
            self._misses, self._are_misses_old = [], False
        self._misses.append(miss)


def _is_undecorated(function: ast.FunctionDef) -> bool:
    """Say whether calling it runs its body, as it also does the first time under a cache."""
    names = (last_name(getattr(each, "func", each)) for each in function.decorator_list)
    return all(name in ("cache", "lru_cache") for name in names)


def _unless_a_break(way_out: _Exit | None) -> _Exit | None:
    return way_out if way_out and way_out.statement is ast.Return else None


def _may_catch(kinds: Sequence[ast.expr], raised: str) -> bool:
    """Say whether a handler may catch an error. A class that is not built in may be anything."""
    for name in filter(None, map(last_name, run_by(*kinds))):
        with suppress(AttributeError, TypeError):
            if not issubclass(getattr(builtins, raised), getattr(builtins, name)):
                continue
        return True
    return False

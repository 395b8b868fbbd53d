"""Evaluating expressions on paper. What is not understood is `UNKNOWN`."""

import ast
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from wheelfix import paths
from wheelfix.source import values
from wheelfix.source.files import Files
from wheelfix.source.values import UNKNOWN, Value

_SAME_PATH = ("abspath", "realpath", "normpath", "fspath", "resolve", "absolute", "as_posix")
_SAME_ITEMS = ("str", "list", "tuple", "set", "sorted")
_JOINS = ("Path", "PurePath", "joinpath")
_EXISTS = ("exists", "isdir", "isfile", "is_dir", "is_file")
_MOST_WORK = 400_000


class OutOfPatienceError(Exception):
    """The code is too long or too tangled to follow to its end."""


class Evaluator(ABC):
    """The expressions of one imagined process. A subclass gives calls their effects."""

    def __init__(self, files: Files, platform_tags: Collection[str]) -> None:
        self.files = files
        self.variables: ChainMap[str, Value] = ChainMap()
        self.is_certain = True  # the code at hand always runs
        self._constants = values.constants(platform_tags)
        self._work = 0

    @abstractmethod
    def call(self, node: ast.Call, name: str, arguments: Sequence[Value]) -> Value | None:
        """The result of a call that has an effect, or None for any other."""

    @abstractmethod
    def member(self, name: str) -> Value | None:
        """What a dotted name holds in a module, if that is known."""

    @contextmanager
    def perhaps(self, is_certain: bool = False) -> Iterator[None]:
        """A stretch of code that may not run, unless `is_certain`."""
        before = self.is_certain
        self.is_certain = before and is_certain
        yield
        self.is_certain = before

    def named(self, name: str) -> Value:
        """The value of a dotted name."""
        return self._constants.get(name) or self.member(name) or Value(name=name)

    def evaluate(self, node: ast.AST) -> Value:
        """The value of an expression. Calls in it take effect."""
        self._work += 1
        if self._work > _MOST_WORK:
            raise OutOfPatienceError
        match node:
            case ast.Constant(value=str(string)):
                return values.text(string)
            case ast.Constant(value=bool() | None as truth):
                return values.boolean(bool(truth))
            case ast.Name(id=name):
                return self.variables.get(name, Value(name=name))
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return self._call(node)
            case ast.NamedExpr(target=ast.Name(id=name), value=value):
                self.variables[name] = self.evaluate(value)
                return self.variables[name]
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return values.sequence([self.evaluate(item) for item in items])
            case ast.JoinedStr(values=parts):
                return values.combine(values.concatenate, [self.evaluate(part) for part in parts])
            case ast.FormattedValue(value=value) | ast.Starred(value=value):
                return self.evaluate(value)
            case ast.BinOp():
                return self._operation(node)
            case ast.Subscript():
                return self._item(node)
            case ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]):
                return self._comprehension(node.elt, loop)
            case ast.IfExp():
                return self._choice(node)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                return values.boolean(self._test(node))
            case ast.Lambda():
                return UNKNOWN
        with self.perhaps():
            for child in ast.iter_child_nodes(node):
                self.evaluate(child)
        return UNKNOWN

    def _attribute(self, node: ast.Attribute) -> Value:
        owner = self.evaluate(node.value)
        if owner.name:
            return self.named(f"{owner.name}.{node.attr}")
        if node.attr == "parent":
            return values.combine(values.parent, [owner])
        return UNKNOWN

    def _operation(self, node: ast.BinOp) -> Value:
        operands = [self.evaluate(node.left), self.evaluate(node.right)]
        if isinstance(node.op, ast.Div):
            return values.combine(values.join, operands)
        if not isinstance(node.op, ast.Add):
            return UNKNOWN
        has_list = isinstance(node.left, ast.List) or isinstance(node.right, ast.List)
        if has_list or any(len(each.texts) != 1 and each.is_exact for each in operands):
            return values.sequence(operands)
        return values.combine(values.concatenate, operands)

    def _item(self, node: ast.Subscript) -> Value:
        match node:
            case ast.Subscript(ast.Attribute(path, "parents"), ast.Constant(int(ups))) if ups < 20:
                return values.combine(
                    values.join, [self.evaluate(path), values.text("../" * ups + "..")]
                )
        items = self.evaluate(node.value)
        # An item of a list of paths is one of them. An item of any other text may be a letter.
        is_of_paths = all(each.startswith(values.PREFIX) for each in items.texts)
        if not items.texts or not is_of_paths or isinstance(node.slice, ast.Slice):
            return UNKNOWN
        return Value(items.texts, items.is_exact and len(items.texts) == 1)

    def _comprehension(self, element: ast.expr, loop: ast.comprehension) -> Value:
        items = self.evaluate(loop.iter)
        results = []
        outer = self.variables
        for item in items.texts:
            self.variables = outer.new_child()
            if isinstance(loop.target, ast.Name):
                self.variables[loop.target.id] = values.text(item)
            truths = [self.evaluate(test).truth for test in loop.ifs]
            if False not in truths:
                is_certain = items.is_exact and all(truths)
                with self.perhaps(is_certain):
                    result = self.evaluate(element)
                results.append(result._replace(is_exact=result.is_exact and is_certain))
        self.variables = outer
        return values.sequence(results)

    def _choice(self, node: ast.IfExp) -> Value:
        truth = self.evaluate(node.test).truth
        if truth is not None:
            return self.evaluate(node.body if truth else node.orelse)
        with self.perhaps():
            return self.evaluate(node.body).or_else(self.evaluate(node.orelse))

    def _test(self, node: ast.AST) -> bool | None:
        match node:
            case ast.UnaryOp(operand=operand):
                truth = self.evaluate(operand).truth
                return None if truth is None else not truth
            case ast.BoolOp():
                return self._either_or_both(node)
            case ast.Compare(left=left, ops=[operator], comparators=[right]):
                return _compare(self.evaluate(left), operator, self.evaluate(right))
        return None

    def _either_or_both(self, node: ast.BoolOp) -> bool | None:
        decisive = isinstance(node.op, ast.Or)
        is_known = True
        for operand in node.values:
            with self.perhaps(is_known):
                truth = self.evaluate(operand).truth
            if truth is decisive:
                return decisive
            is_known = is_known and truth is not None
        return not decisive if is_known else None

    def _call(self, node: ast.Call) -> Value:
        receiver = []
        if isinstance(node.func, ast.Attribute):
            owner = self.evaluate(node.func.value)
            name = f"{owner.name}.{node.func.attr}"
            if owner.name:
                name = self.named(name).name
            else:
                receiver = [owner]
        else:
            name = self.evaluate(node.func).name
        arguments = [self.evaluate(argument) for argument in node.args]
        result = self.call(node, name, arguments) or self._constants.get(f"{name}()")
        return result or self._standard_call(name, [*receiver, *arguments])

    def _standard_call(self, name: str, arguments: Sequence[Value]) -> Value:
        """The functions and methods of the standard library that paths are made with."""
        function = name.rpartition(".")[2]
        if function in _JOINS or name == "os.path.join":
            return values.combine(values.join, arguments)
        match function, arguments:
            case _, [value] if function in _SAME_PATH + _SAME_ITEMS:
                return value._replace(name="")
            case _, [path] if function in _EXISTS:
                return values.exists(self.files, path)
            case "dirname", [path]:
                return values.combine(values.parent, [path])
            case "lower", [string]:
                return values.combine(str.lower, [string])
            case "with_name", [path, filename]:
                return values.combine(values.join, [path, values.text(".."), filename])
            case "glob" | "iglob", _:
                return values.matching(self.files, values.combine(values.join, arguments))
            case "rglob", [folder, pattern]:
                return self._standard_call("glob", [folder, values.text("**"), pattern])
            case "iterdir", [folder]:
                return self._standard_call("glob", [folder, values.text("*")])
            case "listdir", [folder]:
                return values.combine(paths.basename, [self._standard_call("iterdir", [folder])])
            case "startswith" | "endswith", [string, ends] if string.is_known and ends.is_known:
                test = getattr(str, function)
                return values.boolean(any(test(each, ends.texts) for each in string.texts))
        return UNKNOWN


def _compare(left: Value, operator: ast.cmpop, right: Value) -> bool | None:
    if not left.is_known or not right.is_known or len(left.texts) != 1:
        return None
    if isinstance(operator, ast.Eq | ast.NotEq):
        return (left.texts == right.texts) == isinstance(operator, ast.Eq)
    if isinstance(operator, ast.In | ast.NotIn):
        is_item = left.texts[0] in right.texts
        if not is_item and any(left.texts[0] in each for each in right.texts):
            return None  # true of a string, and false of a list with that string in it
        return is_item == isinstance(operator, ast.In)
    return None

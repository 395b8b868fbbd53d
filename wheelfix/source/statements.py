"""Following statements on paper, and keeping track of which of them always run."""

import ast
from abc import abstractmethod
from collections.abc import Collection, Sequence

from wheelfix.source import values
from wheelfix.source.expressions import Evaluator
from wheelfix.source.files import Files
from wheelfix.source.loads import last_name
from wheelfix.source.values import UNKNOWN, Value

Definition = ast.FunctionDef | ast.ClassDef

_LEAVES_A_BLOCK = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_CHANGES_A_LIST = ("add", "clear", "discard", "insert", "pop", "remove", "update")


class Follower(Evaluator):
    """The control flow of one imagined process. Where a test is not known, it goes both ways."""

    def __init__(self, files: Files, platform_tags: Collection[str]) -> None:
        super().__init__(files, platform_tags)
        self.returned: list[Value] = []  # what the function at hand may have returned by now
        self._has_left_loop = False

    @abstractmethod
    def run_import(self, node: ast.Import | ast.ImportFrom) -> None:
        """Import the modules, and bind their names."""

    @abstractmethod
    def define(self, node: Definition) -> Value:
        """The value that stands for a function or a class."""

    def run(self, block: Sequence[ast.stmt]) -> bool:
        """Follow a block, and say whether its end can be reached."""
        with self.perhaps(is_certain=True):
            for statement in block:
                if self.returned or self._has_left_loop:
                    self.is_certain = False
                if isinstance(statement, ast.If):
                    goes_on = self._run_if(statement)
                else:
                    self._run_statement(statement)
                    goes_on = not isinstance(statement, _LEAVES_A_BLOCK)
                if not goes_on:
                    return False
        return True

    def _run_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Import() | ast.ImportFrom():
                self.run_import(node)
            case ast.ClassDef():
                self._run_class_body(node)
                self._bind(node.name, self.define(node))
            case ast.FunctionDef():
                self._bind(node.name, self.define(node))
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, self.evaluate(value))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign([target], self.evaluate(value))
            case ast.AugAssign(target=target, op=operator, value=value):
                self._assign([target], self.evaluate(ast.BinOp(target, operator, value)))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "extend"), [more])):
                items = [self.variables.get(name, UNKNOWN), self.evaluate(more)]
                self._bind(name, values.sequence(items))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method)) as call):
                self.evaluate(call)
                if method in _CHANGES_A_LIST and name in self.variables:
                    self._bind(name, self.variables[name].or_else(UNKNOWN))
            case ast.Global(names=names):
                for name in names:
                    self.variables[f"global {name}"] = UNKNOWN
            case ast.Expr(value=value):
                self.evaluate(value)
            case ast.Return(value=value):
                self.returned.append(self.evaluate(value or ast.Constant(None)))
            case ast.Break() | ast.Continue():
                self._has_left_loop = True
            case ast.For() | ast.While():
                self._run_loop(node)
            case ast.Try():
                self._run_try(node)
            case ast.With():
                self._run_with(node)
            case ast.Match(cases=cases):
                with self.perhaps():
                    for case in cases:
                        self.run(case.body)

    def _run_class_body(self, node: ast.ClassDef) -> None:
        outer = self.variables
        self.variables = outer.new_child()
        self.run(node.body)
        self.variables = outer

    def _run_if(self, node: ast.If) -> bool:
        truth = self.evaluate(node.test).truth
        if truth is not None:
            return self.run(node.body if truth else node.orelse)
        with self.perhaps():
            return any([self.run(node.body), self.run(node.orelse)])

    def _run_loop(self, node: ast.For | ast.While) -> None:
        items = UNKNOWN
        if isinstance(node, ast.For):
            items = self.evaluate(node.iter)
        had_left_loop = self._has_left_loop
        with self.perhaps(items.is_known):
            for item in items.texts:
                if isinstance(node, ast.For):
                    self._assign([node.target], values.text(item), is_fresh=True)
                self.run(node.body)
            self.run(node.orelse)
        self._has_left_loop = had_left_loop

    def _run_try(self, node: ast.Try) -> None:
        # If every handler raises, then the program goes on only after the whole body has run.
        must_succeed = all(isinstance(each.body[-1], ast.Raise) for each in node.handlers)
        with self.perhaps(must_succeed):
            self.run([*node.body, *node.orelse])
        with self.perhaps():
            for handler in node.handlers:
                self.run(handler.body)
        self.run(node.finalbody)

    def _run_with(self, node: ast.With) -> None:
        may_be_cut_short = False
        for item in node.items:
            self.evaluate(item.context_expr)
            if item.optional_vars:
                self._assign([item.optional_vars], UNKNOWN)
            if any(last_name(each) == "suppress" for each in ast.walk(item.context_expr)):
                may_be_cut_short = True
        with self.perhaps(not may_be_cut_short):
            self.run(node.body)

    def _assign(self, targets: Sequence[ast.expr], value: Value, *, is_fresh: bool = False) -> None:
        for target in targets:
            if isinstance(target, ast.Name) and is_fresh:
                self.variables[target.id] = value
            elif isinstance(target, ast.Name):
                self._bind(target.id, value)
            elif isinstance(target, ast.Tuple | ast.List):
                self._assign(target.elts, UNKNOWN, is_fresh=is_fresh)

    def _bind(self, name: str, value: Value) -> None:
        scope = self.variables.maps[0]
        if f"global {name}" in scope:
            scope = self.variables.maps[-1]
        earlier = scope.get(name)
        if earlier is not None and not self.is_certain:
            value = earlier.or_else(value)
        scope[name] = value

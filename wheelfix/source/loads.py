"""Finding the calls in a module that load a library, and the text that names the library."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_LOADER_NAME = re.compile(r"(C|Py|Win|Ole)DLL|LoadLibrary|dlopen|_?load_library")

Function = ast.FunctionDef | ast.AsyncFunctionDef
_LEAVES = (ast.Constant, ast.expr_context, ast.operator, ast.cmpop)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_NOLOAD_BITS = 0x4 | 0x10  # on Linux and on macOS


class _Variable(NamedTuple):
    """Something that values flow through: a variable, an attribute, or a function's result."""

    owner: ast.AST | None  # its scope, or None for an attribute or a function
    name: str


class _Inflow(NamedTuple):
    """What can flow into an expression, each thing once."""

    texts: dict[str, None]  # in the order of finding
    has_noload: bool


class Module:
    """A parsed file, indexed for questions about its calls and its variables."""

    def __init__(self, tree: ast.Module) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.functions: dict[str, Function] = {}
        self.names: set[str] = set()
        self.calls: list[ast.Call] = []
        self._aliases: set[str] = set()
        self._noload_names = {"RTLD_NOLOAD"}
        self._tree = tree
        self._values: defaultdict[_Variable, list[ast.AST]] = defaultdict(list)
        self._parameters: set[_Variable] = set()
        self._inflows: dict[_Variable, _Inflow] = {}
        nodes: list[ast.AST] = [tree]
        for node in nodes:
            # Most nodes are of these kinds, and need little or nothing.
            if isinstance(node, ast.Name):
                self.names.add(node.id)
            elif isinstance(node, ast.Attribute):
                self.parents[node.value] = node
                nodes.append(node.value)
            elif not isinstance(node, _LEAVES):
                for child in ast.iter_child_nodes(node):
                    self.parents[child] = node
                    nodes.append(child)
                self._note(node)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Call():
                self.calls.append(node)
            case ast.ExceptHandler(name=str(name)):
                self.names.add(name)
            case ast.arg(arg=name):
                self.names.add(name)
                self._parameters.add(_Variable(self.scope(node), name))
            case ast.alias(name="RTLD_NOLOAD", asname=str(alias)):
                self._noload_names.add(alias)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.functions[node.name] = node
            case ast.alias(name=original, asname=str(alias)) if _LOADER_NAME.fullmatch(original):
                self._aliases.add(alias)
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._note_binding(target, value)
            case (
                ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.AugAssign(target=target, value=value)
                | ast.NamedExpr(target=target, value=value)
                | ast.For(target=target, iter=value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                self._note_binding(target, value)

    def _note_binding(self, target: ast.expr, value: ast.expr) -> None:
        targets = [target]
        if isinstance(target, ast.Tuple | ast.List):
            targets = target.elts
        for name in filter(None, map(last_name, targets)):
            self._values[_Variable(self.scope(value), name)].append(value)
            self._values[_Variable(None, name)].append(value)
            if _LOADER_NAME.fullmatch(last_name(value)):
                self._aliases.add(name)

    def is_load(self, node: ast.AST) -> bool:
        """Whether the node is a call that loads a library."""
        if not isinstance(node, ast.Call):
            return False
        name = last_name(node.func)
        return name in self._aliases or bool(_LOADER_NAME.fullmatch(name))

    def loads(self) -> list[ast.Call]:
        """The calls that load a library, in the order of the file."""
        calls = filter(self.is_load, self.calls)
        return sorted(calls, key=lambda call: (call.lineno, call.col_offset))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Outwards, up to and including the function or module that the node runs in."""
        while node in self.parents:
            node = self.parents[node]
            yield node
            if isinstance(node, _SCOPES):
                return

    def scope(self, node: ast.AST) -> ast.AST:
        """The function or module that the node runs in."""
        return [node, *self.ancestors(node)][-1]

    def texts_reaching(self, call: ast.Call) -> list[str]:
        """The string literals that can flow into a call's arguments, and `__file__` if it does."""
        return list(self._inflow([*call.args, *call.keywords]).texts)

    def is_probe(self, load: ast.Call) -> bool:
        """Whether the call has RTLD_NOLOAD, and so only asks if the library is loaded already."""
        flags: list[ast.AST] = list(load.args[1:])
        for keyword in load.keywords:
            if keyword.arg in (None, "mode", "flags"):
                flags.append(keyword)
        return self._inflow(flags).has_noload

    def _inflow(self, expressions: Iterable[ast.AST]) -> _Inflow:
        (texts, has_noload), variables = self._look_into(expressions)
        for variable in variables:
            if variable not in self._inflows:
                self._inflows[variable] = self._trace(variable)
            texts.update(self._inflows[variable].texts)
            has_noload |= self._inflows[variable].has_noload
        return _Inflow(texts, has_noload)

    def _trace(self, start: _Variable) -> _Inflow:
        texts: dict[str, None] = {}
        has_noload = False
        pending = [start]
        seen = {start}
        for variable in pending:
            inflow, sources = self._look_into(self._values_of(variable))
            texts.update(inflow.texts)
            has_noload |= inflow.has_noload
            for source in sources:
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        return _Inflow(texts, has_noload)

    def _look_into(self, expressions: Iterable[ast.AST]) -> tuple[_Inflow, list[_Variable]]:
        """What the expressions hold themselves, and the variables that they read."""
        texts: dict[str, None] = {}
        has_noload = False
        variables = []
        for expression in expressions:
            for node in ast.walk(expression):
                name = last_name(node)
                has_noload |= self._means_noload(node)
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    texts[node.value] = None
                elif name == "__file__":
                    texts[name] = None
                elif name and (variable := self._variable(node, name)):
                    variables.append(variable)
        return _Inflow(texts, has_noload), variables

    def _means_noload(self, node: ast.AST) -> bool:
        match node:
            case ast.Constant(value=int(bits)):
                return bool(bits & _NOLOAD_BITS)
            case ast.Constant(value=str(name)):  # for getattr
                return name in self._noload_names
        return last_name(node) in self._noload_names

    def _variable(self, node: ast.AST, name: str) -> _Variable | None:
        if name in self.functions:
            return _Variable(None, name)
        if isinstance(node, ast.Attribute):
            if last_name(node.value) in ("self", "cls"):
                return _Variable(None, name)
            return None
        local = _Variable(self.scope(node), name)
        if local in self._values or local in self._parameters:
            return local
        return _Variable(self._tree, name)

    def _values_of(self, variable: _Variable) -> Sequence[ast.AST]:
        function = self.functions.get(variable.name)
        if function is None:
            return self._values.get(variable, [])
        results = []
        for node in ast.walk(function):
            if isinstance(node, ast.Return) and node.value:
                results.append(node.value)
        return results


def last_name(node: ast.AST) -> str:
    """`c` for `c` and for `a.b.c`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""

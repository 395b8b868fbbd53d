"""Finding the calls in a module that load a library, and the text that names the library."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

_LOADER_NAME = re.compile(r"(C|Py|Win|Ole)DLL|LoadLibrary|dlopen|_?load_library")

Function = ast.FunctionDef | ast.AsyncFunctionDef
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Module:
    """A parsed file, indexed for questions about its calls and its variables."""

    def __init__(self, tree: ast.Module) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.functions: dict[str, Function] = {}
        self.names: set[str] = set()
        self.calls: list[ast.Call] = []
        self._aliases: set[str] = set()
        self._values: defaultdict[str, list[ast.AST]] = defaultdict(list)
        nodes: list[ast.AST] = [tree]
        for node in nodes:
            self._note(node)
            if not isinstance(node, ast.Name | ast.Constant):
                for child in ast.iter_child_nodes(node):
                    self.parents[child] = node
                    nodes.append(child)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Name(id=name) | ast.arg(arg=name) | ast.ExceptHandler(name=str(name)):
                self.names.add(name)
            case ast.Call():
                self.calls.append(node)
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
        for each in target.elts if isinstance(target, ast.Tuple | ast.List) else [target]:
            if name := last_name(each):
                self._values[name].append(value)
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
        texts = []
        pending: list[ast.AST] = [*call.args, *call.keywords]
        seen = set(pending)
        while pending:
            for node in ast.walk(pending.pop(0)):
                name = last_name(node)
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    texts.append(node.value)
                elif name == "__file__":
                    texts.append(name)
                elif name:
                    sources = [each for each in self._sources_of(node, name) if each not in seen]
                    seen.update(sources)
                    pending += sources
        return texts

    def _sources_of(self, node: ast.AST, name: str) -> list[ast.AST]:
        if function := self.functions.get(name):
            returns = (each for each in ast.walk(function) if isinstance(each, ast.Return))
            return [each.value for each in returns if each.value]
        values = self._values.get(name, [])
        if isinstance(node, ast.Attribute):
            return values if last_name(node.value) in ("self", "cls") else []
        scope = self.scope(node)
        local = [value for value in values if self.scope(value) is scope]
        if local or (isinstance(scope, _SCOPES) and name in _parameters(scope)):
            return local
        return [value for value in values if isinstance(self.scope(value), ast.Module)]


def last_name(node: ast.AST) -> str:
    """`c` for `c` and for `a.b.c`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""


def _parameters(function: Function | ast.Lambda) -> set[str]:
    return {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}

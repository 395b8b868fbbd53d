"""One parsed file, indexed by the names that it uses."""

import ast
import bisect
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from wheelfix.source.parsing import Readable

Definition = ast.FunctionDef | ast.AsyncFunctionDef
Function = Definition | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Position = tuple[int, int]

_CHANGES_IN_PLACE = frozenset(["add", "append", "extend", "insert", "pop", "remove", "update"])
_WORTH_A_NOTE = frozenset(
    [
        ast.alias, ast.arg, ast.AsyncFunctionDef, ast.Attribute, ast.Break, ast.ClassDef,
        ast.Constant, ast.Continue, ast.FunctionDef, ast.Global, ast.Import, ast.ImportFrom,
        ast.JoinedStr, ast.Name, ast.Nonlocal, ast.Return, ast.Subscript,
    ]
)  # fmt: skip


class Module:
    """A parsed file. A *body* is the code of a function, or of the file's top level."""

    def __init__(self, path: str, package: str, readable: Readable) -> None:
        """`package` is the dotted name from which the file's relative imports start."""
        self.path = path
        self.package = package
        self.tree = readable.tree
        self.skipped = readable.skipped
        self.parents: dict[ast.AST, ast.AST] = {}
        self.strings: list[ast.Constant | ast.JoinedStr] = []
        self.imports: list[ast.Import | ast.ImportFrom] = []
        self.functions: dict[str, Definition] = {}
        # By last name, so that `a.b.c` is listed under `c`.
        self.references: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self.changes: defaultdict[str, list[ast.AST]] = defaultdict(list)  # such as `c.append`
        self.declared: set[str] = set()  # as `global` or `nonlocal`

        self._exits: list[ast.AST] = []
        self._bindings: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self._by_scope: dict[str, dict[ast.AST, list[ast.AST]]] = {}
        self._index()

    def _index(self) -> None:
        # Every node of every parsed file comes through here, so the common kinds leave early.
        parents, references = self.parents, self.references
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:
            if type(node) is ast.Name and type(node.ctx) is ast.Load:
                references[node.id].append(node)
                continue
            if type(node) in _WORTH_A_NOTE:
                self._note(node)
            for field in node._fields:
                children = getattr(node, field)
                for child in children if type(children) is list else (children,):
                    if isinstance(child, ast.AST) and field != "ctx":
                        parents[child] = node
                        nodes.append(child)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Constant(value=str()) | ast.JoinedStr():
                self.strings.append(node)
            case ast.Attribute(attr=name, ctx=ast.Load()):
                self.references[name].append(node)
                if name in _CHANGES_IN_PLACE:
                    self.changes[last_name(node.value)].append(node)
            case ast.Attribute(attr=name):
                self.changes[name].append(node)
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self.changes[last_name(node.value)].append(node)
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                self._bindings[name].append(node)
            case ast.Return() | ast.Break() | ast.Continue():
                self._exits.append(node)
            case ast.Import() | ast.ImportFrom():
                self.imports.append(node)
            case ast.alias(name=name, asname=alias):
                self.references[name].append(node)
                self._bindings[alias or name.partition(".")[0]].append(node)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                self.functions[name] = node
                self._bindings[name].append(node)
            case ast.ClassDef(name=name):
                self._bindings[name].append(node)
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                self.declared.update(names)

    def ancestors(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Yield each node around this one with its child on the way, up to the node's body."""
        child = node
        while parent := self.parents.get(child):
            yield parent, child
            if isinstance(parent, Function) and _is_inside(parent, child, node):
                return
            child = parent

    def body_of(self, node: ast.AST) -> ast.AST:
        """Return the function that the node runs in, or else the file's top level."""
        outermost, _ = [(node, node), *self.ancestors(node)][-1]
        return outermost

    def scope_of(self, node: ast.AST) -> ast.AST:
        """Return the innermost function, class or comprehension whose names the node can bind."""
        is_walrus = isinstance(self.parents.get(node), ast.NamedExpr)
        for parent, child in self.ancestors(node):
            if isinstance(parent, Comprehension) and not is_walrus:
                return parent
            if isinstance(parent, Function | ast.ClassDef) and _is_inside(parent, child, node):
                return parent
        return self.tree

    def bindings(self, use: ast.Name) -> list[ast.AST]:
        """List the targets, parameters, imports and definitions that bind a variable, in order."""
        if use.id in self.declared:
            return sorted(self._bindings[use.id], key=start_of)
        if use.id not in self._by_scope:
            self._by_scope[use.id] = {}
            for binding in sorted(self._bindings[use.id], key=start_of):
                self._by_scope[use.id].setdefault(self.scope_of(binding), []).append(binding)

        by_scope = self._by_scope[use.id]
        innermost = scope = self.scope_of(use)
        while scope is not self.tree:
            is_visible = scope is innermost or not isinstance(scope, ast.ClassDef)
            if is_visible and scope in by_scope:
                break
            scope = self.scope_of(scope)
        return by_scope.get(scope, [])

    def dotted_name(self, node: ast.AST) -> str:
        """Return the full name of what was imported, such as `os.path.join` for `join`.

        It is empty for any other expression.
        """
        attributes = ""
        while isinstance(node, ast.Attribute):
            attributes = f".{node.attr}{attributes}"
            node = node.value
        bindings = self.bindings(node) if isinstance(node, ast.Name) else []
        if not bindings:
            return ""
        latest = bindings[max(bisect.bisect(bindings, start_of(node), key=start_of) - 1, 0)]
        match latest, self.parents[latest]:
            case ast.alias(name=name, asname=alias), ast.Import():
                return (name if alias else name.partition(".")[0]) + attributes
            case ast.alias(name=name), ast.ImportFrom() as statement:
                return f"{self.source_of(statement)}.{name}{attributes}"
        return ""

    def definitions(self, name: str) -> list[Definition | ast.ClassDef]:
        """List the functions, methods and classes of this name."""
        bindings = self._bindings.get(name, ())
        return [each for each in bindings if isinstance(each, Definition | ast.ClassDef)]

    def source_of(self, statement: ast.ImportFrom) -> str:
        """Return the full name of the module after a `from`."""
        return absolute_name("." * statement.level + (statement.module or ""), self.package)

    def call_of(self, reference: ast.AST) -> ast.Call | None:
        """Return the call, if the reference is what it calls."""
        parent = self.parents[reference]
        if isinstance(parent, ast.Call) and parent.func is reference:
            return parent
        return None

    def calls_of(self, name: str) -> list[ast.Call]:
        """List the calls of any function or method of this name."""
        return list(filter(None, map(self.call_of, self.references.get(name, ()))))

    @cached_property
    def exits(self) -> dict[ast.AST, list[ast.AST]]:
        """The `return`, `break` and `continue` statements of each body."""
        by_body: dict[ast.AST, list[ast.AST]] = {}
        for statement in self._exits:
            by_body.setdefault(self.body_of(statement), []).append(statement)
        return by_body


def _is_inside(definition: ast.AST, child: ast.AST, node: ast.AST) -> bool:
    """Decorators, base classes and default values run outside what they belong to."""
    if isinstance(child, ast.arguments):
        return isinstance(node, ast.arg)
    return isinstance(child, ast.stmt) or isinstance(definition, ast.Lambda)


def absolute_name(name: str, package: str) -> str:
    """Return the module that a name such as `..core` means in a package."""
    relative = name.lstrip(".")
    if relative == name:
        return name
    for _ in range(len(name) - len(relative) - 1):
        package = package.rpartition(".")[0]
    return f"{package}.{relative}".strip(".")


def start_of(node: ast.AST) -> Position:
    """Return the line and the column at which a node starts."""
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def end_of(node: ast.AST) -> Position:
    """Return the line and the column at which a node ends."""
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def last_name(node: ast.AST) -> str:
    """Return `c` for `c` and for `a.b.c`, and an empty string for any other expression."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""


def run_by(*block: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of some code, without the functions that it only defines."""
    pending = list(block)
    for node in pending:
        if not isinstance(node, Function):
            yield node
            pending += ast.iter_child_nodes(node)

"""The values and variables of a rehearsed import: plain constants, and a few stand-ins."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from wheelfix.source.module import last_name
from wheelfix.source.reader import Reader

Value = object

_LONGEST = 1024  # of a string or a list that is computed

UNKNOWN = object()
SOMETHING = object()  # true and not None, as a loaded library or its path is
NO_LIBRARY = object()  # what `CDLL(find_library(name))` gives where nothing was found


@dataclass(frozen=True)
class Imported:
    """A module, or a name in one, such as `ctypes.util.find_library`."""

    name: str


@dataclass
class Frame:
    """The variables of a file's top level, or of one call of a function."""

    reader: Reader
    top: "Frame | None" = None
    variables: dict[str, Value] = field(default_factory=dict)
    global_names: set[str] = field(default_factory=set)
    yielded: list[Value] = field(default_factory=list)

    def get(self, name: str) -> Value:
        """Return a variable's value."""
        if name in self.variables or self.top is None:
            return self.variables.get(name, UNKNOWN)
        return self.top.get(name)

    def set(self, name: str, value: Value) -> None:
        """Assign to a variable, in whichever frame has it."""
        if isinstance(value, tuple) and name in self.reader.module.changes:
            value = UNKNOWN  # a list that is changed in place
        owner = self.top if self.top and name in self.global_names else self
        owner.variables[name] = value

    def forget(self, nodes: Iterable[ast.AST]) -> None:
        """Make all unknown that these nodes may assign, themselves or through a function."""
        for node in nodes:
            match node:
                case ast.Name(id=name, ctx=ast.Store()):
                    self.set(name, UNKNOWN)
                case ast.alias(name=name, asname=alias):
                    self.set(alias or name, UNKNOWN)
                case ast.Call(func=function) if self.reader.module.definitions(last_name(function)):
                    top = self.top or self
                    top.variables |= dict.fromkeys(self.reader.module.declared, UNKNOWN)


@dataclass(frozen=True, eq=False)
class Function:
    """One of the package's functions."""

    definition: ast.FunctionDef
    frame: Frame  # in which it was defined


def constant(value: object) -> Value:
    """Return a literal's value, unless it is of a kind that no library's name is made from."""
    if isinstance(value, int):
        return value if value.bit_length() < 64 else UNKNOWN
    return value if isinstance(value, str | None) else UNKNOWN


def truth(value: Value) -> bool | None:
    """Return what `bool` would, if that is known."""
    if value is UNKNOWN or isinstance(value, Imported):
        return None
    return bool(value)


def compare(one: Value, operator: ast.cmpop, other: Value) -> Value:
    """Work out `==`, `!=`, `is` and `is not` between constants, or against None."""
    if not isinstance(operator, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        return UNKNOWN
    is_none_test = other is None and truth(one) is not None
    if not is_none_test and not all(isinstance(each, str | int | None) for each in (one, other)):
        return UNKNOWN
    return (one == other) == isinstance(operator, ast.Eq | ast.Is)


def add(one: Value, other: Value) -> Value:
    """Work out `+` for two strings, or for two lists."""
    if isinstance(one, str) and isinstance(other, str) and len(one + other) <= _LONGEST:
        return one + other
    if isinstance(one, tuple) and isinstance(other, tuple) and len(one + other) <= _LONGEST:
        return one + other
    return UNKNOWN


def join(parts: Sequence[Value]) -> Value:
    """Work out an f-string."""
    if not all(isinstance(part, str | int) for part in parts):
        return UNKNOWN
    return add("", "".join(map(str, parts)))


def item(items: Value, index: ast.expr) -> Value:
    """Work out `items[0]` and `items[1:]`, with which a list of names is tried in turn."""
    if not isinstance(items, tuple):
        return UNKNOWN
    match index:
        case ast.Constant(value=int(position)) if position < len(items):
            return items[position]
        case ast.Slice(lower=ast.Constant(value=int(start)), upper=None, step=None):
            return items[start:]
    return UNKNOWN


def parameters(
    signature: ast.arguments,
    arguments: Sequence[Value] | None,
    keywords: Mapping[str | None, Value],
) -> dict[str, Value]:
    """Bind a function's parameters for one call. With None for the arguments, all are unknown."""
    names = [each.arg for each in ast.walk(signature) if isinstance(each, ast.arg)]
    bound = dict.fromkeys(names, UNKNOWN)
    if arguments is None:
        return bound

    positional = [*signature.posonlyargs, *signature.args]
    defaults = [
        *zip(reversed(positional), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    for parameter, default in defaults:
        if isinstance(default, ast.Constant):
            bound[parameter.arg] = constant(default.value)
    for parameter, argument in zip(positional, arguments, strict=False):
        bound[parameter.arg] = argument
    if signature.vararg:
        bound[signature.vararg.arg] = tuple(arguments[len(positional) :])
    return bound | {name: keywords[name] for name in names if name in keywords}

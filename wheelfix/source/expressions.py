"""The paths and names that an expression may be, judged by its own file alone.

A collection counts as its items. Whatever is not understood is `UNKNOWN`, which may be any path.
"""

import ast
import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from wheelfix import paths
from wheelfix.source import patterns
from wheelfix.source.files import SourceFiles
from wheelfix.source.flow import EXISTS, Flow
from wheelfix.source.module import Definition, Module, end_of, last_name, start_of
from wheelfix.source.patterns import FROM_USER, UNKNOWN, Anchor, Pattern, installed_at

_MOST_STEPS = 2000  # for one expression. A harder one is unknown
_MOST_PATTERNS = 2000
_NO_ARGUMENTS = ast.Call(ast.Name("", ast.Load()), [], [])
_PLACEHOLDER = re.compile(r"(%(?:\(\w+\))?[sdr]|\{[^{}]*\})")

# Functions go by their last name, and a method's object is its first argument.
_SAME_VALUE = frozenset(
    """absolute abspath as_file as_posix decode encode expanduser expandvars fsdecode fsencode
    fspath iter list normcase normpath realpath resolve str strip tuple""".split()  # noqa: SIM905
)
_JOINS = frozenset(["Path", "PosixPath", "PurePath", "WindowsPath", "join", "joinpath"])
_FROM_USER = frozenset(
    """QueryValue QueryValueEx cwd find_library get_config_var getcwd getenv home input parse_args
    which""".split()  # noqa: SIM905
)
_SITE_PACKAGES = frozenset(["get_path", "get_python_lib", "getsitepackages", "getusersitepackages"])
_CONSTANTS = {
    "os.curdir": Pattern("."),
    "os.environ": FROM_USER,
    "os.pardir": Pattern(".."),
    "os.sep": Pattern("/"),
    "sys._MEIPASS": FROM_USER,
    "sys.argv": FROM_USER,
    "sys.base_prefix": FROM_USER,
    "sys.exec_prefix": patterns.PREFIX,
    "sys.executable": FROM_USER,
    "sys.prefix": patterns.PREFIX,
}


class _TooHardError(Exception):
    """The expression has used up its steps."""


class Evaluator:
    """Works out the expressions of one file, by going back from each variable to its values."""

    def __init__(self, module: Module, files: SourceFiles, flow: Flow, asks_callers: bool) -> None:
        """With `asks_callers`, a parameter is what the file's calls pass, and not just unknown."""
        self._module = module
        self._files = files
        self._flow = flow
        self._asks_callers = asks_callers
        self._results: dict[ast.AST, list[Pattern]] = {}
        # These belong to one expression.
        self._steps = 0
        self._in_progress: list[ast.AST] = []
        self._calls: dict[ast.AST, ast.Call] = {}  # by helper, the call that is being followed
        self._strings: list[str] = []

    def evaluate(self, node: ast.AST) -> list[Pattern]:
        """Return all that an expression may be, such as two names for `"a" if x else "b"`."""
        if node not in self._results:
            self._steps, self._in_progress, self._calls, self._strings = 0, [], {}, []
            try:
                self._results[node] = self._each([node])
            except (_TooHardError, RecursionError):
                self._results[node] = [UNKNOWN]
        return self._results[node]

    def strings_behind(self, node: ast.AST) -> list[str]:
        """List the string literals that go into an expression, whatever then becomes of them."""
        self._results.pop(node, None)
        self.evaluate(node)
        return list(dict.fromkeys(self._strings))

    def _each(self, nodes: Iterable[ast.AST]) -> list[Pattern]:
        """Return the patterns of all the nodes, as for the items of a list."""
        found: list[Pattern] = []
        for node in nodes:
            self._steps += 1
            if self._steps > _MOST_STEPS or len(found) > _MOST_PATTERNS:
                raise _TooHardError
            if node in self._in_progress:  # it depends on itself
                found.append(UNKNOWN)
                continue
            self._in_progress.append(node)
            found += self._expression(node)
            self._in_progress.pop()
        return list(dict.fromkeys(found))

    def _one_of(self, nodes: Sequence[ast.AST]) -> list[Pattern]:
        """Return the patterns of all the nodes, of which only one gives the value."""
        found = self._each(nodes)
        return found if len(nodes) == 1 else _perhaps(found)

    def _combine(self, function: Callable[..., Pattern], *nodes: ast.AST) -> list[Pattern]:
        return _combine(function, [self._each([node]) for node in nodes])

    def _expression(self, node: ast.AST) -> list[Pattern]:
        if isinstance(node, ast.Name | ast.Attribute) and (known := self._well_known(node)):
            return [known]
        match node:
            case ast.Constant(value=str(text)):
                self._strings.append(text)
                return [Pattern(text)]
            case ast.Constant(value=int(number)) if number.bit_length() < 64:
                return [Pattern(str(number))]
            case ast.Constant(value=None):
                return []
            case ast.Name(ctx=ast.Load()):
                return self._variable(node)
            case ast.Name():
                return self._assigned(node)
            case ast.arg():
                return self._parameter(node)
            case ast.Call():
                return self._call(node)
            case ast.NamedExpr(value=value) | ast.FormattedValue(value=value) | ast.Starred(value):
                return self._each([value])
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return self._each(items)
            case ast.Dict(values=items) | ast.BoolOp(values=items):
                return _perhaps(self._each(items))
            case ast.IfExp():
                branches = [node.body, node.orelse]
                return self._one_of([each for each in branches if self._may_run(each)])
            case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item):
                tests = [test for loop in node.generators for test in loop.ifs]
                found = self._each([item])
                return found if all(map(_asks_if_it_exists, tests)) else _perhaps(found)
            case ast.JoinedStr(values=parts):
                return self._combine(patterns.concatenate, *parts)
            case ast.BinOp(left=left, op=operator, right=right):
                return self._operation(left, operator, right)
            case ast.Attribute(value=path, attr="parent"):
                return self._combine(patterns.parent, path)
            case ast.Subscript(ast.Attribute(path, "parents"), ast.Constant(int(ups))) if ups < 99:
                return [patterns.parent(each, ups + 1) for each in self._each([path])]
            case ast.Subscript(value=items, slice=index) if not isinstance(index, ast.Slice):
                return _any_item(self._each([items]))
            case ast.Attribute(value=owner) | ast.Subscript(value=owner):
                return [patterns.result_of(self._each([owner]))]
        return [UNKNOWN]

    def _operation(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> list[Pattern]:
        match operator:
            case ast.BitOr():  # flags
                return self._each([left, right])
            case ast.Add() if self._is_list(left) or self._is_list(right):
                return self._each([left, right])
            case ast.Add():
                return self._combine(patterns.concatenate, left, right)
            case ast.Div():
                return self._combine(patterns.join, left, right)
            case ast.Mod():
                return self._fill_in(left, right.elts if isinstance(right, ast.Tuple) else [right])
        return [UNKNOWN]

    def _is_list(self, node: ast.expr) -> bool:
        values: list[ast.AST | None] = [node]
        for binding in self._module.bindings(node)[:1] if isinstance(node, ast.Name) else ():
            values.append(getattr(self._module.parents[binding], "value", None))
        return any(isinstance(each, ast.List | ast.ListComp | ast.Tuple) for each in values)

    def _fill_in(self, templates: ast.expr, arguments: Sequence[ast.expr]) -> list[Pattern]:
        """Return the result of `%` or of `str.format`. Only plain placeholders are filled."""
        results = []
        for template in self._each([templates]):
            in_order = iter(arguments)
            parts = [[template._replace(text="")]]
            for index, piece in enumerate(_PLACEHOLDER.split(template.text)):
                if index % 2 == 0:
                    parts.append([Pattern(piece)])
                elif piece in ("%s", "%d", "{}") and (argument := next(in_order, None)):
                    parts.append(self._each([argument]))
                else:
                    parts.append([UNKNOWN])
            results += _combine(patterns.concatenate, parts)
        return results

    # Variables

    def _well_known(self, node: ast.Name | ast.Attribute) -> Pattern | None:
        """Return what Python itself defines, such as `__file__` or `os.sep`."""
        dotted = self._module.dotted_name(node)
        name = dotted.rpartition(".")[2] or last_name(node)
        if name.startswith("RTLD_") or name == "DEFAULT_MODE":
            return Pattern(name)
        is_this_files = isinstance(node, ast.Name) and not dotted
        if is_this_files and name == "__name__":
            return Pattern(self._files.module_name(self._module.path))
        if is_this_files and name == "__package__":
            return Pattern(self._module.package)
        if name in ("__file__", "__path__") and (is_this_files or dotted):
            file = self._file_of(dotted.rpartition(".")[0]) if dotted else self._module.path
            return installed_at(file if name == "__file__" else paths.folder_of(file))
        return _CONSTANTS.get(dotted.replace("os.path.", "os."))

    def _file_of(self, package: str) -> str:
        """Return the install path of a module, or of a sibling's package."""
        return self._files.file_of(package) or (
            f"{paths.SITE}/{package.replace('.', '/')}/__init__.py"
        )

    def _bindings_reaching(self, use: ast.Name) -> list[ast.AST]:
        """List the bindings of a variable that may be in effect where it is used."""
        module = self._module
        bindings = module.bindings(use)
        around = [parent for parent, _ in module.ancestors(use)]
        earlier = bindings[: bisect.bisect(bindings, start_of(use), key=start_of)]
        reaching = []
        for binding in filter(self._may_run, reversed(earlier)):
            statement = binding if isinstance(binding, ast.stmt) else module.parents[binding]
            if isinstance(statement, ast.Assign | ast.AugAssign) and statement in around:
                continue  # it takes effect afterwards, as in `path = path + ".so"`
            reaching.append(binding)
            if self._always_precedes(statement, around):
                break
        else:
            reaching = bindings  # a function that is called later may see any of them
        # A loop carries what it assigns into its next turn.
        for loop in around:
            is_loop = isinstance(loop, ast.For | ast.While)
            if is_loop and any(start_of(each) < start_of(loop) for each in reaching):
                inside = [b for b in bindings if start_of(loop) < start_of(b) < end_of(loop)]
                reaching = list(dict.fromkeys([*reaching, *inside]))
        return list(filter(self._may_run, reaching))

    def _always_precedes(self, statement: ast.AST, around: Sequence[ast.AST]) -> bool:
        """Say whether a statement is on every way to the innermost of some nested nodes."""
        if statement in around:  # such as a loop, for its own variable
            return True
        if self._module.body_of(statement) is not around[-1]:
            return False
        block = self._module.parents[statement]
        for inner, outer in itertools.pairwise(around):
            if outer is block and _are_in_one_block(block, statement, inner):
                return True
        return self._flow.completes(statement)

    def _may_run(self, node: ast.AST) -> bool:
        return self._flow.is_entered(node) is not False

    def _assigned(self, target: ast.Name) -> list[Pattern]:
        match self._module.parents[target]:
            case ast.Assign(value=value) | ast.NamedExpr(value=value) | ast.withitem(value):
                return self._each([value])
            case ast.AnnAssign(value=value):
                return self._each([value] if value else [])
            case ast.For(iter=value) | ast.comprehension(iter=value):
                return self._each([value])
            case ast.AugAssign(op=operator, value=value) as statement:
                use = ast.copy_location(ast.Name(target.id, ast.Load()), target)
                self._module.parents[use] = statement
                return self._operation(use, operator, value)
        return [UNKNOWN]

    def _variable(self, use: ast.Name) -> list[Pattern]:
        """Return a variable's values, and the items that are put into it afterwards."""
        bindings = self._bindings_reaching(use)
        found = self._one_of(bindings) if bindings else [UNKNOWN]
        for change in filter(self._may_run, self._module.changes.get(use.id, ())):
            match self._module.parents[change], last_name(change):
                case _, "pop" | "remove":
                    found = _perhaps(found)
                case ((ast.Assign(value=item) | ast.Call(args=[*_, item])), _):
                    is_sure = end_of(change) < start_of(use) and self._flow.runs(change)
                    found += self._each([item]) if is_sure else _perhaps(self._each([item]))
        return found

    def _parameter(self, parameter: ast.arg) -> list[Pattern]:
        """Return what the file's calls pass for a parameter, and what other callers may."""
        function = self._module.scope_of(parameter)
        if not isinstance(function, Definition):
            return [UNKNOWN]
        if function in self._calls:
            return self._argument(self._calls[function], function, parameter)
        owner = self._module.scope_of(function)
        name = getattr(owner, "name", "") if function.name == "__init__" else function.name
        if not self._asks_callers or parameter.arg in ("self", "cls") or name.endswith("__"):
            return [UNKNOWN]

        calls = self._module.calls_of(name)
        found = []
        for call in filter(self._may_run, calls) if calls else [_NO_ARGUMENTS]:
            found += self._argument(call, function, parameter)
        is_handed_on = len(calls) < len(self._module.references.get(name, ()))
        if is_handed_on or self._files.with_word(name) != [self._module.path]:
            return [*_perhaps(found), UNKNOWN]
        return [*(found if len(calls) == 1 else _perhaps(found)), FROM_USER]

    def _argument(self, call: ast.Call, function: Definition, wanted: ast.arg) -> list[Pattern]:
        """Return what one call passes for a parameter, or else the default."""
        signature = function.args
        positional = [*signature.posonlyargs, *signature.args]
        is_spread = any(isinstance(each, ast.Starred) for each in call.args)
        if is_spread or wanted not in positional or not all(each.arg for each in call.keywords):
            return [UNKNOWN]
        names = [each.arg for each in positional if each.arg not in ("self", "cls")]
        values = dict(zip(reversed(names), reversed(signature.defaults), strict=False))
        values.update(zip(names, call.args, strict=False))
        values.update({keyword.arg or "": keyword.value for keyword in call.keywords})
        return self._each([values[wanted.arg]] if wanted.arg in values else [])

    # Calls

    def _call(self, call: ast.Call) -> list[Pattern]:
        name = last_name(call.func)
        dotted = self._module.dotted_name(call.func)
        if isinstance(call.func, ast.Name) and not dotted and name in self._module.functions:
            match self._bindings_reaching(call.func):
                case [ast.FunctionDef() as helper]:
                    return self._returned_by(helper, call)
            return [UNKNOWN]
        if any(isinstance(each, ast.Starred) for each in call.args):
            return [UNKNOWN]
        if isinstance(call.func, ast.Attribute) and not self._is_module(call.func.value):
            return self._method(name, call.func.value, call.args)
        if name in ("files", "resource_filename") and "resources" in dotted and call.args:
            return self._combine(self._resource, *call.args)
        return self._function(dotted.rpartition(".")[2] or name, call.args)

    def _is_module(self, node: ast.expr) -> bool:
        """Tell the `os.path` of `os.path.join` from the object of a method."""
        dotted = self._module.dotted_name(node)
        return bool(dotted) and dotted not in _CONSTANTS and not self._files.is_own(dotted)

    def _returned_by(self, helper: Definition, call: ast.Call) -> list[Pattern]:
        exits = filter(self._may_run, self._module.exits.get(helper, ()))
        values = [each.value for each in exits if isinstance(each, ast.Return) and each.value]
        if not values or helper in self._calls:
            return [UNKNOWN]
        self._calls[helper] = call
        found = self._one_of(values)
        del self._calls[helper]
        return found

    def _method(self, name: str, owner: ast.expr, arguments: Sequence[ast.expr]) -> list[Pattern]:
        match name, arguments:
            case "format", _:
                return self._fill_in(owner, arguments)
            case "join", [ast.List(elts=items) | ast.Tuple(elts=items)]:
                parts = [part for item in items for part in (owner, item)]
                return self._combine(patterns.concatenate, *parts[1:])
            case "join", _:
                return [UNKNOWN]
        return self._function(name, [owner, *arguments])

    def _function(self, name: str, arguments: Sequence[ast.expr]) -> list[Pattern]:
        """Return the result of a function of the standard library, which is known by its name."""
        match name, arguments:
            case _, [value, *_] if name in _SAME_VALUE:
                return self._each([value])
            case _, [_, *_] if name in _JOINS:
                return self._combine(patterns.join, *arguments)
            case "sorted", [items]:
                return sorted(self._each([items]), key=lambda item: item.text)
            case "reversed", [items]:
                return self._each([items])[::-1]
            case "dirname", [path]:
                return self._combine(patterns.parent, path)
            case "with_name", [path, filename]:
                return self._combine(patterns.join, path, ast.Constant(".."), filename)
            case "glob" | "iglob", [_, *_]:
                return list(self._glob(self._combine(patterns.join, *arguments)))
            case "rglob", [folder, pattern]:
                return self._function("glob", [folder, ast.Constant("**"), pattern])
            case "iterdir" | "scandir", [folder]:
                return self._function("glob", [folder, ast.Constant("*")])
            case "listdir", [folder]:
                return list(map(patterns.filename, self._function("iterdir", [folder])))
            case "filter", [test, items]:
                found = self._each([items])
                return found if last_name(test) in EXISTS else _perhaps(found)
            case "next" | "pop" | "set", [items, *default]:
                return _any_item(self._each([items, *default]))
            case "get", [mapping, _, *default]:
                return _perhaps(self._each([mapping, *default]))
            case "getattr", [_, ast.Constant(str(flag)), *_] if flag.startswith("RTLD_"):
                return [Pattern(flag)]
            case _ if name in _FROM_USER:
                return [FROM_USER, *_perhaps(self._each(arguments[1:2]))]
            case _ if name in _SITE_PACKAGES:
                return [installed_at(paths.SITE).perhaps(), FROM_USER]
        return [patterns.result_of(self._each(arguments))]

    def _resource(self, package: Pattern, *names: Pattern) -> Pattern:
        """Return the path that `importlib.resources` gives for a package."""
        if not package.is_exact:
            return UNKNOWN
        return patterns.join(patterns.parent(installed_at(self._file_of(package.text))), *names)

    def _glob(self, globs: Iterable[Pattern]) -> Iterator[Pattern]:
        """Yield the package's files that match. If none does, the glob stands for the result."""
        for glob in globs:
            is_ours = glob.anchor is Anchor.PREFIX and glob.is_certain
            matches = self._files.glob(glob.text) if is_ours else []
            yield from map(installed_at, matches)
            if not matches:
                text = re.sub(r"(\*+/(?=\*)|[*?]|\[.*?\])+", "*", glob.text)
                yield glob._replace(text=text).perhaps()


def _combine(function: Callable[..., Pattern], operands: Sequence[list[Pattern]]) -> list[Pattern]:
    """Return what a function gives for each choice of its operands."""
    choices = list(itertools.islice(itertools.product(*operands), _MOST_PATTERNS + 1))
    if len(choices) > _MOST_PATTERNS:
        return [UNKNOWN]
    return [function(*choice) for choice in choices]


def _perhaps(found: Iterable[Pattern]) -> list[Pattern]:
    return [pattern.perhaps() for pattern in found]


def _any_item(items: list[Pattern]) -> list[Pattern]:
    return items if len(items) == 1 else _perhaps(items or [UNKNOWN])


def _are_in_one_block(parent: ast.AST, one: ast.AST, other: ast.AST) -> bool:
    blocks = (value for _, value in ast.iter_fields(parent) if isinstance(value, list))
    return any(one in block and other in block for block in blocks)


def _asks_if_it_exists(test: ast.expr) -> bool:
    """Such a filter leaves out no file that could have been used."""
    return isinstance(test, ast.Call) and last_name(test.func) in EXISTS

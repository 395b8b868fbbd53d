"""Reading the facts of one file."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property, partial

from wheelfix.source import patterns
from wheelfix.source.calls import FUNCTIONS, LIBRARY_LOADERS, Action
from wheelfix.source.expressions import Evaluator
from wheelfix.source.facts import Fact
from wheelfix.source.files import SourceFiles
from wheelfix.source.flow import EXISTS, Flow, Runtime
from wheelfix.source.handlers import IMPORT_ERRORS, LOAD_ERRORS, Handlers
from wheelfix.source.module import Module, absolute_name, last_name, start_of
from wheelfix.source.patterns import UNKNOWN, Anchor, Pattern

_ONLY_LOOK_AT_IT = ("callable", "cast", "hasattr", "isinstance", "issubclass")
_INSPECTIONS = (ast.Attribute, ast.BinOp, ast.Compare, ast.If, ast.Subscript, ast.UnaryOp)
_FIELDS_WITH_A_TYPE = ("annotation", "bound", "returns", "slice")
_FLAG_BITS = {"RTLD_GLOBAL": 0x100 | 0x8, "RTLD_NOLOAD": 0x4 | 0x10}  # on Linux and on macOS
_PLACEHOLDER = re.compile(r"%[sd]|\{[^{}]*\}")
_LIBRARY_PATTERN = re.compile(r"(^|/)lib[^/]*\*[^/]*$|\.(so|dylib|dll)\*?$")
_MAKE_PATHS = ("Path", "format", "glob", "iglob", "join", "joinpath", "rglob", "with_name")


class Reader:
    """The facts of one file. A *site* is a node that does something, such as a call of `CDLL`."""

    def __init__(self, module: Module, files: SourceFiles, runtime: Runtime) -> None:
        self.module = module
        self._files = files
        self._runtime = runtime
        self.flow = Flow(module, runtime)
        self.evaluator = Evaluator(module, files, self.flow, asks_callers=False)
        self._path_evaluator = Evaluator(module, files, self.flow, asks_callers=True)
        self._sites: dict[Action, dict[ast.AST, None]] = {}
        self._facts: dict[Action, list[Fact]] = {}

    def facts(self, action: Action) -> list[Fact]:
        """List the facts of one kind in order, whether or not their functions are ever called."""
        if action not in self._facts:
            facts = list(self._mentions()) if action is Action.MENTION else []
            for site in self.sites(action):
                facts += self.facts_at(site, action)
            self._facts[action] = list(dict.fromkeys(facts))
        return self._facts[action]

    def silenced_loads(self) -> dict[ast.ExceptHandler, list[list[Fact]]]:
        """Return the handlers that hide a load, with the facts of each load that they catch."""
        caught: dict[ast.ExceptHandler, list[ast.AST]] = {}
        hiding = {}
        for site in self.sites(Action.LOAD):
            handler = self._handlers.around(site, LOAD_ERRORS)
            if handler and handler.clause:
                caught.setdefault(handler.clause, []).append(site)
                if handler.hides_load:
                    hiding[handler.clause] = caught[handler.clause]
        return {
            clause: [list(self._named_loads(site)) for site in sites]
            for clause, sites in hiding.items()
        }

    def paths_in(self, call: ast.Call) -> list[str]:
        """List the paths that a call such as `os.path.exists(path)` or `path.exists()` is about."""
        return [each.text for each in _paths_tested_by(call, self.evaluator)]

    def loads_with_a_warning(self) -> Iterator[Fact]:
        """Yield each load of the package's own that every import makes, and whose failure it tells.

        A helper of the package that is given a bare word is taken to look in the package.
        """
        module = self.module
        for site in self.sites(Action.LOAD):
            if not isinstance(site, ast.Call) or module.body_of(site) is not module.tree:
                continue
            handler = self._handlers.around(site, LOAD_ERRORS)
            if handler is None or handler.is_silent or not self.flow.runs(site):
                continue
            is_helper = self._files.is_own(module.dotted_name(site.func))
            for fact in self.facts_at(site, Action.LOAD, asks_callers=False):
                if fact.always and (fact.path or (is_helper and fact.target.isidentifier())):
                    yield fact

    def values_set_for(self, variable: str) -> Iterator[Pattern]:
        """Yield what the file sets an environment variable to, in `os.environ` or in a copy."""
        for changes in self.module.changes.values():
            for change in changes:
                match change, self.module.parents[change]:
                    case ast.Subscript(slice=key), ast.Assign(value=value) if (
                        Pattern(variable) in self.evaluator.evaluate(key)
                        and self.flow.runs(change) is not False
                    ):
                        yield from self.evaluator.evaluate(value)

    def _named_loads(self, site: ast.AST) -> Iterator[Fact]:
        # A function that loads its argument may be given a library that is meant to fail.
        for fact in self.facts_at(site, Action.LOAD, asks_callers=False):
            # Where the path is not understood, a word that goes into it may tell the library.
            words = []
            if fact.pattern == UNKNOWN and isinstance(site, ast.Call) and site.args:
                words = list(filter(str.isidentifier, self.evaluator.strings_behind(site.args[0])))
            yield from [fact._replace(pattern=Pattern(word)) for word in words] or [fact]

    @cached_property
    def _handlers(self) -> Handlers:
        return Handlers(self.module, self.sites(Action.LOAD))

    # Sites

    def sites(self, action: Action) -> dict[ast.AST, None]:
        """Return the nodes that do something, in order."""
        if action not in self._sites:
            self._sites[action] = dict.fromkeys(sorted(self._find_sites(action), key=start_of))
        return self._sites[action]

    def _find_sites(self, action: Action) -> Iterator[ast.AST]:
        """Yield the calls of an action's functions, and each place where one is handed on."""
        module = self.module
        if action is Action.IMPORT:
            yield from module.imports
        names = list(FUNCTIONS.get(action, ()))
        if action is Action.LOAD:
            for call in module.calls_of("getattr"):
                if call.args[1:] and getattr(call.args[1], "value", None) in names:
                    yield call.func
        for name in names:  # which grows by each alias
            for reference in module.references.get(name, ()):
                parent = module.parents[reference]
                if alias := _alias_of(reference, parent):
                    names += [alias] if alias not in names else []
                    if self._is_used_elsewhere(alias, action):
                        yield reference
                elif module.call_of(reference):
                    yield parent
                elif name in LIBRARY_LOADERS and isinstance(parent, ast.Attribute | ast.Subscript):
                    if last_name(parent) != "LoadLibrary":  # which is a reference of its own
                        yield parent
                elif self._is_handed_on(reference):
                    yield reference

    def _is_used_elsewhere(self, alias: str, action: Action) -> bool:
        """Say whether another file may call a loader by the name that this one gives it."""
        if action is not Action.LOAD or alias in FUNCTIONS[action]:
            return False
        return any(path != self.module.path for path in self._files.with_word(alias))

    def _is_handed_on(self, reference: ast.AST) -> bool:
        """Say whether a function that is not called where it stands goes to code that may."""
        for parent, child in self.module.ancestors(reference):
            if any(child is getattr(parent, field, None) for field in _FIELDS_WITH_A_TYPE):
                return False
            if type(parent).__name__ == "TypeAlias":  # which is new in Python 3.12
                return False
            if isinstance(parent, ast.Call) and last_name(parent.func) in _ONLY_LOOK_AT_IT:
                return False
        parent = self.module.parents[reference]
        is_inspected = isinstance(parent, _INSPECTIONS) or isinstance(reference, ast.alias)
        return not is_inspected

    # Facts

    def facts_at(self, site: ast.AST, action: Action, *, asks_callers: bool = True) -> list[Fact]:
        """List a fact for each target that a site may have."""
        flags = self._flags(site, action)
        # With RTLD_NOLOAD, it only asks whether the library is loaded already.
        if self.flow.runs(site) is False or _with_flag(flags, "RTLD_NOLOAD"):
            return []
        # An import by a name that is not known is taken for no module in particular.
        is_path = asks_callers and action is not Action.IMPORT
        evaluator = self._path_evaluator if is_path else self.evaluator
        targets = self._targets(site, action, evaluator)
        if action is not Action.IMPORT:
            targets = list(map(patterns.normalise, targets))
        errors = IMPORT_ERRORS if action is Action.IMPORT else LOAD_ERRORS
        handler = self._handlers.around(site, errors)
        fact = Fact(
            action,
            UNKNOWN,
            self.module.path,
            start_of(site)[0],
            handler=handler,
            is_global=_is_global(flags),
            alternatives=tuple(targets) if self._handlers.is_probe(site, handler) else (),
            winmode=self._winmode(site),
        )
        is_lasting = action is not Action.ADD_DIRECTORY or not self._may_be_closed(site)
        facts = []
        for target in targets:
            always = is_lasting and target.is_certain
            always = always and self.always_runs(site, evaluator, existing=target.text)
            facts.append(fact._replace(pattern=target, always=always))
        return facts

    def always_runs(self, node: ast.AST, evaluator: Evaluator, existing: str = "") -> bool:
        """Say whether a node runs whenever its body does, given a file at the path `existing`."""
        flow = Flow(self.module, self._runtime, partial(self._decide, evaluator, existing))
        return flow.runs(node) is True

    def _decide(self, evaluator: Evaluator, existing: str, node: ast.AST) -> bool | None:
        """Return True for a loop that has a turn, and for a test that finds a file.

        The file has to be one of the package's, or to lie on the way to the path `existing`.
        """
        match node:
            case ast.For(iter=items) | ast.comprehension(iter=items):
                return any(each.is_certain for each in evaluator.evaluate(items)) or None
            case ast.Call(func=function) if last_name(function) in EXISTS:
                places = _paths_tested_by(node, evaluator)
                ours = (each.text for each in places if each.anchor is Anchor.PREFIX)
                if any(f"{existing}/".startswith(f"{place}/") for place in ours):
                    return True
                if places and all(map(self._is_shipped, places)):
                    return True
        return None

    def _is_shipped(self, path: Pattern) -> bool:
        return path.anchor is Anchor.PREFIX and self._files.has(path.text)

    def _may_be_closed(self, site: ast.AST) -> bool:
        """Say whether the handle of an added directory may be closed, which removes it again."""
        use = self.module.parents[site]
        if isinstance(use, ast.Expr):
            return False
        is_kept = isinstance(use, ast.Assign) or last_name(getattr(use, "func", use)) == "append"
        return not is_kept or any(name in self.module.references for name in ("close", "__exit__"))

    def _targets(self, site: ast.AST, action: Action, evaluator: Evaluator) -> list[Pattern]:
        match site:
            case ast.Import(names=aliases):
                return [Pattern(alias.name) for alias in aliases]
            case ast.ImportFrom(names=aliases):
                source = self.module.source_of(site)
                names = [alias.name for alias in aliases if alias.name != "*"]
                return [Pattern(source), *(Pattern(f"{source}.{name}") for name in names)]
            case ast.Subscript(slice=path):  # cdll[path]
                return evaluator.evaluate(path)
            case ast.Attribute(value=owner, attr=name) if last_name(owner) in LIBRARY_LOADERS:
                return [UNKNOWN if name == "LoadLibrary" else Pattern(name)]
            case ast.Call():
                return self._targets_of_call(site, action, evaluator)
        return [UNKNOWN]  # the function is handed on

    def _targets_of_call(
        self, call: ast.Call, action: Action, evaluator: Evaluator
    ) -> list[Pattern]:
        if action is Action.SET_DLOPEN_FLAGS:
            return [Pattern("")]
        keywords = sorted(call.keywords, key=lambda keyword: keyword.arg not in ("name", "path"))
        arguments = [*call.args, *(keyword.value for keyword in keywords)]
        if action is Action.CHMOD and isinstance(call.func, ast.Attribute) and len(call.args) < 2:
            arguments = [call.func.value]  # a method of Path
        first = evaluator.evaluate(arguments[0]) if arguments else []
        second = evaluator.evaluate(arguments[1]) if arguments[1:] else []

        dotted = self.module.dotted_name(call.func)
        is_defined_here = not dotted and last_name(call.func) in self.module.functions
        if is_defined_here or self._files.is_own(dotted):
            # The package's own function has facts of its own, which say more than "unknown".
            return [each for each in first if each.anchor is not Anchor.UNKNOWN]
        if action is Action.RUN:
            return [each._replace(text=each.text.partition(" ")[0]) for each in first]
        if action is Action.IMPORT:
            package = second[0].text if len(second) == 1 else "*"
            return [each._replace(text=absolute_name(each.text, package)) for each in first]
        if "ctypeslib" in dotted:  # NumPy joins the two, and adds the suffix
            names = [patterns.concatenate(name, UNKNOWN) for name in first]
            return [patterns.join(folder, name) for folder in second for name in names]
        return first

    def _flags(self, site: ast.AST, action: Action) -> list[Pattern]:
        """List the flags that a call may pass to dlopen, by name or by number."""
        if not isinstance(site, ast.Call):
            return []
        flags = [keyword.value for keyword in site.keywords if keyword.arg in ("mode", "flags")]
        if action is Action.SET_DLOPEN_FLAGS:
            flags += site.args
        elif action is Action.LOAD and "ibrary" not in last_name(site.func):
            flags += site.args[1:2]
        return [flag for each in flags for flag in self.evaluator.evaluate(each)]

    def _winmode(self, site: ast.AST) -> int | None:
        """Return the `winmode` that a call is known to pass. The RTLD_ names are 0 on Windows."""
        for keyword in getattr(site, "keywords", ()):
            match self.evaluator.evaluate(keyword.value) if keyword.arg == "winmode" else []:
                case [Pattern(text=text, anchor=Anchor.LITERAL)]:
                    return _number(text)
        return None

    # Strings

    def _mentions(self) -> Iterator[Fact]:
        for node in self.module.strings:
            parent = self.module.parents[node]
            if isinstance(parent, ast.Expr | ast.JoinedStr):
                continue  # a docstring, or a piece of an f-string
            pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "".join(str(p.value) if isinstance(p, ast.Constant) else "*" for p in pieces)
            if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add):
                text = f"{text}*" if node is parent.left else f"*{text}"
            text = _PLACEHOLDER.sub("*", text).replace("\\", "/")
            if "\n" in text:
                continue
            spellings = [Pattern(text.strip("*")), Pattern(text.partition(" ")[0].strip("*"))]
            if _LIBRARY_PATTERN.search(text):
                spellings += [Pattern(text), *self._paths_made_with(node)]
            for each in dict.fromkeys(spellings):
                yield Fact(Action.MENTION, each, self.module.path, node.lineno)

    def _paths_made_with(self, string: ast.AST) -> list[Pattern]:
        """List the package's files that the expression around a library's pattern stands for."""
        whole = string
        for parent, _ in self.module.ancestors(string):
            is_path_call = isinstance(parent, ast.Call) and last_name(parent.func) in _MAKE_PATHS
            if not is_path_call and not isinstance(parent, ast.BinOp):
                break
            whole = parent
        if self.flow.runs(whole) is False:
            return []
        found = map(patterns.normalise, self.evaluator.evaluate(whole))
        return [each for each in found if each.anchor is Anchor.PREFIX]


def _paths_tested_by(call: ast.Call, evaluator: Evaluator) -> list[Pattern]:
    tested = call.args[0] if call.args else getattr(call.func, "value", call.func)
    return [patterns.normalise(each) for each in evaluator.evaluate(tested)]


def _alias_of(reference: ast.AST, parent: ast.AST) -> str:
    """Return the other name that an import or an assignment gives to something, if any."""
    match reference, parent:
        case ast.alias(asname=str(alias)), _:
            return alias
        case _, ast.Assign(targets=[target]):
            return last_name(target)
    return ""


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else 0


def _with_flag(flags: list[Pattern], name: str) -> list[Pattern]:
    return [each for each in flags if each.text == name or _number(each.text) & _FLAG_BITS[name]]


def _is_global(flags: list[Pattern]) -> bool | None:
    """Say whether the flags share a library's symbols with all, or return None if they may."""
    if sharing := _with_flag(flags, "RTLD_GLOBAL"):
        return any(each.is_certain for each in sharing) or None
    return None if flags == [UNKNOWN] else False

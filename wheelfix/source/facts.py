"""The table of facts: what each source file imports, loads, adds, runs and names."""

import ast
import glob
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from wheelfix import paths
from wheelfix.source import values
from wheelfix.source.calls import Action, may_call, may_catch
from wheelfix.source.evaluate import Evaluator
from wheelfix.source.files import SourceFiles, has_word
from wheelfix.source.flow import Frame
from wheelfix.source.handlers import IMPORT_ERRORS, LOAD_ERRORS, Handler, Handlers
from wheelfix.source.sites import (
    Evaluate,
    dlopen_flags,
    find_sites,
    has_flag,
    is_global,
    target_of_call,
    target_without_a_call,
    winmode,
)
from wheelfix.source.syntax import Module, last_name, start_of
from wheelfix.source.values import GAP, HOLE, OUTSIDE, PREFIX, Value


class Fact(NamedTuple):
    """One thing that the code may do. docs/design/rules.md says how targets are matched."""

    action: Action
    target: str  # text as in `values`, which keeps its origin
    file: str
    line: int
    always: bool = False  # it happens whenever its function, or the top level, runs
    handler: Handler | None = None
    is_global: bool | None = False  # it shares the library's symbols. None for perhaps
    alternatives: tuple[str, ...] = ()  # the targets that a loop tries until one works
    is_permanent: bool = False  # it adds a directory, and drops the handle that could remove it
    winmode: int | None = None  # the flags for LoadLibraryEx that replace those of ctypes

    @property
    def place(self) -> str:
        """The file and the line, as a report shows them."""
        return f"{paths.display(self.file)}, line {self.line}"

    @property
    def is_exact(self) -> bool:
        """Whether all of the target is known."""
        return not HOLE.search(self.target)

    @property
    def path(self) -> str | None:
        """The install path of the target, if all of that is known."""
        return values.install_path(self.target) if self.is_exact else None

    @property
    def is_open_ended(self) -> bool:
        """Whether too little of a file's name is known to tell one library from another."""
        if self.action is Action.IMPORT:
            return not HOLE.sub("", self.target).strip(".")
        name = paths.basename(values.join(self.target))
        return bool(HOLE.search(name)) and not _DISTINCTIVE.search(_AFFIXES.sub("", name))

    def may_mean(self, path: str) -> bool:
        """Whether the target can be this file or folder of the package."""
        target = values.join(self.target)
        if target.startswith(PREFIX):
            place = values.install_path(target) or ""
            return _matches(path, place) or _matches(path, f"{place}.dll")
        if self.action is Action.MENTION or not ("/" in target or target.startswith(GAP)):
            # A bare name, for the loader's own search or for other code to complete.
            return not self.is_open_ended and _spells(paths.basename(target), paths.basename(path))
        if target.startswith((OUTSIDE, "/")) or target[1:3] == ":/":
            return False
        return _matches(path, GAP + target.lstrip("./"))  # the working directory may be any


_AFFIXES = re.compile(r"\b(lib|so|dylib|dll|pyd)\b")
_DISTINCTIVE = re.compile(r"[^\W_]{3}")
_WILDCARD = re.compile(r"%[sd]|\{[^{}]*\}|\*")
_LIBRARY_PATTERN = re.compile(rf"(^|/)lib[^/]*{GAP}[^/]*$|\.(so|dylib|dll){GAP}?$")
_LIBRARY_PATTERN_IN_SOURCE = re.compile(rb"""lib(?<=["'/]lib)|\.(so|dylib|dll)\b""")
_LOWER_CASE = bytes(range(256)).lower()
_BETWEEN_PIECES_OF_A_STRING = b"\"'\\ \t\r\n"
_MAKE_PATHS = ("Path", "format", "glob", "iglob", "join", "joinpath", "rglob", "with_name")
_COMMENT = re.compile(rb"#.*")


class Reader:
    """The facts of one package. A file is parsed only if a question could depend on it."""

    def __init__(self, files: SourceFiles, system: str, python: tuple[int, int]) -> None:
        """`system` is `sys.platform` if that is known, and `python` is the oldest version."""
        self.files = files
        self.evaluator = Evaluator(files, system, python)
        self._tables: dict[tuple[str, Action], list[Fact]] = {}
        self._sites: dict[tuple[Module, Action], dict[ast.AST, None]] = {}
        self._handlers: dict[Module, Handlers] = {}
        self._may_call = cache(may_call)
        self._may_catch = cache(may_catch)
        self._has_library_pattern = cache(_LIBRARY_PATTERN_IN_SOURCE.search)

    def find(self, action: Action, near: str = "") -> Iterator[Fact]:
        """The facts of all the calls that do something. Files nearer to a path come first."""
        return self._in_files(action, near, lambda source: self._may_call(source, action))

    def imports_of(self, path: str, *, only_caught: bool = False) -> Iterator[Fact]:
        """The imports that can be of a module."""
        name = self.files.module_name(path)
        stem = name.rpartition(".")[2]

        def may_import(source: bytes) -> bool:
            if only_caught and not self._may_catch(source):
                return False
            return has_word(source, stem) or self._may_call(source, Action.IMPORT)

        for fact in self._in_files(Action.IMPORT, path, may_import):
            is_named = not fact.is_open_ended and self.loads(fact, path)
            if is_named or fact.action is Action.UNREAD or self.is_short_import(fact, path):
                yield fact

    def is_short_import(self, fact: Fact, path: str) -> bool:
        """Whether a fact imports what a module would be called if its folder were on `sys.path`."""
        if fact.action is not Action.IMPORT:
            return False
        if not self.files.module_name(path).endswith(f".{fact.target}"):
            return False
        # A file that takes itself out of `sys.modules` can import another module of its name.
        owner = self.files.file_of(fact.target)
        module = self.files.parse(owner) if owner == fact.file else None
        return owner is None or (module is not None and "modules" in module.changes)

    def loads(self, fact: Fact, path: str) -> bool:
        """Whether a fact can be the import or the load of a binary."""
        if fact.action is Action.IMPORT:
            name = self.files.module_name(path)
            is_within = f"{fact.target}.".startswith(f"{name}.")
            return bool(name) and (is_within or (not fact.is_exact and _matches(name, fact.target)))
        return fact.action is Action.LOAD and fact.may_mean(path)

    def mentions_of(self, path: str, *, with_patterns: bool) -> Iterator[Fact]:
        """The strings that have a binary's name, and perhaps those that are a library's pattern."""
        stem = paths.library_stem(path)
        needle = stem.lower().encode(errors="replace")

        def may_mention(source: bytes) -> bool:
            if with_patterns and self._has_library_pattern(source):
                return True
            return needle in source.translate(_LOWER_CASE, _BETWEEN_PIECES_OF_A_STRING)

        for fact in self._in_files(Action.MENTION, path, may_mention):
            if fact.action is Action.UNREAD:
                source = self.files.read(fact.file).lower()
                if needle in (source if fact.file.endswith(".pyc") else _COMMENT.sub(b"", source)):
                    yield fact
            elif stem.lower() in fact.target.lower() or (with_patterns and not fact.is_exact):
                yield fact

    def _in_files(
        self, action: Action, near: str, may_matter: Callable[[bytes], bool]
    ) -> Iterator[Fact]:
        for file in self.files.code_near(near) if near else self.files.code:
            source = self.files.read(file)
            if not may_matter(source):
                continue
            if self.files.parse(file):
                yield from self.table(file, action)
            elif file.endswith(".pyc") or may_matter(_COMMENT.sub(b"", source)):
                yield Fact(Action.UNREAD, GAP, file, 1)

    def table(self, file: str, action: Action) -> list[Fact]:
        """One file's facts of one kind, in its order, whether or not its functions are called."""
        if (file, action) not in self._tables:
            facts: list[Fact] = []
            module = self.files.parse(file)
            if module and action is Action.MENTION:
                facts += self._mentions(module)
            elif module:
                # An import by a name that is not known is taken for no module in particular.
                asks_callers = action is not Action.IMPORT
                for site in self.sites(module, action):
                    facts += self.facts_at(Frame(module, {}), site, action, asks_callers)
            self._tables[file, action] = list(dict.fromkeys(facts))
        return self._tables[file, action]

    def silenced_loads(self, file: str) -> dict[ast.ExceptHandler, list[list[Fact]]]:
        """The handlers of a file that hide a load, with the facts of each load that they catch."""
        module = self.files.parse(file)
        if module is None:
            return {}
        caught: dict[ast.ExceptHandler, list[ast.AST]] = {}
        hiding = {}
        for site in self.sites(module, Action.LOAD):
            handler = self._handlers_of(module).around(site, LOAD_ERRORS)
            if handler and handler.clause:
                caught.setdefault(handler.clause, []).append(site)
                if handler.hides_load:
                    hiding[handler.clause] = caught[handler.clause]
        frame = Frame(module, {})
        return {
            clause: [list(self._names_loaded_at(frame, site)) for site in sites]
            for clause, sites in hiding.items()
        }

    def _names_loaded_at(self, frame: Frame, site: ast.AST) -> Iterator[Fact]:
        for fact in self.facts_at(frame, site, Action.LOAD, asks_callers=False):
            # Where the path is not understood, a name that goes into it may tell the library.
            names = []
            if fact.target == GAP and isinstance(site, ast.Call) and site.args:
                names = list(
                    filter(str.isidentifier, self.evaluator.strings_behind(frame, site.args[0]))
                )
            yield from (fact._replace(target=target) for target in names or [fact.target])

    def sites(self, module: Module, action: Action) -> dict[ast.AST, None]:
        """The nodes of a file that do something, in its order."""
        if (module, action) not in self._sites:
            found = list(find_sites(self.files, self.evaluator, module, action))
            self._sites[module, action] = dict.fromkeys(sorted(found, key=start_of))
        return self._sites[module, action]

    def facts_at(
        self, frame: Frame, site: ast.AST, action: Action, asks_callers: bool
    ) -> list[Fact]:
        """A fact for each target that a site may have, in each turn of the loops around it."""
        module, evaluator = frame.module, self.evaluator
        if evaluator.runs(frame, site) is False:
            return []
        handlers = self._handlers_of(module)
        handler = handlers.around(site, IMPORT_ERRORS if action is Action.IMPORT else LOAD_ERRORS)
        parent = module.parents[site]
        is_permanent = action is Action.ADD_DIRECTORY and isinstance(parent, ast.Expr)
        # An ExitStack may be closed anywhere.
        is_on_a_stack = isinstance(parent, ast.Call) and last_name(parent.func) == "enter_context"

        probing_loop = handlers.probing_loop(site, handler)
        tried_together: dict[object, list[Fact]] = {}
        for turn in evaluator.iterations(frame, site, asks_callers=asks_callers):
            flags = dlopen_flags(site, action, partial(evaluator.value_of, turn))
            mode = winmode(site, partial(evaluator.value_of, turn))
            if has_flag(flags, "RTLD_NOLOAD"):
                continue  # it only asks whether the library is loaded already
            outer_turn = tuple(
                value for node, value in turn.bound.items() if node is not probing_loop
            )
            facts = tried_together.setdefault(outer_turn, [])
            evaluate = partial(evaluator.value_of, turn, asks_callers=asks_callers)
            for value in self._targets_at(turn, site, action, evaluate):
                for target in values.texts_of(value):
                    runs = evaluator.runs(turn, site, existing=values.join(target))
                    if runs is not False:
                        always = bool(runs) and len(value) == 1 and not is_on_a_stack
                        fact = Fact(action, target, module.path, start_of(site)[0], always, handler)
                        facts.append(
                            fact._replace(
                                is_global=is_global(flags), is_permanent=is_permanent, winmode=mode
                            )
                        )

        found = []
        for facts in tried_together.values():
            alternatives = tuple(dict.fromkeys(f.target for f in facts)) if probing_loop else ()
            found += [fact._replace(alternatives=alternatives) for fact in facts]
        return found

    def _targets_at(
        self, frame: Frame, site: ast.AST, action: Action, evaluate: Evaluate
    ) -> list[Value]:
        module = frame.module
        match site:
            case ast.Import(names=aliases):
                return [(alias.name,) for alias in aliases]
            case ast.ImportFrom(module=source, level=level, names=aliases):
                base = self.files.absolute_name(source or "", level, module.path)
                return [(base,), *((f"{base}.{alias.name}",) for alias in aliases)]
            case ast.Call(func=function) if last_name(function) != "getattr":
                callee = self.evaluator.value_of(frame, function)
                return [target_of_call(site, callee, action, evaluate)]
        return [target_without_a_call(site, module.parents[site], evaluate)]

    def _handlers_of(self, module: Module) -> Handlers:
        if module not in self._handlers:
            self._handlers[module] = Handlers(module, self.sites(module, Action.LOAD))
        return self._handlers[module]

    def _mentions(self, module: Module) -> Iterator[Fact]:
        for node in module.strings:
            parent = module.parents[node]
            if isinstance(parent, ast.Expr | ast.JoinedStr):
                continue  # a docstring, or a piece of an f-string
            text = "".join(str(getattr(part, "value", GAP)) for part in _pieces(node))
            if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add):
                text = text + GAP if node is parent.left else GAP + text
            text = _WILDCARD.sub(GAP, text)
            if "\n" in text:
                continue
            spellings = [text.strip(GAP), text.partition(" ")[0].strip(GAP)]
            if _LIBRARY_PATTERN.search(text):
                spellings += [text, *self._paths_made_with(module, node)]
            for each in dict.fromkeys(spellings):
                yield Fact(Action.MENTION, each, module.path, node.lineno)

    def _paths_made_with(self, module: Module, string: ast.AST) -> Iterator[str]:
        """The files in the package that the expression around a pattern stands for."""
        whole = string
        for parent, _ in module.ancestors(string):
            is_path_call = isinstance(parent, ast.Call) and last_name(parent.func) in _MAKE_PATHS
            if not is_path_call and not isinstance(parent, ast.BinOp):
                break
            whole = parent
        frame = Frame(module, {})
        value = self.evaluator.value_of(frame, whole)
        for text in values.texts_of(values.either([value, values.any_item(value)])):
            if text.startswith(PREFIX) and self.evaluator.runs(frame, whole) is not False:
                yield text


def _pieces(string: ast.Constant | ast.JoinedStr) -> list[ast.Constant | None]:
    parts = string.values if isinstance(string, ast.JoinedStr) else [string]
    return [part if isinstance(part, ast.Constant) else None for part in parts]


def _matches(path: str, pattern: str) -> bool:
    return paths.matches_any(path, [HOLE.sub("*", glob.escape(pattern))])


def _spells(name: str, filename: str) -> bool:
    """Whether a name is a file's, with or without its prefix, suffix or version."""
    stem = filename.partition(".")[0]
    if HOLE.search(name):
        return _matches(filename, name) or _matches(stem, name)
    if filename != paths.name_key(filename) or filename.endswith(".dll"):
        name, filename, stem = name.lower(), filename.lower(), stem.lower()
    if name == stem.removeprefix("lib") or name.startswith(f"{filename}."):
        return True
    return f"{filename}.".startswith(f"{name.removesuffix('.')}.")

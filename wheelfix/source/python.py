"""One package's Python, ready for questions. A file is parsed only if the answer may be in it."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property

from packaging.tags import Tag

from wheelfix import paths
from wheelfix.source import patterns
from wheelfix.source.calls import Action, may_call, may_catch, may_open_library
from wheelfix.source.facts import Fact, matches
from wheelfix.source.files import SourceFiles, has_word
from wheelfix.source.flow import Runtime
from wheelfix.source.module import last_name
from wheelfix.source.patterns import UNKNOWN, Anchor, Pattern
from wheelfix.source.reader import Reader
from wheelfix.source.startup import Scripts, Startup

_SYSTEMS = {"linux": "linux", "macosx": "darwin", "win": "win32", "wasm32": "emscripten"}
_OLDEST_PYTHON = (3, 8)  # the first that has os.add_dll_directory
_SYS_PATH = re.compile(rb"sys[\s\\]*\.[\s\\]*path\b")
_LIBRARY_PATTERN = re.compile(rb"""lib(?<=["'/]lib)|\.(so|dylib|dll)\b""")
_COMMENT = re.compile(rb"#.*")
_LOWER_CASE = bytes(range(256)).lower()
_BETWEEN_PIECES_OF_A_STRING = b"\"'\\ \t\r\n"


class PackagePython:
    """The facts of all of a package's files."""

    def __init__(self, files: SourceFiles, tags: Collection[Tag]) -> None:
        """The code is read as it runs on a machine that the `tags` promise."""
        self.files = files
        self._tags = tags
        self._runtime = Runtime(_system(tags), _oldest_python(tags))
        self._readers: dict[str, Reader | None] = {}
        self._openers: dict[str, bool] = {}
        self._scripts = Scripts(files, self.reader)
        self._may_call = cache(may_call)
        self._has_library_pattern = cache(_LIBRARY_PATTERN.search)

    def with_changes(self, sources: Mapping[str, bytes]) -> "PackagePython":
        """Return the package as it would be with these files changed or added."""
        return PackagePython(self.files.with_changes(sources), self._tags) if sources else self

    def reader(self, file: str) -> Reader | None:
        """Return the reader of one file, or None if that cannot be parsed at all."""
        if file not in self._readers:
            module = self.files.parse(file)
            self._readers[file] = Reader(module, self.files, self._runtime) if module else None
        return self._readers[file]

    def find(self, action: Action, near: str = "") -> Iterator[Fact]:
        """Yield the facts of all the calls that do something. Files nearer to a path come first."""
        return self._in_files(action, near, lambda source: self._may_call(source, action))

    def may_open_library(self, file: str) -> bool:
        """Say whether a file's text shows that it may open a library."""
        if file not in self._openers:
            self._openers[file] = file.endswith(".py") and may_open_library(self.files.read(file))
        return self._openers[file]

    def folders_added_to(self, variable: str, file: str) -> set[str]:
        """Return the package's folders that a file, or a package above it, puts on a search path.

        For `os.environ["LD_LIBRARY_PATH"] = here + os.pathsep + old`, that is `here`.
        """
        folders = set()
        for each in [*self.files.inits_above(file), file]:
            reader = self.reader(each) if variable.encode() in self.files.read(each) else None
            for value in reader.values_set_for(variable) if reader else ():
                if value.anchor is Anchor.PREFIX:
                    folders.add(paths.normalise(re.split(r"[*:;]", value.text)[0]))
        return folders

    def imports_of(self, path: str, *, only_caught: bool = False) -> Iterator[Fact]:
        """Yield the imports that can be of a module."""
        stem = self.files.module_name(path).rpartition(".")[2]

        def may_import(source: bytes) -> bool:
            if only_caught and not may_catch(source):
                return False
            is_named = b"import" in source and has_word(source, stem)
            return is_named or self._may_call(source, Action.IMPORT)

        for fact in self._in_files(Action.IMPORT, path, may_import):
            is_named = not fact.is_open_ended and self.loads(fact, path)
            if is_named or fact.action is Action.UNREAD or self.is_short_import(fact, path):
                yield fact

    def mentions_of(self, path: str, *, with_patterns: bool) -> Iterator[Fact]:
        """Yield the strings that have a binary's name, and perhaps those such as `lib*.so`."""
        stem = paths.library_stem(path).lower()
        needle = stem.encode(errors="replace")

        def has_name(source: bytes) -> bool:
            return needle in source.translate(_LOWER_CASE, _BETWEEN_PIECES_OF_A_STRING)

        def may_mention(source: bytes) -> bool:
            return bool(with_patterns and self._has_library_pattern(source)) or has_name(source)

        for fact in self._in_files(Action.MENTION, path, may_mention):
            if fact.action is Action.UNREAD:
                if has_name(self.files.read(fact.file)):
                    yield fact
            elif stem in fact.target.lower() or (with_patterns and not fact.is_exact):
                yield fact

    def _in_files(
        self, action: Action, near: str, may_matter: Callable[[bytes], bool]
    ) -> Iterator[Fact]:
        """Yield the facts of each file that passes a quick test of its text.

        Code that passes the test and cannot be parsed gives a fact of its own.
        """
        for file in self.files.code_near(near) if near else self.files.code:
            source = self.files.read(file)
            if not may_matter(source):
                continue
            if reader := self.reader(file):
                yield from reader.facts(action)
                unread = {line: code.encode() for line, code in reader.module.skipped.items()}
            else:
                unread = {1: source if file.endswith(".pyc") else _COMMENT.sub(b"", source)}
            for line, code in unread.items():
                if may_matter(code):
                    yield Fact(Action.UNREAD, UNKNOWN, file, line)

    def loads(self, fact: Fact, path: str) -> bool:
        """Say whether a fact can be the import or the load of a binary."""
        if fact.action is Action.IMPORT:
            name = self.files.module_name(path)
            is_within = f"{fact.target}.".startswith(f"{name}.")
            return bool(name) and (is_within or (not fact.is_exact and matches(name, fact.target)))
        return fact.action is Action.LOAD and fact.may_mean(path)

    def startup(self, path: str, *, only_certain: bool = False) -> Iterator[Fact]:
        """Yield what happens when a fresh process imports a file.

        With `only_certain`, code that may not run is left out, which is much quicker.
        """
        files = [*self.files.pth_files, *(x for x in self.files.inits_above(path) if x != path)]
        if path.endswith((".py", ".pyc")):
            files.append(path)
        return Startup(self._scripts, only_certain=only_certain).run(files)

    # Modules that are imported from a folder on sys.path, and so by a shorter name

    def is_short_import(self, fact: Fact, path: str) -> bool:
        """Say whether a fact imports `_ext` or `sub._ext`, where the file is `pkg.sub._ext`."""
        if fact.action is not Action.IMPORT:
            return False
        if not self.files.module_name(path).endswith(f".{fact.target}"):
            return False
        # A file that takes itself out of `sys.modules` can import another module of its name.
        owner = self.files.file_of(fact.target)
        module = self.files.parse(owner) if owner == fact.file else None
        return owner is None or (module is not None and "modules" in module.changes)

    def importers_by_short_name(self, module: str) -> list[str]:
        """List the files that may import a module in that way."""
        folders = self.files.packages_above(module)
        imports: list[Fact] = []
        for reader, folder in self._changes_to_sys_path:
            if folder.anchor is Anchor.PREFIX and folder.text in folders:
                imports += self.imports_of(module)
            elif folder.anchor in (Anchor.PREFIX, Anchor.UNKNOWN):
                imports += reader.facts(Action.IMPORT)  # then only its own file's imports count
        short = (fact for fact in imports if self.is_short_import(fact, module))
        return list(dict.fromkeys(fact.file for fact in short))

    @cached_property
    def _changes_to_sys_path(self) -> list[tuple[Reader, Pattern]]:
        """Each folder that any code may put on `sys.path`, with the file that does."""
        changes: list[tuple[Reader, Pattern]] = []
        files = (file for file in self.files.code if _may_change_sys_path(self.files.read(file)))
        for reader in filter(None, map(self.reader, files)):
            folders = list(_values_given_to(reader, "sys.path"))
            for call in reader.module.calls_of("addsitedir"):
                folders += reader.evaluator.evaluate(call.args[0] if call.args else call)
            changes += [(reader, patterns.normalise(folder)) for folder in folders]
        return changes

    def may_set_search_variable(self) -> bool:
        """Say whether any code may put a folder of the package into an environment variable."""
        for reader in filter(None, map(self.reader, self.files.with_word("environ"))):
            for value in _values_given_to(reader, "os.environ"):
                if value.anchor in (Anchor.PREFIX, Anchor.UNKNOWN):
                    return True
        return False


def _may_change_sys_path(source: bytes) -> bool:
    return b"addsitedir" in source or _SYS_PATH.search(source) is not None


def _values_given_to(reader: Reader, name: str) -> Iterator[Pattern]:
    """Yield what a file puts into a collection that it imports, such as `sys.path`."""
    module = reader.module
    for change in module.changes.get(name.rpartition(".")[2], ()):
        match module.parents[change]:
            case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.Call(args=[*_, value]):
                if name in map(module.dotted_name, [change, getattr(change, "value", change)]):
                    yield from reader.evaluator.evaluate(value)


def find_library_arguments(path: str, source: bytes) -> list[str]:
    """Return the names that a source file gives to `ctypes.util.find_library`."""
    reader = PackagePython(SourceFiles([path], lambda _: source), ()).reader(path)
    if reader is None:
        return []
    names: list[str] = []
    for call in reader.module.parents:
        if isinstance(call, ast.Call) and call.args and "find_library" in last_name(call.func):
            names += (each.text for each in reader.evaluator.evaluate(call.args[0]))
    return list(dict.fromkeys(names))


def _system(tags: Collection[Tag]) -> str:
    for word, system in _SYSTEMS.items():
        if tags and all(word in tag.platform for tag in tags):
            return system
    return ""


def _oldest_python(tags: Collection[Tag]) -> tuple[int, int]:
    versions = []
    for tag in tags:
        match = re.fullmatch(r"[a-z]+3(\d{1,2})", tag.interpreter)
        versions.append((3, int(match[1])) if match else _OLDEST_PYTHON)
    return max(min(versions, default=_OLDEST_PYTHON), _OLDEST_PYTHON)

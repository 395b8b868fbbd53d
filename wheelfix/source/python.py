"""One package's Python, ready for questions."""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from packaging.tags import Tag

from wheelfix.source.calls import Action
from wheelfix.source.facts import Fact, Reader
from wheelfix.source.files import Parsed, SourceFiles
from wheelfix.source.flow import Frame
from wheelfix.source.startup import Startup
from wheelfix.source.syntax import last_name, start_of
from wheelfix.source.values import GAP, PREFIX, any_item, either, texts_of

_SYSTEMS = {"linux": "linux", "macosx": "darwin", "win": "win32"}
_SYS_PATH = re.compile(rb"sys[\s\\]*\.[\s\\]*path\b")
_OLDEST_PYTHON = (3, 8)  # the first that has os.add_dll_directory


class PackagePython(Reader):
    """The table of facts, and the same facts in the order of a start-up."""

    def __init__(self, files: SourceFiles, tags: Collection[Tag]) -> None:
        super().__init__(files, _system(tags), _oldest_python(tags))
        self._tags = tags
        self._startups: dict[tuple[Startup | None, str, bool], Startup] = {}

    @classmethod
    def of(
        cls,
        install_paths: Iterable[str],
        read: Callable[[str], bytes],
        tags: Collection[Tag],
        parsed: Parsed | None = None,
    ) -> "PackagePython":
        """The Python among some files, as it runs on a machine that the tags promise."""
        return cls(SourceFiles(install_paths, read, {} if parsed is None else parsed), tags)

    def with_changes(self, sources: Mapping[str, bytes]) -> "PackagePython":
        """The package as it would be with these files changed or added."""
        return PackagePython(self.files.with_changes(sources), self._tags) if sources else self

    def importers_by_short_name(self, module: str) -> list[str]:
        """The files that may import a module from a folder on `sys.path`, outside its package."""
        folders = self.files.packages_above(module)
        imports: list[Fact] = []
        for change in self._changes_to_sys_path:
            if change.path in folders:
                imports += self.imports_of(module)
            elif change.target.startswith((PREFIX, GAP)):  # then only its own file's imports count
                imports += self.table(change.file, Action.IMPORT)
        short = (fact for fact in imports if self.is_short_import(fact, module))
        return list(dict.fromkeys(fact.file for fact in short))

    @cached_property
    def _changes_to_sys_path(self) -> list[Fact]:
        """A fact for each folder that any code may put on `sys.path`."""
        facts = []
        for file in self.files.code:
            source = self.files.read(file)
            may_change = _SYS_PATH.search(source) or b"addsitedir" in source
            module = self.files.parse(file) if may_change else None
            if module is None:
                continue
            uses = (module.parents[each] for each in module.references.get("sys", ()))
            changes = [module.parents[use] for use in uses if last_name(use) == "path"]
            for change in [*changes, *module.references.get("addsitedir", ())]:
                if call := module.call_of(change):
                    new = self.evaluator.value_of(
                        Frame(module, {}), call.args[-1] if call.args else call
                    )
                elif isinstance(change, ast.Assign | ast.AugAssign):
                    new = self.evaluator.value_of(Frame(module, {}), change.value)
                else:
                    continue
                for text in texts_of(either([new, any_item(new)])):
                    facts.append(Fact(Action.ADD_DIRECTORY, text, file, start_of(change)[0]))
        return facts

    def sets_search_variable(self) -> bool:
        """Whether any code may put a folder of the package into an environment variable."""
        for module in filter(None, map(self.files.parse, self.files.with_word("environ"))):
            for change in module.changes.get("environ", ()):
                if GAP in self.evaluator.value_of(Frame(module, {}), change.value):
                    return True
        return False

    def startup(self, path: str, *, only_certain: bool = False) -> Iterable[Fact]:
        """What happens when a fresh process imports a file.

        With `only_certain`, files that may not be imported are left out, which is much quicker.
        """
        inits = (init for init in self.files.inits_above(path) if init != path)
        files = [*self.files.pth_files, *inits]
        if path.endswith((".py", ".pyc")):
            files.append(path)
        # The modules of a package have most of their start-up in common.
        startup = None
        for file in files:
            key = startup, file, only_certain
            if key not in self._startups:
                self._startups[key] = Startup(self, *key)
            startup = self._startups[key]
        return startup or ()


def find_library_arguments(path: str, source: bytes) -> list[str]:
    """Return the names that a source file gives to `ctypes.util.find_library`."""
    python = PackagePython.of([path], lambda _: source, ())
    module = python.files.parse(path)
    if module is None:
        return []
    names = []
    for call in module.parents:
        if isinstance(call, ast.Call) and call.args and "find_library" in last_name(call.func):
            for value in python.evaluator.value_of(Frame(module, {}), call.args[0]):
                if isinstance(value, str):
                    names.append(value)
    return list(dict.fromkeys(names))


def _system(tags: Collection[Tag]) -> str:
    for word, system in _SYSTEMS.items():
        if tags and all(word in tag.platform for tag in tags):
            return system
    return ""


def _oldest_python(tags: Collection[Tag]) -> tuple[int, int]:
    versions = []
    for tag in tags:
        match = re.fullmatch(r"[a-z]+3(\d+)", tag.interpreter)
        versions.append((3, int(match[1])) if match else _OLDEST_PYTHON)
    return max(min(versions, default=_OLDEST_PYTHON), _OLDEST_PYTHON)

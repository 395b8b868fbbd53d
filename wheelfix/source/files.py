"""A package's files as Python's import system sees them. All are given by install path."""

import bisect
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property

from wheelfix import paths
from wheelfix.source.module import Module
from wheelfix.source.parsing import parse_readable
from wheelfix.workers import check_stop

_IMPORTABLE = re.compile(r"(\w+)(\.pyc?|(\.[\w-]+)*\.(so|pyd))")
_PACKAGE_OR_TOP_MODULE = re.compile(rf"{paths.SITE}/(?:([\w/]+)/__init__|(\w+))\.py")
_NOT_FOR_USERS = re.compile(r"(doc|example|benchmark|script|.*test)s|tests?(_.*)?|setup|conftest")
_SUFFIXES = (".py", ".pyc", ".so", ".pyd")
_PTH_IMPORT = (b"import ", b"import\t")

Parsed = dict[tuple[str, bytes], Module | None]  # by path and content


class SourceFiles:
    """The files of one package. Nothing is read or parsed until it is asked for."""

    def __init__(
        self,
        install_paths: Iterable[str],
        read: Callable[[str], bytes],
        too_large: Collection[str] = (),
        parsed: Parsed | None = None,
    ) -> None:
        """`parsed` may be shared with another version of the package, and is added to."""
        self.paths = frozenset(install_paths)
        self._read = read
        self._sources: dict[str, bytes] = {}
        self._too_large = too_large
        self._parsed = {} if parsed is None else parsed
        self._with_word: dict[str, list[str]] = {}
        self._nearest_first: dict[str, list[str]] = {}  # by folder
        self._modules: dict[str, dict[str, str]] = {}  # by last name, and then by dotted name
        self._packages: dict[str, list[str]] = {}  # by the innermost folder

    def with_changes(self, sources: Mapping[str, bytes]) -> "SourceFiles":
        """The package as it would be with these files changed or added."""

        def read(path: str) -> bytes:
            return sources[path] if path in sources else self.read(path)

        return SourceFiles([*self.paths, *sources], read, self._too_large, self._parsed)

    def read(self, path: str) -> bytes:
        """The content of a file, which is empty if the package lacks it."""
        if path not in self._sources:
            self._sources[path] = self._read(path) if path in self.paths else b""
        return self._sources[path]

    def parse(self, path: str) -> Module | None:
        """The parsed file, or None if it is too large or none of it can be parsed."""
        check_stop()
        if path in self._too_large:
            return None
        source = self.read(path)
        if (path, source) not in self._parsed:
            readable = parse_readable(_code_of_pth(source) if path.endswith(".pth") else source)
            self._parsed[path, source] = readable and Module(path, self._package_of(path), readable)
        return self._parsed[path, source]

    @cached_property
    def folders(self) -> frozenset[str]:
        """Every folder that has a file in or below it."""
        return paths.with_ancestors({paths.folder_of(path) for path in self.paths})

    def has(self, path: str) -> bool:
        """Whether the package has this file or folder."""
        return path in self.paths or path in self.folders

    def glob(self, pattern: str) -> list[str]:
        """The files and folders that match a pattern, in which `**` is any number of folders."""
        start = re.split(r"[*?\[]", pattern)[0]
        found = []
        for path in self._in_order[bisect.bisect_left(self._in_order, start) :]:
            if not path.startswith(start):
                break
            is_deep_enough = "**" in pattern or path.count("/") == pattern.count("/")
            if is_deep_enough and fnmatchcase(path, pattern.replace("**/", "*")):
                found.append(path)
        return found

    @cached_property
    def pth_files(self) -> list[str]:
        """The .pth files, in the order in which the interpreter runs them."""
        found = [path for path in self.paths if path.endswith(".pth")]
        return sorted(path for path in found if paths.folder_of(path) == paths.SITE)

    @cached_property
    def code(self) -> list[str]:
        """The source files, .pth files and installed scripts, but not the package's own tests."""
        found = []
        for path in sorted(self.paths.difference(self._too_large)):
            is_python = path.endswith((".py", ".pyc")) and "/__pycache__/" not in path
            is_command = paths.folder_of(path) == paths.SCHEME_ROOTS["scripts"]
            is_script = is_command and self._read(path).startswith(b"#!")
            if is_script or (is_python and not paths.is_test(path)):
                found.append(path)
        return found + self.pth_files

    def code_near(self, path: str) -> list[str]:
        """The same files, with those that are fewer folders away from a path first."""
        folder = paths.folder_of(path)
        if folder not in self._nearest_first:
            by_distance: defaultdict[int, list[str]] = defaultdict(list)
            for other, files in self._code_by_folder.items():
                ups, downs = paths.steps(folder, other)
                by_distance[ups + len(downs)] += files
            self._nearest_first[folder] = [
                file for distance in sorted(by_distance) for file in sorted(by_distance[distance])
            ]
        return self._nearest_first[folder]

    def with_word(self, word: str) -> list[str]:
        """The code in which an identifier could stand."""
        if word not in self._with_word:
            self._with_word[word] = [path for path in self.code if has_word(self.read(path), word)]
        return self._with_word[word]

    def declares_a_namespace(self, init: str) -> bool:
        """Whether an `__init__.py` lets other distributions add to its package."""
        module = self.parse(init)
        names = ("extend_path", "declare_namespace")
        return module is not None and any(name in module.references for name in names)

    def module_name(self, path: str) -> str:
        """The dotted name that imports a file, or an empty string."""
        match = _IMPORTABLE.fullmatch(paths.basename(path))
        if match is None:
            return ""
        stem = "" if match[1] == "__init__" else match[1]
        return f"{self._package_of(path)}.{stem}".strip(".")

    def file_of(self, name: str) -> str | None:
        """The file that a dotted name imports, if it is the package's."""
        last = name.rpartition(".")[2]
        if last not in self._modules:
            self._modules[last] = {}
            for path in sorted(self._by_last_name.get(last, ()), key=_precedence):
                self._modules[last].setdefault(self.module_name(path), path)
        return self._modules[last].get(name) if name else None

    def public_imports(self, project: str) -> list[str]:
        """The names by which users import a project, such as `["yaml"]` for PyYAML.

        A package that imports nothing is used through its module of the same name, if it has one.
        """
        names: list[str] = []
        sources = (path for path in self.paths if path.endswith(".py"))
        matches = filter(None, map(_PACKAGE_OR_TOP_MODULE.fullmatch, sources))
        for name in sorted((each[1] or each[2]).replace("/", ".") for each in matches):
            is_inner = bool(names) and name.startswith(f"{names[-1]}.")
            if not is_inner and all(map(_is_public, name.split("."))):
                names.append(name)
        # Many a wheel also has a stray `scripts` or `utils`.
        namesakes = [name for name in names if _letters(name) == _letters(project)]
        names = namesakes or [name for name in names if not _is_only_a_part(name, project)]
        for name in list(names):
            folder = f"{paths.SITE}/{name}"
            init, inner = f"{folder}/__init__.py", f"{folder}/{name}.py"
            if inner in self.paths and b"import " not in self.read(init):
                names.append(f"{name}.{name}")
        return names

    def is_own(self, name: str) -> bool:
        """Whether a dotted name, such as `pkg.util.load`, is of something in the package."""
        return bool(name) and self.file_of(name.partition(".")[0]) is not None

    def files_run_by(self, name: str) -> Iterator[str]:
        """The package's files that importing a dotted name goes through, outermost first."""
        parts = name.split(".")
        for count in range(1, len(parts) + 1):
            if path := self.file_of(".".join(parts[:count])):
                yield path

    def inits_above(self, path: str) -> list[str]:
        """The `__init__` files, in any form, that run before a file, outermost first."""
        inits = []
        for folder in self.packages_above(path):
            init = f"{folder}/__init__.py"
            if init not in self.paths:
                init = self.file_of(self.module_name(init)) or ""
            if init.startswith(f"{folder}/__init__."):
                inits.append(init)
        return inits

    def _package_of(self, path: str) -> str:
        return ".".join(map(paths.basename, self.packages_above(path)))

    def packages_above(self, path: str) -> list[str]:
        """The folders that importing a file imports first, outermost first."""
        folder = paths.folder_of(path)
        if folder not in self._packages:
            is_on_sys_path = folder == paths.SITE or folder in self.added_to_sys_path
            is_package = not is_on_sys_path and paths.basename(folder).isidentifier()
            self._packages[folder] = [*self.packages_above(folder), folder] if is_package else []
        return self._packages[folder]

    @cached_property
    def added_to_sys_path(self) -> dict[str, str]:
        """Each folder that a .pth file lists, with that file."""
        folders = {}
        for pth in self.pth_files:
            for line in self.read(pth).decode(errors="replace").splitlines():
                folder = line.strip().replace("\\", "/")
                folders[paths.normalise(f"{paths.SITE}/{folder}")] = pth
        folders.pop(paths.SITE, None)
        return folders

    @cached_property
    def _in_order(self) -> list[str]:
        return sorted(self.paths | self.folders)

    @cached_property
    def _code_by_folder(self) -> Mapping[str, list[str]]:
        by_folder = defaultdict(list)
        for path in self.code:
            by_folder[paths.folder_of(path)].append(path)
        return by_folder

    @cached_property
    def _by_last_name(self) -> Mapping[str, list[str]]:
        """The files in site-packages, by how a dotted name that imported them would end."""
        by_name = defaultdict(list)
        for path in self.paths:
            if path.endswith(_SUFFIXES) and path.startswith(f"{paths.SITE}/"):
                folder, _, filename = path.rpartition("/")
                stem = filename.partition(".")[0]
                by_name[paths.basename(folder) if stem == "__init__" else stem].append(path)
        return by_name


def _is_public(name: str) -> bool:
    return name.isidentifier() and not name.startswith("_") and not _NOT_FOR_USERS.fullmatch(name)


def _is_only_a_part(name: str, project: str) -> bool:
    """Tell a part of a project that has no `__init__.py` on top from one like `google.protobuf`."""
    namespace, *rest = name.split(".")
    return len(rest) > 1 or (bool(rest) and _letters(namespace) == _letters(project))


def _letters(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def has_word(source: bytes, word: str) -> bool:
    """Whether an identifier could stand in some source."""
    if not word.isascii():
        return True  # its bytes depend on the file's encoding
    needle = word.encode()
    if needle not in source:
        return False  # this is only quicker
    return re.search(rb"%b\b(?<!\w%b)" % (re.escape(needle), re.escape(needle)), source) is not None


def _precedence(path: str) -> tuple[bool, bool, str]:
    """A package wins over an extension module, that over a source file, and that over bytecode."""
    is_package = paths.basename(path).startswith("__init__.")
    return not is_package, path.endswith((".py", ".pyc")), path


def _code_of_pth(source: bytes) -> bytes:
    """Only the lines that the interpreter runs, each at its own line number."""
    lines = []
    for line in source.splitlines():
        lines.append(line if line.startswith(_PTH_IMPORT) else b"")
    return b"\n".join(lines)

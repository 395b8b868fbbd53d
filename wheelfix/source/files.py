"""A package's files as Python's import system sees them."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from wheelfix import paths
from wheelfix.source import patch

_IMPORTABLE = re.compile(r"(\w+)(\.py|(\.[\w-]+)*\.(so|pyd))")
_PTH_IMPORT = (b"import ", b"import\t")


class Files:
    """Install paths, and the Python among them. Nothing is read until it is asked for."""

    def __init__(self, install_paths: Iterable[str], read: Callable[[str], bytes]) -> None:
        self.paths = frozenset(install_paths)
        self.read = read
        self._trees: dict[str, ast.Module | None] = {}
        self._packages: dict[str, list[str]] = {}  # by the innermost folder

    @cached_property
    def folders(self) -> frozenset[str]:
        """Every folder that has a file in or below it."""
        return paths.with_ancestors({paths.folder_of(path) for path in self.paths})

    @cached_property
    def pth_files(self) -> list[str]:
        """The .pth files, in the order in which the interpreter runs them."""
        found = [path for path in self.paths if path.endswith(".pth")]
        return sorted(path for path in found if paths.folder_of(path) == paths.SITE)

    def scripts(self) -> Iterator[tuple[str, bytes]]:
        """Each Python file or installed script with its source, but for the package's own tests."""
        for path in sorted(self.paths):
            if path.endswith(".py") and not _is_test(path):
                yield path, self.read(path)
            elif paths.folder_of(path) == paths.SCHEME_ROOTS["scripts"]:
                source = self.read(path)
                if source.startswith(b"#!"):
                    yield path, source
        for path in self.pth_files:
            yield path, self.read(path)

    def tree(self, script: str) -> ast.Module | None:
        """The parsed file, or None if this interpreter cannot parse it."""
        if script not in self._trees:
            source = self.read(script)
            if script.endswith(".pth"):
                source = _code_of_pth(source)
            self._trees[script] = patch.parse(source)
        return self._trees[script]

    def module_name(self, path: str) -> str:
        """The dotted name that imports a file, or an empty string."""
        match = _IMPORTABLE.fullmatch(paths.basename(path))
        if match is None:
            return ""
        parts = [paths.basename(folder) for folder in self._packages_above(path)]
        if match[1] != "__init__":
            parts.append(match[1])
        return ".".join(parts)

    def module(self, name: str) -> str | None:
        """The file that a dotted name imports, if it is the package's."""
        return self._modules.get(name)

    def inits_above(self, path: str) -> list[str]:
        """The `__init__.py` files that run before a file can be imported, outermost first."""
        inits = [f"{folder}/__init__.py" for folder in self._packages_above(path)]
        return [init for init in inits if init in self.paths]

    def is_in_a_package(self, path: str) -> bool:
        """Whether importing a file imports its folder first."""
        return bool(self._packages_above(path))

    def absolute_name(self, name: str, level: int, script: str) -> str:
        """The module that `name`, after `level` dots, means in a script."""
        if not level:
            return name
        parts = [paths.basename(folder) for folder in self._packages_above(script)]
        parts = parts[: max(0, len(parts) - level + 1)]
        return ".".join(filter(None, [*parts, name]))

    def _packages_above(self, path: str) -> list[str]:
        home = paths.folder_of(path)
        if home not in self._packages:
            is_package = home not in self._roots and paths.basename(home).isidentifier()
            self._packages[home] = [*self._packages_above(home), home] if is_package else []
        return self._packages[home]

    @cached_property
    def _roots(self) -> set[str]:
        """The folders on `sys.path`."""
        roots = {paths.SITE}
        for pth in self.pth_files:
            for line in self.read(pth).decode(errors="replace").splitlines():
                folder = line.strip().replace("\\", "/")
                roots.add(paths.normalise(f"{paths.SITE}/{folder}"))
        return roots

    @cached_property
    def _modules(self) -> dict[str, str]:
        # A package wins over an extension module, and that over a Python file.
        def rank(path: str) -> tuple[bool, bool, str]:
            return not paths.basename(path).startswith("__init__."), path.endswith(".py"), path

        modules: dict[str, str] = {}
        for path in sorted(filter(paths.in_site, self.paths), key=rank):
            if name := self.module_name(path):
                modules.setdefault(name, path)
        return modules


def _is_test(script: str) -> bool:
    *folders, filename = (paths.in_site(script) or script).split("/")
    return filename.startswith("test_") or not {"test", "tests"}.isdisjoint(folders[1:])


def _code_of_pth(source: bytes) -> bytes:
    """Only the lines that the interpreter runs, each at its own line number."""
    lines = []
    for line in source.splitlines():
        lines.append(line if line.startswith(_PTH_IMPORT) else b"")
    return b"\n".join(lines)

"""How Pyodide finds a library: through rpaths from 0.28 on, and by rules of its own before."""

import re
from collections.abc import Mapping, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, Dependency
from wheelfix.platforms.loader import Loader
from wheelfix.platforms.rpaths import Token

_ORIGIN = Token("$ORIGIN", re.compile(r"\$ORIGIN"))  # never with braces, and before any letter
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_PYTHONS_TAG = re.compile(r"\.(cpython|pypy|jython)-\d\d[^./]*(?=\.so(\.\d+)*$)")


def opens_on_install(path: str, own_tag: str) -> bool:
    """Say whether micropip loads a file. It skips a module whose tag does not end as ours."""
    tag = _PYTHONS_TAG.search(path)
    return bool(_SHARED_LIBRARY.search(path)) and (tag is None or tag[0].endswith(own_tag))


class Emscripten(Loader):
    """It knows a library only by its path, so one that is loaded already serves no other name."""

    name = "Pyodide"
    is_depth_first = True

    def __init__(self, site: str) -> None:
        self._site = Token(site, re.compile(rf"{re.escape(site)}(?=/|$)"))  # its absolute path

    def expand(self, text: str, folder: str, program_folder: str | None = None) -> str | None:
        if text.startswith("/"):
            return self._site.expand(text, paths.SITE) or text
        return _ORIGIN.expand(text, folder)

    def depends_on_working_directory(self, rpath: str) -> bool:
        return self.expand(rpath, ".") is None

    def usable_rpaths(self, binary: Binary) -> Sequence[str]:
        return (self._site.spelling, *binary.rpaths)  # Pyodide sets LD_LIBRARY_PATH

    def shares_rpaths(self, binary: Binary) -> bool:
        return False

    def path_of(
        self, dependency: Dependency, binary: Binary, folder: str, program_folder: str | None
    ) -> str | None:
        return self.expand(dependency.name, folder) if dependency.name.startswith("/") else None

    def answers_to(self, soname: str, dependency: Dependency | None) -> list[str]:
        return []

    def is_system(self, dependency: Dependency, binary: Binary, tried: Sequence[str] = ()) -> bool:
        return False  # the C and C++ libraries are part of the runtime, and no file names them

    def is_sealed(self, path: str) -> bool:
        # Pyodide's own library packages are installed into /usr/lib, and nothing else is there.
        return path.startswith("/") and paths.folder_of(path) != "/usr/lib"


class WithoutRpaths(Emscripten):
    """The loader of Pyodide 0.27, which settles each name once, while a wheel is installed."""

    def __init__(self, site: str, libs: str, files: Mapping[str, Binary], own_tag: str) -> None:
        """`libs` is the folder NAME.libs. `files` are by install path, in the wheel's order."""
        super().__init__(site)
        self.libs = libs
        self._files = files
        self._by_filename: dict[str, list[str]] = {}
        for path in files:
            self._by_filename.setdefault(paths.basename(path), []).append(path)
        self._found: dict[str, str] = {}
        for path in files:
            if opens_on_install(path, own_tag):
                self._open(path)

    def usable_rpaths(self, binary: Binary) -> Sequence[str]:
        return ()

    def searched_name(self, dependency: Dependency) -> str | None:
        return None

    def path_of(
        self, dependency: Dependency, binary: Binary, folder: str, program_folder: str | None
    ) -> str | None:
        return self._found.get(dependency.name) or self._search(dependency.name, folder)

    def answers_to(self, soname: str, dependency: Dependency | None) -> list[str]:
        return [dependency.name] if dependency else []

    def found_outside_libs(self) -> list[str]:
        """List the dependencies that are found, but not in the one folder that is documented."""
        names = {name for binary in self._files.values() for name, _ in binary.dependencies}
        found = [name for name in names if self._found.get(name) in self._files]
        return sorted(name for name in found if paths.folder_of(self._found[name]) != self.libs)

    def _open(self, root: str) -> None:
        pending = list(reversed(self._files[root].dependencies))
        while pending:
            name = pending.pop().name
            if name not in self._found:
                path = self._found[name] = self._search(name, paths.folder_of(root))
                if path in self._files:
                    pending += reversed(self._files[path].dependencies)
        self._found.setdefault(paths.basename(root), root)

    def _search(self, name: str, root_folder: str) -> str:
        """Return the path that a name leads to, or else the first that is tried."""
        if name.startswith("/"):
            return self.expand(name, root_folder) or name
        places = [
            paths.normalise(f"{each}/{name}") for each in (self.libs, paths.SITE, root_folder)
        ]
        below = [x for x in self._by_filename.get(name, ()) if x.startswith(f"{root_folder}/")]
        return next(filter(self._files.__contains__, places + below), places[0])

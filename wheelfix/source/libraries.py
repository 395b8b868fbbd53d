"""The ways in which Python source spells the name of a library."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from wheelfix import paths
from wheelfix.source.screen import possible_literals

# %s, {} and {name}, in a name that is completed at run time.
_PLACEHOLDER = re.compile(r"%s|\{\w*\}")
_GLOB = re.compile(r"(?=.*[*?])[\w.*?+\[\]-]{1,200}")
_ABSOLUTE = re.compile(r"/\w+/|[A-Za-z]:\\")
_SUFFIXES = re.compile(r"\b(lib|so|dylib|dll|pyd)\b")


class Libraries:
    """The libraries among some install paths. `script` is always the path of a Python file."""

    def __init__(self, install_paths: Iterable[str]) -> None:
        self._paths = list(filter(paths.looks_like_library, install_paths))
        self._by_spelling: dict[str, list[str]] = {}
        for path in self._paths:
            filename = paths.basename(path)
            # Also without its suffix, as in `"libfoo" + suffix`.
            for spelling in {filename, filename.partition(".")[0], paths.library_stem(filename)}:
                self._by_spelling.setdefault(spelling, []).append(path)

    def may_be_named_in(self, source: bytes, script: str) -> bool:
        """Whether the file is worth parsing."""
        is_relative = b"__file__" in source
        return any(self._spelt(text, script, is_relative) for text in possible_literals(source))

    def named_by(self, texts: Sequence[str], script: str) -> list[str]:
        """The file names that these pieces of a path can spell."""
        is_relative = "__file__" in texts
        if not is_relative and any(map(_ABSOLUTE.match, texts)):
            return []
        filenames: list[str] = []
        for text in texts:
            filenames += map(paths.basename, self._spelt(text, script, is_relative))
        return filenames

    def _spelt(self, text: str, script: str, is_relative: bool) -> list[str]:
        name = _PLACEHOLDER.sub("*", paths.basename(text.replace("\\", "/")))
        if not _GLOB.fullmatch(name):
            found = self._by_spelling.get(name.removesuffix("."), [])
            # `"foo"` alone may be just the package's name.
            return [path for path in found if is_relative or name not in path.split("/")[:-1]]
        # `*.so` names a library only together with a place, and `{}.so` not even then.
        below = ""
        if not re.search(r"\w", _SUFFIXES.sub("", name)):
            if not is_relative or "*" not in text:
                return []
            below = f"{paths.folder_of(script)}/"
        near = (path for path in self._paths if path.startswith(below))
        return [path for path in near if fnmatchcase(paths.basename(path), name)]

"""A `try` that loads one of the package's own libraries, and hides the failure."""

import ast
import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from wheelfix import paths
from wheelfix.findings import Code, Finding, listing, warning
from wheelfix.package.base import File
from wheelfix.source import patch
from wheelfix.source.handlers import swallowing_handler
from wheelfix.source.loads import Module
from wheelfix.source.screen import possible_literals

# %s, {} and {name}, in a name that is completed at run time.
_PLACEHOLDER = re.compile(r"%s|\{\w*\}")
_GLOB = re.compile(r"(?=.*[*?])[\w.*?+\[\]-]{1,200}")
_ABSOLUTE = re.compile(r"/\w+/|[A-Za-z]:\\")
_SUFFIXES = re.compile(r"\b(lib|so|dylib|dll|pyd)\b")


def check(
    files: Sequence[File], sources: Mapping[str, bytes]
) -> Iterator[tuple[Finding, bytes | None]]:
    """Each finding comes with the patched source, if the file can be patched."""
    if not sources:
        return
    libraries = _Libraries(files)
    for file in files:
        source = sources.get(file.name)
        if not source or not libraries.may_be_named_in(source, file):
            continue
        if (tree := patch.parse(source)) is None:
            continue
        module = Module(tree)
        swallowed: dict[ast.ExceptHandler, dict[str, None]] = {}
        for load in module.loads():
            if handler := swallowing_handler(module, load):
                for name in libraries.named_by(module.texts_reaching(load), file):
                    swallowed.setdefault(handler, {})[name] = None
        if swallowed:
            names = {handler: " or ".join(found) for handler, found in swallowed.items()}
            patched = patch.add_warnings(source, names, module.names)
            yield _finding(file, names, source, patched), patched


class _Libraries:
    """The libraries that the package ships, and the ways in which source code spells them."""

    def __init__(self, files: Sequence[File]) -> None:
        self._paths = [file.path for file in files if paths.looks_like_library(file.path)]
        self._by_spelling: dict[str, list[str]] = {}
        for path in self._paths:
            filename = paths.basename(path)
            # Also without its suffix, as in `"libfoo" + suffix`.
            for spelling in {filename, filename.partition(".")[0], paths.library_stem(filename)}:
                self._by_spelling.setdefault(spelling, []).append(path)

    def may_be_named_in(self, source: bytes, loader: File) -> bool:
        """Whether the file is worth parsing."""
        is_relative = b"__file__" in source
        return any(self._spelt(text, loader, is_relative) for text in possible_literals(source))

    def named_by(self, texts: Sequence[str], loader: File) -> list[str]:
        """The file names that these pieces of a path can spell."""
        is_relative = "__file__" in texts
        if not is_relative and any(map(_ABSOLUTE.match, texts)):
            return []
        found = (path for text in texts for path in self._spelt(text, loader, is_relative))
        return [paths.basename(path) for path in found]

    def _spelt(self, text: str, loader: File, is_relative: bool) -> list[str]:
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
            below = f"{paths.folder_of(loader.path)}/"
        near = (path for path in self._paths if path.startswith(below))
        return [path for path in near if fnmatchcase(paths.basename(path), name)]


def _finding(
    file: File, names: dict[ast.ExceptHandler, str], source: bytes, patched: bytes | None
) -> Finding:
    places = [
        f"line {handler.lineno} hides any failure to load {name}" for handler, name in names.items()
    ]
    finding = warning(Code.SWALLOWED_LOAD_ERROR, file.name, f"The handler at {listing(places)}.")
    if patched is None:
        return replace(finding, advice="It could not be edited safely. Add a warning by hand.")
    before, after = (re.split(r"\r\n?|\n", patch.decode(each)[0]) for each in (source, patched))
    diff = difflib.unified_diff(before, after, f"a/{file.name}", f"b/{file.name}", lineterm="")
    fix = ("make it give a RuntimeWarning with the loader's reason",)
    return replace(finding, fix=fix, diff="\n".join(diff))

"""A `try` that loads one of the package's own libraries, and hides the failure."""

import ast
import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from wheelfix import paths
from wheelfix.findings import Code, Finding, listing, warning
from wheelfix.package.base import File
from wheelfix.package.contents import Contents
from wheelfix.source import patch
from wheelfix.source.handlers import swallowing_handler
from wheelfix.source.loads import Module

# %s, {} and {name}, in a name that is completed at run time.
_PLACEHOLDER = re.compile(r"%s|\{\w*\}")
_SUFFIXES = re.compile(r"\b(lib|so|dylib|dll|pyd)\b")


def check(contents: Contents) -> Iterator[tuple[Finding, bytes | None]]:
    """Each finding comes with the patched source, if the file can be patched."""
    libraries = [file for file in contents.files if paths.looks_like_library(file.path)]
    if not libraries:
        return
    for file in contents.files:
        source = contents.sources.get(file.name)
        tree = patch.parse(source) if source else None
        if source is None or tree is None:
            continue
        module = Module(tree)
        swallowed: dict[ast.ExceptHandler, list[str]] = {}
        for load in module.loads():
            if handler := swallowing_handler(module, load):
                for name in _shipped(module.texts_reaching(load), file, libraries):
                    swallowed.setdefault(handler, []).append(name)
        if swallowed:
            names = {
                handler: " or ".join(dict.fromkeys(found)) for handler, found in swallowed.items()
            }
            patched = patch.add_warnings(source, names, module.names)
            yield _finding(file, names, source, patched), patched


def _shipped(texts: Sequence[str], loader: File, libraries: Sequence[File]) -> list[str]:
    """The names of the shipped libraries that these pieces of a path can spell."""
    is_relative = "__file__" in texts
    if not is_relative and any(re.match(r"/\w+/|[A-Za-z]:\\", text) for text in texts):
        return []
    found = []
    for text in texts:
        pattern = _PLACEHOLDER.sub("*", paths.basename(text.replace("\\", "/")))
        # `*.so` names a library only together with a place, and `{}.so` not even then.
        is_vague = not re.search(r"\w", _SUFFIXES.sub("", pattern))
        if is_vague and not (is_relative and "*" in text):
            continue
        below = f"{paths.folder_of(loader.path)}/" if is_vague else ""
        found += [
            paths.basename(library.path)
            for library in libraries
            if library.path.startswith(below) and _spells(pattern, library, is_relative)
        ]
    return found


def _spells(pattern: str, library: File, is_relative: bool) -> bool:
    filename = paths.basename(library.path)
    if fnmatchcase(filename, pattern):
        return True
    # Without its suffix, as in `"libfoo" + suffix`. `"foo"` alone may just be the package's name.
    stem = filename.partition(".")[0]
    is_folder = not is_relative and pattern in library.path.split("/")
    return pattern.removesuffix(".") in (stem, paths.library_stem(filename)) and not is_folder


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

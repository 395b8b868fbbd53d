"""A `try` that loads one of the package's own libraries, and hides the failure."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.package.contents import Contents
from wheelfix.rules.fault import Fault, FileChange
from wheelfix.source import patch
from wheelfix.source.handlers import Handlers
from wheelfix.source.libraries import Libraries
from wheelfix.source.loads import Module
from wheelfix.source.warning import add_warnings

Swallowed = dict[ast.ExceptHandler, list[str]]  # the libraries that each handler is silent about


def check(contents: Contents) -> Iterator[Fault]:
    """A fault for each Python file that has such a handler."""
    if not contents.sources:
        return
    libraries = Libraries(file.path for file in contents.files)
    for name, source in sorted(contents.sources.items()):
        path = contents.by_name[name].path
        if not libraries.may_be_named_in(source, path):
            continue
        if (tree := patch.parse(source)) is None:
            continue
        module = Module(tree)
        if swallowed := _find_swallowed(module, libraries, path):
            yield _fault(name, source, module, swallowed)


def _find_swallowed(module: Module, libraries: Libraries, path: str) -> Swallowed:
    named: dict[tuple[str, ...], list[str]] = {}  # many loads may read one variable
    own_loads = {}
    for load in module.loads():
        texts = tuple(module.texts_reaching(load))
        if texts not in named:
            named[texts] = libraries.named_by(texts, path)
        if named[texts]:
            own_loads[load] = named[texts]
    if not own_loads:
        return {}

    handlers = Handlers(module)
    swallowed: Swallowed = {}
    for load, filenames in own_loads.items():
        if handler := handlers.swallowing(load):
            swallowed.setdefault(handler, []).extend(filenames)
    return swallowed


def _fault(name: str, source: bytes, module: Module, swallowed: Swallowed) -> Fault:
    descriptions = {}
    places = []
    subjects = []
    for handler, libraries in swallowed.items():
        descriptions[handler] = " or ".join(dict.fromkeys(libraries))
        places.append(f"line {handler.lineno} hides any failure to load {descriptions[handler]}")
        subjects += libraries
    message = f"The handler at {listing(places, most=6)}."
    finding = Code.SWALLOWED_LOAD_ERROR.finding("warning", name, message, subjects=subjects)

    patched = add_warnings(name, source, module, descriptions)
    if patched is None:
        return Fault(finding).left_alone("It could not be edited safely. Add a warning by hand.")
    fix = ("make it give a RuntimeWarning with the loader's reason",)
    finding = replace(finding, fix=fix, diff=patched.diff)
    return Fault(finding, file_change=FileChange(name, patched.content))

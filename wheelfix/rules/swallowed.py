"""A `try` that loads one of the package's own libraries, and hides the failure or meets it."""

import ast
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, FileChange
from wheelfix.findings import Assumption, listing
from wheelfix.package.base import File
from wheelfix.package.contents import LARGEST_SOURCE, Contents
from wheelfix.resolve import layouts
from wheelfix.resolve.graph import Binding
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Origin
from wheelfix.source.calls import Action, may_call, may_catch_a_load

if TYPE_CHECKING:
    from wheelfix.source.facts import Fact


def check(contents: Contents, repaired: Resolution | None) -> Iterator[Fault | Assumption]:
    """Yield a fault for each source file that has such a handler, or may hide one."""
    shipped = [file.path for file in contents.files if paths.looks_like_library(file.path)]
    if not shipped:
        return
    may_fail = functools.cache(functools.partial(_is_expected_to_fail, contents, repaired))
    for file in contents.too_large:
        yield _not_read(file, f"It is larger than {LARGEST_SOURCE >> 20} MiB, so it was not read")
    for file, source in contents.sources_with_a_loader.items():
        if not may_catch_a_load(source):
            continue
        reader = contents.python.reader(file.path)
        if reader is None:
            yield _not_read(file, "It could not be parsed")
            continue
        for line, code in reader.module.skipped.items():
            if may_call(code.encode(), Action.LOAD):
                yield _not_read(file, f"Its line {line} could not be parsed by this Python")
        yield from _never_there(file, reader.loads_with_a_warning(), shipped, repaired)
        hidden = {}
        for clause, loads in reader.silenced_loads().items():
            # The added code cannot tell the loads of one `try` apart, so all have to be ours.
            libraries = _libraries_of(loads, shipped)
            if libraries and not any(map(may_fail, libraries)):
                hidden[clause] = list(dict.fromkeys(map(paths.basename, libraries)))
        if hidden:
            yield _fault(contents, file, hidden)


def _never_there(
    file: File, loads: Iterable["Fact"], shipped: Sequence[str], repaired: Resolution | None
) -> Iterator[Fault]:
    """Yield a fault for each load that is meant to work, of a file that the package lacks."""
    for fact in loads:
        name = paths.basename(fact.target)
        in_siblings = repaired.surroundings.filenames() if repaired else set()
        if name in in_siblings or any(map(fact.may_mean, shipped)):
            continue
        message = (
            f"Line {fact.line} loads {name}, and the package has no such library. Every import "
            "gives the warning of that line's handler."
        )
        advice = "Check that the build made it, and that the wheel includes it."
        code = Code.MISSING_LIBRARY
        yield Fault(code, Effect.MAY_FAIL, file.name, message, advice, subjects=[name])


def _not_read(file: File, reason: str) -> Assumption:
    message = f"{reason}, and is assumed to load no library and to hide no error."
    return Assumption(kind="not-analysed", file=file.name, message=message)


def _libraries_of(loads: Iterable[Sequence["Fact"]], shipped: Sequence[str]) -> list[str]:
    """The shipped files that some calls open, or none if one of the calls may open none of them."""
    libraries = []
    for facts in filter(None, loads):  # a call without facts never runs on this platform
        meant = []
        for fact in facts:
            if not fact.is_open_ended:
                # A word that is also a folder's name may be just the name of its package.
                candidates = filter(fact.may_mean, shipped)
                meant += [each for each in candidates if fact.target not in each.split("/")[:-1]]
        if not meant:
            return []
        libraries += meant
    return libraries


def _is_expected_to_fail(contents: Contents, repaired: Resolution | None, path: str) -> bool:
    """Whether a library is for machines that have something more, such as a GPU's driver."""
    if repaired is None:
        return any(file.path == path for file, _ in contents.each_binary())
    node = repaired.tree.nodes.get(path)
    if node is None or node.name not in contents.binaries:
        return False
    for arch in repaired.platform.archs:
        if node.binary(arch) is None:
            return True
        if any(
            _is_for_some_machines(repaired, each) for each in repaired.load(node, arch).bindings
        ):
            return True
    return False


def _is_for_some_machines(repaired: Resolution, binding: Binding) -> bool:
    is_shipped = binding.provider and binding.provider.origin is Origin.PACKAGE
    if is_shipped or binding.dependency.weak:
        return False
    name = binding.filename
    if repaired.platform.is_driver(name) or paths.matches_any(name, repaired.options.exclude):
        return True
    requires = repaired.contents.metadata.always_requires
    brings_cuda = any(paths.matches_any(project, layouts.CUDA_PROJECTS) for project in requires)
    return layouts.is_from_cuda(name) and not brings_cuda


def _fault(contents: Contents, file: File, hidden: Mapping[ast.ExceptHandler, list[str]]) -> Fault:
    from wheelfix.source.warning import add_warnings

    handlers = {}
    places = []
    subjects = []
    for clause, libraries in hidden.items():
        handlers[clause] = " or ".join(libraries)
        places.append(f"line {clause.lineno} hides any failure to load {handlers[clause]}")
        subjects += libraries
    message = f"The handler at {listing(places, most=6)}."
    fault = Fault(Code.SWALLOWED_LOAD_ERROR, Effect.LOADS, file.name, message, subjects=subjects)

    module = contents.python.files.parse(file.path)
    assert module is not None
    patched = add_warnings(file.name, contents.python.files.read(file.path), module, handlers)
    if patched is None:
        return fault.left_alone("It could not be edited safely. Add a warning by hand.")
    fix = ("make it give a RuntimeWarning with the loader's reason",)
    change = FileChange(file.name, patched.content)
    return replace(fault, fix=fix, diff=patched.diff, file_change=change)

"""Needs that the loader does not find: who should provide each, or why nobody does."""

import shlex
from collections.abc import Iterator, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, Format
from wheelfix.findings import Code, error, finding, listing, warning
from wheelfix.loader import system
from wheelfix.loader.graph import Binding, State
from wheelfix.loader.scene import Scene
from wheelfix.loader.tree import Node
from wheelfix.rules import libpython, providers, routes
from wheelfix.rules.problem import Problem, severity_of


def check(scene: Scene) -> Iterator[Problem]:
    for node, binary in scene.binaries():
        yield from _check_binary(scene, node, binary)


def _check_binary(scene: Scene, node: Node, binary: Binary) -> Iterator[Problem]:
    wanted = []
    absent = []
    for bindings in scene.bindings.get((node, binary.arch), {}).values():
        misses = [binding for binding in bindings if binding.state is State.MISSING]
        if not misses:
            continue
        miss = misses[0]
        if problem := libpython.droppable(scene, miss):
            yield problem
            continue
        choice = providers.by_filename(scene, miss)
        if not choice and (problem := _from_the_system(scene, miss) or _elsewhere(scene, miss)):
            yield problem
            continue
        choice = choice or providers.by_soname(scene, miss)
        if choice and choice.is_tie:
            yield _ambiguous(miss, choice.nodes)
        elif choice:
            wanted += [routes.Wanted(miss.need, provider) for provider in choice.nodes]
        elif not miss.need.weak:
            # Of the loads that miss it, the one with the least hope of finding it elsewhere.
            absent.append(min(misses, key=lambda each: len(providers.system_places(scene, each))))
    yield from routes.connect(scene, node, binary, wanted)
    yield from _unprovided(scene, node, absent)


def _from_the_system(scene: Scene, miss: Binding) -> Problem | None:
    """A system library, asked for under a name that worked only on the build machine."""
    filename = paths.basename(miss.need.name)
    places = providers.system_places(scene, miss)
    # An entry that names another build of it, such as LLVM's libc++, is a choice to respect.
    if any(place.startswith("/") for place in places):
        return None
    if miss.binary.format is Format.MACHO:
        name = system.apple_path(filename)
    else:
        is_system = system.is_system_library(filename, scene.platform.loader)
        name = filename if is_system and filename != miss.need.name else None
    return routes.to_system(miss.requester, miss.binary, miss.need, name) if name else None


def _elsewhere(scene: Scene, miss: Binding) -> Problem | None:
    place = scene.surroundings.elsewhere.get(paths.basename(miss.need.name))
    if place is None:
        return None
    return Problem(
        warning(
            Code.SIBLING_ELSEWHERE,
            miss.requester.name,
            f"It needs {place}, which is in another site-packages, where no relative route holds.",
            "Import that package first, or install both into one environment.",
        )
    )


def _ambiguous(miss: Binding, nodes: Sequence[Node]) -> Problem:
    places = listing([paths.display(node.path) for node in nodes])
    return Problem(
        finding(
            severity_of(miss.need),
            Code.AMBIGUOUS_LIBRARY,
            miss.requester.name,
            f"It needs {miss.need.name}, and different files are equally near: {places}.",
            "Name the right folder with --add-rpath, or remove the other file.",
        )
    )


def _unprovided(scene: Scene, node: Node, misses: Sequence[Binding]) -> Iterator[Problem]:
    by_places: dict[str, list[Binding]] = {}
    for miss in misses:
        if system.LIBPYTHON.fullmatch(paths.basename(miss.need.name)):
            yield libpython.kept(miss)
        else:
            places = " or ".join(providers.system_places(scene, miss))
            by_places.setdefault(places, []).append(miss)
    for places, group in by_places.items():
        needs = f"It needs {listing([_described(scene, miss) for miss in group])}"
        advice = _advice([miss.need.name for miss in group])
        if places:
            them = "it" if len(group) == 1 else "them"
            message = f"{needs}, and loads only on a machine that has {them} in {places}."
            problem = warning(Code.SYSTEM_PATH, node.name, message, advice)
        else:
            nobody = "neither the package, a known sibling nor the system"
            message = f"{needs}, which {nobody} provides."
            problem = error(Code.MISSING_LIBRARY, node.name, message, advice)
        yield Problem(problem, is_external=True)


def _described(scene: Scene, miss: Binding) -> str:
    for namesake in scene.tree.by_filename[paths.basename(miss.need.name)]:
        if not namesake.can_serve(miss.binary):
            remark = f"{paths.display(namesake.path)} is not a library for {miss.binary.arch}"
            return f"{miss.need.name} ({remark})"
    return miss.need.name


def _advice(names: Sequence[str]) -> str:
    flags = " ".join(f"--exclude {shlex.quote(paths.basename(name))}" for name in names)
    return (
        f"Pass {flags} if users install it themselves, --with PATH if another wheel has it, "
        "or --bundle to copy it in from this machine."
    )

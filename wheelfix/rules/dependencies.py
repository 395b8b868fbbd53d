"""Dependencies that the loader does not find: who should provide each, or why nobody does."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wheelfix import paths, remedies
from wheelfix.binary.model import Binary, Edit
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, effect_of_missing
from wheelfix.findings import listing
from wheelfix.resolve import providers
from wheelfix.resolve.graph import Binding, State
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node
from wheelfix.rules import libpython, unreachable


def check(resolution: Resolution) -> Iterator[Fault]:
    """A route or a reason for every dependency that some load misses."""
    for node, binary in resolution.binaries():
        yield from _check_binary(resolution, node, binary)


def _check_binary(resolution: Resolution, node: Node, binary: Binary) -> Iterator[Fault]:
    wanted = []
    unprovided = []
    for bindings in resolution.bindings.get((node, binary.arch), {}).values():
        misses = [binding for binding in bindings if binding.state is State.MISSING]
        if not misses:
            continue
        miss = misses[0]
        answer = _answer(resolution, miss)
        if isinstance(answer, Fault):
            yield answer
        elif answer and answer.is_tie:
            yield _ambiguous(miss, answer.nodes)
        elif answer:
            for provider in answer.nodes:
                wanted.append(unreachable.Wanted(miss.dependency, provider))
        elif not miss.dependency.weak:
            unprovided.append(_least_hopeful(resolution, misses))
    yield from unreachable.connect(resolution, node, binary, wanted)
    yield from _unprovided(resolution, node, unprovided)


def _answer(resolution: Resolution, miss: Binding) -> Fault | providers.Choice | None:
    """The first thing that applies to a missed dependency, in the order of docs/design/rules.md."""
    return (
        libpython.droppable(resolution, miss)
        or providers.by_filename(resolution, miss)
        or _from_the_system(resolution, miss)
        or _in_another_site(resolution, miss)
        or providers.by_soname(resolution, miss)
        or providers.by_bundled_name(resolution, miss)
    )


def _least_hopeful(resolution: Resolution, misses: Sequence[Binding]) -> Binding:
    """Of the loads that miss one dependency, that with the fewest places left to look in."""
    return min(misses, key=lambda miss: len(providers.system_places(resolution, miss)))


def _from_the_system(resolution: Resolution, miss: Binding) -> Fault | None:
    """A system library, asked for under a name that worked only on the build machine."""
    name = resolution.platform.system_name(miss.filename)
    if name is None or name == miss.dependency.name:
        return None
    # An rpath that names another build of it, such as LLVM's libc++, is a choice to respect.
    if any(place.startswith("/") for place in providers.system_places(resolution, miss)):
        return None
    message = f"It needs {miss.dependency.name}, but the system has that library as {name}."
    fault = Fault(
        Code.MISNAMED_NEED,
        effect_of_missing([miss.dependency]),
        miss.requester.name,
        message,
        subjects=[miss.filename],
    )
    return fault.fixed_by(miss.binary, Edit(rename=((miss.dependency.name, name),)))


def _in_another_site(resolution: Resolution, miss: Binding) -> Fault | None:
    place = resolution.surroundings.elsewhere.get(paths.name_key(miss.filename))
    if place is None:
        return None
    return Fault(
        Code.SIBLING_ELSEWHERE,
        Effect.MAY_FAIL,
        miss.requester.name,
        f"It needs {place}, which is in another site-packages, where no relative rpath can lead.",
        "Import that package first, or install both into one environment.",
        subjects=[miss.filename],
    )


def _ambiguous(miss: Binding, nodes: Sequence[Node]) -> Fault:
    places = listing([paths.display(node.path) for node in nodes])
    return Fault(
        Code.AMBIGUOUS_LIBRARY,
        effect_of_missing([miss.dependency]),
        miss.requester.name,
        f"It needs {miss.dependency.name}, and that could be any of these files: {places}.",
        "Name the right folder with --add-rpath, or remove the other file.",
        subjects=[miss.filename],
    )


def _unprovided(resolution: Resolution, node: Node, misses: Sequence[Binding]) -> Iterator[Fault]:
    by_places: dict[str, list[Binding]] = {}
    absent_here = []
    for miss in misses:
        if resolution.surroundings.machine and not _rests_on_a_token(resolution, miss):
            absent_here.append(miss)
        elif resolution.platform.is_libpython(miss.filename):
            yield libpython.kept(miss)
        else:
            places = " or ".join(providers.system_places(resolution, miss))
            by_places.setdefault(places, []).append(miss)
    if absent_here:
        yield _absent_here(resolution, node, absent_here)

    for places, group in by_places.items():
        dependencies = listing([_described(resolution, miss) for miss in group])
        if places:
            code, effect = Code.SYSTEM_PATH, Effect.MAY_FAIL
            them = "it" if len(group) == 1 else "them"
            cause = f"and loads only on a machine that has {them} in {places}"
        else:
            code, effect = Code.MISSING_LIBRARY, Effect.FAILS
            cause = "which no known package ships and the platform does not guarantee"
        filenames = [miss.filename for miss in group]
        message = f"It needs {dependencies}, {cause}."
        fault = Fault(
            code, effect, node.name, message, _advice(resolution, filenames), subjects=filenames
        )
        yield replace(fault, is_external=True)


def _rests_on_a_token(resolution: Resolution, miss: Binding) -> bool:
    rpaths = (attempt.rpath.text for attempt in miss.attempts if attempt.rpath)
    return any(map(resolution.platform.loader.depends_on_machine, rpaths))


def _absent_here(resolution: Resolution, node: Node, misses: Sequence[Binding]) -> Fault:
    dependencies = listing([_described(resolution, miss) for miss in misses])
    message = f"It needs {dependencies}, which neither this environment nor this machine provides."
    filenames = [miss.filename for miss in misses]
    advice, actions = remedies.for_missing(resolution, filenames)
    fault = Fault(
        Code.MISSING_LIBRARY, Effect.FAILS, node.name, message, advice, subjects=filenames
    )
    return replace(fault, actions=actions)


def _described(resolution: Resolution, miss: Binding) -> str:
    for namesake in resolution.tree.by_filename[miss.filename]:
        if not namesake.can_serve(miss.binary):
            remark = f"{paths.display(namesake.path)} is not a library for {miss.binary.arch}"
            return f"{miss.dependency.name} ({remark})"
    return miss.dependency.name


def _advice(resolution: Resolution, filenames: Sequence[str]) -> str:
    flags = " ".join(f"--exclude {shlex.quote(name)}" for name in filenames)
    if resolution.surroundings.is_installed:
        return f"Install what is missing, or pass {flags}."
    if resolution.platform.bundler is None:
        return f"Link it statically, or pass {flags} if users provide it themselves."
    return (
        "Pass --bundle to copy it in from this machine, --with PATH if another wheel has it, "
        f"or {flags} if users install it themselves."
    )

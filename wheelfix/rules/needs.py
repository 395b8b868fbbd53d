"""Needs that the loader does not find: who should provide each, or why nobody does."""

import shlex
from collections.abc import Iterator, Sequence

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit
from wheelfix.codes import Code
from wheelfix.findings import Severity, listing
from wheelfix.resolve.graph import Binding, State
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node
from wheelfix.rules import libpython, providers, remedies, routes
from wheelfix.rules.fault import Fault, fixable, severity_of


def check(resolution: Resolution) -> Iterator[Fault]:
    """A route or a reason for every need that some load misses."""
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
                wanted.append(routes.Wanted(miss.need, provider))
        elif not miss.need.weak:
            unprovided.append(_least_hopeful(resolution, misses))
    yield from routes.connect(resolution, node, binary, wanted)
    yield from _unprovided(resolution, node, unprovided)


def _answer(resolution: Resolution, miss: Binding) -> Fault | providers.Choice | None:
    """The first thing that applies to a missed need, in the order that docs/rules.md gives."""
    return (
        libpython.droppable(resolution, miss)
        or providers.by_filename(resolution, miss)
        or _from_the_system(resolution, miss)
        or _in_another_site(resolution, miss)
        or providers.by_soname(resolution, miss)
    )


def _least_hopeful(resolution: Resolution, misses: Sequence[Binding]) -> Binding:
    """Of the loads that miss one need, that with the fewest places left on the user's machine."""
    return min(misses, key=lambda miss: len(providers.system_places(resolution, miss)))


def _from_the_system(resolution: Resolution, miss: Binding) -> Fault | None:
    """A system library, asked for under a name that worked only on the build machine."""
    name = resolution.platform.system_name(miss.filename)
    if name is None or name == miss.need.name:
        return None
    # An rpath that names another build of it, such as LLVM's libc++, is a choice to respect.
    if any(place.startswith("/") for place in providers.system_places(resolution, miss)):
        return None
    message = f"It needs {miss.need.name}, but the system has that library as {name}."
    finding = Code.MISNAMED_NEED.finding(
        severity_of([miss.need]), miss.requester.name, message, subjects=[miss.filename]
    )
    return fixable(finding, miss.binary, Edit(rename=((miss.need.name, name),)))


def _in_another_site(resolution: Resolution, miss: Binding) -> Fault | None:
    place = resolution.surroundings.elsewhere.get(paths.name_key(miss.filename))
    if place is None:
        return None
    finding = Code.SIBLING_ELSEWHERE.finding(
        "warning",
        miss.requester.name,
        f"It needs {place}, which is in another site-packages, where no relative route holds.",
        "Import that package first, or install both into one environment.",
        subjects=[miss.filename],
    )
    return Fault(finding)


def _ambiguous(miss: Binding, nodes: Sequence[Node]) -> Fault:
    places = listing([paths.display(node.path) for node in nodes])
    finding = Code.AMBIGUOUS_LIBRARY.finding(
        severity_of([miss.need]),
        miss.requester.name,
        f"It needs {miss.need.name}, and different files are equally near: {places}.",
        "Name the right folder with --add-rpath, or remove the other file.",
        subjects=[miss.filename],
    )
    return Fault(finding)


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
        needs = listing([_described(resolution, miss) for miss in group])
        severity: Severity
        if places:
            code, severity = Code.SYSTEM_PATH, "warning"
            them = "it" if len(group) == 1 else "them"
            cause = f"and loads only on a machine that has {them} in {places}"
        else:
            code, severity = Code.MISSING_LIBRARY, "error"
            cause = "which neither the package, a known sibling nor the system provides"
        filenames = [miss.filename for miss in group]
        message = f"It needs {needs}, {cause}."
        finding = code.finding(
            severity, node.name, message, _advice(resolution, filenames), subjects=filenames
        )
        yield Fault(finding, is_external=True)


def _rests_on_a_token(resolution: Resolution, miss: Binding) -> bool:
    rpaths = (attempt.rpath.text for attempt in miss.attempts if attempt.rpath)
    return any(map(resolution.platform.loader.depends_on_machine, rpaths))


def _absent_here(resolution: Resolution, node: Node, misses: Sequence[Binding]) -> Fault:
    needs = listing([_described(resolution, miss) for miss in misses])
    message = f"It needs {needs}, which neither this environment nor this machine provides."
    filenames = [miss.filename for miss in misses]
    advice, command = remedies.for_missing(resolution, filenames)
    finding = Code.MISSING_LIBRARY.finding("error", node.name, message, advice, subjects=filenames)
    return Fault(finding, command=command)


def _described(resolution: Resolution, miss: Binding) -> str:
    for namesake in resolution.tree.by_filename[miss.filename]:
        if not namesake.can_serve(miss.binary):
            remark = f"{paths.display(namesake.path)} is not a library for {miss.binary.arch}"
            return f"{miss.need.name} ({remark})"
    return miss.need.name


def _advice(resolution: Resolution, filenames: Sequence[str]) -> str:
    flags = " ".join(f"--exclude {shlex.quote(name)}" for name in filenames)
    if resolution.surroundings.is_installed:
        return f"Install what is missing, or pass {flags}."
    return (
        f"Pass {flags} if users install it themselves, --with PATH if another wheel has it, "
        "or --bundle to copy it in from this machine."
    )

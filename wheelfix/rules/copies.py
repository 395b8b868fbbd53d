"""Libraries of which one process can load two copies, or the wrong one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from wheelfix import paths, remedies
from wheelfix.binary import mangling
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.errors import MalformedBinaryError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import count, listing
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Binding, Load
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import library_in
from wheelfix.resolve.tree import Node, Origin
from wheelfix.source.calls import Action


def check(resolution: Resolution) -> Iterator[Fault]:
    """A warning for each library that can be loaded from several places."""
    for arch in sorted(resolution.platform.archs):
        loads = [load for load in resolution.loads if load.arch == arch]
        for name, copies in _copies_that_meet(loads):
            if all(node.origin is Origin.ASSUMED for node in copies):
                continue  # several guesses at one file
            places = listing(sorted(paths.display(node.path) for node in copies))
            message = (
                f"One process can load {name} from {places}. It then has two copies with "
                "separate state, or uses whichever it loads first."
            )
            advice = "Link everything against one copy."
            yield Fault(Code.TWO_COPIES, Effect.LOADS, "", message, advice, subjects=[name])


def check_siblings(resolution: Resolution) -> Iterator[Fault]:
    """Find a library that loses to an older namesake in a sibling that is imported first."""
    namesakes = [node for node in resolution.surroundings.nodes if node.origin is Origin.SIBLING]
    for binding in resolution.distinct_bindings() if namesakes else ():
        ours = binding.provider
        if ours is None or ours.origin is not Origin.PACKAGE:
            continue
        for theirs in _may_be_imported(resolution, ours, namesakes):
            lacking = _lacking_in(theirs, resolution, binding, ours)
            package = siblings.top_level(theirs.path)
            if lacking and (place := _import_before(resolution, binding.requester, package)):
                yield _shadowed(binding, theirs, place, lacking)


def _may_be_imported(resolution: Resolution, ours: Node, others: Sequence[Node]) -> Iterator[Node]:
    """Yield a library's namesakes in the packages that are required, or named in an `__init__`."""
    files, requires = resolution.contents.python.files, resolution.contents.metadata.requires
    inits = b"\n".join(map(files.read, files.inits_above(ours.path)))
    if not requires and b"import" not in inits:
        return  # an environment may have many unrelated copies, which are costly to read
    for theirs in others:
        if theirs.filename != ours.filename or theirs.is_same_as(ours):
            continue
        package = siblings.top_level(theirs.path)
        if siblings.is_declared(theirs.path, requires) or package.encode(errors="replace") in inits:
            yield theirs


def _import_before(resolution: Resolution, node: Node, package: str) -> str:
    """Return the place where a package is always imported before a file is loaded, if any."""
    python = resolution.contents.python
    if f"{paths.SITE}/{package}" in resolution.contents.folders:
        return ""
    module, *_ = (load.root for load in resolution.loads_of[node])
    place = ""
    for fact in python.startup(module.path, only_certain=True):
        if python.loads(fact, module.path):
            return place
        if fact.action is Action.IMPORT and fact.target.partition(".")[0] == package:
            place = place or (fact.place if fact.always else "")
    return place


def _lacking_in(theirs: Node, resolution: Resolution, binding: Binding, ours: Node) -> list[str]:
    """List the symbols that a binary would miss, if the loader took the other file for its own."""
    nodes = binding.requester, ours, theirs
    user, own, other = (library_in(resolution, node, binding.binary.arch) for node in nodes)
    if user is None or own is None or other is None:
        return []
    answers = resolution.platform.loader.answers_to(other.binary.soname, None)
    if paths.name_key(binding.dependency.name) not in answers:
        return []
    try:
        provided = filter(own.symbols.provides, user.symbols.imports)
        return [symbol.name for symbol in provided if not other.symbols.provides(symbol)]
    except MalformedBinaryError:
        return []


def _shadowed(binding: Binding, theirs: Node, place: str, lacking: Sequence[str]) -> Fault:
    names = listing([mangling.demangled(name) for name in sorted(lacking, key=len)[:3]])
    if len(lacking) > 3:
        names = f"{count(len(lacking), 'symbol')}, such as {names}"
    message = (
        f"It needs the package's {binding.filename}, but gets {paths.display(theirs.path)}, since "
        f"that package is imported first ({place}). That copy lacks {names}."
    )
    owner = theirs.seen_file.owner if theirs.seen_file else None
    return Fault(
        Code.SHADOWED_LIBRARY,
        Effect.FAILS,
        binding.requester.name,
        message,
        "Require a newer release of that package, or give the library a unique name.",
        subjects=[binding.filename, *lacking],
        actions=remedies.move(owner, ">") if owner else (),
    )


def _copies_that_meet(loads: Sequence[Load]) -> Iterator[tuple[str, set[Node]]]:
    # Extension modules all end up in one interpreter. Any other top-level binary may be used alone.
    interpreter: list[Load] = []
    processes = [interpreter]
    for load in loads:
        if load.binary.is_module:
            interpreter.append(load)
        else:
            processes.append([load])
    for process in processes:
        for name, nodes in _files_by_library(process).items():
            if len(nodes) > 1:
                yield name, nodes

    # Copies with one file name may be alternatives, as in a release tree and a debug tree.
    # Under different names they are flattened links, which one program can well load together.
    libraries = [load for load in loads if load.binary.kind is not Kind.EXECUTABLE]
    for name, nodes in _files_by_library(libraries).items():
        if len({paths.name_key(node.filename) for node in nodes}) > 1:
            yield name, nodes


def _files_by_library(loads: Iterable[Load]) -> dict[str, set[Node]]:
    """The files that these loads need, by the name that each gives itself."""
    needed: defaultdict[str, set[Node]] = defaultdict(set)
    for load in loads:
        needed[load.arch].update(load.nodes[1:])
    copies = defaultdict(set)
    for arch, nodes in needed.items():
        for node in nodes:
            binary = node.binary(arch)
            name = paths.basename(binary.soname) if binary and binary.soname else node.filename
            copies[paths.name_key(name)].add(node)
    return dict(sorted(copies.items()))

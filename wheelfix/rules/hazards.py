"""Needs that resolve, but in a way that the user should know about."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from wheelfix import paths
from wheelfix.binary.model import Format, Kind
from wheelfix.findings import Code, listing, warning
from wheelfix.loader import siblings, system
from wheelfix.loader.graph import Binding, Load
from wheelfix.loader.scene import Scene
from wheelfix.loader.tree import Node, Origin
from wheelfix.rules.problem import Problem


def check(scene: Scene) -> Iterator[Problem]:
    yield from _two_copies(scene)
    yield from _repeated_needs(scene)
    unconfirmed: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for needs in scene.bindings.values():
        for bindings in needs.values():
            binding = bindings[0]
            if not (target := binding.target) or binding.reused:
                continue
            if _is_unconfirmed(scene, target):
                # The folder of a framework, and not one for each library deep inside it.
                folder = re.sub(r"/[^/]+\.framework/.*", "", target.folder)
                unconfirmed[folder][target.filename] = None
            elif target.origin is Origin.HOST and system.is_build_path(target.path):
                yield _outside_environment(binding, target)
            elif binding.need.name.startswith("@") and _differs_in_case(binding, target):
                yield _case_mismatch(binding, target)
    for folder, names in unconfirmed.items():
        yield _assumed(scene, folder, list(names))


def _is_unconfirmed(scene: Scene, target: Node) -> bool:
    if target.origin is not Origin.ASSUMED:
        return False
    is_plausible = siblings.is_plausible(target.path, scene.contents.metadata.requires)
    return scene.surroundings.is_installed or not is_plausible


def _assumed(scene: Scene, folder: str, names: list[str]) -> Problem:
    message = f"The package looks for {listing(names)} in {paths.display(folder)}, "
    if scene.surroundings.is_installed:
        message += "and this environment has no such file there."
        advice = "Install the package that provides it."
    else:
        message += "and nothing confirms that a sibling has it there."
        advice = "Pass that sibling's wheel with --with."
    return Problem(warning(Code.ASSUMED_SIBLING, "", message, advice))


def _outside_environment(binding: Binding, target: Node) -> Problem:
    message = f"It loads {target.path}, by a path that holds only on this machine."
    advice = "Keep that file where it is, or install a repaired wheel."
    return Problem(warning(Code.SYSTEM_PATH, binding.requester.name, message, advice))


def _differs_in_case(binding: Binding, target: Node) -> bool:
    tail = binding.need.name.partition("/")[2]
    folder = binding.entry.folder if binding.entry else binding.requester.folder
    spelt = paths.normalise(f"{folder}/{tail}")
    return spelt != target.path and spelt.casefold() == target.path.casefold()


def _case_mismatch(binding: Binding, target: Node) -> Problem:
    message = (
        f"It finds {paths.display(target.path)} for {binding.need.name} only on a volume "
        "that ignores case."
    )
    advice = "Spell the file and the need alike."
    return Problem(warning(Code.CASE_MISMATCH, binding.requester.name, message, advice))


def _repeated_needs(scene: Scene) -> Iterator[Problem]:
    """Symbols bind to a library by its position, so a repeat cannot be taken out."""
    for node, binary in scene.binaries():
        counts = Counter(need.name for need in binary.needs)
        repeated = [name for name, count in counts.items() if count > 1]
        if repeated and binary.format is Format.MACHO:
            message = (
                f"It names {listing(repeated)} more than once, which macOS 15.4 and later can "
                "refuse to load."
            )
            yield Problem(warning(Code.DUPLICATE_NEED, node.name, message, "Link to it only once."))


def _two_copies(scene: Scene) -> Iterator[Problem]:
    for arch in sorted(scene.platform.archs):
        loads = [load for load in scene.loads if load.binary.arch == arch]
        for name, copies in _copies_that_meet(loads):
            if all(node.origin is Origin.ASSUMED for node in copies):
                continue  # several guesses at one file
            places = listing(sorted(paths.display(node.path) for node in copies))
            message = (
                f"One process can load {name} from {places}: either twice, with separate "
                "state, or whichever comes first."
            )
            advice = "Link everything against one copy."
            yield Problem(warning(Code.TWO_COPIES, "", message, advice))


def _copies_that_meet(loads: Sequence[Load]) -> Iterator[tuple[str, set[Node]]]:
    # Extension modules all end up in one interpreter. Any other entry point may be used alone.
    modules = [load for load in loads if load.binary.is_module]
    for process in [modules, *([load] for load in loads if not load.binary.is_module)]:
        yield from ((name, nodes) for name, nodes in _by_identity(process) if len(nodes) > 1)
    # Copies with one file name may be alternatives, as in a release tree and a debug tree.
    # Under different names they are flattened links, which one program can well load together.
    libraries = [load for load in loads if load.binary.kind is not Kind.EXECUTABLE]
    for name, nodes in _by_identity(libraries):
        if len({node.filename for node in nodes}) > 1:
            yield name, nodes


def _by_identity(loads: Iterable[Load]) -> Iterable[tuple[str, set[Node]]]:
    copies = defaultdict(set)
    for load in loads:
        for node in load.nodes()[1:]:
            binary = node.binary(load.binary.arch)
            copies[paths.basename(binary.soname if binary else "") or node.filename].add(node)
    return copies.items()

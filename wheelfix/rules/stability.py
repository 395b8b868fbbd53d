"""A need that resolved before the edits must resolve to the same file after them."""

from collections.abc import Iterator

from wheelfix import paths
from wheelfix.binary.model import Edit
from wheelfix.findings import Code, Finding, error, note
from wheelfix.loader.graph import Binding, State
from wheelfix.loader.scene import Scene
from wheelfix.rules.problem import Problem, fixable


def pins(before: Scene, after: Scene) -> Iterator[Problem]:
    """Edits that hold a need to its file, where another edit would draw it away."""
    for old, new in _rebound(before, after):
        node, binary = new.requester, new.binary
        if old.binary.runpath and not binary.runpath:
            edit = Edit(keep_empty_runpath=True)
        elif old.target and old.target.scheme == node.scheme:
            edit = Edit(pin=(paths.route(binary.format.origin, node.folder, old.target.folder),))
        else:
            continue
        yield fixable(note(Code.ROUTE_CONFLICT, node.name, _message(old, new)), binary, edit)


def conflicts(before: Scene, after: Scene) -> list[Finding]:
    advice = "Give the two files different names, or choose the routes with --add-rpath."
    return [
        error(Code.ROUTE_CONFLICT, old.requester.name, _message(old, new), advice)
        for old, new in _rebound(before, after)
    ]


def _rebound(before: Scene, after: Scene) -> Iterator[tuple[Binding, Binding]]:
    loads = {(load.root.path, load.binary.arch): load for load in after.loads}
    for load in before.loads:
        # A library that nothing reached before may still be opened directly.
        key = load.root.path, load.binary.arch
        later = loads.get(key) or after.load(after.tree.nodes[load.root.path], load.binary.arch)
        now = {(each.requester.path, each.need.name): each for each in later.bindings}
        succeeded = load.succeeds
        for old in load.bindings:
            new = now.get((old.requester.path, old.need.name))
            if new is None or old.state is State.MISSING:
                continue
            if old.target:
                is_changed = new.target is None or not old.target.is_same_as(new.target)
            else:
                # A load that failed never got as far as using the system's library.
                is_changed = new.state is not old.state and succeeded
            if is_changed:
                yield old, new


def _message(old: Binding, new: Binding) -> str:
    def place(binding: Binding) -> str:
        if binding.target:
            return paths.display(binding.target.path)
        return "nothing" if binding.state is State.MISSING else "the system's"

    return f"The other edits would move its need {old.need.name} from {place(old)} to {place(new)}."

"""A need that resolved before the edits must resolve to the same file after them."""

from collections.abc import Iterator

from wheelfix import paths
from wheelfix.binary.model import Edit
from wheelfix.codes import Code
from wheelfix.findings import Finding, Severity
from wheelfix.platforms.base import Platform
from wheelfix.resolve.graph import Binding, State
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault, fixable


def pins(before: Resolution, after: Resolution) -> Iterator[Fault]:
    """Edits that hold a need to its file, where another edit would draw it away."""
    for old, new in _moved(before, after):
        if edit := _pin(before.platform, old, new):
            yield fixable(_finding("note", old, new), new.binary, edit)


def _pin(platform: Platform, old: Binding, new: Binding) -> Edit | None:
    if platform.routes_in_python:
        return None  # added folders are searched in no promised order
    was_isolated = not platform.loader.shares_rpaths(old.binary)
    if was_isolated and platform.loader.shares_rpaths(new.binary):
        return Edit(stay_isolated=True)
    if old.provider is None or old.provider.scheme != new.requester.scheme:
        return None
    if rpath := platform.route(new.requester.folder, old.provider.folder):
        return Edit(pin=(rpath,))
    return None


def conflicts(before: Resolution, after: Resolution) -> list[Finding]:
    """An error for each need that the edits have moved."""
    advice = "Give the two files different names, or choose the routes with --add-rpath."
    return [_finding("error", old, new, advice) for old, new in _moved(before, after)]


def _moved(before: Resolution, after: Resolution) -> Iterator[tuple[Binding, Binding]]:
    if after is before:
        return
    later_loads = {(load.root.path, load.arch): load for load in after.loads}
    for load in before.loads:
        path, arch = load.root.path, load.arch
        # A library that nothing reached before may still be opened directly.
        later = later_loads.get((path, arch))
        if later is None:
            requesters = [visit.node.path for visit in load.visits]
            later = after.search.load(after.tree.nodes[path], arch, as_far_as=requesters)
        now = {(each.requester.path, each.need.name): each for each in later.bindings}
        for old in load.bindings:
            new = now.get((old.requester.path, old.need.name))
            if new is None or old.state is State.MISSING:
                continue
            if old.provider:
                has_moved = new.provider is None or not old.provider.is_same_as(new.provider)
            elif before.platform.is_runtime(old.filename):
                has_moved = False  # a folder that has a runtime means its DLLs to use that one
            else:
                # A load that failed never got as far as using the system's library.
                has_moved = new.state is not old.state and load.succeeds
            if has_moved:
                yield old, new


def _finding(severity: Severity, old: Binding, new: Binding, advice: str = "") -> Finding:
    message = (
        f"The other edits would move its dependency {old.need.name} from {_place(old)} to "
        f"{_place(new)}."
    )
    file = old.requester.name
    return Code.ROUTE_CONFLICT.finding(severity, file, message, advice, subjects=[old.filename])


def _place(binding: Binding) -> str:
    if binding.provider:
        return paths.display(binding.provider.path)
    if binding.state is State.MISSING:
        return "nothing"
    return "the system's"

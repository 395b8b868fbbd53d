"""Dependencies that some edits would bind to another file, and the rpaths that prevent it."""

from collections.abc import Iterator
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Edit
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.platforms.base import Platform
from wheelfix.resolve.graph import Binding, Load, State
from wheelfix.resolve.resolution import Resolution


class Move(NamedTuple):
    """A dependency that was found before the edits, and leads elsewhere after them."""

    old: Binding
    new: Binding
    load: Load  # as it was before

    def __str__(self) -> str:
        return (
            f"{paths.display(self.old.requester.path)} would get {self.old.dependency.name} from "
            f"{_place(self.new)} instead of {_place(self.old)}"
        )


def pins(before: Resolution, after: Resolution) -> Iterator[Fault]:
    """Edits that hold a dependency to its file, where another edit would draw it away."""
    for move in moves(before, after):
        if edit := _pin(before.platform, move.old, move.new):
            fault = Fault(
                Code.ROUTE_CONFLICT,
                Effect.NONE,
                move.old.requester.name,
                f"After the other edits, {move}.",
                subjects=[move.old.filename],
            )
            yield fault.fixed_by(move.new.binary, edit)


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


def moves(before: Resolution, after: Resolution) -> Iterator[Move]:
    """Compare each load of a package with the same load after some edits."""
    if after is before:
        return
    later_loads = {(load.root.path, load.arch): load for load in after.loads}
    for load in before.loads:
        path, arch = load.root.path, load.arch
        # A library that nothing reached before may still be opened directly.
        later = later_loads.get((path, arch))
        if later is None:
            requesters = [step.node.path for step in load.steps]
            later = after.search.load(after.tree.nodes[path], arch, as_far_as=requesters)
        now = {(each.requester.path, each.dependency.name): each for each in later.bindings}
        for old in load.bindings:
            new = now.get((old.requester.path, old.dependency.name))
            if new is not None and old.state is not State.MISSING and _differ(old, new):
                yield Move(old, new, load)


def _differ(old: Binding, new: Binding) -> bool:
    if old.provider:
        return new.provider is None or not old.provider.is_same_as(new.provider)
    if old.system_file and new.system_file:
        return not old.system_file.node.is_same_as(new.system_file.node)
    return new.state is not old.state


def _place(binding: Binding) -> str:
    if binding.provider:
        return paths.display(binding.provider.folder)
    if binding.system_file:
        return binding.system_file.node.folder
    if binding.state is State.MISSING:
        return "nowhere"
    return "the system"

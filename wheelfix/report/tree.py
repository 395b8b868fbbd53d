"""`wheelfix show`: who needs what, as a tree for each entry point."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import TextIO

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from wheelfix import paths
from wheelfix.report.terminal import printable
from wheelfix.resolve.graph import Binding, Load, Rpath, State
from wheelfix.resolve.tree import Node, Origin

_STYLES = {State.FOUND: "", State.SYSTEM: "dim", State.EXCLUDED: "dim", State.MISSING: "bold red"}
_ORIGINS = {
    Origin.PACKAGE: "",
    Origin.SIBLING: " [sibling, seen]",
    Origin.ASSUMED: " [sibling, assumed]",
    Origin.HOST: " [on this machine]",
}


def print_trees(loads: Iterable[Load], stream: TextIO, colour: bool) -> None:
    """Print a tree for each load."""
    # So wide that nothing wraps: a path should be whole when it is copied or searched for.
    console = Console(file=stream, width=1 << 16, color_system="standard" if colour else None)
    for load in loads:
        console.print(_tree(load))
        console.print()


def _tree(load: Load) -> Tree:
    kind = "extension module" if load.binary.is_module else load.binary.kind.value
    root = Tree(_text(f"{paths.display(load.root.path)} ({load.arch} {kind})", "bold"))
    by_requester: defaultdict[Node, list[Binding]] = defaultdict(list)
    for binding in load.bindings:
        by_requester[binding.requester].append(binding)
    # Each library's needs appear once, where it is first loaded.
    queue = deque([(load.root, root)])
    while queue:
        node, branch = queue.popleft()
        for binding in by_requester.pop(node, []):
            child = branch.add(_text(_describe(binding, load.root), _STYLES[binding.state]))
            if binding.provider:
                queue.append((binding.provider, child))
            elif binding.state is State.MISSING:
                for line in _attempts(binding, load.root):
                    child.add(_text(line, "dim"))
    return root


def _describe(binding: Binding, root: Node) -> str:
    name = binding.need.name + (" (weak)" if binding.need.weak else "")
    if binding.system_file:
        node, variable = binding.system_file
        how = f" (via {variable})" if variable else ""
        return f"{name} => {node.path}{_ORIGINS[node.origin]}{how}"
    if binding.provider is None:
        return f"{name}: {'NOT FOUND' if binding.state is State.MISSING else binding.state.value}"
    how = " (already loaded)" if binding.reused else _via(binding.rpath, binding.requester, root)
    return (
        f"{name} => {paths.display(binding.provider.path)}{_ORIGINS[binding.provider.origin]}{how}"
    )


def _attempts(binding: Binding, root: Node) -> list[str]:
    lines = []
    for attempt in binding.attempts:
        via = _via(attempt.rpath, binding.requester, root)
        is_obvious = via == f" (via {paths.folder_of(attempt.place)})"
        lines.append(f"tried {attempt.place}{'' if is_obvious else via}: {attempt.failure}")
    return lines or ["it has no search path, and this is not a system library"]


def _via(rpath: Rpath | None, requester: Node, root: Node) -> str:
    if rpath is None:
        return ""
    owner = rpath.owner or root
    inherited = "" if owner is requester else f", inherited from {owner.filename}"
    return f" (via {rpath.text or 'an empty rpath'}{inherited})"


def _text(text: str, style: str) -> Text:
    return Text(printable(text), style)

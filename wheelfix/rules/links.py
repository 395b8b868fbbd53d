"""Which of a package's files lead to which, whether or not a route is there yet."""

from collections import defaultdict
from collections.abc import Iterator

from wheelfix import paths
from wheelfix.resolve.graph import State
from wheelfix.resolve.resolution import Resolution


class Links:
    """The needs between a package's files in any of some resolutions, by install path."""

    def __init__(self, *resolutions: Resolution) -> None:
        self._requesters: defaultdict[str, set[str]] = defaultdict(set)
        for resolution in resolutions:
            for requester, provider in _links(resolution):
                self._requesters[provider].add(requester)

    def leading_to(self, path: str) -> list[str]:
        """The file itself, and then every file whose load takes it in."""
        found = [path]
        seen = {path}
        for each in found:
            if new := self._requesters[each] - seen:
                found += sorted(new)
                seen |= new
        return found


def _links(resolution: Resolution) -> Iterator[tuple[str, str]]:
    tree = resolution.tree
    for visit in resolution.visits:
        for binding in visit.bindings:
            if binding.provider:
                yield binding.requester.path, binding.provider.path
            elif binding.state is State.MISSING:
                name = paths.basename(binding.need.name)
                for node in [*tree.by_filename[name], *tree.by_soname[name]]:
                    yield binding.requester.path, node.path

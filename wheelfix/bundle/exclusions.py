"""The libraries that a bundler must not copy."""

from wheelfix.resolve.graph import Binding, State
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Origin


def not_to_copy(resolution: Resolution) -> list[str]:
    """The file names that siblings, drivers and the user provide, and a libpython that stays."""
    names = set()
    for load in resolution.loads:
        for binding in load.bindings:
            if binding.filename and _is_provided_by_others(resolution, binding):
                names.add(binding.filename)
    return sorted(names)


def _is_provided_by_others(resolution: Resolution, binding: Binding) -> bool:
    if binding.provider and binding.provider.origin is not Origin.PACKAGE:
        return True
    if binding.state is State.EXCLUDED:
        return True
    platform = resolution.platform
    return platform.is_driver(binding.filename) or platform.is_libpython(binding.filename)

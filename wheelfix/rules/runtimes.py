"""A compiler's runtime that the package needs, and that a new machine does not have."""

from collections.abc import Iterator

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.resolve.graph import State
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault


def check(resolution: Resolution) -> Iterator[Fault]:
    """One warning for the whole package, since one installer settles it."""
    if resolution.surroundings.is_installed:
        return  # this machine either has it, or it is a missing library
    by_key = {}
    for needs in resolution.bindings.values():
        for bindings in needs.values():
            name = bindings[0].filename
            is_left_to_system = any(binding.state is State.SYSTEM for binding in bindings)
            if is_left_to_system and resolution.platform.is_runtime(name):
                by_key[paths.name_key(name)] = name
    excluded = resolution.options.exclude
    names = [name for _, name in sorted(by_key.items()) if not paths.matches_any(name, excluded)]
    if names:
        message = (
            f"It needs {listing(names)} from the Visual C++ redistributable, which most machines "
            "have but a new one lacks."
        )
        advice = "Tell users to install the redistributable, or pass --bundle to ship a copy."
        finding = Code.MISSING_RUNTIME.finding("warning", "", message, advice, subjects=names)
        yield Fault(finding, is_external=True)

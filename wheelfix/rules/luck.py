"""Needs that resolve only by a guess, or only on some machines."""

from collections import defaultdict
from collections.abc import Iterator

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.platforms import places
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Binding
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin
from wheelfix.rules.fault import Fault


def check(resolution: Resolution) -> Iterator[Fault]:
    """A warning for each such need, and one for each folder that was only assumed."""
    unconfirmed = defaultdict(list)
    for needs in resolution.bindings.values():
        for binding, *_ in needs.values():
            provider = binding.provider
            if provider is None or binding.reused:
                continue
            if _is_unconfirmed(resolution, provider):
                folder = resolution.platform.library_folder(provider.path)
                unconfirmed[folder].append(binding.filename)
            elif provider.origin is Origin.HOST and places.is_build_path(provider.path):
                yield _outside_environment(binding, provider)
            elif binding.differs_in_case:
                yield _case_mismatch(binding, provider)
    for folder, names in unconfirmed.items():
        yield _assumed(resolution, folder, list(dict.fromkeys(names)))


def _is_unconfirmed(resolution: Resolution, provider: Node) -> bool:
    if provider.origin is not Origin.ASSUMED:
        return False
    if resolution.surroundings.is_installed:
        return True
    if siblings.is_well_known(provider.path):
        return False
    return not siblings.is_plausible(provider.path, resolution.contents.metadata.requires)


def _assumed(resolution: Resolution, folder: str, names: list[str]) -> Fault:
    message = f"The package looks for {listing(names, most=6)} in {paths.display(folder)}, "
    if resolution.surroundings.is_installed:
        message += "and this environment has no such file there."
        advice = "Install the package that provides it."
    else:
        message += "and nothing confirms that a sibling has it there."
        advice = "Pass that sibling's wheel with --with."
    return Fault(Code.ASSUMED_SIBLING.finding("warning", "", message, advice, subjects=names))


def _outside_environment(binding: Binding, provider: Node) -> Fault:
    message = f"It loads {provider.path}, by a path that holds only on this machine."
    advice = "Keep that file where it is, or install a repaired wheel."
    return _warning(Code.SYSTEM_PATH, binding, message, advice)


def _case_mismatch(binding: Binding, provider: Node) -> Fault:
    message = (
        f"It finds {paths.display(provider.path)} for {binding.need.name} only on a volume "
        "that ignores case."
    )
    return _warning(
        Code.CASE_MISMATCH, binding, message, "Spell the file and the dependency alike."
    )


def _warning(code: Code, binding: Binding, message: str, advice: str) -> Fault:
    file = binding.requester.name
    return Fault(code.finding("warning", file, message, advice, subjects=[binding.filename]))

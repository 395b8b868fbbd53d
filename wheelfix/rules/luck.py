"""Needs that resolve only by a guess, or only on some machines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.platforms import places
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Binding
from wheelfix.resolve.machine import SystemFile
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node, Origin
from wheelfix.rules import remedies
from wheelfix.rules.fault import Fault, severity_of


def check(resolution: Resolution) -> Iterator[Fault]:
    """A warning for each such need, and a finding for each folder that was only assumed."""
    unconfirmed: defaultdict[tuple[str, str], list[Binding]] = defaultdict(list)
    for needs in resolution.bindings.values():
        for binding, *_ in needs.values():
            provider = binding.provider
            if binding.system_file and binding.system_file.variable:
                yield from _through_variable(resolution, binding, binding.system_file)
            if provider is None:
                continue
            if _is_unconfirmed(resolution, provider):
                # A guess is said once for a wheel. In an environment, it is each file's failure.
                file = binding.requester.name if resolution.surroundings.is_installed else ""
                unconfirmed[resolution.platform.library_folder(provider.path), file].append(binding)
            elif binding.reused:
                continue
            elif provider.origin is Origin.HOST and places.is_build_path(provider.path):
                yield _outside_environment(binding, provider)
            elif binding.differs_in_case:
                yield _case_mismatch(binding, provider)
    for (folder, file), bindings in unconfirmed.items():
        yield _not_installed(resolution, folder, bindings) if file else _assumed(folder, bindings)


def _is_unconfirmed(resolution: Resolution, provider: Node) -> bool:
    if provider.origin is not Origin.ASSUMED:
        return False
    if resolution.surroundings.is_installed:
        return True
    return not siblings.is_plausible(provider.path, resolution.contents.metadata.requires)


def _assumed(folder: str, bindings: Sequence[Binding]) -> Fault:
    names = _filenames(bindings)
    message = (
        f"The package looks for {listing(names, most=6)} in {paths.display(folder)}, and nothing "
        "confirms that a sibling has it there."
    )
    advice = "Pass that sibling's wheel with --with."
    return Fault(Code.ASSUMED_SIBLING.finding("warning", "", message, advice, subjects=names))


def _not_installed(resolution: Resolution, folder: str, bindings: Sequence[Binding]) -> Fault:
    names = _filenames(bindings)
    message = (
        f"It needs {listing(names)} from {paths.display(folder)}, and this environment has no "
        "such file there."
    )
    advice, command = remedies.for_absent_sibling(resolution, folder)
    severity = severity_of(binding.need for binding in bindings)
    file = bindings[0].requester.name
    finding = Code.ASSUMED_SIBLING.finding(severity, file, message, advice, subjects=names)
    return Fault(finding, command=command)


def _filenames(bindings: Sequence[Binding]) -> list[str]:
    return list(dict.fromkeys(binding.filename for binding in bindings))


def _through_variable(
    resolution: Resolution, binding: Binding, found: SystemFile
) -> Iterator[Fault]:
    if not paths.matches_any(binding.filename, resolution.options.exclude):
        message = f"It gets {binding.filename} from {found.node.folder}, by {found.variable}."
        advice = "It may not load, or load another file, wherever that variable is not set."
        yield _warning(Code.SYSTEM_PATH, binding, message, advice)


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

"""Dependencies that are found only by a guess, or only on some machines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wheelfix import paths, remedies
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, effect_of_missing
from wheelfix.findings import Assumption, listing
from wheelfix.platforms.rpaths import is_build_path
from wheelfix.resolve import siblings
from wheelfix.resolve.graph import Binding, State
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.surroundings import SystemFile
from wheelfix.resolve.tree import Node, Origin


def check(resolution: Resolution) -> Iterator[Fault]:
    """Report dependencies that load here, but may not for users.

    Such a library is found through an environment variable, in a build folder, under a name in
    another case, or in a sibling that is only assumed to have it.
    """
    unconfirmed: defaultdict[tuple[str, str], list[Binding]] = defaultdict(list)
    for binding in resolution.distinct_bindings():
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
        elif provider.origin is Origin.HOST and is_build_path(provider.path):
            yield _outside_environment(binding, provider)
        elif binding.differs_in_case:
            yield _case_mismatch(binding, provider)
    for (folder, file), bindings in unconfirmed.items():
        yield _not_installed(resolution, folder, bindings) if file else _assumed(folder, bindings)


def assumptions(resolution: Resolution) -> Iterator[Assumption]:
    """An assumption for each folder of an unseen sibling, and for what users must supply."""
    in_siblings: defaultdict[str, list[Binding]] = defaultdict(list)
    from_users = []
    for binding in resolution.distinct_bindings():
        provider = binding.provider
        is_unseen = binding.state is State.SYSTEM and binding.system_file is None
        if provider and provider.origin is Origin.ASSUMED:
            in_siblings[resolution.platform.library_folder(provider.path)].append(binding)
        elif binding.state is State.EXCLUDED or (
            is_unseen and resolution.platform.is_driver(binding.filename)
        ):
            from_users.append(binding)

    if not resolution.surroundings.is_installed:  # there, an unseen library is an absent one
        for folder, bindings in sorted(in_siblings.items()):
            names = sorted(_filenames(bindings))
            message = (
                f"Another package has {listing(names, most=6)} in {paths.display(folder)}, with "
                "the symbols that this one uses. Pass its wheel with --with to check that."
            )
            yield Assumption(kind="unseen-sibling", file="", message=message, subjects=tuple(names))
    if names := sorted(_filenames(from_users)):
        message = f"Users have {listing(names, most=6)}, with the symbols that the package uses."
        yield Assumption(kind="user-library", file="", message=message, subjects=tuple(names))


def unseen_libraries(resolution: Resolution) -> list[str]:
    """The libraries that the package takes symbols from, and that were not seen."""
    if resolution.surroundings.is_installed:
        return []
    names = set()
    for binding in resolution.distinct_bindings():
        is_assumed = binding.provider and binding.provider.origin is Origin.ASSUMED
        if is_assumed or binding.state is State.EXCLUDED:
            names.add(binding.filename)
    return sorted(names)


def _is_unconfirmed(resolution: Resolution, provider: Node) -> bool:
    if provider.origin is not Origin.ASSUMED:
        return False
    if resolution.surroundings.is_installed:
        return True
    return not siblings.is_plausible(provider.path, resolution.contents.metadata.requires)


def _assumed(folder: str, bindings: Sequence[Binding]) -> Fault:
    names = _filenames(bindings)
    message = (
        f"The package looks for {listing(names, most=6)} in {paths.display(folder)}, and wheelfix "
        "cannot confirm that another package has it there."
    )
    advice = "Pass that package's wheel with --with."
    return Fault(Code.ASSUMED_SIBLING, Effect.MAY_FAIL, "", message, advice, subjects=names)


def _not_installed(resolution: Resolution, folder: str, bindings: Sequence[Binding]) -> Fault:
    names = _filenames(bindings)
    message = (
        f"It needs {listing(names)} from {paths.display(folder)}, and this environment has no "
        "such file there."
    )
    advice, actions = remedies.for_absent_sibling(resolution, folder)
    effect = effect_of_missing(binding.dependency for binding in bindings)
    file = bindings[0].requester.name
    fault = Fault(Code.ASSUMED_SIBLING, effect, file, message, advice, subjects=names)
    return replace(fault, actions=actions)


def _filenames(bindings: Sequence[Binding]) -> list[str]:
    return list(dict.fromkeys(binding.filename for binding in bindings))


def _through_variable(
    resolution: Resolution, binding: Binding, found: SystemFile
) -> Iterator[Fault]:
    if not paths.matches_any(binding.filename, resolution.options.exclude):
        message = f"It gets {binding.filename} from {found.node.folder}, through {found.variable}."
        advice = "Where that variable is not set, it may fail to load or get another file."
        yield _warning(Code.SYSTEM_PATH, binding, message, advice)


def _outside_environment(binding: Binding, provider: Node) -> Fault:
    message = f"It loads {provider.path}, which other machines may not have."
    advice = "Keep that file where it is, or install a repaired wheel."
    return _warning(Code.SYSTEM_PATH, binding, message, advice)


def _case_mismatch(binding: Binding, provider: Node) -> Fault:
    message = (
        f"It finds {paths.display(provider.path)} for {binding.dependency.name} only on a file "
        "system that ignores case."
    )
    return _warning(Code.CASE_MISMATCH, binding, message, "Use the same case in both names.")


def _warning(code: Code, binding: Binding, message: str, advice: str) -> Fault:
    file = binding.requester.name
    return Fault(code, Effect.MAY_FAIL, file, message, advice, subjects=[binding.filename])

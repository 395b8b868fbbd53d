"""Faults that one file shows on its own: in its headers, its architecture or its mode."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.binary.reading import CUT_SHORT
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, FileChange
from wheelfix.findings import Assumption, listing
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.source.calls import Action


def check_flaws(resolution: Resolution) -> Iterator[Fault]:
    """Ask the platform about each binary, and about each load that Python would make."""
    platform = resolution.platform
    faults: list[Fault] = []
    for node, binary in resolution.binaries():
        faults += platform.flaws(node.name, binary)
    for load in resolution.loads:
        if load.binary.kind is not Kind.EXECUTABLE:
            files = [(step.node.name, step.binary) for step in load.steps]
            faults += platform.flaws_when_opened(files)

    machine = resolution.surroundings.machine
    for fault in dict.fromkeys(faults):
        if machine is None:
            yield fault
        elif here := machine.host.judge(fault, resolution.contents.binary(fault.binary_id)):
            yield here


def check_architectures(resolution: Resolution) -> Iterator[Fault]:
    """Files that no machine of the tags can run, or only some can."""
    contents, platform = resolution.contents, resolution.platform
    unusable = _unusable_modules(resolution)
    for name, reason in unusable.items():
        message = f"It is an extension module that cannot load on the tag's platform: {reason}."
        advice = "Build it for the platform of the tag, or correct the tag."
        yield Fault(Code.MISSING_ARCHITECTURE, Effect.FAILS, name, message, advice)

    refused = _refused_by_installer(resolution)
    for name, reason in refused.items():
        if name not in unusable:
            message = f"The installer loads every file with such a name, and fails: {reason}."
            advice = "Build it for the platform of the tag, rename it, or leave it out."
            yield Fault(Code.NOT_LOADABLE, Effect.FAILS, name, message, advice)
    unusable |= refused

    for name, reason in contents.malformed.items():
        if name in unusable:
            continue
        if reason == CUT_SHORT and _is_opened_by_python(contents, name):
            message, advice = "It is cut short, so it does not load.", "Build or copy it again."
            yield Fault(Code.NOT_LOADABLE, Effect.FAILS, name, message, advice)
        else:
            yield _not_analysed(name, f"It starts like a binary, but {reason}.")
    for name, binaries in contents.binaries.items():
        if name in unusable or all(binary.travels_as_data for binary in binaries):
            continue
        systems = [platform.other_system(binary) for binary in binaries]
        archs = {binary.machine.arch for binary in binaries}
        if all(systems):
            yield _not_analysed(name, f"It is built for {systems[0]}.")
        elif lacking := sorted(platform.archs - archs):
            message = (
                f"The tag promises {listing(lacking)}, and this file has only "
                f"{listing(sorted(archs))}."
            )
            advice = "Build it for every architecture in the tag, or correct the tag."
            code = Code.MISSING_ARCHITECTURE
            # A library's lack shows where it is needed, and a program may run in an emulator.
            is_module = binaries[0].is_module and not _has_twin(resolution, name, lacking)
            is_fatal = is_module or _is_the_only_kind(resolution, name, lacking)
            effect = Effect.FAILS if is_fatal else Effect.MAY_FAIL
            yield Fault(code, effect, name, message, advice, subjects=lacking)


def _is_the_only_kind(resolution: Resolution, name: str, archs: Sequence[str]) -> bool:
    """Whether Python opens a library, and the package has no binary at all for an architecture."""
    contents = resolution.contents
    if contents.binaries[name][0].kind is Kind.EXECUTABLE:
        return False
    built = {binary.machine.arch for _, binary in resolution.binaries()}
    return not built.issuperset(archs) and _is_opened_by_python(contents, name)


def _has_twin(resolution: Resolution, name: str, archs: Sequence[str]) -> bool:
    """Whether other files have the same module for each of these architectures."""
    stem = paths.basename(name).partition(".")[0]
    twins = [node for node in resolution.native if node.filename.partition(".")[0] == stem]
    return all(any(twin.binary(arch) for twin in twins) for arch in archs)


def _is_opened_by_python(contents: Contents, name: str) -> bool:
    python, path = contents.python, contents.by_name[name].path
    facts = [*python.imports_of(path), *python.find(Action.LOAD)]
    return any(python.loads(fact, path) for fact in facts)


def _unusable_modules(resolution: Resolution) -> dict[str, str]:
    """The extension modules that cannot be loaded and have no twin, with the reason."""
    contents, platform = resolution.contents, resolution.platform
    native = {node.name for node in resolution.native}
    usable_stems = {node.filename.partition(".")[0] for node in resolution.native}
    unusable = {}
    for file in contents.files:
        if file.name in native:
            continue
        module = platform.parse_module(paths.basename(file.path))
        if module is None or module.stem in usable_stems:
            continue
        binaries = contents.binaries.get(file.name, ())
        if any(binary.is_module for binary in binaries) or (module.abi and not binaries):
            unusable[file.name] = _why_unusable(resolution, file.name)
    return unusable


def _refused_by_installer(resolution: Resolution) -> dict[str, str]:
    """The files that an installer would load and cannot, with the reason."""
    native = {node.name for node in resolution.native}
    refused = {}
    for file in resolution.contents.files:
        if resolution.platform.opens_on_install(file.path) and file.name not in native:
            refused[file.name] = _why_unusable(resolution, file.name)
    return refused


def _why_unusable(resolution: Resolution, name: str) -> str:
    contents = resolution.contents
    if binaries := contents.binaries.get(name):
        archs = listing([binary.arch for binary in binaries])
        return f"it is built for {resolution.platform.other_system(binaries[0]) or archs}"
    return contents.malformed.get(name, "it is not a library")


def without_platform(contents: Contents) -> Iterator[Fault]:
    """A note on what goes unexamined where there is no model of the package's loader."""
    # Of a format that has no reader here, only a file's name shows what it is.
    unread = (file.name for file in contents.files if file.name not in contents.binaries)
    if contents.has_code or any(map(paths.looks_like_library, unread)):
        tags = listing(sorted(contents.metadata.platform_tags))
        message = f"Binaries were not analysed: wheelfix does not know the loader for {tags}."
        yield _not_analysed("", message)


def assumptions(faults: Iterable[Fault]) -> Iterator[Assumption]:
    """Whatever was not analysed is taken to load."""
    for fault in faults:
        if fault.code is Code.NOT_ANALYSED:
            message = "It was not analysed, and is assumed to load or to be unused."
            if not fault.file:
                message = "The package's binaries were not analysed, and are assumed to load."
            yield Assumption(kind="not-analysed", file=fault.file, message=message)


def _not_analysed(file: str, message: str) -> Fault:
    return Fault(Code.NOT_ANALYSED, Effect.NONE, file, message)


def check_modes(resolution: Resolution) -> Iterator[Fault]:
    """Programs that may not be run. Installers make whatever is in `scripts` executable."""
    if not resolution.platform.has_modes:
        return
    for node in resolution.native:
        is_program = node.binaries[0].kind is Kind.EXECUTABLE
        if not is_program or paths.looks_like_library(node.path) or node.scheme == "scripts":
            continue
        if not resolution.contents.by_name[node.name].executable:
            message = "It is a program, but is not marked as executable, so it cannot be run."
            fault = Fault(Code.NOT_EXECUTABLE, Effect.FAILS, node.name, message)
            change = FileChange(node.name, make_executable=True)
            yield replace(fault, fix=("mark it as executable",), file_change=change)

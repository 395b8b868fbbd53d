"""Files that are passed through unexamined, and architectures that the tags promise in vain."""

from collections.abc import Iterator

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault


def check(resolution: Resolution) -> Iterator[Fault]:
    """Files that no machine of the tags can run, or only some can."""
    contents, platform = resolution.contents, resolution.platform
    unusable = _unusable_modules(resolution)
    for name, reason in unusable.items():
        message = f"It is an extension module that no machine of the tag can load: {reason}."
        advice = "Build it for the platform of the tag, or correct the tag."
        yield Fault(Code.MISSING_ARCHITECTURE.finding("error", name, message, advice))

    for name, reason in contents.malformed.items():
        if name not in unusable:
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
            yield Fault(code.finding("warning", name, message, advice, subjects=lacking))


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
        if any(binary.is_module for binary in binaries):
            archs = listing([binary.arch for binary in binaries])
            unusable[file.name] = f"it is built for {platform.other_system(binaries[0]) or archs}"
        elif module.abi and not binaries:
            unusable[file.name] = contents.malformed.get(file.name, "it is not a library")
    return unusable


def without_platform(contents: Contents) -> Iterator[Fault]:
    """A note on what goes unexamined where there is no model of the package's loader."""
    if not all(binary.travels_as_data for _, binary in contents.each_binary()):
        tags = listing(sorted(contents.metadata.platform_tags))
        message = f"Binaries were not analysed: the tag {tags} names no known loader."
        yield _not_analysed("", message)


def _not_analysed(file: str, message: str) -> Fault:
    return Fault(Code.NOT_ANALYSED.finding("note", file, message))

"""Files that are passed through unexamined, and architectures that the tags promise in vain."""

from collections.abc import Iterator

from wheelfix import platforms
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault


def check(resolution: Resolution) -> Iterator[Fault]:
    """Files that no machine of the tags can run, or only some can."""
    contents, platform = resolution.contents, resolution.platform
    for name, reason in contents.malformed.items():
        yield _not_analysed(name, f"It starts like a binary, but {reason}.")
    for name, binaries in contents.binaries.items():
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
            yield Fault(
                Code.MISSING_ARCHITECTURE.finding(
                    "warning", name, message, advice, subjects=lacking
                )
            )


def without_platform(contents: Contents) -> Iterator[Fault]:
    """A note on what goes unexamined where there is no model of the package's loader."""
    tags = contents.metadata.platform_tags
    if message := platforms.why_no_model(tags, has_binaries=bool(contents.binaries)):
        yield _not_analysed("", message)


def _not_analysed(file: str, message: str) -> Fault:
    return Fault(Code.NOT_ANALYSED.finding("note", file, message))

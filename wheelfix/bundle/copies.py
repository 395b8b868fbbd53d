"""Checking the libraries that a bundler has copied in."""

from collections.abc import Iterator
from dataclasses import replace

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.bundle.build_machine import Library
from wheelfix.bundle.externals import Externals
from wheelfix.codes import Code
from wheelfix.errors import RepairError
from wheelfix.findings import Finding
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution


def check(given: Resolution, bundled: Contents) -> Iterator[Finding]:
    """A note for each new library. Raises `RepairError` for a damaged file or a second copy."""
    platform = given.platform
    provided = {paths.name_key(node.filename) for node in given.loads_of}
    for name, binaries in bundled.binaries.items():
        file = bundled.by_name[name]
        if any(map(platform.runs, binaries)):
            platform.bundler.check_output(name, bundled.package.open(file))
        if name in given.contents.by_name or all(b.kind is not Kind.LIBRARY for b in binaries):
            continue
        library = platform.bundler.original_name(paths.basename(file.path))
        if paths.name_key(library) in provided:
            raise RepairError(
                f"the bundler made a second copy of {library}",
                f"Take the folder that holds it out of {platform.bundler.search_variable}.",
            )
        message = "It is not in the package, a sibling or the system."
        finding = Code.BUNDLED.finding("note", name, message, subjects=[library])
        yield replace(finding, fix=("copy it in from this machine",))


def originals(
    given: Resolution, externals: Externals, bundled: Contents
) -> Iterator[tuple[str, Library]]:
    """The name of each copy in the wheel, with the library on this machine that it was made of."""
    bundler = given.platform.bundler
    for name in bundled.binaries:
        if name in given.contents.by_name:
            continue
        filename = bundler.original_name(paths.basename(name))
        for library in externals.copies:
            if bundler.original_name(library.path.name) == filename:
                yield name, library

"""Reading a package: check every file, and keep the little that the rules look at."""

from collections.abc import Collection, Sequence
from concurrent.futures import Executor, wait
from dataclasses import dataclass, field
from functools import cached_property

from wheelfix import binary, paths
from wheelfix.binary.model import Binary
from wheelfix.errors import MalformedBinaryError
from wheelfix.findings import Finding
from wheelfix.package.base import File, Metadata, Package
from wheelfix.source.screen import MAX_SOURCE_SIZE, may_catch_a_load

# Below this size the interpreter's own work dominates, and threads would only fight over its lock.
_WORTH_A_THREAD = 64 << 10


@dataclass(frozen=True)
class Contents:
    """Every mapping is by file name."""

    metadata: Metadata
    files: Sequence[File]
    findings: list[Finding]
    binaries: dict[str, tuple[Binary, ...]] = field(default_factory=dict)
    malformed: dict[str, str] = field(default_factory=dict)  # with the reason
    fingerprints: dict[str, dict[str, int]] = field(default_factory=dict)

    @cached_property
    def folders(self) -> frozenset[str]:
        return paths.with_ancestors({paths.folder_of(file.path) for file in self.files})

    @cached_property
    def loader_files(self) -> list[File]:
        """What a loader could come across: binaries, and anything else with a needed name."""
        found = (
            file
            for file in self.files
            if file.name in self.binaries or paths.basename(file.path) in self.needed_names
        )
        return sorted(found, key=lambda file: file.path)

    @cached_property
    def needed_names(self) -> set[str]:
        return {
            paths.basename(need.name)
            for binaries in self.binaries.values()
            for each in binaries
            for need in each.needs
        }

    def entries(self) -> set[str]:
        return {text for each in self.binaries.values() for one in each for text in one.entries}


def read_binaries(
    package: Package, pool: Executor, skip: Collection[str] = (), fingerprint: Collection[str] = ()
) -> Contents:
    """Check every file that is not Python source, and read those that are binaries."""
    contents = Contents(package.metadata, package.files, package.findings())

    def read(file: File) -> None:
        content = package.open_checked(file)
        try:
            if binaries := binary.read(content, paths.basename(file.path)):
                contents.binaries[file.name] = binaries
            if file.name in fingerprint:
                contents.fingerprints[file.name] = binary.fingerprint(content)
        except MalformedBinaryError as error:
            contents.malformed[file.name] = str(error)

    files = [file for file in package.files if file.name not in skip and not _is_source(file)]
    large = sorted((f for f in files if f.size >= _WORTH_A_THREAD), key=lambda file: -file.size)
    pending = [pool.submit(read, file) for file in large]
    try:
        for file in files:
            if file.size < _WORTH_A_THREAD:
                read(file)
        for future in pending:
            future.result()
    finally:
        # After an error the package is closed, so nothing may go on reading it.
        wait([future for future in pending if not future.cancel()])
    return contents


def read_sources(package: Package, skip: Collection[str] = ()) -> dict[str, bytes]:
    """Check every Python source, and return those that may catch a load error."""
    sources = {}
    for file in package.files:
        if file.name not in skip and _is_source(file):
            source = package.open_checked(file).read(0, MAX_SOURCE_SIZE)
            if may_catch_a_load(source):
                sources[file.name] = source
    return sources


def _is_source(file: File) -> bool:
    return file.name.endswith(".py") and file.size <= MAX_SOURCE_SIZE

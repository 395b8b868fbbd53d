"""One pass over a package: check every file, and keep the little that the rules look at."""

from collections.abc import Collection, Sequence
from concurrent.futures import Executor, wait
from dataclasses import dataclass, field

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
    sources: dict[str, bytes] = field(default_factory=dict)  # those that may load a library
    fingerprints: dict[str, dict[str, int]] = field(default_factory=dict)

    def needed_names(self) -> set[str]:
        return {
            paths.basename(need.name)
            for binaries in self.binaries.values()
            for each in binaries
            for need in each.needs
        }


def read(package: Package, pool: Executor) -> Contents:
    contents = Contents(package.metadata, package.files, package.findings())
    _read_into(contents, package, package.files, pool, fingerprint=())
    return contents


def read_again(
    package: Package,
    pool: Executor,
    before: Contents,
    identical: Collection[str],
    edited: Collection[str],
) -> Contents:
    """Read a package that was just written. Identical bytes would give identical results."""
    contents = Contents(
        package.metadata,
        package.files,
        package.findings(),
        binaries={name: each for name, each in before.binaries.items() if name in identical},
        malformed={name: each for name, each in before.malformed.items() if name in identical},
        sources={name: each for name, each in before.sources.items() if name in identical},
    )
    others = [file for file in package.files if file.name not in identical]
    _read_into(contents, package, others, pool, edited)
    return contents


def _read_into(
    contents: Contents,
    package: Package,
    files: Sequence[File],
    pool: Executor,
    fingerprint: Collection[str],
) -> None:
    def read_file(file: File) -> None:
        content = package.open_checked(file)
        if binary.has_magic(content):
            try:
                if binaries := binary.read(content, paths.basename(file.path)):
                    contents.binaries[file.name] = binaries
                if file.name in fingerprint:
                    contents.fingerprints[file.name] = binary.fingerprint(content)
            except MalformedBinaryError as error:
                contents.malformed[file.name] = str(error)
        elif file.name.endswith(".py") and content.size <= MAX_SOURCE_SIZE:
            source = content.read(0, content.size)
            if may_catch_a_load(source):
                contents.sources[file.name] = source

    large = [file for file in files if file.size >= _WORTH_A_THREAD]
    large.sort(key=lambda file: file.size, reverse=True)
    pending = [pool.submit(read_file, file) for file in large]
    try:
        for file in files:
            if file.size < _WORTH_A_THREAD:
                read_file(file)
        for future in pending:
            future.result()
    finally:
        wait([future for future in pending if not future.cancel()])

"""Holding a bundler's output against the wheel that it was given."""

import tempfile
from contextlib import suppress
from pathlib import Path

from wheelfix import paths
from wheelfix.binary import format_of
from wheelfix.binary.format import Fingerprint
from wheelfix.blob import Blob, FileBlob, equal, save
from wheelfix.errors import MalformedBinaryError, RepairError
from wheelfix.options import Options
from wheelfix.package.base import File
from wheelfix.package.contents import Contents
from wheelfix.package.wheel import Wheel
from wheelfix.platforms.bundler import Bundler
from wheelfix.resolve.graph import Binding, Load, State
from wheelfix.resolve.resolution import Resolution


def is_same(given: Wheel, bundled: Wheel) -> bool:
    """Whether the bundler has done no more than write its own name into the metadata."""
    if given.path.name != bundled.path.name or given.metadata.tags != bundled.metadata.tags:
        return False
    return _hashes(given) == _hashes(bundled)


def _hashes(wheel: Wheel) -> dict[str, str]:
    return {file.name: file.hash for file in wheel.files if not _is_bundlers_to_write(file)}


def check_files(given: Contents, bundled: Contents, bundler: Bundler, options: Options) -> None:
    """Raise `RepairError` if a file was lost or changed, the links of binaries and tags aside."""
    for old in given.files:
        if _is_bundlers_to_write(old):
            continue
        new = bundled.by_name.get(old.name)
        if new is None:
            raise RepairError(f"the bundler lost {old.name}")
        if old.executable and not new.executable:
            raise RepairError(f"the bundler changed the mode of {old.name}")
        if old.hash and new.hash == old.hash:
            continue
        before, after = given.package.open(old), bundled.package.open(new)
        if format_of(before) is None:
            if not equal(before, after) and not _is_own_change(bundler, old.name, before, after):
                raise RepairError(f"the bundler changed {old.name}")
        elif bundler.keeps_fingerprints(options):
            _check_fingerprints(old.name, before, after)


def _is_own_change(bundler: Bundler, name: str, before: Blob, after: Blob) -> bool:
    if not name.endswith(".py"):
        return False
    return bundler.is_own_change(before.read(0, before.size), after.read(0, after.size))


def _is_bundlers_to_write(file: File) -> bool:
    """Whether it is the list of tags, or a list of contents with its signatures."""
    folder, _, name = file.name.partition("/")
    return folder.endswith(".dist-info") and name.startswith(("WHEEL", "RECORD", "sboms/"))


def _check_fingerprints(name: str, before: Blob, after: Blob) -> None:
    parts = _fingerprint(after)
    for part, checksum in _fingerprint(before).items():
        if parts.get(part) != checksum:
            raise RepairError(f"the bundler changed {part} of {name}")


def _fingerprint(content: Blob) -> Fingerprint:
    # A fingerprint reads here and there, which a compressed member is slow at.
    with tempfile.TemporaryDirectory(prefix="wheelfix-") as scratch, suppress(MalformedBinaryError):
        copy = Path(scratch, "binary")
        save(content, copy)
        if file_format := format_of(FileBlob(copy)):
            return file_format.fingerprint(FileBlob(copy))
    return {}


def check_loads(given: Resolution, bundled: Resolution) -> None:
    """Raise `RepairError` unless each need has its old provider, or the copy that it was due."""
    later_loads = {(load.root.path, load.arch): load for load in bundled.loads}
    for load in given.loads:
        path, arch = load.root.path, load.arch
        root = bundled.tree.nodes.get(path)
        if root is None or root.binary(arch) is None:
            raise RepairError(f"the bundler damaged {load.root.name}")
        later = _by_position(later_loads.get((path, arch)) or bundled.load(root, arch))
        for position, old in _by_position(load).items():
            if complaint := _complaint(given, old, later.get(position)):
                raise RepairError(f"after bundling, {old.requester.name} {complaint}")


def _by_position(load: Load) -> dict[tuple[str, int], Binding]:
    """The bindings by requester and place among its needs, since a bundler renames needs."""
    bindings = {}
    for binding in load.bindings:
        bindings[binding.requester.path, binding.binary.needs.index(binding.need)] = binding
    return bindings


def _complaint(given: Resolution, old: Binding, new: Binding | None) -> str:
    """What is wrong with the way that a need is now bound, or an empty string."""
    if new is None:
        return f"no longer loads {old.filename}"
    if old.provider:
        if new.provider is None or new.provider.path != old.provider.path:
            return f"no longer gets {old.filename} from {paths.display(old.provider.folder)}"
    elif old.state is State.EXCLUDED or given.platform.is_driver(old.filename):
        if new.provider or new.need != old.need:
            return f"has a copy of {old.filename}, which was to be left out"
    elif new.is_fatal and not given.platform.is_libpython(old.filename):
        return f"has no copy of {old.filename}"
    return ""

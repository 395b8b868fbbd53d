"""Checking a bundler's output against the wheel that it was given, and restoring its rpaths."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from wheelfix import paths
from wheelfix.binary import format_of
from wheelfix.binary.model import Binary, BinaryId, Edit, Fingerprint, Kind
from wheelfix.blob import Blob, FileBlob, equal, save
from wheelfix.bundle.build_machine import Externals
from wheelfix.bundle.bundlers import Bundler
from wheelfix.codes import Code
from wheelfix.errors import MalformedBinaryError, RepairError
from wheelfix.faults import Effect, Fault
from wheelfix.options import Options
from wheelfix.package.base import File
from wheelfix.package.contents import Contents
from wheelfix.package.wheel import Wheel
from wheelfix.resolve.graph import Binding, Load, State
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules import needed_rpaths
from wheelfix.source.calls import Action


def is_same(given: Wheel, bundled: Wheel) -> bool:
    """Say whether the bundler has done no more than write its own name into the metadata."""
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
            _check_content(old.name, before, after, bundler)
        elif bundler.keeps_fingerprints(options):
            _check_fingerprints(old.name, before, after)


def _check_content(name: str, before: Blob, after: Blob, bundler: Bundler) -> None:
    if equal(before, after):
        return
    if name.endswith(".py"):
        old, new = before.read(0, before.size), after.read(0, after.size)
        if bundler.is_own_change(old, new):
            return
    raise RepairError(f"the bundler changed {name}")


def _is_bundlers_to_write(file: File) -> bool:
    """Say whether a bundler may rewrite the file: WHEEL, RECORD, its signatures or an SBOM."""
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


def check_copies(given: Resolution, bundled: Contents, bundler: Bundler) -> list[Fault]:
    """Return a note for each new library. Raise `RepairError` for damage or a second copy."""
    provided = {paths.name_key(node.filename) for node in given.loads_of}
    notes = []
    for name, binaries in bundled.binaries.items():
        file = bundled.by_name[name]
        if any(map(given.platform.runs, binaries)):
            bundler.check_output(name, bundled.package.open(file))
        is_library = any(binary.kind is Kind.LIBRARY for binary in binaries)
        if name in given.contents.by_name or not is_library:
            continue
        library = bundler.original_name(paths.basename(file.path))
        if paths.name_key(library) in provided:
            raise RepairError(
                f"the bundler made a second copy of {library}",
                f"Take the folder that holds it out of {bundler.search_variable}.",
            )
        message = "The wheel needs it, and neither another package nor the platform provides it."
        fix = ("copy it in from this machine",)
        notes.append(Fault(Code.BUNDLED, Effect.NONE, name, message, subjects=[library], fix=fix))
    return notes


def loads_by_old_name(
    given: Contents, bundled: Contents, bundler: Bundler, externals: Externals
) -> Iterator[Fault]:
    """Yield a fault for each line of Python that opens a copy by the bare name that it has lost."""
    new_names = {}
    for name, original in _copies(given, bundled, bundler, externals):
        filename = paths.basename(name)
        if bundler.original_name(filename) != filename:
            # A copy is named after the real file, and Python may have opened a link to that.
            if original.soname:
                new_names[original.soname] = name
            new_names[bundler.original_name(filename)] = name
    if not new_names:
        return

    files = {file.path: file.name for file in given.files}
    for fact in given.python.find(Action.LOAD):
        # A line that opens whatever it is given says nothing of any one library.
        if fact.action is not Action.LOAD or "/" in fact.target or fact.is_open_ended:
            continue
        if old_name := next(filter(fact.may_mean, new_names), None):
            library = fact.target if fact.is_exact else old_name
            message = (
                f"Line {fact.line} opens {library} by name, but its copy is {new_names[old_name]}. "
                "The call fails, or loads a second copy on a machine that has one."
            )
            advice = f"Open the copy by its path, or pass --exclude {old_name}."
            code, file = Code.RENAMED_LIBRARY, files[fact.file]
            yield Fault(code, Effect.MAY_FAIL, file, message, advice, subjects=[library])


def _copies(
    given: Contents, bundled: Contents, bundler: Bundler, externals: Externals
) -> Iterator[tuple[str, Binary]]:
    """Yield the name in the wheel of each library that was copied, with its original."""
    for name in bundled.binaries:
        if name in given.by_name:
            continue
        key = paths.name_key(bundler.original_name(paths.basename(name)))
        for path, original in externals.copies:
            if paths.name_key(bundler.original_name(path.name)) == key:
                yield name, original


def check_loads(given: Resolution, bundled: Resolution) -> None:
    """Raise `RepairError` unless each dependency has its old provider, or its planned copy."""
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
    """Index the bindings by file and position, since a bundler renames dependencies."""
    bindings = {}
    for binding in load.bindings:
        position = binding.binary.dependencies.index(binding.dependency)
        bindings[binding.requester.path, position] = binding
    return bindings


def _complaint(given: Resolution, old: Binding, new: Binding | None) -> str:
    """Say what is wrong with the way that a dependency is now bound, if anything."""
    if new is None:
        return f"no longer loads {old.filename}"
    if old.provider:
        if new.provider is None or new.provider.path != old.provider.path:
            return f"no longer gets {old.filename} from {paths.display(old.provider.folder)}"
    elif old.state is State.EXCLUDED or given.platform.is_driver(old.filename):
        if new.provider or new.dependency != old.dependency:
            return f"has a copy of {old.filename}, which was to be left out"
    elif new.is_fatal and not given.platform.is_libpython(old.filename):
        return f"has no copy of {old.filename}"
    return ""


def rpaths_to_restore(
    given: Resolution, bundled: Contents, bundler: Bundler, externals: Externals
) -> dict[BinaryId, Edit]:
    """Return the edits that put back, in their old order, deleted rpaths that may still serve.

    A bundler may delete every rpath that leaves the wheel.
    """
    wanted = dict(_rpaths_of_own_files(given))
    for name, original in _copies(given.contents, bundled, bundler, externals):
        wanted[BinaryId(name, original.arch)] = _rpaths_of_copy(original, given.options)
    edits = {}
    for file, binary in bundled.each_binary():
        binary_id = BinaryId(file.name, binary.arch)
        rpaths = wanted.get(binary_id, [])
        if not set(rpaths).issubset(binary.rpaths):
            edits[binary_id] = Edit(remove=binary.rpaths, add=(*rpaths, *binary.rpaths))
    return edits


def _rpaths_of_own_files(given: Resolution) -> Iterator[tuple[BinaryId, Sequence[str]]]:
    all_rpaths = {BinaryId(node.name, each.arch): each.rpaths for node, each in given.binaries()}
    needed = needed_rpaths.reasons_to_keep(given, all_rpaths)
    for node, binary in given.binaries():
        binary_id = BinaryId(node.name, binary.arch)
        rpaths = []
        for rpath in binary.rpaths:
            # A folder of this machine has done its job once its libraries have been copied.
            if binary_id in needed or not os.path.isabs(rpath) or given.is_kept(node, rpath):
                rpaths.append(rpath)
        yield binary_id, rpaths


def _rpaths_of_copy(original: Binary, options: Options) -> list[str]:
    filenames = [paths.basename(dependency.name) for dependency in original.dependencies]
    may_serve = any(paths.matches_any(name, options.exclude) for name in filenames)
    rpaths = []
    for rpath in filter(os.path.isabs, original.rpaths):
        if may_serve or paths.matches_any(rpath, options.keep_rpath):
            rpaths.append(rpath)
    return rpaths

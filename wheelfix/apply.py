"""Carrying out a plan: the new content of each file that it changes."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from wheelfix import binary, paths
from wheelfix.binary import macho_edit, patchelf
from wheelfix.binary.model import Format
from wheelfix.blob import Blob, FileBlob, MemoryBlob, save
from wheelfix.errors import MalformedBinaryError, RepairError
from wheelfix.package.base import File, Package, bytecode_owner
from wheelfix.plan import Plan


@dataclass(frozen=True)
class Applied:
    changes: dict[str, Blob | None]
    fingerprints: dict[str, dict[str, int]]  # of the edited binaries, before their edits


@contextmanager
def apply(plan: Plan, package: Package, pool: Executor) -> Iterator[Applied]:
    edited_names = {name for name, _ in plan.edits}
    edited = [file for file in package.files if file.name in edited_names]
    edited.sort(key=lambda file: file.size, reverse=True)

    changes: dict[str, Blob | None] = {name: MemoryBlob(new) for name, new in plan.sources.items()}
    changes |= {f.name: None for f in package.files if bytecode_owner(f.name) in plan.sources}
    changes |= dict.fromkeys(package.record_signatures() if plan.has_changes else ())
    fingerprints = {}
    with tempfile.TemporaryDirectory(prefix="wheelfix-") as scratch:
        pending = [
            pool.submit(_edit, plan, package, file, Path(scratch, str(index)))
            for index, file in enumerate(edited)
        ]
        try:
            for file, future in zip(edited, pending, strict=True):
                changes[file.name], fingerprints[file.name] = future.result()
        finally:
            wait([future for future in pending if not future.cancel()])
        yield Applied(changes, fingerprints)


def _edit(plan: Plan, package: Package, file: File, scratch: Path) -> tuple[Blob, dict[str, int]]:
    edits = {
        each: plan.edits[file.name, each.arch]
        for each in plan.contents.binaries[file.name]
        if (file.name, each.arch) in plan.edits
    }
    first = next(iter(edits))
    content = package.open(file)
    try:
        if first.format is Format.MACHO:
            wanted = {each.arch: edit.apply(each) for each, edit in edits.items()}
            edited = macho_edit.apply(content, paths.basename(file.path), wanted)
            return edited, binary.fingerprint(content)
        save(content, scratch)
        fingerprint = binary.fingerprint(FileBlob(scratch))
        patchelf.apply(scratch, first, edits[first])
        return FileBlob(scratch), fingerprint
    except (RepairError, MalformedBinaryError) as error:
        raise RepairError(f"{file.name} cannot be edited: {error}", error.tip) from None

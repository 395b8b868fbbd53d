"""Carrying out a plan: making the new content of each file, and handing it to a draft."""

import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from wheelfix import binary, paths
from wheelfix.binary import macho_edit, patchelf
from wheelfix.binary.model import Format
from wheelfix.blob import FileBlob, MemoryBlob, save
from wheelfix.errors import MalformedBinaryError, RepairError
from wheelfix.package.base import Draft, File, Package, Staged, bytecode_owner
from wheelfix.plan import Plan

Fingerprint = dict[str, int]

# Each mostly waits, for patchelf or for the pool.
_EDITORS = 4


class Applied(NamedTuple):
    staged: Staged
    removed: frozenset[str]
    fingerprints: Mapping[str, Fingerprint]  # of the edited binaries, before their edits


class Applying(NamedTuple):
    """The binaries are being edited in the background."""

    package: Package
    draft: Draft
    editing: Mapping[str, Future[Fingerprint]]

    def finish(self, plan: Plan) -> Applied:
        for name, source in plan.patched.items():
            self.draft.replace(name, MemoryBlob(source))
        bytecode = (file.name for file in self.package.files if file.name.endswith(".pyc"))
        removed = {name for name in bytecode if bytecode_owner(name) in plan.patched}
        removed.update(self.package.record_signatures() if plan.has_changes else ())
        fingerprints = {name: future.result() for name, future in self.editing.items()}
        return Applied(self.draft.stage(removed), frozenset(removed), fingerprints)


@contextmanager
def applying(plan: Plan, package: Package, pool: Executor) -> Iterator[Applying]:
    """Start on the plan's binaries. Leaving the context discards whatever was not committed."""
    names = {name for name, _ in plan.edits}
    files = sorted((f for f in package.files if f.name in names), key=lambda file: -file.size)
    with package.draft(pool) as draft:
        editors = ThreadPoolExecutor(_EDITORS)
        try:
            editing = {f.name: editors.submit(_edit, plan, package, f, draft) for f in files}
            yield Applying(package, draft, editing)
        finally:
            editors.shutdown(cancel_futures=True)


def _edit(plan: Plan, package: Package, file: File, draft: Draft) -> Fingerprint:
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
            draft.replace(file.name, macho_edit.apply(content, paths.basename(file.path), wanted))
            return binary.fingerprint(content)
        with tempfile.TemporaryDirectory(prefix="wheelfix-") as scratch:
            path = Path(scratch, "binary")
            save(content, path)
            fingerprint = binary.fingerprint(FileBlob(path))
            patchelf.apply(path, first, edits[first])
            draft.replace(file.name, FileBlob(path))
        return fingerprint
    except (RepairError, MalformedBinaryError) as error:
        raise RepairError(f"{file.name} cannot be edited: {error}", error.tip) from None

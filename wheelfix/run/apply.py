"""The apply step: make the new content of each file that a plan changes."""

from pathlib import Path
from tempfile import mkdtemp

from wheelfix import binary, paths
from wheelfix.binary.model import BinaryId, Fingerprint
from wheelfix.blob import Blob, FileBlob, MemoryBlob, save
from wheelfix.errors import MalformedBinaryError, RepairError
from wheelfix.package.base import Changes
from wheelfix.package.contents import Contents
from wheelfix.run.plan import Plan
from wheelfix.workers import Workers, check_stop


def apply(plan: Plan, scratch: Path, workers: Workers) -> tuple[Changes, dict[str, Fingerprint]]:
    """Return the plan's changes, and the fingerprint that each edited binary had before.

    Files are copied into the folder `scratch`, which has to last until the changes are written.
    """
    edited = list({binary_id.file for binary_id in plan.binary_edits})
    edited.sort(key=lambda name: (-plan.contents.by_name[name].size, name))
    results = workers.map(lambda name: _edit(name, plan, scratch), edited)

    new: dict[str, Blob] = {}
    fingerprints = {}
    for name, (content, fingerprint) in zip(edited, results, strict=True):
        new[name] = content
        fingerprints[name] = fingerprint
    for name, data in {**plan.source_edits, **plan.new_files}.items():
        new[name] = MemoryBlob(data)
    for name in sorted(set(plan.new_executables) - new.keys()):
        new[name] = FileBlob(_copy(name, plan.contents, scratch))  # only its mode changes
    return Changes(new, plan.new_executables, plan.removals), fingerprints


def _copy(name: str, contents: Contents, scratch: Path) -> Path:
    """Copy a file of the package into a folder of its own, where it takes up no memory."""
    check_stop()
    path = Path(mkdtemp(dir=scratch), "copy")
    save(contents.package.open(contents.by_name[name]), path)
    return path


def _edit(name: str, plan: Plan, scratch: Path) -> tuple[Blob, Fingerprint]:
    """Edit a copy of one binary, and return its new content and its old fingerprint."""
    edits = {}
    for each in plan.contents.binaries[name]:
        if edit := plan.binary_edits.get(BinaryId(name, each.arch)):
            edits[each] = edit

    copy = _copy(name, plan.contents, scratch)
    file_format = binary.format_of(FileBlob(copy))
    if file_format is None:
        raise RepairError(f"another program changed {name} meanwhile")
    filename = paths.basename(plan.contents.by_name[name].path)
    try:
        fingerprint = file_format.fingerprint(FileBlob(copy))
        return file_format.edit(copy, filename, edits), fingerprint
    except (RepairError, MalformedBinaryError) as error:
        raise RepairError(f"{name} cannot be edited: {error}", error.tip) from None

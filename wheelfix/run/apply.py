"""The apply step: make the new content of each file that a plan changes."""

from pathlib import Path
from tempfile import mkdtemp

from wheelfix import binary, paths
from wheelfix.binary.model import BinaryId, Fingerprint
from wheelfix.blob import Blob, FileBlob, MemoryBlob, save
from wheelfix.errors import MalformedBinaryError, RepairError
from wheelfix.package.base import Changes, File
from wheelfix.run.plan import Plan
from wheelfix.workers import Workers


def apply(plan: Plan, scratch: Path, workers: Workers) -> tuple[Changes, dict[str, Fingerprint]]:
    """Return the plan's changes, and the fingerprint that each edited binary had before.

    Binaries are edited as copies in the folder `scratch`, which has to outlive the changes.
    """
    contents = plan.contents
    files = list({contents.by_name[binary_id.file] for binary_id in plan.binary_edits})
    files.sort(key=lambda file: (-file.size, file.name))
    results = workers.map(lambda file: _edit(file, plan, scratch), files)

    new: dict[str, Blob] = {}
    fingerprints = {}
    for file, (content, fingerprint) in zip(files, results, strict=True):
        new[file.name] = content
        fingerprints[file.name] = fingerprint
    for name, data in {**plan.source_edits, **plan.new_files}.items():
        new[name] = MemoryBlob(data)
    for name in sorted(set(plan.new_executables) - new.keys()):
        new[name] = contents.package.open(contents.by_name[name])  # only its mode changes
    return Changes(new, plan.new_executables, plan.removals), fingerprints


def _edit(file: File, plan: Plan, scratch: Path) -> tuple[Blob, Fingerprint]:
    """Edit a copy of one binary, and return its new content and its old fingerprint."""
    edits = {}
    for each in plan.contents.binaries[file.name]:
        if edit := plan.binary_edits.get(BinaryId(file.name, each.arch)):
            edits[each] = edit

    copy = Path(mkdtemp(dir=scratch), "binary")
    save(plan.contents.package.open(file), copy)
    file_format = binary.format_of(FileBlob(copy))
    if file_format is None:
        raise RepairError(f"another program changed {file.name} meanwhile")
    try:
        fingerprint = file_format.fingerprint(FileBlob(copy))
        return file_format.edit(copy, paths.basename(file.path), edits), fingerprint
    except (RepairError, MalformedBinaryError) as error:
        raise RepairError(f"{file.name} cannot be edited: {error}", error.tip) from None

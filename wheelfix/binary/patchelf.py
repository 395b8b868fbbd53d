"""Editing ELF files, through the patchelf that was installed with wheelfix."""

import functools
import subprocess
import sys
from pathlib import Path

from wheelfix.binary.model import Binary, Edit, encode
from wheelfix.errors import RepairError
from wheelfix.package import record


@functools.cache
def executable() -> Path:
    """Follow the patchelf package's RECORD. The one on PATH may be old enough to do damage."""
    for folder in map(Path, sys.path):
        for listing in folder.glob("patchelf-*.dist-info/RECORD"):
            for name in record.parse(listing.read_bytes()):
                if name.endswith("bin/patchelf") and (folder / name).is_file():
                    return (folder / name).resolve()
    raise RepairError(
        "editing ELF files needs the patchelf package, which is not installed with wheelfix",
        "On Linux or macOS, reinstall wheelfix. Windows has no patchelf: repair elsewhere.",
    )


def apply(path: Path, binary: Binary, edit: Edit) -> None:
    def literal(text: str) -> str:
        """These options read a file when their value starts with @, so always give them one."""
        holder = path.with_name(f"{path.name}.{len(arguments)}")
        holder.write_bytes(encode(text))
        return f"@{holder}"

    edited = edit.apply(binary)
    arguments: list[str | bytes] = []
    for name in dict.fromkeys(edit.drop):
        arguments += ["--remove-needed", literal(name)]
    for old, new in dict(edit.rename).items():
        arguments += ["--replace-needed", encode(old), encode(new)]
    if edited.entries != binary.entries:
        if edited.entries or edited.runpath:
            # Without --force-rpath, patchelf turns DT_RPATH into DT_RUNPATH.
            arguments += [] if edited.runpath else ["--force-rpath"]
            arguments += ["--set-rpath", literal(":".join(edited.entries))]
        else:
            arguments += ["--remove-rpath"]

    result = subprocess.run([executable(), *arguments, path], capture_output=True, check=False)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip() or f"status {result.returncode}"
        raise RepairError(f"patchelf failed: {reason}")

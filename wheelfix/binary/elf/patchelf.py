"""Editing ELF files, through the patchelf that was installed with wheelfix."""

import functools
import subprocess
from contextlib import suppress
from pathlib import Path

from wheelfix.binary.elf.model import ElfBinary
from wheelfix.binary.model import Edit
from wheelfix.binary.reading import encode
from wheelfix.errors import RepairError


@functools.cache
def executable() -> Path:
    """The program of the patchelf package. The one on PATH may be old enough to do damage."""
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("patchelf") or ():
            path = Path(file.locate())
            if file.match("bin/patchelf") and path.is_file():
                return path.resolve()
    raise RepairError(
        "editing ELF files needs the patchelf package, which is not installed with wheelfix",
        "On Linux or macOS, reinstall wheelfix. Windows has no patchelf: repair elsewhere.",
    )


def apply(path: Path, binary: ElfBinary, edit: Edit) -> None:
    """Make the edit in the file at `path`. Its folder is used for scratch files."""
    arguments: list[str | bytes] = []

    def literal(text: str) -> str:
        """Some options read a file when their value starts with @, so always give them one."""
        holder = path.with_name(f"{path.name}.{len(arguments)}")
        holder.write_bytes(encode(text))
        return f"@{holder}"

    for name in dict.fromkeys(edit.drop):
        arguments += ["--remove-needed", literal(name)]
    for name in dict.fromkeys(edit.link):
        arguments += ["--add-needed", literal(name)]
    if edit.protect_stack:
        arguments += ["--clear-execstack"]
    for old, new in dict(edit.rename).items():
        arguments += ["--replace-needed", encode(old), encode(new)]

    edited = binary.edited(edit)
    if edited.rpaths != binary.rpaths:
        if edited.has_runpath:
            arguments += ["--set-rpath", literal(":".join(edited.rpaths))]
        elif edited.rpaths:
            # Without --force-rpath, patchelf turns DT_RPATH into DT_RUNPATH.
            arguments += ["--force-rpath", "--set-rpath", literal(":".join(edited.rpaths))]
        else:
            arguments += ["--remove-rpath"]

    result = subprocess.run([executable(), *arguments, path], capture_output=True, check=False)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip() or f"status {result.returncode}"
        raise RepairError(f"patchelf failed: {reason}")

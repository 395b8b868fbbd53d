"""Running auditwheel or delocate on a wheel."""

import calendar
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from wheelfix.binary import patchelf
from wheelfix.binary.model import Format
from wheelfix.errors import RepairError
from wheelfix.options import Options


def run(
    wheel: Path, binary_format: Format, excluded: Sequence[str], options: Options, scratch: Path
) -> Path:
    """Copy in every external library but the `excluded`, and return the new wheel in `scratch`."""
    environment = _with_absolute_search_paths(os.environ)
    # The bundlers would otherwise stamp each member with the present time.
    environment.setdefault("SOURCE_DATE_EPOCH", str(_build_time(wheel)))
    if binary_format is Format.ELF:
        tool, command = "auditwheel", _auditwheel(options, excluded)
        folders = [str(patchelf.executable().parent), *os.get_exec_path()]
        environment["PATH"] = os.pathsep.join(folders)
    else:
        tool, command = "delocate", _delocate(options, excluded)
    output = scratch / "bundled"
    result = subprocess.run(
        [sys.executable, "-m", *command, "-w", output, wheel],
        cwd=scratch,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    written = list(output.glob("*.whl"))
    if result.returncode or len(written) != 1:
        words = result.stdout.decode(errors="replace").strip().rpartition("\n")[2]
        raise RepairError(
            f"{tool} stopped: {words.removesuffix('.')}",
            "It has to run on the wheel's own platform, and find each library there.",
        )
    return written[0]


def _auditwheel(options: Options, excluded: Sequence[str]) -> list[str]:
    literal = (re.sub(r"[*?[]", r"[\g<0>]", name) for name in excluded)
    return [
        "auditwheel",
        "repair",
        *(f"--exclude={glob}" for glob in (*literal, *options.exclude)),
        *([f"--plat={options.plat}"] if options.plat else []),
        *(["--only-plat"] if options.only_plat else []),
        *(["--strip"] if options.strip else []),
    ]


def _delocate(options: Options, excluded: Sequence[str]) -> list[str]:
    return [
        "delocate.cmd.delocate_wheel",
        # To delocate a sibling's library is missing. The second repair catches what really is.
        "--ignore-missing-dependencies",
        "--no-sanitize-rpaths",
        *(f"--exclude=/{name}" for name in excluded),
        *([f"--require-archs={options.require_archs}"] if options.require_archs else []),
    ]


def _build_time(wheel: Path) -> int:
    with zipfile.ZipFile(wheel) as archive:
        year, month, *rest = max(member.date_time for member in archive.infolist())
    return calendar.timegm((year, min(max(month, 1), 12), *rest))


def _with_absolute_search_paths(environment: Mapping[str, str]) -> dict[str, str]:
    """The bundler runs in another folder, where the project's files cannot shadow its modules."""
    return {
        key: os.pathsep.join(map(os.path.abspath, filter(None, value.split(os.pathsep))))
        if key.endswith(("LIBRARY_PATH", "PYTHONPATH"))
        else value
        for key, value in environment.items()
    }

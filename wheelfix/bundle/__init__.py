"""`--bundle`: running a platform's bundler on a wheel. `run/bundling.py` has the order of steps.

`bundlers` describes each of those programs. Before one runs, `requirements` finds the siblings,
`guesses` the libraries that a sibling is only assumed to have, `programs` moves executables, and
`build_machine` decides which libraries to copy. Then `output` checks the result, or `too_new`
explains a refusal.
"""

import calendar
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from wheelfix.bundle.bundlers import Bundler
from wheelfix.errors import RepairError

_BAD_USAGE = re.compile(r": error: ((argument|unrecognized arguments|ambiguous option)\b.*)")
_TOO_NEW = re.compile(r'to "(\w+)" ABI because of the presence of too-recent versioned symbols')


class TooNewError(RepairError):
    """The bundler has refused a tag, because some file needs a newer system."""

    def __init__(self, tag: str) -> None:
        super().__init__(f"auditwheel refuses the tag {tag}, since some file needs a newer system")
        self.tag = tag


def run_bundler(bundler: Bundler, command: Sequence[str], wheel: Path, scratch: Path) -> Path:
    """Run one of the bundler's commands, and return the new wheel in `scratch`."""
    output = scratch / "bundled"
    result = subprocess.run(
        [sys.executable, "-m", *command, "-w", output, wheel],
        cwd=scratch,  # where the project's files cannot shadow the bundler's modules
        env=_variables(bundler, wheel),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    written = list(output.glob("*.whl"))
    if result.returncode or len(written) != 1:
        last_line = result.stdout.decode(errors="replace").strip().rpartition("\n")[2]
        if refusal := _TOO_NEW.search(last_line):
            raise TooNewError(refusal[1])
        tip = "Run --bundle on the wheel's own platform, with each library installed."
        if bad_usage := _BAD_USAGE.search(last_line):
            last_line, tip = bad_usage[1], "Correct the option that you passed for the bundler."
        raise RepairError(f"{bundler.name} stopped: {last_line.removesuffix('.')}", tip)
    return written[0]


def _variables(bundler: Bundler, wheel: Path) -> dict[str, str]:
    variables = dict(os.environ)
    variables["PATH"] = os.pathsep.join([*map(str, bundler.tool_folders()), *os.get_exec_path()])
    # The bundler runs in another folder, from which a relative path would lead elsewhere.
    for name, value in variables.items():
        if name.endswith(("LIBRARY_PATH", "PYTHONPATH")) or name == bundler.search_variable:
            folders = filter(None, value.split(os.pathsep))
            variables[name] = os.pathsep.join(map(os.path.abspath, folders))
    # It would otherwise stamp each member with the present time.
    variables.setdefault("SOURCE_DATE_EPOCH", str(_build_time(wheel)))
    return variables


def _build_time(wheel: Path) -> int:
    with zipfile.ZipFile(wheel) as archive:
        year, month, *rest = max(member.date_time for member in archive.infolist())
    return calendar.timegm((year, min(max(month, 1), 12), *rest))

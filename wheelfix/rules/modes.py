"""Programs that would be installed without the permission to run."""

from collections.abc import Iterator
from dataclasses import replace

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.findings import Severity
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.fault import Fault, FileChange


def check(resolution: Resolution) -> Iterator[Fault]:
    """A fault for each such program. Installers make whatever is in `scripts` executable."""
    if not resolution.platform.has_modes:
        return
    contents = resolution.contents
    names = []
    for node, binary in resolution.binaries():
        is_program = binary.kind is Kind.EXECUTABLE and not paths.looks_like_library(node.path)
        if is_program and node.scheme != "scripts" and not contents.by_name[node.name].executable:
            names.append(node.name)
    if not names:
        return

    severity: Severity = "error"
    message = "It is a program, but is not marked as executable, so it cannot be run."
    if script := contents.first_source_with(b"chmod"):
        severity = "warning"
        message = (
            f"It is a program, but is not marked as executable. {script} may put that right, but "
            "only where the user can write to the environment."
        )
    for name in dict.fromkeys(names):
        finding = Code.NOT_EXECUTABLE.finding(severity, name, message)
        finding = replace(finding, fix=("mark it as executable",))
        yield Fault(finding, file_change=FileChange(name, make_executable=True))

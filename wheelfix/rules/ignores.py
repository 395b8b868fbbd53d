"""`--ignore CODE[:GLOB]`: findings that are neither fixed nor failed on."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from wheelfix import paths
from wheelfix.codes import Code, code_named
from wheelfix.errors import UsageError
from wheelfix.findings import Finding


def check_request(request: str) -> None:
    """Raise `UsageError` unless this is a sound value of `--ignore`."""
    name, colon, glob = request.partition(":")
    if code_named(name) is Code.REPAIR_FAILED:
        raise UsageError(f"{name} cannot be ignored, since it means that nothing was written")
    if colon and not glob:
        raise UsageError(f"--ignore {request} has no glob after its colon")


def matching(finding: Finding, requests: Iterable[str]) -> list[str]:
    """The requests that match a finding. A glob is held against a file's name and its path."""
    names = (finding.file, paths.basename(finding.file))
    found = []
    for request in requests:
        code, _, glob = request.replace("\\", "/").partition(":")
        if code == finding.code and any(fnmatchcase(name, glob or "*") for name in names):
            found.append(request)
    return found

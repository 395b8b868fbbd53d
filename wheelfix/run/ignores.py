"""The findings that the user accepts, by `--ignore` or `--baseline`, and the unused options."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from wheelfix import paths, severity
from wheelfix.codes import Code, code_named
from wheelfix.errors import UsageError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption, Finding
from wheelfix.options import Options
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules import companions
from wheelfix.run.baseline import Baseline, PackageBaseline


def matching(finding: Finding | Fault, requests: Iterable[str]) -> list[str]:
    """Return each `--ignore CODE[:GLOB]` that matches a finding, by its file's name or path."""
    names = (finding.file, paths.basename(finding.file))
    found = []
    for request in requests:
        code, _, glob = request.replace("\\", "/").partition(":")
        if code == str(finding.code) and any(fnmatchcase(name, glob or "*") for name in names):
            found.append(request)
    return found


def _check_request(request: str) -> None:
    """Raise `UsageError` unless this is a sound value of `--ignore`."""
    name, colon, glob = request.partition(":")
    if code_named(name) is Code.REPAIR_FAILED:
        raise UsageError(f"{name} cannot be ignored, since it means that nothing was written")
    if colon and not glob:
        raise UsageError(f"--ignore {request} has no glob after its colon")


class IgnoreList:
    """Decides which findings fail one run. Making one raises `UsageError` for a bad option."""

    def __init__(self, options: Options) -> None:
        for request in options.ignore:
            _check_request(request)
        self._options = options
        self._baseline = None if options.baseline is None else Baseline(options.baseline)
        self._used_ignores: set[str] = set()
        self._dependency_names: set[str] = set()

    def mark_accepted(self, contents: Contents, findings: Iterable[Finding]) -> list[Finding]:
        """Return the same findings, with those that are accepted marked as such."""
        known = self._known(contents)
        findings = list(findings)
        judged = known.judge(findings) if known else list(findings)
        for index, finding in enumerate(findings):
            if requests := matching(finding, self._options.ignore):
                self._used_ignores.update(requests)
                judged[index] = replace(finding, accepted="ignore")
        if self._baseline and not known:
            message = (
                f"The baseline has no report on {contents.metadata.name}, so every finding is new."
            )
            judged.append(_unused(message, contents.metadata.name))
        return judged

    def gone(self, contents: Contents, findings: Iterable[Finding]) -> list[Finding]:
        """Return what the baseline has on the package, and these findings lack."""
        if known := self._known(contents):
            return known.gone(list(findings))
        return []

    def note_assumptions(self, assumptions: Iterable[Assumption]) -> None:
        """Remember the libraries that are left to users, which Python may open by name."""
        for each in assumptions:
            if each.kind == "user-library":
                self._dependency_names.update(each.subjects)

    def note_dependencies(self, resolution: Resolution) -> None:
        """Remember the libraries that a package asks for, which an exclude could be meant for."""
        self._dependency_names |= resolution.contents.dependency_names
        for node in resolution.native:
            self._dependency_names.update(companions.opened_by(resolution, node))

    def unused_options(self) -> Iterator[Finding]:
        """Yield a note on each ignore and exclude that no package so far has had a use for."""
        for request in dict.fromkeys(self._options.ignore):
            if request not in self._used_ignores:
                yield _unused(f"--ignore {request} matches no finding in this run.", request)
        if self._options.bundle:
            return  # an exclude may be meant for what a copied library needs
        for glob in dict.fromkeys(self._options.exclude):
            if not any(paths.matches_any(name, [glob]) for name in self._dependency_names):
                yield _unused(f"--exclude {glob} matches no dependency in this run.", glob)

    def _known(self, contents: Contents) -> PackageBaseline | None:
        if self._baseline is None:
            return None
        return self._baseline.about(contents.metadata, contents.by_name)


def _unused(message: str, subject: str) -> Finding:
    return severity.finding_of(
        Fault(Code.UNUSED_OPTION, Effect.NONE, "", message, subjects=[subject])
    )

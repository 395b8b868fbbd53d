"""Which findings the user has accepted, and which of the user's options have matched nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.options import Options
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules import companions, ignores
from wheelfix.run.baseline import Baseline, Known


class Gate:
    """`--ignore` and `--baseline` for one run. Making one raises `UsageError` if either is bad."""

    def __init__(self, options: Options) -> None:
        for request in options.ignore:
            ignores.check_request(request)
        self._options = options
        self._baseline = None if options.baseline is None else Baseline(options.baseline)
        self._used_ignores: set[str] = set()
        self._needed_names: set[str] = set()

    def judge(self, contents: Contents, findings: Iterable[Finding]) -> list[Finding]:
        """The same findings, with those that are accepted marked as such."""
        known = self._known(contents)
        judged = []
        for finding in findings:
            if requests := ignores.matching(finding, self._options.ignore):
                self._used_ignores.update(requests)
                finding = replace(finding, accepted="ignore")
            elif known:
                finding = known.judge(finding)
            judged.append(finding)
        if self._baseline and not known:
            message = f"The baseline has no report on {contents.metadata.name}, so all is new."
            judged.append(_unused(message, contents.metadata.name))
        return judged

    def gone(self, contents: Contents, findings: Iterable[Finding]) -> list[Finding]:
        """What the baseline has on the package, and these findings lack."""
        if known := self._known(contents):
            return known.gone(findings)
        return []

    def note_needs(self, resolution: Resolution) -> None:
        """Remember the libraries that a package asks for, which an exclude could be meant for."""
        self._needed_names |= resolution.contents.needed_names
        for node in resolution.native:
            self._needed_names.update(companions.opened_by(resolution, node))

    def unused_options(self) -> Iterator[Finding]:
        """A note on each ignore and exclude that no package so far has had a use for."""
        for request in dict.fromkeys(self._options.ignore):
            if request not in self._used_ignores:
                yield _unused(f"--ignore {request} matches no finding in this run.", request)
        if self._options.bundle:
            return  # an exclude may be meant for what a copied library needs
        for glob in dict.fromkeys(self._options.exclude):
            if not any(paths.matches_any(name, [glob]) for name in self._needed_names):
                yield _unused(f"--exclude {glob} matches no dependency in this run.", glob)

    def _known(self, contents: Contents) -> Known | None:
        if self._baseline is None:
            return None
        return self._baseline.about(contents.metadata)


def _unused(message: str, subject: str) -> Finding:
    return Code.UNUSED_OPTION.finding("note", "", message, subjects=[subject])

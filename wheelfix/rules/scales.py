"""Holding each finding against what the package's Python does with its file."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from wheelfix import paths
from wheelfix.findings import Finding
from wheelfix.resolve.resolution import Resolution
from wheelfix.rules.links import Links
from wheelfix.rules.preloads import Preloads
from wheelfix.rules.roles import Roles


class Scales:
    """Weighs the findings of one package."""

    def __init__(
        self,
        findings: Sequence[Finding],
        open_ended: Collection[Finding],
        before: Resolution,
        after: Resolution,
    ) -> None:
        contents = before.contents
        self._open_ended = open_ended
        self._by_name = contents.by_name
        self._links = Links(before, after)
        faulty, failing = set(), set()
        for finding in findings:
            path = self._by_name[finding.file].path
            if finding.severity == "error":
                failing.add(path)
            if finding.severity == "error" or self._is_module(before, finding.file):
                faulty.add(path)
        files = before.python.files
        self._faulty = faulty
        self._roles = Roles(contents, files, self._links, faulty=faulty, failing=failing)
        self._preloads = Preloads(before, self._roles, before.python.startup)

    @staticmethod
    def _is_module(resolution: Resolution, name: str) -> bool:
        return all(binary.is_module for binary in resolution.contents.binaries.get(name, ()))

    def weigh(self, finding: Finding) -> Finding:
        """The finding with the severity of its consequence, and a sentence that says why."""
        path = self._by_name[finding.file].path
        if path not in self._faulty:
            return finding
        if finding.severity != "error":
            return _with_remark(finding, self._where_hidden([path]))
        if reason := self._roles.why_optional(path):
            finding = _as_warning(finding, f"The file is optional: {reason}.")
            return _with_remark(finding, self._where_hidden(self._links.leading_to(path)))
        if step := self._preloads.hiding(finding, path):
            where = f"{paths.display(step.script)}, line {step.line}"
            remark = f"It loads all the same, because start-up always loads that first ({where})."
            return _as_warning(finding, remark)
        if finding in self._open_ended and (reason := self._preloads.may_supply_symbols(path)):
            return _as_warning(finding, f"It may load all the same: {reason}.")
        if folder := self._preloads.folder_from_launcher(finding, path):
            where = paths.display(folder)
            remark = f"It loads all the same, because its command adds {where} to the search path."
            return _as_warning(finding, remark)
        return _with_remark(finding, self._where_hidden([path]))

    def _where_hidden(self, modules: Sequence[str]) -> str:
        """A sentence on the first place that imports one of the modules and hides a failure."""
        for module in modules:
            for use in self._roles.guarded_uses(module):
                if use.guard and use.guard.is_silent:
                    return (
                        f"The failure is hidden: {paths.display(use.script)} has the import at "
                        f"line {use.line}, and line {use.guard.line} silently catches the error."
                    )
        return ""


def _as_warning(finding: Finding, remark: str) -> Finding:
    return replace(_with_remark(finding, remark), severity="warning")


def _with_remark(finding: Finding, remark: str) -> Finding:
    return replace(finding, message=f"{finding.message} {remark}".rstrip())

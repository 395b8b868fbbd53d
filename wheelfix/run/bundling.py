"""The bundle step: hand a repaired wheel to the platform's bundler, and plan for what it returns.

The first repair lets the bundler see which libraries are really missing. The second gives the
copies their routes, and removes the build paths that the bundler needed.
"""

import functools
import glob
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from wheelfix import paths
from wheelfix.binary.model import BinaryId, Edit
from wheelfix.blob import MemoryBlob
from wheelfix.bundle import (
    build_machine,
    comparison,
    copies,
    externals,
    guesses,
    process,
    programs,
    rpaths,
)
from wheelfix.bundle.externals import Externals
from wheelfix.errors import InputError, RepairError
from wheelfix.findings import Finding, listing
from wheelfix.package.base import Package, WritablePackage
from wheelfix.package.contents import Contents
from wheelfix.package.repack import WritableWheel
from wheelfix.platforms.bundler import Bundler
from wheelfix.resolve.resolver import after_edits
from wheelfix.rules import ignores
from wheelfix.run.apply import apply
from wheelfix.run.job import Job
from wheelfix.run.plan import Plan, in_report_order
from wheelfix.run.survey import BuildMachineSurvey
from wheelfix.run.verify import verify_files


class Bundling:
    """The bundling of one wheel. Its intermediate forms lie aside until `cleanup` closes."""

    def __init__(
        self,
        job: Job,
        wheel: WritablePackage,
        analyse: Callable[[Job, Package], Plan],
        cleanup: ExitStack,
    ) -> None:
        assert isinstance(wheel, WritableWheel)
        self._job = job
        self._wheel = wheel
        self._analyser = analyse
        self._ignored: list[Finding] = []
        self._cleanup = cleanup
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wheelfix-"))
        self._scratch = Path(scratch)

    def prepare(self, plan: Plan) -> tuple[Plan, Externals]:
        """The first repair, which promises a copy of each external library that is to be had."""
        plan = self._with_programs_moved(self._without_ignored(plan))
        if plan.external:
            plan = replace(plan, binary_edits=build_machine.sparing_build_paths(plan.binary_edits))

        assert plan.before is not None
        assert plan.after is not None
        assert isinstance(self._job.survey, BuildMachineSurvey)
        siblings_files = functools.partial(self._job.survey.siblings_files, plan.contents)
        mended = plan.after
        if plan.binary_edits:
            mended = after_edits(plan.before, plan.binary_edits)
        outside = externals.sort(mended, siblings_files)
        findings = [*_with_promises(plan, outside.absent), *self._ignored]
        has_work = bool(outside.copies) or mended.platform.bundler.sets_tag
        return replace(plan, findings=findings, is_bundled=has_work), outside

    def run(self, plan: Plan, outside: Externals) -> tuple[WritablePackage, Plan]:
        """The wheel to carry on with and its plan, which also has the findings of the first."""
        given = plan.after
        assert given is not None
        if not plan.is_bundled:
            return self._wheel, plan
        bundled, second = self._run_bundler(plan, given.platform.bundler, outside)
        notes = list(copies.check(given, second.contents))

        if edits := rpaths.restoring(given, outside, second.contents):
            bundled, _ = self._write(_only(second, edits), "restored")
            second = self._analyse(bundled)
        if second.after is None:
            raise RepairError("the bundler gave the wheel a tag of another platform")
        if not self._job.leaves_errors(second):
            comparison.check_loads(given, second.after)
            guesses.check_none_left(second.after)

        if not plan.external and comparison.is_same(self._wheel, bundled):
            return self._wheel, replace(plan, is_bundled=False)
        done = [finding for finding in plan.findings if finding.fix]
        # Whatever is still external is a library that the bundler did not find.
        left = _with_promises(second, absent=second.contents.needed_names)
        findings = in_report_order([*done, *notes, *left, *self._ignored])
        return bundled, replace(second, findings=findings, is_bundled=True)

    def _analyse(self, package: Package) -> Plan:
        return self._analyser(self._job, package)

    def _without_ignored(self, plan: Plan) -> Plan:
        """The plan with each library excluded that only ignored findings ask for."""
        options = self._job.options
        ignored = [each for each in plan.external if ignores.matching(each, options.ignore)]
        names = {name for finding in ignored for name in finding.subjects}
        for finding in set(plan.external).difference(ignored):
            names.difference_update(finding.subjects)
        if not names:
            return plan
        self._ignored = in_report_order(each for each in ignored if names & {*each.subjects})
        exclude = [*options.exclude, *map(glob.escape, sorted(names))]
        self._job = replace(self._job, options=replace(options, exclude=exclude))
        return self._analyse(self._wheel)

    def _run_bundler(
        self, plan: Plan, bundler: Bundler, outside: Externals
    ) -> tuple[WritableWheel, Plan]:
        """What the bundler makes of the first repair, with its files checked."""
        options = self._job.options
        repaired, contents = self._write(plan, "repaired")
        routes = plan.after.search.dll_routes if plan.after else None
        command = bundler.command(
            outside.excluded, routes.homes.namespaces() if routes else [], options
        )
        output = process.run(bundler, command, repaired.path, self._scratch)
        try:
            bundled = self._open(output)
            second = self._analyse(bundled)
        except InputError as error:
            raise RepairError(f"the bundler wrote a damaged wheel: {error}") from None
        comparison.check_files(contents, second.contents, bundler, options)
        return bundled, second

    def _with_programs_moved(self, plan: Plan) -> Plan:
        assert plan.after is not None
        moves = list(programs.moves(plan.after))
        if not moves:
            return plan
        wheel = self._wheel
        destination = self._scratch / "moved" / wheel.path.name
        with wheel.draft(self._job.workers.pieces, destination) as draft:
            for move in moves:
                program = wheel.open(plan.contents.by_name[move.old_name])
                draft.write(move.new_name, program, make_executable=True)
                draft.write(move.old_name, MemoryBlob(move.launcher), make_executable=True)
            path = draft.stage(()).commit()
        plan = self._analyse(self._open(path))
        findings = in_report_order([*(move.finding for move in moves), *plan.findings])
        return replace(plan, findings=findings)

    def _write(self, plan: Plan, folder: str) -> tuple[WritableWheel, Contents]:
        """Carry out a plan in the scratch folder, and check what was written."""
        wheel, workers = plan.contents.package, self._job.workers
        assert isinstance(wheel, WritableWheel)
        with wheel.draft(workers.pieces, self._scratch / folder / wheel.path.name) as draft:
            applied = apply(plan, draft, workers)
            contents = verify_files(applied, plan, workers)
            written = self._open(applied.staged.commit())
        return written, replace(contents, package=written)

    def _open(self, path: Path) -> WritableWheel:
        return self._cleanup.enter_context(closing(self._wheel.succeeded_by(path)))


def _only(plan: Plan, edits: Mapping[BinaryId, Edit]) -> Plan:
    """The plan with these edits for its only changes."""
    return replace(
        plan, binary_edits=edits, source_edits={}, new_files={}, new_executables=(), removals=()
    )


def _with_promises(plan: Plan, absent: Collection[str]) -> list[Finding]:
    """The findings, with a copy as the fix for each external library, or an error without one."""
    assert plan.before is not None
    variable = plan.before.platform.bundler.search_variable
    findings = []
    for finding in plan.findings:
        lacking = [name for name in finding.subjects if paths.name_key(name) in absent]
        if finding not in plan.external:
            findings.append(finding)
        elif lacking:
            advice = (
                f"This machine has no usable {listing(lacking)} to copy. Add the folder to "
                f"{variable}, or pass --exclude if users install it themselves, or --with PATH "
                "if another wheel has it."
            )
            findings.append(replace(finding, severity="error", advice=advice))
        else:
            findings.append(replace(finding, fix=("copy it into the wheel",), advice=""))
    return findings

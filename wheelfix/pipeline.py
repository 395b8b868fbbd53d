"""One package from start to end: read, resolve, plan, apply, verify, commit."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelfix import verify
from wheelfix.apply import apply
from wheelfix.errors import RepairError, VerificationError
from wheelfix.findings import Code, Finding, error, warning
from wheelfix.loader.siblings import Surroundings
from wheelfix.options import Options
from wheelfix.package import contents
from wheelfix.package.base import Package
from wheelfix.plan import Plan, make_plan
from wheelfix.report.model import LoadTest, Outcome, Report, remaining

if TYPE_CHECKING:
    from wheelfix.loadtest import LoadTester


@dataclass(frozen=True, kw_only=True)
class Job:
    source: str
    options: Options
    pool: Executor
    survey: Callable[[contents.Contents], Surroundings]
    load_tester: "LoadTester | None"
    progress: Callable[[str], None]

    def analyse(self, package: Package) -> Plan:
        self.progress("reading")
        read = contents.read(package, self.pool)
        return make_plan(read, self.survey(read), self.options, package.why_not_editable)

    def check(self, package: Package) -> Report:
        plan = self.analyse(package)
        load_test, failures = self._load_test(package, plan)
        report = self.report("checked", [*plan.findings, *failures], load_test=load_test)
        return replace(report, _loads=tuple(plan.scene.loads) if plan.scene else ())

    def repair(self, package: Package, plan: Plan, *, copy: bool = False) -> Report:
        """With `copy`, the package is written even if nothing in it changes."""
        findings = [*plan.findings, *_voided_signatures(package, plan)]
        # A wheel is all or nothing. What is already installed is better off with every fix.
        if plan.remaining_errors and not (self.options.installed and plan.has_changes):
            return self.report("refused", findings)
        if self.options.dry_run:
            return self.report("planned" if plan.has_changes else "unchanged", findings)
        if not plan.has_changes and not copy:
            load_test, failures = self._load_test(package, plan)
            return self.report("unchanged", [*findings, *failures], load_test=load_test)
        try:
            return self._write(package, plan, findings)
        except (RepairError, OSError) as problem:
            return self.report("refused", [*findings, failure(problem)])

    def _write(self, package: Package, plan: Plan, findings: list[Finding]) -> Report:
        self.progress("repairing")
        with (
            apply(plan, package, self.pool) as applied,
            package.stage(applied.changes, self.pool) as staged,
        ):
            self.progress("verifying")
            written = verify.edits(staged, plan, applied, self.pool)
            verified = verify.resolution(staged.package, written, plan, self.options)
            load_test, failures = self._load_test(staged.package, verified)
            findings = findings + failures
            if load_test == "failed":
                return self.report("refused", findings, load_test=load_test)
            self.progress("committing")
            output = staged.commit()
        findings = [replace(each, fixed=bool(each.fix)) for each in findings]
        outcome: Outcome = "repaired" if plan.has_changes else "unchanged"
        return self.report(outcome, findings, output=output, load_test=load_test)

    def _load_test(self, package: Package, plan: Plan) -> tuple[LoadTest | None, list[Finding]]:
        if self.load_tester is None:
            return None, []
        self.progress("load-testing")
        return self.load_tester.run(package, plan)

    def report(
        self,
        outcome: Outcome,
        findings: Iterable[Finding],
        output: Path | None = None,
        load_test: LoadTest | None = None,
    ) -> Report:
        findings = tuple(findings)
        left = remaining(findings, outcome)
        fails = any(self.options.strict or each.severity == "error" for each in left)
        return Report(
            source=self.source,
            outcome=outcome,
            findings=findings,
            output=output,
            load_test=load_test,
            exit_code=int(fails),
        )


def failure(problem: RepairError | OSError) -> Finding:
    if isinstance(problem, OSError):
        message = f"The result could not be written: {problem.strerror or problem}."
        return error(Code.REPAIR_FAILED, "", message, "Check the free space and the permissions.")
    if isinstance(problem, VerificationError):
        message = f"The result failed verification: {str(problem).removesuffix('.')}."
        return error(
            Code.REPAIR_FAILED, "", message, "This is a bug in wheelfix. Please report it."
        )
    return error(Code.REPAIR_FAILED, "", f"The repair failed: {problem}.", problem.tip)


def _voided_signatures(package: Package, plan: Plan) -> list[Finding]:
    message = "It signs RECORD, so the repair voids it."
    return [
        replace(
            warning(Code.RECORD_SIGNATURE, name, message, "Sign the repaired wheel again."),
            fix=("remove the void signature",),
        )
        for name in (package.record_signatures() if plan.has_changes else ())
    ]

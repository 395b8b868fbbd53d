"""One package from start to end: read, resolve, plan, apply, verify, commit."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelfix import verify
from wheelfix.apply import applying
from wheelfix.errors import RepairError
from wheelfix.findings import Finding, failure
from wheelfix.loader.siblings import Surroundings
from wheelfix.options import Options
from wheelfix.package.base import Package
from wheelfix.package.contents import Contents, read_binaries, read_sources
from wheelfix.plan import Plan, plan_binaries, plan_sources
from wheelfix.report.model import LoadTest, Outcome, Report, remaining

if TYPE_CHECKING:
    from wheelfix.loadtest import LoadTester


@dataclass(frozen=True, kw_only=True)
class Job:
    source: str
    options: Options
    pool: Executor
    survey: Callable[[Contents], Surroundings]
    load_tester: "LoadTester | None"
    progress: Callable[[str], None]

    def analyse(self, package: Package) -> Plan:
        """The plan for the binaries. `complete` reads the rest of the package."""
        self.progress("reading")
        contents = read_binaries(package, self.pool)
        return plan_binaries(package, contents, self.survey(contents), self.options)

    def complete(self, package: Package, plan: Plan) -> Plan:
        return plan_sources(package, plan, read_sources(package))

    def check(self, package: Package) -> Report:
        # One huge library keeps only one core busy, so the sources are read meanwhile.
        with ThreadPoolExecutor(1) as aside:
            sources = aside.submit(read_sources, package)
            plan = plan_sources(package, self.analyse(package), sources.result())
        report = self._tested("checked", package, plan)
        return replace(report, _loads=tuple(plan.scene.loads) if plan.scene else ())

    def repair(self, package: Package, plan: Plan, *, copy: bool = False) -> Report:
        """With `copy`, the package is written even if nothing in it changes."""
        # A wheel is all or nothing. What is already installed is better off with every fix.
        if plan.remaining_errors and not self.options.installed:
            return self.report("refused", self.complete(package, plan).findings)
        if self.options.dry_run:
            plan = self.complete(package, plan)
            return self.report("planned" if plan.has_changes else "unchanged", plan.findings)
        try:
            # The binaries are edited and compressed while the Python sources are being read.
            with applying(plan, package, self.pool) as work:
                plan = self.complete(package, plan)
                if not plan.has_changes and not copy:
                    outcome: Outcome = "refused" if plan.remaining_errors else "unchanged"
                    return self._tested(outcome, package, plan)
                self.progress("writing")
                applied = work.finish(plan)
                self.progress("verifying")
                verified = verify.everything(applied, plan, self.options, self.pool)
                load_test, remarks = self._load_test(applied.staged.package, verified)
                if load_test == "failed":
                    return self.report("refused", plan.findings + remarks, None, load_test)
                self.progress("committing")
                output = applied.staged.commit()
        except (RepairError, OSError) as problem:
            return self.report("refused", [*plan.findings, failure(problem)])
        fixed = [replace(each, fixed=bool(each.fix)) for each in plan.findings]
        outcome = "repaired" if plan.has_changes else "unchanged"
        return self.report(outcome, fixed + remarks, output, load_test)

    def _tested(self, outcome: Outcome, package: Package, plan: Plan) -> Report:
        load_test, remarks = self._load_test(package, plan)
        return self.report(outcome, plan.findings + remarks, None, load_test)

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
        return Report(
            source=self.source,
            outcome=outcome,
            findings=findings,
            output=output,
            load_test=load_test,
            exit_code=int(any(self.options.strict or each.severity == "error" for each in left)),
        )

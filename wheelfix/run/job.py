"""What the pipeline is given for one package, and how it reports back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wheelfix.findings import Finding
from wheelfix.options import Options
from wheelfix.report.model import LoadTest, Outcome, Report, remaining
from wheelfix.rules import symbols
from wheelfix.run.gate import Gate
from wheelfix.run.plan import Plan
from wheelfix.run.survey import Survey
from wheelfix.workers import Workers

if TYPE_CHECKING:
    from wheelfix.loadtest import LoadTester


@dataclass(frozen=True, kw_only=True)
class Job:
    """The work on one package."""

    target: str  # the wheel's path, or the distribution's name
    options: Options
    gate: Gate
    workers: Workers
    survey: Survey
    load_tester: "LoadTester | None"
    reach: Callable[[str], None]  # announces a step, and raises if the run has been stopped

    def leaves_errors(self, plan: Plan) -> bool:
        """Whether the repair would leave an error that the user has not accepted."""
        return self.has_errors(plan, [each for each in plan.findings if not each.fix])

    def has_errors(self, plan: Plan, findings: Iterable[Finding]) -> bool:
        """Whether any of these findings is an error that the user has not accepted."""
        judged = self.gate.judge(plan.contents, findings)
        return any(each.severity == "error" and not each.accepted for each in judged)

    def report(
        self,
        outcome: Outcome,
        plan: Plan,
        *,
        remarks: Iterable[Finding] = (),
        output: Path | None = None,
        load_test: LoadTest | None = None,
    ) -> Report:
        """The job's report, with the exit status that its findings call for."""
        findings = tuple(self.gate.judge(plan.contents, [*plan.findings, *remarks]))
        left = remaining(findings, outcome)
        has_failed = any(self.options.strict or each.severity == "error" for each in left)
        unjudged = tuple(symbols.unjudged(plan.after)) if plan.after else ()
        return Report(
            source=self.target,
            outcome=outcome,
            findings=findings,
            output=output,
            load_test=load_test,
            exit_code=int(has_failed),
            unjudged=unjudged,
            gone=tuple(self.gate.gone(plan.contents, findings)),
        )

"""What the pipeline is given for one package, and how it reports back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelfix.environment.siblings import Sibling
from wheelfix.errors import RepairError
from wheelfix.faults import Fault
from wheelfix.findings import Assumption
from wheelfix.options import Options
from wheelfix.report.model import LoadTest, Outcome, Report, remaining
from wheelfix.report.terminal import Progress
from wheelfix.rules import fragile
from wheelfix.run.ignores import IgnoreList
from wheelfix.run.plan import Plan
from wheelfix.severity import finding_of, rate
from wheelfix.workers import Workers, check_stop

if TYPE_CHECKING:
    from wheelfix.bundle.requirements import BuildSiblings
    from wheelfix.environment.installed import Environment
    from wheelfix.loadtest import LoadTester
    from wheelfix.platforms.deployment import Deployment


class RefusedError(RepairError):
    """A repair has failed, for faults that showed only on the way."""

    def __init__(self, message: str, faults: Sequence[Fault]) -> None:
        super().__init__(message)
        self.faults = faults


@dataclass(frozen=True, kw_only=True)
class Job:
    """One package to check or repair, with all that it shares with the other jobs of the run."""

    target: str  # the wheel's path, or the distribution's name
    options: Options
    write: bool  # repair it, and do not only check it
    is_audit: bool  # the user did not name it, but asked about all that is installed
    is_about_import: bool  # the question is only whether it can be imported
    rates_fixable: bool  # the report gives the severity even of the faults that a repair fixes
    siblings: Sequence[Sibling]  # those of --with, and the run's other wheels
    environment: "Environment | None"  # where the package is installed, and None for a wheel
    deployment: "Deployment | None"  # only with --plat or --python-version
    build_siblings: "BuildSiblings | None"  # only with --bundle
    ignore_list: IgnoreList
    workers: Workers
    load_tester: "LoadTester | None"
    progress: Progress

    def reach(self, step: str) -> None:
        """Announce the next step, or raise `Stopped` if the run is stopping."""
        check_stop()
        self.progress.update(self.target, step)

    def leaves_errors(self, plan: Plan) -> bool:
        """Say whether the repair would leave an error that the user has not accepted."""
        return self.has_errors(plan, [each for each in plan.faults if not each.fix])

    def has_errors(self, plan: Plan, faults: Iterable[Fault]) -> bool:
        """Say whether any of these faults is an error that the user has not accepted."""
        judged = self.ignore_list.mark_accepted(plan.contents, map(finding_of, faults))
        return any(each.severity == "error" and not each.accepted for each in judged)

    def fully_rated(self, plan: Plan) -> Plan:
        """Return the plan with a severity for every fault, as a repair that is refused shows."""
        if self.rates_fixable:
            return plan
        return replace(plan, faults=rate(plan.faults, plan.before, plan.after))

    def report(
        self,
        outcome: Outcome,
        plan: Plan,
        *,
        remarks: Iterable[Fault] = (),
        load_test: LoadTest | None = None,
        output: Path | None = None,
        verified: Plan | None = None,
    ) -> Report:
        """Make the job's report, with the exit status that its findings call for.

        Once a plan has been carried out, `output` is the result and `verified` describes that.
        """
        findings = [finding_of(fault) for fault in [*plan.faults, *remarks]]
        if verified:
            findings = [replace(each, fixed=bool(each.fix)) for each in findings]
        findings = self.ignore_list.mark_accepted(plan.contents, findings)

        # What was assumed about a fault is moot once that is fixed, but not what its repair did.
        assumptions = (verified or plan).assumptions
        for fault in plan.faults if verified else ():
            if fault.assumption:
                assumptions.append(
                    Assumption(kind="stack", file=fault.file, message=fault.assumption)
                )

        left = remaining(findings, outcome)
        has_failed = any(self.options.strict or each.severity == "error" for each in left)
        unjudged = tuple(fragile.unseen_libraries(plan.after)) if plan.after else ()
        return Report(
            source=self.target,
            outcome=outcome,
            findings=tuple(findings),
            output=output,
            load_test=load_test,
            exit_code=int(has_failed),
            unjudged=unjudged,
            gone=tuple(self.ignore_list.gone(plan.contents, findings)),
            assumptions=tuple(assumptions),
            has_binaries=plan.has_native_code or plan.contents.has_code,
        )

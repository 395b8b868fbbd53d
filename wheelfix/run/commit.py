"""Carrying out a plan: apply it, verify the result, and commit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wheelfix import severity
from wheelfix.blob import Blob
from wheelfix.findings import Finding
from wheelfix.package.base import WritablePackage
from wheelfix.package.contents import Contents
from wheelfix.package.repack import WritableWheel
from wheelfix.report.model import LoadTest, Outcome, Report
from wheelfix.run.apply import apply
from wheelfix.run.job import Job
from wheelfix.run.plan import Plan, assumed_by_repairs
from wheelfix.run.verify import verify, verify_files
from wheelfix.workers import Workers


def carry_out(job: Job, package: WritablePackage, plan: Plan) -> Report:
    """Apply, verify and commit. Until the commit, nothing lies where it would be used."""
    with package.draft(job.workers.pieces) as draft:
        job.reach("applying")
        applied = apply(plan, draft, job.workers)

        job.reach("verifying")
        verified = verify(applied, plan, job.workers)
        load_test, remarks = run_load_test(job, verified)
        if job.has_errors(plan, remarks):
            return job.report("refused", plan, remarks=remarks, load_test=load_test)

        job.reach("committing")
        output = applied.staged.commit()

    findings = [replace(finding, fixed=bool(finding.fix)) for finding in plan.findings]
    # What was assumed about a fault is moot once that is fixed, but not what its repair assumed.
    assumptions = [*verified.assumptions, *assumed_by_repairs(plan.faults.values())]
    done = replace(plan, findings=findings, assumptions=assumptions)
    outcome: Outcome = "repaired" if plan.has_changes else "unchanged"
    return job.report(outcome, done, remarks=remarks, output=output, load_test=load_test)


def run_load_test(job: Job, plan: Plan) -> tuple[LoadTest | None, Sequence[Finding]]:
    if job.load_tester is None:
        return None, []
    job.reach("load-testing")
    outcome, faults = job.load_tester.run(plan.contents, plan.before)
    return outcome, list(map(severity.finding_of, faults))


def write_repaired_copy(plan: Plan, destination: Path, workers: Workers) -> Contents:
    """Carry out a wheel's plan in a copy, and return the checked contents of that copy."""
    wheel = plan.contents.package
    assert isinstance(wheel, WritableWheel)
    with wheel.draft(workers.pieces, destination) as draft:
        applied = apply(plan, draft, workers)
        contents = verify_files(applied, plan, workers)
        applied.staged.commit()
    return contents


def write_copy_with_programs(
    wheel: WritableWheel, programs: Mapping[str, Blob], destination: Path, workers: Workers
) -> None:
    """Write a copy of a wheel in which these files are added or replaced, and are executable."""
    with wheel.draft(workers.pieces, destination) as draft:
        for name, content in programs.items():
            draft.write(name, content, make_executable=True)
        draft.stage(()).commit()

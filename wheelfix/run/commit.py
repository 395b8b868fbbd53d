"""Carrying out a plan: apply it, verify the result, and commit."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from wheelfix.faults import Fault
from wheelfix.package.base import WritablePackage
from wheelfix.report.model import LoadTest, Outcome, Report
from wheelfix.run.apply import apply
from wheelfix.run.job import Job
from wheelfix.run.plan import Plan
from wheelfix.run.verify import verify_files, verify_repair


def carry_out(job: Job, package: WritablePackage, plan: Plan) -> Report:
    """Apply, verify and commit. Until the commit, nothing lies where it would be used."""
    with ExitStack() as cleanup:
        job.reach("applying")
        with TemporaryDirectory(prefix="wheelfix-") as scratch:
            changes, fingerprints = apply(plan, Path(scratch), job.workers)
            rewritten = cleanup.enter_context(package.rewrite(changes, job.workers))

        job.reach("verifying")
        written = verify_files(rewritten, plan, fingerprints, job.workers)
        verified = verify_repair(written, plan)
        load_test, remarks = run_load_test(job, verified)
        if job.has_errors(plan, remarks):
            plan = job.fully_rated(plan)
            return job.report("refused", plan, remarks=remarks, load_test=load_test)

        job.reach("committing")
        output = rewritten.commit()

    outcome: Outcome = "repaired" if plan.has_changes else "unchanged"
    return job.report(
        outcome, plan, remarks=remarks, load_test=load_test, output=output, verified=verified
    )


def run_load_test(job: Job, plan: Plan) -> tuple[LoadTest | None, Sequence[Fault]]:
    """Run the load test, if the user asked for one, and return its outcome and its faults."""
    if job.load_tester is None:
        return None, []
    job.reach("load-testing")
    return job.load_tester.run(plan.contents, plan.before)

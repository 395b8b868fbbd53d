"""One package from start to end: read, resolve, plan, apply, verify, commit."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from wheelfix.codes import Code
from wheelfix.errors import RepairError, VerificationError
from wheelfix.findings import Finding
from wheelfix.package.base import Package, WritablePackage
from wheelfix.platforms import platform_of
from wheelfix.report.model import LoadTest, Outcome, Report, Result
from wheelfix.resolve.resolver import resolve
from wheelfix.run.apply import apply
from wheelfix.run.job import Job
from wheelfix.run.plan import Plan, make_plan
from wheelfix.run.read import read
from wheelfix.run.verify import verify

_OPEN_ELSEWHERE = (5, 32, 33)  # Windows denies access, or says that the file is in use or locked


def _analyse(job: Job, package: Package) -> Plan:
    """The first three steps, which write nothing."""
    job.reach("reading")
    contents = read(package, job.workers)

    job.reach("resolving")
    resolution = None
    if platform := platform_of(contents.metadata.platform_tags, contents.binaries):
        surroundings = job.survey.around(contents, platform)
        resolution = resolve(contents, surroundings, platform, job.options)
        job.gate.note_needs(resolution)

    job.reach("planning")
    return make_plan(contents, resolution, job.options)


def _carry_out(job: Job, package: WritablePackage, plan: Plan) -> Report:
    """The last three steps. Until the commit, nothing is in a place where it would be used."""
    with package.draft(job.workers.pieces) as draft:
        job.reach("applying")
        applied = apply(plan, draft, job.workers)

        job.reach("verifying")
        verified = verify(applied, plan, job.workers)
        load_test, remarks = _load_test(job, verified)
        if job.has_errors(plan, remarks):
            return job.report("refused", plan, remarks=remarks, load_test=load_test)

        job.reach("committing")
        output = applied.staged.commit()

    findings = [replace(finding, fixed=bool(finding.fix)) for finding in plan.findings]
    done = replace(plan, findings=findings)
    outcome: Outcome = "repaired" if plan.has_changes else "unchanged"
    return job.report(outcome, done, remarks=remarks, output=output, load_test=load_test)


def check(job: Job, package: Package) -> Result:
    """Report on the package as it is."""
    plan = _analyse(job, package)
    report = _report_as_it_is(job, "checked", plan)
    if plan.before is None or plan.after is None:
        return Result(report)
    return Result(report, plan.before.loads, plan.after.loads, commands=plan.commands)


def repair(job: Job, package: WritablePackage) -> Report:
    """Mend the package, with bundling between a first plan and the last if it was asked for."""
    plan = _analyse(job, package)
    try:
        with ExitStack() as cleanup:
            if job.options.bundle and plan.before and plan.before.native:
                from wheelfix.run.bundling import Bundling

                bundling = Bundling(job, package, _analyse, cleanup)
                plan, externals = bundling.prepare(plan)
                if report := _reason_to_stop(job, plan):
                    return report
                job.reach("bundling")
                package, plan = bundling.run(plan, externals)
            if report := _reason_to_stop(job, plan):
                return report
            if plan.has_changes or not package.is_in_place:
                return _carry_out(job, package, plan)
            if job.leaves_errors(plan):
                return _report_as_it_is(job, "refused", plan)
            return _report_as_it_is(job, "unchanged", plan)
    except (RepairError, OSError) as error:
        return job.report("refused", plan, remarks=[_failure(error)])


def _reason_to_stop(job: Job, plan: Plan) -> Report | None:
    """The report, if the plan is not to be carried out."""
    # A wheel is all or nothing. What is already installed is better off with every fix.
    if job.leaves_errors(plan) and not job.options.installed:
        return job.report("refused", plan)
    if job.options.dry_run and plan.has_changes:
        return job.report("planned", plan)
    if job.options.dry_run:
        return job.report("unchanged", plan)
    return None


def _report_as_it_is(job: Job, outcome: Outcome, plan: Plan) -> Report:
    load_test, remarks = _load_test(job, plan)
    return job.report(outcome, plan, remarks=remarks, load_test=load_test)


def _load_test(job: Job, plan: Plan) -> tuple[LoadTest | None, Sequence[Finding]]:
    if job.load_tester is None:
        return None, []
    job.reach("load-testing")
    return job.load_tester.run(plan.contents, plan.before)


def _failure(error: RepairError | OSError) -> Finding:
    if isinstance(error, OSError):
        message = f"The result could not be written: {error.strerror or error}."
        advice = "Check the free space and the permissions."
        if getattr(error, "winerror", None) in _OPEN_ELSEWHERE:
            advice = "Another program may have the file open. Close that, and try again."
    elif isinstance(error, VerificationError):
        message = f"The result failed verification: {str(error).removesuffix('.')}."
        advice = "Please report this, with the wheel."
    else:
        message, advice = f"The repair failed: {error}.", error.tip
    return Code.REPAIR_FAILED.finding("error", "", message, advice)

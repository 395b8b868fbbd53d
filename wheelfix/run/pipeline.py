"""One package from start to end.

`check` reads the package, resolves its dependencies and plans a repair, which writes nothing.
`repair` goes on to apply the plan to a copy, verify that copy and commit it.
"""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelfix import severity
from wheelfix.codes import Code
from wheelfix.environment import surroundings
from wheelfix.errors import InputError, RepairError, VerificationError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption
from wheelfix.package.base import Package, WritablePackage
from wheelfix.package.contents import Contents
from wheelfix.package.repack import WritableWheel
from wheelfix.package.wheel import Wheel
from wheelfix.platforms import platform_of
from wheelfix.platforms.base import Platform, Shipped
from wheelfix.report.model import Outcome, Report, Result
from wheelfix.resolve.resolver import resolve
from wheelfix.run.commit import carry_out, run_load_test
from wheelfix.run.job import Job, RefusedError
from wheelfix.run.plan import Plan, make_plan
from wheelfix.run.read import read

if TYPE_CHECKING:
    from wheelfix.environment.installed import Environment

_OPEN_ELSEWHERE = (5, 32, 33)  # Windows denies access, or says that the file is in use or locked


def process(job: Job) -> Result:
    """Check or repair the job's target. One that cannot be read gets a report that says so."""
    try:
        if job.environment is not None:
            return _process_distribution(job, job.environment)
        return _process_wheel(job)
    except InputError as error:
        reason, tip = str(error), error.tip
    except OSError as error:
        reason, tip = error.strerror or str(error), ""
        if error.filename is not None and str(error.filename) != job.target:
            reason += f": {error.filename}"
    finally:
        job.progress.update(job.target, None)
    report = Report(source=job.target, outcome="unreadable", error=reason, tip=tip, exit_code=2)
    return Result(report)


def _process_wheel(job: Job) -> Result:
    """Open a wheel, and check or repair it."""
    path = Path(job.target)
    if path.is_dir():
        raise InputError("the folder has no wheels")
    if not path.is_file():
        raise InputError("there is no such file", "For an installed package, pass --installed.")
    if not job.write:
        with closing(Wheel(path)) as wheel:
            return _check(job, wheel)

    destination = Path(job.options.wheel_dir or path.parent) / path.name
    if destination.resolve() == path.resolve():
        destination = path
    with closing(WritableWheel(path, destination)) as wheel:
        report = _repair(job, wheel)
    # A bundler may have given the wheel a new tag, and so a new name.
    if destination == path and report.output not in (None, path):
        return Result(report, superseded=wheel.stamp)
    return Result(report)


def _process_distribution(job: Job, environment: "Environment") -> Result:
    """Find and lock an installed distribution, and check or repair it."""
    from wheelfix.package.dist_info import live_one, locked
    from wheelfix.package.installed import Installed, UnlistedError
    from wheelfix.package.journal import Journal
    from wheelfix.package.site import may_have_native_code

    if unlisted := environment.unlisted(job.target):
        editable = environment.distributions.get(unlisted.name)
        # An editable install for one platform has native code, even if none of it was found.
        is_incomplete = editable is not None and editable.is_native and not unlisted.is_native
        if not job.write and not is_incomplete:
            return _check_unlisted(job, unlisted)
        if editable is None:
            raise InputError("no RECORD lists its files", "Build a wheel, and repair that.")

    dist_infos = environment.dist_infos_of(job.target)
    job.reach("waiting")
    dist_info = live_one(dist_infos)
    stale = [folder for folder in dist_infos if folder != dist_info]
    with locked(dist_info):
        if job.write and not job.options.dry_run:
            job.reach("recovering")
            Journal(dist_info).finish()
        try:
            package = Installed(dist_info, environment.interpreter, stale, with_caches=job.write)
        except UnlistedError as error:
            # In an audit, pure Python whose files are not listed is worth a note, not a failure.
            if job.is_audit and not may_have_native_code(dist_info):
                return Result(_report_as_skipped(job, str(error)))
            raise
        if job.write:
            return Result(_repair(job, package))
        return _check(job, package)


def _check(job: Job, package: Package) -> Result:
    """Report on the package as it is, with the loads that `show` and `why` describe."""
    plan = _analyse(job, package)
    report = _report_as_it_is(job, "checked", plan)
    if job.deployment:
        from wheelfix.run.deployment import oldest_glibc

        report = replace(report, oldest_glibc=oldest_glibc(plan))
    if plan.before is None or plan.after is None:
        return Result(report)
    return Result(report, plan.before.loads, plan.after.loads, faults=plan.faults)


def _repair(job: Job, package: WritablePackage) -> Report:
    """Plan a repair and carry it out, unless it would leave an error or is a dry run.

    With --bundle, the bundler runs first, and the wheel that it returns is the one to repair.
    """
    plan = _analyse(job, package)
    try:
        with ExitStack() as cleanup:
            if job.options.bundle and plan.has_native_code:
                from wheelfix.run.bundling import Bundling

                bundling = Bundling(job, package, _analyse, cleanup)
                plan, externals = bundling.prepare(plan)
                if report := _report_if_stopping(job, plan):
                    return report
                job.reach("bundling")
                package, plan = bundling.run(plan, externals)
            if report := _report_if_stopping(job, plan):
                return report
            # With --wheel-dir, even a healthy wheel has to be written there.
            if plan.has_changes or not package.is_in_place:
                return carry_out(job, package, plan)
            if job.leaves_errors(plan):
                return _report_as_it_is(job, "refused", plan)
            return _report_as_it_is(job, "unchanged", plan)
    except RefusedError as error:
        return job.report("refused", plan, remarks=[*error.faults, _failure(error)])
    except (RepairError, OSError) as error:
        return job.report("refused", plan, remarks=[_failure(error)])


def _analyse(job: Job, package: Package) -> Plan:
    """Read, resolve and plan. These steps write nothing."""
    job.reach("reading")
    contents = read(package, job.workers)

    job.reach("resolving")
    misfits = []
    if job.deployment:
        from wheelfix.run.deployment import foreign_wheel

        if job.deployment.runs(package.metadata, is_installed=job.options.installed):
            contents = replace(contents, target_tags=job.deployment.tags_for(package.metadata))
        else:
            misfits = foreign_wheel(contents, job.deployment, job.options.installed)
    resolution = None
    if platform := _platform_for(job, contents):
        if job.environment is not None:
            around = surroundings.in_environment(job.environment, job.siblings, contents, platform)
        elif job.build_siblings is not None:
            around = job.build_siblings.surroundings_of(contents, platform)
        else:
            around = surroundings.among(job.siblings, contents)
        resolution = resolve(contents, around, platform, job.options)
        job.ignore_list.note_dependencies(resolution)

    job.reach("planning")
    plan = make_plan(
        contents,
        resolution,
        job.options,
        is_about_import=job.is_about_import,
        rates_fixable=job.rates_fixable,
    )
    job.ignore_list.note_assumptions(plan.assumed_by_rules)
    return replace(plan, faults=[*misfits, *plan.faults])


def _platform_for(job: Job, contents: Contents) -> Platform | None:
    """Return the platform of a package's tags, with what --plat adds to them."""
    tags, plat = contents.metadata.platform_tags, job.options.plat or ""
    if job.options.bundle and plat.startswith("musllinux"):
        # A plain tag leaves the C library open, and a module need not link to one.
        tags = {plat if tag.startswith("linux") else tag for tag in tags}
    platform = platform_of(tags, Shipped(contents.binaries, contents.files))
    if platform and job.deployment and job.deployment.plat and contents.target_tags:
        platform.is_target = True
    return platform


def _check_unlisted(job: Job, package: Package) -> Result:
    """Report on files that were not installed from a wheel."""
    result = _check(replace(job, load_tester=None), package)
    report = result.report
    if job.load_tester:
        message = (
            "It was not load-tested: the test uses a copy, and these files work only in place."
        )
        advice = "Run wheelfix why --load-test with its import name."
        note = severity.finding_of(Fault(Code.NOT_LOAD_TESTED, Effect.NONE, "", message, advice))
        report = replace(report, load_test="skipped", findings=(*report.findings, note))
    return result._replace(report=report)


def _report_if_stopping(job: Job, plan: Plan) -> Report | None:
    """Return the report for a refusal or a dry run, or None if the repair is to go ahead."""
    # A wheel is all or nothing. What is already installed is better off with every fix.
    if job.leaves_errors(plan) and not job.options.installed:
        return job.report("refused", job.fully_rated(plan))
    if job.options.dry_run and plan.has_changes:
        return job.report("planned", plan)
    if job.options.dry_run:
        return job.report("unchanged", plan)
    return None


def _report_as_it_is(job: Job, outcome: Outcome, plan: Plan) -> Report:
    load_test, remarks = run_load_test(job, plan)
    return job.report(outcome, plan, remarks=remarks, load_test=load_test)


def _report_as_skipped(job: Job, reason: str) -> Report:
    fault = Fault(Code.NOT_ANALYSED, Effect.NONE, "", f"It was skipped: {reason}.")
    message = "The package has no binaries. Its files are not listed, so it was not analysed."
    return Report(
        source=job.target,
        outcome="checked",
        findings=(severity.finding_of(fault),),
        assumptions=(Assumption(kind="not-analysed", file="", message=message),),
    )


def _failure(error: RepairError | OSError) -> Fault:
    """Turn the error that ended a repair into a fault."""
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
    return Fault(Code.REPAIR_FAILED, Effect.BLOCKS_RUN, "", message, advice)

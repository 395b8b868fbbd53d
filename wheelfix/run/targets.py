"""Opening one target of a run as a package, and sending it through the pipeline."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from wheelfix.codes import Code
from wheelfix.errors import InputError
from wheelfix.package.repack import WritableWheel
from wheelfix.package.wheel import Wheel
from wheelfix.report.model import Report, Result
from wheelfix.run import pipeline
from wheelfix.run.inputs import Inputs
from wheelfix.run.job import Job
from wheelfix.run.survey import BuildMachineSurvey, InstalledSurvey, Survey

MakeJob = Callable[[Survey], Job]


def process(target: str, inputs: Inputs, make_job: MakeJob) -> Result:
    """The result for one target. One that cannot be read gets a report that says so."""
    try:
        if inputs.options.installed:
            return _distribution(target, inputs, make_job)
        return _wheel(Path(target), inputs, make_job)
    except InputError as error:
        return _unreadable(target, str(error), error.tip)
    except OSError as error:
        reason = error.strerror or str(error)
        if error.filename is not None and str(error.filename) != target:
            reason += f": {error.filename}"
        return _unreadable(target, reason)


def _wheel(path: Path, inputs: Inputs, make_job: MakeJob) -> Result:
    if path.is_dir():
        raise InputError("the folder has no wheels")
    if not path.is_file():
        raise InputError("there is no such file", "For an installed package, pass --installed.")
    if inputs.options.bundle:
        job = make_job(BuildMachineSurvey(inputs.siblings))
    else:
        job = make_job(Survey(inputs.siblings))

    if not inputs.write:
        with closing(Wheel(path)) as wheel:
            return pipeline.check(job, wheel)
    destination = Path(inputs.options.wheel_dir or path.parent) / path.name
    if destination.resolve() == path.resolve():
        destination = path
    with closing(WritableWheel(path, destination)) as wheel:
        report = pipeline.repair(job, wheel)
    if destination == path and report.output not in (None, path):
        return Result(report, superseded=wheel.stamp)
    return Result(report)


def _distribution(name: str, inputs: Inputs, make_job: MakeJob) -> Result:
    from wheelfix.package.dist_info import live_one, may_have_native_code
    from wheelfix.package.installed import Installed, UnlistedError
    from wheelfix.package.journal import Journal, locked

    assert inputs.environment is not None
    assert inputs.machine_files is not None
    dist_infos = inputs.environment.find(name)
    (home,) = (site for site in inputs.sites if site.path == dist_infos[0].parent)
    other_sites = [site for site in inputs.sites if site is not home]
    job = make_job(InstalledSurvey(home, inputs.siblings, other_sites, inputs.machine_files))

    job.reach("waiting")
    dist_info = live_one(dist_infos)
    stale = [folder for folder in dist_infos if folder != dist_info]
    with locked(dist_info):
        if inputs.write and not inputs.options.dry_run:
            job.reach("recovering")
            Journal(dist_info).finish()
        try:
            package = Installed(dist_info, inputs.environment, stale)
        except UnlistedError as error:
            if inputs.is_audit and not may_have_native_code(dist_info):
                return _skipped(name, str(error))
            raise
        if inputs.write:
            return Result(pipeline.repair(job, package))
        return pipeline.check(job, package)


def _skipped(name: str, reason: str) -> Result:
    """In an audit, pure Python whose files are not listed is worth a note, not a failure."""
    finding = Code.NOT_ANALYSED.finding("note", "", f"It was skipped: {reason}.")
    return Result(Report(source=name, outcome="checked", findings=(finding,)))


def _unreadable(target: str, reason: str, tip: str = "") -> Result:
    return Result(Report(source=target, outcome="unreadable", error=reason, tip=tip, exit_code=2))

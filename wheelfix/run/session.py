"""One run over several packages: check the options, find the packages, and do a job for each.

Every thread that wheelfix has is started and stopped here.
"""

import glob
import os
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from wheelfix.environment.siblings import Sibling, read_sibling, siblings_of_wheels
from wheelfix.errors import UsageError
from wheelfix.options import Options, StrPath
from wheelfix.platforms import rpaths
from wheelfix.report.model import Result, Run
from wheelfix.report.terminal import Progress
from wheelfix.run import pipeline
from wheelfix.run.ignores import IgnoreList
from wheelfix.run.job import Job
from wheelfix.workers import Pool, Workers

if TYPE_CHECKING:
    from wheelfix.environment.installed import Environment
    from wheelfix.loadtest import LoadTester
    from wheelfix.platforms.deployment import Deployment

_LIST_OPTIONS = ("path", "exclude", "siblings", "add_rpath", "keep_rpath", "ignore", "bundler_arg")
_MAX_CORES = 8
_REFRESH_SECONDS = 0.1


def run(
    arguments: Iterable[StrPath],
    options: Options,
    *,
    write: bool,
    rates_fixable: bool = True,
    progress: Progress | None = None,
) -> Run:
    """Check or repair each target, and return the results in the same order.

    A caller that shows no severity for a fixed finding saves time by turning off `rates_fixable`.
    Whatever would stop the run half way raises `UsageError` before any package is touched.
    """
    _check_options(options)
    deployment = _deployment(options, write=write)
    if not write:
        options = replace(options, bundle=False)
    given = _find_siblings(options)
    names = list(dict.fromkeys(os.fspath(argument) for argument in arguments))

    environment, interpreter = None, None
    if options.installed:
        environment, targets = _find_distributions(names, options, deployment, write=write)
        interpreter = environment.interpreter
        siblings = [read_sibling(path) for path in given]
    else:
        wheels = _find_wheels(names)
        if not wheels:
            tip = "For an installed package, pass --installed NAME."
            raise UsageError("no wheel was given", tip)
        if write and options.wheel_dir is not None:
            _check_distinct_names(wheels)
        targets = list(map(str, wheels))
        siblings = siblings_of_wheels(wheels, given)

    load_tester = None
    if options.load_test or options.test_command:
        from wheelfix.loadtest import LoadTester
        from wheelfix.package.interpreter import inspect

        interpreter = interpreter or inspect(options.python, use_pythonpath=False)
        load_tester = LoadTester(interpreter, [sibling.path for sibling in siblings], options)

    # A baseline is compared by severity, and the other runs show faults that are not fixed yet.
    needs_every_severity = options.baseline or options.dry_run or options.bundle or not write
    results = run_jobs(
        targets,
        options,
        write=write,
        environment=environment,
        deployment=deployment,
        load_tester=load_tester,
        siblings=siblings,
        is_audit=not names,
        rates_fixable=rates_fixable or bool(needs_every_severity),
        progress=progress,
    )
    return Run(results, interpreter.place if interpreter else "", str(deployment or ""))


def _deployment(options: Options, *, write: bool) -> "Deployment | None":
    """Return the machine to check for, unless that is left to the tags or is this one."""
    if write and options.python_version is not None:
        raise UsageError("--python-version works only with check")
    if write or options.bundle:
        options = replace(options, plat=None)  # it is the bundler's
    if options.plat is None and options.python_version is None:
        return None
    if options.load_test or options.test_command:
        raise UsageError(
            "a load test runs on this machine, and not on that of --plat or --python-version",
            "Run it on the target.",
        )
    from wheelfix.platforms.deployment import Deployment

    return Deployment.from_options(options)


def _find_distributions(
    names: Sequence[str], options: Options, deployment: "Deployment | None", *, write: bool
) -> "tuple[Environment, list[str]]":
    """Return the environment and the targets in it. With no name, that is all it has."""
    from wheelfix.environment.installed import Environment
    from wheelfix.package.interpreter import inspect

    if write and not names:
        raise UsageError(
            "name the distributions to repair", "check --installed lists the broken ones."
        )
    interpreter = inspect(options.python, options.path, use_pythonpath=deployment is None)
    environment = Environment(deployment.stand_in(interpreter) if deployment else interpreter)
    targets = list(names) or environment.audited()
    if options.path and not targets:
        raise UsageError(
            "--path holds no distribution and no native module",
            "Name the folder that Python imports from, such as python/ in a Lambda layer.",
        )
    for name in names:
        found = environment.distributions.get(canonicalize_name(name))
        if options.path and found and found.site not in environment.interpreter.given:
            raise UsageError(f"{name} is in {found.site}, and not in a folder of --path")
        if not write:
            targets += environment.hiding(name)
    return environment, targets


def run_jobs(
    targets: Sequence[str],
    options: Options,
    *,
    write: bool,
    environment: "Environment | None" = None,
    deployment: "Deployment | None" = None,
    load_tester: "LoadTester | None" = None,
    siblings: Sequence[Sibling] = (),
    is_audit: bool = False,
    is_about_import: bool = False,
    rates_fixable: bool = True,
    progress: Progress | None = None,
) -> list[Result]:
    """Send each target through the pipeline, several at once. `Job` explains the parameters."""
    progress = progress or Progress()
    ignore_list = IgnoreList(options)
    if environment is not None:
        _ = environment.site_siblings  # listed before any job can change them
    build_sites = []
    if options.bundle:
        from wheelfix.bundle.requirements import BuildSiblings, sites_of_pythons

        build_sites = sites_of_pythons(options.python)

    stop_flag = threading.Event()
    cores = min(os.cpu_count() or 1, _MAX_CORES)
    # To check what is installed is all work for the interpreter, which threads only slow down.
    is_all_python = options.installed and not write and load_tester is None
    job_pool = Pool(options.jobs or (1 if is_all_python else cores), stop_flag)
    workers = Workers(files=Pool(cores, stop_flag), pieces=Pool(cores, stop_flag))
    futures = []
    try:
        for target in targets:
            job = Job(
                target=target,
                options=options,
                write=write,
                is_audit=is_audit,
                is_about_import=is_about_import,
                rates_fixable=rates_fixable,
                siblings=siblings,
                environment=environment,
                deployment=deployment,
                build_siblings=BuildSiblings(siblings, build_sites) if options.bundle else None,
                ignore_list=ignore_list,
                workers=workers,
                load_tester=load_tester,
                progress=progress,
            )
            progress.update(target, "waiting")
            futures.append(job_pool.submit(pipeline.process, job))
        results = []
        for future in futures:
            while wait([future], _REFRESH_SECONDS).not_done:
                progress.refresh()
            results.append(future.result())  # an error that is not the package's own ends the run
    finally:
        # A job that is still running sees the flag, cleans up and ends.
        stop_flag.set()
        for pool in (job_pool, *workers):
            pool.shutdown(cancel_futures=True)
        _remove_superseded_wheels(futures)

    # The last report carries the notes that are about the whole run.
    if results and all(result.report.outcome != "unreadable" for result in results):
        last = results[-1]
        findings = (*last.report.findings, *ignore_list.unused_options())
        results[-1] = last._replace(report=replace(last.report, findings=findings))
    return results


def _remove_superseded_wheels(futures: Iterable[Future[Result]]) -> None:
    """Delete each wheel that was replaced under a new name. Until now it was a job's sibling."""
    for future in futures:
        if future.cancelled() or future.exception() is not None:
            continue
        old = future.result().superseded
        # A newer build may have taken its name in the meantime.
        if old is not None and old.is_current:
            old.path.unlink(missing_ok=True)


def _check_options(options: Options) -> None:
    for name in _LIST_OPTIONS:
        if isinstance(getattr(options, name), str | os.PathLike):
            raise UsageError(f"{name} takes a list, not a single value")
    for request in options.add_rpath:
        rpaths.check_request(request)
    if options.installed and (options.wheel_dir is not None or options.bundle):
        raise UsageError("--wheel-dir and --bundle work on wheels, not with --installed")
    if options.path and not options.installed:
        raise UsageError(
            "--path works only with --installed", "For a wheel's siblings, use --with."
        )
    if options.dry_run and (options.load_test or options.test_command):
        raise UsageError("--dry-run writes nothing to load-test", "Use -w with a scratch folder.")
    if options.jobs is not None and options.jobs < 1:
        raise UsageError("--jobs must be at least 1")
    if not 0 < options.load_timeout < 1e6:
        raise UsageError("--load-timeout must be a positive number of seconds")


def _find_wheels(arguments: Iterable[StrPath]) -> list[Path]:
    """Expand each folder to its wheels, and each glob too, since cmd.exe does not."""
    found: dict[str, Path] = {}
    for argument in map(Path, arguments):
        matches = [argument]
        if not os.path.exists(argument):
            matches = sorted(map(Path, glob.glob(str(argument)))) or matches
        for match in matches:
            inside = sorted(match.glob("*.whl")) if os.path.isdir(match) else []
            for path in inside or [match]:
                found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def _find_siblings(options: Options) -> list[Path]:
    """Return the wheels and folders of `--with`. A folder without wheels is a site-packages."""
    found = _find_wheels(options.siblings)
    for path in found:
        if not os.path.exists(path):
            raise UsageError(f"--with {path}: there is no such wheel or folder")
        if (path / "pyvenv.cfg").exists():
            raise UsageError(
                f"--with {path} is a virtual environment", "Name its site-packages folder instead."
            )
    return found


def _check_distinct_names(wheels: Iterable[Path]) -> None:
    for name, count in Counter(path.name for path in wheels).items():
        if count > 1:
            raise UsageError(f"{count} wheels are named {name}, and --wheel-dir can hold only one")

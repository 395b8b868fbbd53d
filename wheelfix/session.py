"""One run over several packages: open each, run its job, and let no failure stop the others."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wheelfix import targets
from wheelfix.errors import InputError, UsageError
from wheelfix.findings import Code, note
from wheelfix.options import Options, StrPath
from wheelfix.package.wheel import Wheel
from wheelfix.pipeline import Job
from wheelfix.report.model import Report
from wheelfix.survey import Sibling, survey, survey_installed

if TYPE_CHECKING:
    from wheelfix.package.environment import Environment

# Called with a package's name, and the step it has reached or None once it is done.
Progress = Callable[[str, str | None], None]

_MAX_THREADS = 8


def run(
    arguments: Iterable[StrPath],
    options: Options,
    *,
    write: bool,
    progress: Progress = lambda source, step: None,
) -> list[Report]:
    targets.validate(options)
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    # Jobs wait for their pieces of work, so the two cannot share one pool.
    pool, jobs = ThreadPoolExecutor(threads), ThreadPoolExecutor(options.jobs or threads)
    stopping = threading.Event()
    try:
        session = _Session(options, write, pool, progress, stopping)
        tasks = session.installed(arguments) if options.installed else session.wheels(arguments)
        for source in tasks:
            progress(source, "waiting")
        return list(jobs.map(session.guarded, tasks, tasks.values()))
    finally:
        # After Ctrl-C, running jobs fail at their next step, and clean up on the way out.
        stopping.set()
        jobs.shutdown(wait=False, cancel_futures=True)
        pool.shutdown(cancel_futures=True)
        jobs.shutdown()


class _Session:
    """Modules that only some options need are imported late, to keep start-up short."""

    def __init__(
        self,
        options: Options,
        write: bool,
        pool: Executor,
        progress: Progress,
        stopping: threading.Event,
    ) -> None:
        self._stopping = stopping
        self._options = options
        self._write = write
        self._pool = pool
        self._progress = progress
        self._siblings = targets.given_siblings(options)
        self._load_tester = None
        if options.load_test or options.test_command:
            from wheelfix.loadtest import LoadTester

            self._load_tester = LoadTester(self._environment, self._siblings, options, stopping)

    @functools.cached_property
    def _environment(self) -> "Environment":
        from wheelfix.package.environment import inspect

        return inspect(self._options.python)

    def guarded(self, source: str, task: Callable[[], Report]) -> Report:
        try:
            return task()
        except InputError as problem:
            return _unreadable(source, str(problem), problem.tip)
        except OSError as problem:
            is_other_file = problem.filename is not None and str(problem.filename) != source
            where = f": {problem.filename}" if is_other_file else ""
            return _unreadable(source, f"{problem.strerror or problem}{where}")
        finally:
            self._progress(source, None)

    def wheels(self, arguments: Iterable[StrPath]) -> dict[str, Callable[[], Report]]:
        found = targets.wheels(arguments)
        if not found:
            raise UsageError(
                "no wheel was given", "For an installed package, pass --installed NAME."
            )
        if self._write and self._options.wheel_dir is not None:
            targets.check_distinct_names(found)
        self._siblings += [
            Sibling(path, is_required=False) for path in found if os.path.isfile(path)
        ]
        return {str(path): functools.partial(self._wheel, path) for path in found}

    def installed(self, arguments: Iterable[StrPath]) -> dict[str, Callable[[], Report]]:
        sites = {site: Sibling(site) for site in self._environment.sites}
        if names := [os.fspath(name) for name in arguments]:
            return {name: functools.partial(self._distribution, name, sites) for name in names}
        if self._write:
            raise UsageError(
                "name the distributions to repair", "check --installed lists the broken."
            )
        names = list(self._environment.distributions())
        return {name: functools.partial(self._audited, name, sites) for name in names}

    def _job(self, source: str) -> Job:
        return Job(
            source=source,
            options=self._options,
            pool=self._pool,
            survey=lambda contents: survey(contents, self._siblings),
            load_tester=self._load_tester,
            progress=functools.partial(self._reach, source),
        )

    def _reach(self, source: str, step: str) -> None:
        if self._stopping.is_set():
            raise CancelledError
        self._progress(source, step)

    def _wheel(self, path: Path) -> Report:
        if path.is_dir():
            raise InputError("the folder has no wheels")
        if not path.is_file():
            raise InputError("there is no such file", "For an installed package, pass --installed.")
        job = self._job(str(path))
        destination = Path(self._options.wheel_dir or path.parent) / path.name
        if not self._write or destination.resolve() == path.resolve():
            destination = path
        with closing(Wheel(path, destination)) as wheel:
            if not self._write:
                return job.check(wheel)
            if self._options.bundle:
                from wheelfix import bundle

                return bundle.repair(job, wheel, self._siblings)
            return job.repair(wheel, job.analyse(wheel), copy=destination != path)

    def _distribution(self, name: str, sites: dict[Path, Sibling]) -> Report:
        from wheelfix.package.installed import Installed
        from wheelfix.package.journal import Journal, locked

        dist_info = self._environment.find(name)
        site = dist_info.parent
        near: Sequence[Sibling] = [sites[site], *self._siblings]
        far = [sibling for path, sibling in sites.items() if path != site]
        job = replace(self._job(name), survey=lambda read: survey_installed(read, site, near, far))
        with locked(dist_info):
            if self._write and not self._options.dry_run:
                Journal(dist_info).finish()
            package = Installed(dist_info, self._environment)
            return job.repair(package, job.analyse(package)) if self._write else job.check(package)

    def _audited(self, name: str, sites: dict[Path, Sibling]) -> Report:
        """In an audit, a distribution that cannot be read is worth a note, not a failure."""
        try:
            return self._distribution(name, sites)
        except InputError as problem:
            skipped = note(Code.NOT_ANALYSED, "", f"It was skipped: {problem}.")
            return Report(source=name, outcome="checked", findings=(skipped,))


def _unreadable(source: str, reason: str, tip: str = "") -> Report:
    return Report(source=source, outcome="unreadable", error=reason, tip=tip, exit_code=2)

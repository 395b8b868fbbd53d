"""One run over several packages. Every thread that wheelfix has is made and stopped here."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any

from wheelfix.options import Options, StrPath
from wheelfix.report.model import Result
from wheelfix.report.progress import Progress
from wheelfix.run import targets
from wheelfix.run.inputs import Inputs, fix_inputs
from wheelfix.run.job import Job
from wheelfix.run.stopping import Product, Stopper
from wheelfix.run.survey import Survey
from wheelfix.workers import Workers

_MAX_CORES = 8
_REFRESH_SECONDS = 0.1
_GRACE_SECONDS = 0.25  # for a job to reach its next step, and stop there
# These write nothing, so a job can be broken off anywhere in them and still clean up.
_INTERRUPTIBLE_STEPS = ("waiting", "reading", "resolving", "planning", "verifying")


def run(
    arguments: Iterable[StrPath], options: Options, *, write: bool, progress: Progress | None = None
) -> list[Result]:
    """Check or repair each target. The results are in the order of the targets."""
    return run_on(fix_inputs(arguments, options, write=write), progress)


def run_on(inputs: Inputs, progress: Progress | None = None) -> list[Result]:
    """The same, for inputs that are fixed already."""
    session = _Session(inputs, progress or Progress())
    try:
        return session.run()
    finally:
        session.close()


class _StoppablePool(ThreadPoolExecutor):
    """A pool whose work can be interrupted if the thread that submitted it could be."""

    def __init__(self, size: int, stopper: Stopper) -> None:
        super().__init__(size)
        self._stopper = stopper

    def submit(self, work: Callable[..., Product], /, *args: Any, **kwargs: Any) -> Future[Product]:
        bound = partial(work, *args, **kwargs)
        interruptible = self._stopper.is_interruptible
        return super().submit(self._stopper.call, bound, interruptible=interruptible)


class _Session:
    def __init__(self, inputs: Inputs, progress: Progress) -> None:
        self._inputs = inputs
        self._progress = progress
        self._stopper = Stopper()
        self._futures: list[Future[Result]] = []

        cores = min(os.cpu_count() or 1, _MAX_CORES)
        self._jobs = _StoppablePool(inputs.options.jobs or cores, self._stopper)
        # Work on a file spends much of its time waiting, for an editor or for its pieces.
        self._workers = Workers(_StoppablePool(cores + 1, self._stopper), ThreadPoolExecutor(cores))

        self._load_tester = None
        if inputs.options.load_test or inputs.options.test_command:
            from wheelfix.loadtest import LoadTester

            assert inputs.environment is not None
            siblings = [sibling.path for sibling in inputs.siblings]
            self._load_tester = LoadTester(
                inputs.environment, siblings, inputs.options, self._stopper.stopping
            )

    def run(self) -> list[Result]:
        for target in self._inputs.targets:
            self._progress.update(target, "waiting")
            self._futures.append(self._jobs.submit(self._process, target))
        for future in self._futures:
            while wait([future], _REFRESH_SECONDS).not_done:
                self._progress.refresh()
            future.result()  # an error that is not the package's own ends the run
        return self._with_unused_options([future.result() for future in self._futures])

    def _with_unused_options(self, results: list[Result]) -> list[Result]:
        """The last report carries the notes that are about the whole run."""
        if not results or any(result.report.outcome == "unreadable" for result in results):
            return results
        *others, last = results
        findings = (*last.report.findings, *self._inputs.gate.unused_options())
        return [*others, last._replace(report=replace(last.report, findings=findings))]

    def close(self) -> None:
        """Stop the threads. A job that is still running is broken off, and cleans up."""
        self._stopper.stopping.set()
        self._jobs.shutdown(wait=False, cancel_futures=True)
        running = [future for future in self._futures if not future.done()]
        if wait(running, _GRACE_SECONDS).not_done:
            self._stopper.interrupt()
        # A long edit ends when its next piece is turned away.
        for pool in self._workers:
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in (self._jobs, *self._workers):
            pool.shutdown()
        self._remove_superseded()

    def _remove_superseded(self) -> None:
        """Until now, a wheel that was replaced under a new name was some other job's sibling."""
        for future in self._futures:
            if future.cancelled() or future.exception() is not None:
                continue
            old = future.result().superseded
            # A newer build may have taken its name in the meantime.
            if old is not None and old.is_current:
                old.path.unlink(missing_ok=True)

    def _process(self, target: str) -> Result:
        def reach(step: str) -> None:
            self._stopper.checkpoint(interruptible=step in _INTERRUPTIBLE_STEPS)
            self._progress.update(target, step)

        def make_job(survey: Survey) -> Job:
            return Job(
                target=target,
                options=self._inputs.options,
                gate=self._inputs.gate,
                workers=self._workers,
                survey=survey,
                load_tester=self._load_tester,
                reach=reach,
            )

        try:
            return targets.process(target, self._inputs, make_job)
        finally:
            self._progress.update(target, None)

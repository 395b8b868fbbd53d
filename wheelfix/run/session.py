"""One run over several packages. Every thread that wheelfix has is made and stopped here."""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait

from wheelfix.options import Options, StrPath
from wheelfix.report.model import Result
from wheelfix.report.progress import Progress
from wheelfix.run import targets
from wheelfix.run.inputs import Inputs, fix_inputs
from wheelfix.run.job import Job
from wheelfix.run.survey import Survey
from wheelfix.workers import Workers

_MAX_CORES = 8
_REFRESH_SECONDS = 0.1


def run(
    arguments: Iterable[StrPath], options: Options, *, write: bool, progress: Progress | None = None
) -> list[Result]:
    """Check or repair each target. The results are in the order of the targets."""
    inputs = fix_inputs(arguments, options, write=write)
    session = _Session(inputs, progress or Progress())
    try:
        return session.run()
    finally:
        session.close()


class _Session:
    def __init__(self, inputs: Inputs, progress: Progress) -> None:
        self._inputs = inputs
        self._progress = progress
        self._stopping = threading.Event()
        self._futures: list[Future[Result]] = []

        cores = min(os.cpu_count() or 1, _MAX_CORES)
        self._jobs = ThreadPoolExecutor(inputs.options.jobs or cores)
        # Work on a file spends much of its time waiting, for an editor or for its pieces.
        self._workers = Workers(ThreadPoolExecutor(cores + 1), ThreadPoolExecutor(cores))

        self._load_tester = None
        if inputs.options.load_test or inputs.options.test_command:
            from wheelfix.loadtest import LoadTester

            assert inputs.environment is not None
            siblings = [sibling.path for sibling in inputs.siblings]
            self._load_tester = LoadTester(
                inputs.environment, siblings, inputs.options, self._stopping
            )

    def run(self) -> list[Result]:
        for target in self._inputs.targets:
            self._progress.update(target, "waiting")
            self._futures.append(self._jobs.submit(self._process, target))
        for future in self._futures:
            while wait([future], _REFRESH_SECONDS).not_done:
                self._progress.refresh()
            future.result()  # an error that is not the package's own ends the run
        return [future.result() for future in self._futures]

    def close(self) -> None:
        """Stop the threads. A job that is still running fails at its next step, and cleans up."""
        self._stopping.set()
        self._jobs.shutdown(wait=False, cancel_futures=True)
        for pool in self._workers:
            pool.shutdown(cancel_futures=True)
        self._jobs.shutdown()
        # Until now, a wheel that was replaced under a new name was some other job's sibling.
        for future in self._futures:
            has_result = not future.cancelled() and future.exception() is None
            if has_result and (path := future.result().superseded):
                path.unlink(missing_ok=True)

    def _process(self, target: str) -> Result:
        def reach(step: str) -> None:
            if self._stopping.is_set():
                raise CancelledError
            self._progress.update(target, step)

        def make_job(survey: Survey) -> Job:
            return Job(
                target=target,
                options=self._inputs.options,
                workers=self._workers,
                survey=survey,
                load_tester=self._load_tester,
                reach=reach,
            )

        try:
            return targets.process(target, self._inputs, make_job)
        finally:
            self._progress.update(target, None)

"""The threads of a run, and the flag that stops them.

Python gives Ctrl-C to the main thread alone, which then sets the flag. Every other thread calls
`check_stop` as it goes, and so leaves its work by an ordinary exception that cleans up.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")
Product = TypeVar("Product")

# Each thread of a pool has the flag of its own run, since a program may have several runs at once.
_stop_flag: ContextVar[threading.Event | None] = ContextVar("stop_flag", default=None)


class Stopped(BaseException):
    """The run is stopping. This is to a pool's thread what KeyboardInterrupt is to the main one."""


def check_stop() -> None:
    """Raise `Stopped` if this thread's run is stopping. Long work calls this between its parts."""
    flag = _stop_flag.get()
    if flag is not None and flag.is_set():
        raise Stopped


class Pool(ThreadPoolExecutor):
    """Threads that start no more work once the flag is set.

    A large file goes through a pool chunk by chunk, so the work on it ends at its next chunk.
    """

    def __init__(self, size: int, stop_flag: threading.Event) -> None:
        super().__init__(size, initializer=_stop_flag.set, initargs=(stop_flag,))

    def submit(self, work: Callable[..., Product], /, *args: Any, **kwargs: Any) -> Future[Product]:
        def work_unless_stopped() -> Product:
            check_stop()
            return work(*args, **kwargs)

        return super().submit(work_unless_stopped)


class Workers(NamedTuple):
    """The two pools that the jobs of a run share.

    Work on a file waits for its pieces. In a single pool, every thread could end up waiting.
    """

    files: Executor  # reading or editing one whole file
    pieces: Executor  # inflating, deflating or syncing, which waits for nothing

    def map(self, work: Callable[[Item], Product], items: Iterable[Item]) -> list[Product]:
        """Do the work on each item in the pool for files, and return the results in order.

        The items are started in order, so the largest should come first. Unlike `Executor.map`,
        this leaves nothing running when it raises, so the caller can safely clean up.
        """
        futures = []
        try:
            for item in items:
                futures.append(self.files.submit(work, item))
            return [future.result() for future in futures]
        finally:
            wait([future for future in futures if not future.cancel()])

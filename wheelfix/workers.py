"""The threads that a session lends to the steps of a job."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")
Product = TypeVar("Product")


class Workers(NamedTuple):
    """Two pools. Work on a file waits for its pieces, so the two cannot share threads."""

    files: Executor  # reading or editing one whole file
    pieces: Executor  # inflating, deflating or syncing, which waits for nothing

    @contextmanager
    def start_on_files(
        self, work: Callable[[Item], Product], items: Iterable[Item]
    ) -> Iterator[list[Future[Product]]]:
        """Start the work on each item. None of it is still running once the context is left."""
        futures = []
        try:
            for item in items:
                futures.append(self.files.submit(work, item))
            yield futures
        finally:
            wait([future for future in futures if not future.cancel()])

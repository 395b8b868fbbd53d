"""Stopping the threads of a run. Python gives Ctrl-C to the main thread alone."""

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

Product = TypeVar("Product")


class Stopped(BaseException):
    """What KeyboardInterrupt is to the main thread."""


class Stopper:
    """Ends each thread's work at its next checkpoint, or at once where the thread allows that."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._interruptible: set[int] = set()
        self._lock = threading.Lock()

    @property
    def is_interruptible(self) -> bool:
        """Whether the calling thread may be stopped at any point."""
        return threading.get_ident() in self._interruptible

    def checkpoint(self, *, interruptible: bool) -> None:
        """Raise `Stopped` if the run is stopping. Otherwise, say what holds until the next one."""
        self._protect()
        with self._lock:
            if self.stopping.is_set():
                raise Stopped
            if interruptible:
                self._interruptible.add(threading.get_ident())

    def call(self, work: Callable[[], Product], *, interruptible: bool) -> Product:
        """Do a pool's piece of work, so that no interruption reaches the pool's own code."""
        try:
            self.checkpoint(interruptible=interruptible)
            return work()
        finally:
            self._protect()

    def interrupt(self) -> None:
        """Raise `Stopped` in each thread that allows it, wherever that thread is."""
        if sys.implementation.name != "cpython":
            return
        import ctypes

        with self._lock:
            while self._interruptible:
                thread = ctypes.c_ulong(self._interruptible.pop())
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Stopped))

    def _protect(self) -> None:
        with self._lock:
            self._interruptible.discard(threading.get_ident())

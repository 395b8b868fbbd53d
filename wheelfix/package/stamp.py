"""Telling whether a path still leads to the file that was read."""

import os
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """A file as it was at one moment."""

    path: Path
    status: os.stat_result

    @property
    def is_current(self) -> bool:
        """Whether the file is still at its path, and has not been written to."""
        try:
            now = self.path.stat()
        except FileNotFoundError:
            return False
        then = self.status
        is_unwritten = (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns)
        return is_unwritten and os.path.samestat(now, then)

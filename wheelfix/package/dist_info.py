"""The .dist-info folder of an installed distribution, and the stale ones that may lie beside it."""

import functools
import json
import os
import posixpath
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from packaging.tags import Tag, parse_tag

from wheelfix.blob import FileBlob
from wheelfix.errors import InputError
from wheelfix.package import record
from wheelfix.package.metadata import header_values
from wheelfix.workers import check_stop


def read(dist_info: Path, name: str) -> bytes:
    """The content of one of its files, which is empty for an absent one."""
    path = dist_info / name
    if not path.is_file():
        return b""
    return path.read_bytes()


def parse_record(data: bytes, site: Path) -> dict[str, record.Row]:
    """The rows of an installed RECORD. pip copies a wheel's odd spellings of a path into it."""

    def true_name(name: str) -> str:
        if "\\" in name and os.path.lexists(site / name):
            return posixpath.normpath(name)
        return record.plain_name(name)

    if b"\\" in data:
        return record.parse(data, true_name)
    return dict(_parse_plain_record(data))


@functools.lru_cache(maxsize=8)
def _parse_plain_record(data: bytes) -> dict[str, record.Row]:
    """The site, the package and a rule ask for the same rows in turn, and they may be many."""
    return record.parse(data, record.plain_name)


def rows_of(dist_info: Path) -> dict[str, record.Row]:
    """The rows of its RECORD, if it has one."""
    return parse_record(read(dist_info, "RECORD"), dist_info.parent)


def payload(dist_info: Path) -> Iterator[record.Row]:
    """The rows for the files of the package itself: neither metadata nor bytecode."""
    for name, row in rows_of(dist_info).items():
        if ".dist-info/" not in name and not name.endswith(".pyc"):
            yield row


def tags(dist_info: Path) -> frozenset[Tag]:
    """The valid tags in its WHEEL."""
    found: set[Tag] = set()
    for text in header_values(read(dist_info, "WHEEL"), "Tag"):
        with suppress(ValueError):
            found.update(parse_tag(text))
    return frozenset(found)


def is_editable(dist_info: Path) -> bool:
    """Whether the package's files stay in its source tree."""
    try:
        return bool(json.loads(read(dist_info, "direct_url.json"))["dir_info"]["editable"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def is_abandoned(dist_info: Path) -> bool:
    """Whether nothing is left of the package that it once described."""
    if not (dist_info / "RECORD").is_file():
        return not (dist_info / "METADATA").is_file()
    return not any(os.path.lexists(dist_info.parent / row.name) for row in payload(dist_info))


def live_one(dist_infos: Sequence[Path]) -> Path:
    """Of one project's folders in one site, that which best describes the files on disk."""
    if len(dist_infos) == 1:
        return dist_infos[0]
    candidates = [each for each in dist_infos if not is_abandoned(each)]
    if len(candidates) < 2:
        return (candidates or dist_infos)[0]
    for each in candidates:
        if is_editable(each) or not (each / "RECORD").is_file():
            raise InputError(
                f"it has several .dist-info folders, and {each.name} does not list its files",
                "Delete the stale folders, or reinstall the package.",
            )
    return max(candidates, key=_credibility)


def _credibility(dist_info: Path) -> tuple[int, int]:
    """Rank a folder by how many more of its rows match the disk than do not, and then by age."""
    score = 0
    for row in payload(dist_info):
        check_stop()
        path = dist_info.parent / row.name
        if os.path.isfile(path) and row.matches(FileBlob(path)):
            score += 1
        elif row.hash:
            score -= 1
    return score, (dist_info / "RECORD").stat().st_mtime_ns


@contextmanager
def locked(dist_info: Path) -> Iterator[None]:
    """Wait for any other wheelfix. The lock leaves no file behind, and dies with its process."""
    with ExitStack() as cleanup:
        if sys.platform == "win32":
            import msvcrt

            file = cleanup.enter_context((dist_info / "METADATA").open("rb"))
            file.seek(1 << 30)  # beyond the end, so that readers are not shut out
            _wait_for(lambda: msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1), PermissionError)
        else:
            import fcntl

            descriptor = os.open(dist_info, os.O_RDONLY)
            cleanup.callback(os.close, descriptor)
            flags = fcntl.LOCK_EX | fcntl.LOCK_NB
            _wait_for(lambda: fcntl.flock(descriptor, flags), BlockingIOError)
        yield


def _wait_for(take_lock: Callable[[], None], busy: type[OSError]) -> None:
    # Ctrl-C could not end a thread's wait in the system call itself.
    while True:
        check_stop()
        try:
            return take_lock()
        except busy:
            time.sleep(0.05)

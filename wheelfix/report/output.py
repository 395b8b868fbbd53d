"""Sending reports to the terminal in the chosen format."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from wheelfix.report import text
from wheelfix.report.model import Result


def emit(command: str, output_format: str, results: Sequence[Result]) -> None:
    """Print the results. Each format's module is imported only when it is used."""
    if output_format == "json":
        from wheelfix.report import data

        print(data.render(command, results))
    elif output_format == "mermaid":
        from wheelfix.report import mermaid

        _write(mermaid.render(results), sys.stdout)
    elif output_format == "github":
        _emit_github(results)
    else:
        _emit_text(results, with_trees=command == "show")
    sys.stdout.flush()
    for report, _, _ in results:
        if report.outcome == "unreadable":
            emit_error(f"{report.source}: {report.error}", report.tip)


def emit_error(message: str, tip: str = "") -> None:
    """Print an error that is not a finding, on standard error."""
    _write_to_stderr(text.error_lines(message, tip, text.wants_colour(sys.stderr)))


def emit_warning(message: str) -> None:
    """Print a warning that is not a finding, on standard error."""
    label = text.paint("warning:", "warning", text.wants_colour(sys.stderr))
    _write_to_stderr([f"{label} {text.printable(message)}"])


def abandon(stream: TextIO) -> None:
    """Send the rest nowhere, so that Python's last flush of a broken stream cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _write_to_stderr(lines: Iterable[str]) -> None:
    """This never fails: the trouble may be that the terminal has gone, or the disk is full."""
    try:
        sys.stdout.flush()  # a CI log merges the two streams
    except OSError:
        abandon(sys.stdout)
    try:
        _write(lines, sys.stderr)
    except OSError:
        abandon(sys.stderr)


def _emit_text(results: Sequence[Result], *, with_trees: bool = False) -> None:
    colour = text.wants_colour(sys.stdout)
    for report, loads, _ in results:
        if with_trees:
            from wheelfix.report import tree

            tree.print_trees(loads, sys.stdout, colour)
        if report.outcome != "unreadable":
            _write([*text.details(report, colour), text.summary_line(report, colour)], sys.stdout)
    if len(results) != 1:
        print(text.total([result.report for result in results]))


def _emit_github(results: Sequence[Result]) -> None:
    from wheelfix.report import github

    reports = [result.report for result in results]
    _write(github.annotations(reports), sys.stdout)
    _emit_text(results)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "ab") as file:
                # Earlier commands of the step may have used some of its room.
                room = github.MAX_SUMMARY_BYTES - os.path.getsize(path)
                file.write(github.job_summary(reports, room))
        except OSError as error:
            # Inside cibuildwheel's container the variable can be set and the file out of reach.
            emit_warning(f"the job summary was not written: {error.strerror}")


def _write(lines: Iterable[str], stream: TextIO) -> None:
    stream.writelines(f"{line}\n" for line in lines)

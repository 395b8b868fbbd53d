"""Sending reports to the terminal in the chosen format."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TextIO

from wheelfix.report import summary, text
from wheelfix.report.model import Report, Result, Run
from wheelfix.report.summary import Verbosity
from wheelfix.report.terminal import Terminal, printable


class NextStep(NamedTuple):
    """A command that a report ends with."""

    purpose: str
    command: str
    notes: Sequence[str] = ()  # what to know before running it

    def lines(self, terminal: Terminal) -> list[str]:
        """Lay the step out. The command is never wrapped, so that it can be copied."""
        lines = []
        for note in self.notes:
            lines += terminal.paragraph("note:", note, "note")
        lines += terminal.paragraph("", self.purpose)
        return [*lines, f"  {terminal.paint(self.command, 'title')}"]


@dataclass(frozen=True, kw_only=True)
class View:
    """How the user wants to see a run."""

    command: str
    format: str
    verbosity: Verbosity
    is_audit: bool  # most of the packages are healthy, and were not asked about by name
    next_step: NextStep | None
    system_step: NextStep | None  # installs all the system packages that are missing


def emit(view: View, run: Run) -> None:
    """Print the results. Each format's module is imported only when it is used."""
    if view.format == "json":
        from wheelfix.report import data

        print(data.render(view.command, run))
    elif view.format == "mermaid":
        from wheelfix.report import graph

        write(graph.mermaid(run.results))
    elif view.format == "github":
        _emit_github(view, run)
    else:
        _emit_text(view, run)
    emit_unreadable(run.results)


def emit_unreadable(results: Sequence[Result]) -> None:
    """Print why each package that could not be read could not, on standard error."""
    sys.stdout.flush()
    for report, *_ in results:
        if report.outcome == "unreadable":
            emit_error(f"{report.source}: {report.error}", report.tip)


def emit_error(message: str, tip: str = "") -> None:
    """Print an error that is not a finding, on standard error."""
    terminal = Terminal.of(sys.stderr)
    lines = terminal.paragraph("error:", message, "error")
    if tip:
        lines += terminal.paragraph("tip:", tip, "note")
    _write_to_stderr(lines)


def emit_warning(message: str) -> None:
    """Print a warning that is not a finding, on standard error."""
    _write_to_stderr(Terminal.of(sys.stderr).paragraph("warning:", message, "warning"))


def emit_step(target: str, step: str) -> None:
    """Print the step that a package has reached, on standard error."""
    _write_to_stderr([printable(f"{step} {target}")])


def ask(question: str) -> bool:
    """Ask at the terminal, since standard input may be a pipe. Without one, the answer is no."""
    if not sys.stderr.isatty():
        return False
    try:
        with open("CONIN$" if sys.platform == "win32" else "/dev/tty", "rb") as terminal:
            print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
            return terminal.readline().strip().lower() in (b"y", b"yes")
    except OSError:
        return False


def abandon(stream: TextIO) -> None:
    """Send the rest nowhere, so that Python's last flush of a broken stream cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _write_to_stderr(lines: Iterable[str]) -> None:
    """Print without ever failing, since the terminal may have gone or the disk be full."""
    try:
        sys.stdout.flush()  # a CI log merges the two streams
    except OSError:
        abandon(sys.stdout)
    try:
        sys.stderr.writelines(f"{line}\n" for line in lines)
    except OSError:
        abandon(sys.stderr)


def _emit_text(view: View, run: Run) -> None:
    results = run.results
    terminal = Terminal.of(sys.stdout)
    next_step = view.next_step.lines(terminal) if view.next_step else []
    setting = list(summary.setting(run, terminal))
    is_alone = len(results) == 1 and not view.is_audit
    for report, loads, *_ in results:
        if view.command == "show":
            from wheelfix.report import graph

            graph.print_trees(loads, sys.stdout, terminal.colour)
        details = list(_details(report, view.verbosity, terminal))
        is_worth_a_line = details or report.exit_code or view.verbosity == "verbose"
        if report.outcome == "unreadable" or (view.is_audit and not is_worth_a_line):
            continue
        verdict = summary.summary(report, view.verbosity)
        style = "error" if report.exit_code else "good"
        closing = terminal.paragraph(f"{report.source}:", verdict, style)
        if details:
            details.append("")
        if is_alone:
            write([*details, *next_step, *setting, *closing])
        elif details:
            write([terminal.paint(f"== {report.source}", "title"), *details, *closing, ""])
        else:
            write(closing)
    if not is_alone:
        reports = [result.report for result in results]
        write([*next_step, *setting, *summary.totals(reports, terminal, view.verbosity)])
    if view.system_step:
        write(["", *view.system_step.lines(terminal)])


def _details(report: Report, verbosity: Verbosity, terminal: Terminal) -> Iterator[str]:
    """Yield all that comes before a package's summary. What is left unfixed comes last."""
    if verbosity == "quiet":
        errors = [each for each in report.findings if text.kind_of(each) == "error"]
        yield from text.brief(errors, terminal)
        return
    verbose = verbosity == "verbose"
    yield from text.gone(report.gone, terminal, verbose=verbose)
    if verbose:
        yield from text.assumed(report.assumptions, terminal)
    if verbose or report.outcome == "planned":
        yield from text.in_full(report, terminal)
    else:
        yield from text.brief(report.findings, terminal)


def _emit_github(view: View, run: Run) -> None:
    from wheelfix.report import github

    reports = [result.report for result in run.results]
    write(github.annotations(reports))
    if view.verbosity == "normal":
        view = replace(view, verbosity="verbose")  # annotations are few, and point to the log
    _emit_text(view, run)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "ab") as file:
                # Earlier commands of the step may have used some of its room.
                room = github.MAX_SUMMARY_BYTES - os.path.getsize(path)
                file.write(github.job_summary(reports, room))
        except OSError as error:
            # Inside cibuildwheel's container the variable can be set and the file out of reach.
            emit_warning(f"the job summary was not written: {error.strerror}")


def write(lines: Iterable[str]) -> None:
    """Print lines that are printable already."""
    sys.stdout.writelines(f"{line}\n" for line in lines)

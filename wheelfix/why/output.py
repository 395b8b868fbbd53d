"""Printing an answer, as text or as JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from wheelfix import paths
from wheelfix.actions import SystemInstall
from wheelfix.environment.installed import InstalledFile
from wheelfix.findings import count, listing
from wheelfix.report import data
from wheelfix.report.model import Run
from wheelfix.report.output import NextStep
from wheelfix.report.terminal import Terminal
from wheelfix.why.causes import Cause, Match
from wheelfix.why.load_test import ImportTest
from wheelfix.why.search import Answer

if TYPE_CHECKING:
    from wheelfix.why.trial import Trial

_OTHERS_NAMED = 3
_RUNTIMES_LISTED = 12
_COPIES_LISTED = 3
_ASSUMPTIONS_LISTED = 3
_HOW_SURE = {
    Match.HOLDS_THE_NAME: "This is the likely cause: that file contains words from the error.",
    Match.HIDDEN: (
        "This is the likely cause: the package hides the failure, so it shows only later."
    ),
    Match.INFERRED: "This is an inference from the error.",
}


@dataclass
class Outcome:
    """An answer, with what running the code has added to it and what to do next."""

    answer: Answer
    test: ImportTest | None = None
    is_another_error: bool = False  # the import failed, but not as the question says
    trial: "Trial | None" = None
    next_step: NextStep | None = None
    try_step: NextStep | None = None

    @property
    def is_explained(self) -> bool:
        """Whether a cause was found, by reading the files or by importing."""
        return self.answer.explained or bool(self.test and self.test.crashed_in)

    @property
    def is_verified(self) -> bool:
        """Whether the command has cured the import in a copy."""
        return bool(self.trial and self.trial.cure)

    @property
    def exit_code(self) -> int:
        """The exit status. An import that was seen to fail is a fault, explained or not."""
        return 1 if self.test and self.test.failure else self.answer.exit_code


def as_text(outcome: Outcome, terminal: Terminal) -> Iterator[str]:
    """Yield the answer for a person."""
    answer, test = outcome.answer, outcome.test
    if test:
        place = "a copy of the environment" if outcome.trial else "a new process"
        yield from _load_test(test, place, terminal)
    if outcome.is_another_error:
        text = "That is not the error in the question. The answer is about this one."
        yield from terminal.paragraph("note:", text, "note", indent=2)
    if answer.failure.is_own_mistake and not outcome.is_explained:
        yield from _own_mistake(outcome, terminal)
    elif not outcome.is_explained and not outcome.is_verified:
        yield from _unexplained(answer, test, terminal)
    if answer.openmp_runtimes is not None:
        yield from _openmp(answer.openmp_runtimes, terminal)
    elif answer.causes:
        yield from _fault(answer, terminal, is_verified=outcome.is_verified)
    if answer.other_site:
        prefix = answer.environment.interpreter.prefix
        text = f"The message is from {answer.other_site}, but {prefix} was checked."
        yield from terminal.paragraph("note:", f"{text} Choose with --python.", "note")
    if outcome.trial:
        yield from _trial(outcome.trial, terminal)
    yield from terminal.paragraph("Environment:", answer.environment.interpreter.place, "dim")
    for step in filter(None, [outcome.try_step, outcome.next_step]):
        yield ""
        yield from step.lines(terminal)


def _trial(trial: "Trial", terminal: Terminal) -> Iterator[str]:
    for remedy, worked, outcome in trial.tries:
        label, style = ("worked:", "good") if worked else ("tried:", "dim")
        yield from terminal.paragraph(label, f"{remedy}: {outcome}", style)
    if not trial.cure:
        for note in list(dict.fromkeys(trial.notes))[-_ASSUMPTIONS_LISTED:]:
            yield from terminal.paragraph("not tried:", note, "dim")
        if trial.tries:
            yield terminal.paint("None of these made the import work.", "warning")


def _own_mistake(outcome: Outcome, terminal: Terminal) -> Iterator[str]:
    """Say what is known of an error in the user's own code, which no command would cure."""
    failure, environment = outcome.answer.failure, outcome.answer.environment
    assert failure.frame
    yield terminal.paint("The line that failed is in your own code.", "title")
    yield from terminal.paragraph(
        f"{failure.frame.path}:", failure.raised.headline, "dim", indent=2
    )
    if failure.is_misspelt and failure.module and not failure.provider:
        text = f"Check the spelling, and that it is installed in {environment.interpreter.prefix}."
        yield from terminal.paragraph("tip:", text, "note")
    elif not failure.is_misspelt and not outcome.trial:
        release = f"{failure.provider} {environment.version_of(failure.provider)}"
        text = (
            f"Check the spelling. If it is right, the code is for another release than {release}, "
            "which --try can look for."
        )
        yield from terminal.paragraph("tip:", text, "note")


def _fault(answer: Answer, terminal: Terminal, *, is_verified: bool) -> Iterator[str]:
    """Tell the likeliest cause as `check` would, and name the other faulty files."""
    first, *rest = answer.causes
    finding = first.finding
    yield from terminal.paragraph(f"{_release(first.project, answer)}:", finding.file, "title")
    if len(first.chain) > 1:
        chain = " -> ".join([first.chain[0], *map(paths.basename, first.chain[1:])])
        yield from terminal.paragraph("loaded by:", chain, "dim", indent=2)
    label = f"{finding.severity}[{finding.code}]:"
    yield from terminal.paragraph(label, finding.message, finding.severity, indent=2)
    # For a system package, the command that follows is all the advice there is.
    repeats_command = any(isinstance(each, SystemInstall) for each in first.fault.actions[:1])
    if finding.advice and not repeats_command and not is_verified:
        yield from terminal.paragraph("tip:", finding.advice, "note", indent=4)
    if first.match in _HOW_SURE and (finding.file or first.match is Match.INFERRED):
        yield from terminal.paragraph("", _HOW_SURE[first.match], indent=2)

    other = next((fault for fault in first.next_faults if not fault.fix), None)
    if other and (other.code, other.subjects) != (first.fault.code, first.fault.subjects):
        label = f"and then, in {paths.basename(other.file)}:"
        yield from terminal.paragraph(label, other.message, "error", indent=2)
    if others := _other_files(first, rest):
        text = listing(others, most=_OTHERS_NAMED)
        yield from terminal.paragraph("Also faulty:", text, "dim")


def _release(project: str, answer: Answer) -> str:
    return f"{project} {answer.versions[project]}".strip()  # a build tree has no version


def _other_files(first: Cause, rest: Sequence[Cause]) -> list[str]:
    names = {}
    for cause in rest:
        file = cause.finding.file
        if file and file != first.finding.file:  # a fault of a whole package has no file
            owner = "" if cause.project == first.project else f" of {cause.project}"
            names[file] = paths.basename(file) + owner
    return list(names.values())


def _load_test(test: ImportTest, place: str, terminal: Terminal) -> Iterator[str]:
    statement = f"The import of {listing(test.modules)}"
    if test.failure:
        yield from terminal.paragraph("Load test:", f"{statement} {test.failure}.", "error")
    else:
        yield from terminal.paragraph("Load test:", f"{statement} works in {place}.", "title")
    if test.error:
        yield from terminal.paragraph("", test.error, indent=2)
    if test.crashed_in:
        when = ", while a library's constructor ran" if test.in_constructor else ""
        yield from terminal.paragraph("", f"It crashed in {test.crashed_in}{when}.", indent=2)
    elif test.failure and not test.error and test.last_loaded:
        yield from terminal.paragraph("last loaded:", test.last_loaded, "dim", indent=2)
    if test.python_line:
        yield from terminal.paragraph("called from:", test.python_line, "dim", indent=2)
    if test.not_found:
        text = listing(test.not_found, most=_COPIES_LISTED)
        yield from terminal.paragraph("last searched for in vain:", text, "dim", indent=2)
    for copy in test.copies[:_COPIES_LISTED]:
        text = copy.path
        if copy.variable:
            text += f", through {copy.variable}"
        if copy.instead_of:
            text += f", and not {copy.instead_of}"
        yield from terminal.paragraph("loaded:", text, "dim", indent=2)
    if test.advice:
        yield from terminal.paragraph("tip:", test.advice, "note", indent=2)


def _unexplained(answer: Answer, test: ImportTest | None, terminal: Terminal) -> Iterator[str]:
    """Say what was checked and what was assumed, which is all that is known."""
    is_about_an_error = answer.is_about_a_message or answer.clues.is_specific
    title = "Could not explain this error." if is_about_an_error else "No fault found."
    yield terminal.paint(title, "warning" if is_about_an_error else "title")

    reports = [each.report for each in answer.results if each.report.outcome != "unreadable"]
    prefix = answer.environment.interpreter.prefix
    text = f"The question points to no package with native code in {prefix}."
    if reports:
        releases = [_release(report.source, answer) for report in reports]
        roots = sum(len(result.loads) for result in answer.results)
        binaries = "1 top-level binary" if roots == 1 else f"{roots:,} top-level binaries"
        text = (
            f"{listing(releases, most=8)} in {prefix}: the libraries, symbols and "
            f"versions of {binaries}, against what this machine has."
        )
    if answer.openmp_runtimes is None:
        yield from terminal.paragraph("checked:", text, "dim", indent=2)

    assumed = ["The program runs with this Python, and with this shell's environment variables."]
    for report in reports:
        for each in report.assumptions:
            assumed.append(": ".join(filter(None, [report.source, each.file, each.message])))
    assumed = list(dict.fromkeys(assumed))
    for text in assumed[:_ASSUMPTIONS_LISTED]:
        yield from terminal.paragraph("assumed:", text, "dim", indent=2)
    if more := assumed[_ASSUMPTIONS_LISTED:]:
        yield f"  and {len(more):,} more, which --format json lists"
    if test is None:
        text = "What the code does when it runs, such as a crash or a clash with another package."
        yield from terminal.paragraph("not checked:", text, "dim", indent=2)
    if failing := [report.source for report in reports if report.exit_code]:
        text = f"check --installed finds other errors in {listing(failing, most=5)}."
        yield from terminal.paragraph("note:", text, "note")

    if test and test.failure:
        text = "Send this output to the package's maintainers."
    elif test:
        text = "Ask again with the whole traceback, from the shell and folder where it failed."
    else:
        text = "Pass the whole traceback, or the failing module's name and --load-test."
    if is_about_an_error:
        yield from terminal.paragraph("tip:", text, "note")


def _openmp(runtimes: Sequence[InstalledFile], terminal: Terminal) -> Iterator[str]:
    title = f"This environment has {count(len(runtimes), 'OpenMP runtime')}."
    yield terminal.paint(title, "title")
    for project, name, _ in runtimes[:_RUNTIMES_LISTED]:
        yield from terminal.paragraph(f"{project}:", name, "dim", indent=2)
    if len(runtimes) > _RUNTIMES_LISTED:
        yield f"  and {len(runtimes) - _RUNTIMES_LISTED} more"
    text = "Intel's and LLVM's runtimes stop a process that loads a second one. "
    if len(runtimes) > 1:
        text += "Use these packages in separate processes, or take them from a source that "
        text += "builds them all against one runtime, such as conda-forge."
    else:
        text += "The other must come from outside the packages, such as from conda or the system."
    yield from terminal.paragraph("", text)


def as_json(outcome: Outcome) -> str:
    """Return a report on the distributions that were checked, with the answer added."""
    answer, test, next_step = outcome.answer, outcome.test, outcome.next_step
    faults = []
    for cause in answer.causes:
        faults.append(
            {
                "distribution": cause.project,
                "version": answer.versions[cause.project],
                "chain": cause.chain,
                "tie": cause.match.name.lower().replace("_", "-"),
                "finding": asdict(cause.finding),
            }
        )
    runtimes = []
    for runtime in answer.openmp_runtimes or ():
        runtimes.append({"distribution": runtime.project, "file": runtime.name})
    run = Run(list(answer.results), answer.environment.interpreter.place)
    document = data.document("why", run) | {"exit_code": outcome.exit_code}
    document["answer"] = {
        "explained": outcome.is_explained,
        "load_test": asdict(test) if test else None,
        "faults": faults,
        "openmp_runtimes": runtimes,
        "next_command": next_step.command if next_step else None,
        "command_notes": list(next_step.notes) if next_step else [],
        "try_command": outcome.try_step.command if outcome.try_step else None,
        "tries": [each._asdict() for each in outcome.trial.tries] if outcome.trial else [],
        "verified": outcome.is_verified,
    }
    return json.dumps(document, indent=2)

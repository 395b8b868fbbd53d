"""An answer for a person, and as JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from wheelfix import paths
from wheelfix.findings import count, listing
from wheelfix.report import data
from wheelfix.report.output import NextStep
from wheelfix.report.terminal import Terminal
from wheelfix.why.catalogue import Entry
from wheelfix.why.inquiry import Answer
from wheelfix.why.suspects import Suspect, Tie

_OTHERS_NAMED = 3
_RUNTIMES_LISTED = 12
_HOW_SURE = {
    Tie.HOLDS_THE_NAME: "This is the likely cause: that file has what the message misses.",
    Tie.HIDDEN: "This is the likely cause: the package hides the failure, so it shows only later.",
}


def as_text(answer: Answer, next_step: NextStep | None, terminal: Terminal) -> Iterator[str]:
    """Under 30 lines."""
    if answer.openmp_runtimes is not None:
        yield from _openmp(answer.openmp_runtimes, terminal)
    elif answer.suspects:
        yield from _fault(answer, terminal)
    else:
        yield from _no_fault(answer, terminal)
    if answer.other_site:
        text = f"The message is from {answer.other_site}, but {answer.prefix} was checked."
        yield from terminal.paragraph("note:", f"{text} --python names another.", "note")
    if next_step:
        yield ""
        yield from next_step.lines(terminal)


def _fault(answer: Answer, terminal: Terminal) -> Iterator[str]:
    first, *rest = answer.suspects
    finding = first.finding
    release = f"{first.project} {answer.versions[first.project]}"
    yield from terminal.paragraph(f"{release}:", finding.file, "title")
    if len(first.chain) > 1:
        chain = " -> ".join([first.chain[0], *map(paths.basename, first.chain[1:])])
        yield from terminal.paragraph("loaded by:", chain, "dim", indent=2)
    yield from terminal.paragraph(f"{finding.code}:", finding.message, "error", indent=2)
    if finding.advice and answer.command[-1:] != tuple(finding.advice.split()[-1:]):
        yield from terminal.paragraph("tip:", finding.advice, "note", indent=2)
    if first.tie in _HOW_SURE:
        yield from terminal.paragraph("", _HOW_SURE[first.tie], indent=2)
    elif first.tie is Tie.SAME_PACKAGE and answer.is_about_a_message:
        text = "This is a real fault, but nothing in the message points to it."
        yield from terminal.paragraph("", text, indent=2)

    for other in [each for each in first.others_in_load if not each.fix][:1]:
        if (other.code, other.subjects) != (finding.code, finding.subjects):
            label = f"and then, in {paths.basename(other.file)}:"
            yield from terminal.paragraph(label, other.message, "error", indent=2)
    if others := _other_files(first, rest):
        text = listing(others, most=_OTHERS_NAMED)
        yield from terminal.paragraph("Also faulty:", text, "dim")


def _other_files(first: Suspect, rest: Sequence[Suspect]) -> list[str]:
    names = {}
    for suspect in rest:
        file = suspect.finding.file
        if file != first.finding.file:
            owner = "" if suspect.project == first.project else f" of {suspect.project}"
            names[file] = paths.basename(file) + owner
    return list(names.values())


def _no_fault(answer: Answer, terminal: Terminal) -> Iterator[str]:
    reports = [each.report for each in answer.results if each.report.outcome != "unreadable"]
    if not reports:
        text = f"Nothing that could be checked in {answer.prefix} has native code to do with this."
        yield from terminal.paragraph("No fault found.", text, "title")
        return
    releases = [f"{report.source} {answer.versions[report.source]}" for report in reports]
    entry_points = sum(len(result.loads) for result in answer.results)
    text = (
        f"Checked {listing(releases, most=8)} in {answer.prefix}: the libraries, symbols and "
        f"versions of {count(entry_points, 'entry point')}, against this machine's."
    )
    if failing := [report.source for report in reports if report.exit_code]:
        yield from terminal.paragraph("No fault explains this.", text, "good")
        text = f"check --installed finds unrelated errors in {listing(failing, most=5)}."
        yield from terminal.paragraph("note:", text, "note")
    else:
        yield from terminal.paragraph("The libraries are sound.", text, "good")


def _openmp(runtimes: Sequence[Entry], terminal: Terminal) -> Iterator[str]:
    title = f"This environment has {count(len(runtimes), 'OpenMP runtime')}."
    yield terminal.paint(title, "title")
    for project, name, _ in runtimes[:_RUNTIMES_LISTED]:
        yield from terminal.paragraph(f"{project}:", name, "dim", indent=2)
    if len(runtimes) > _RUNTIMES_LISTED:
        yield f"  and {len(runtimes) - _RUNTIMES_LISTED} more"
    text = "Intel's and LLVM's stop a process that starts a second. "
    if len(runtimes) > 1:
        text += "Use these packages in separate processes, or take them from a source that "
        text += "builds them all against one runtime, such as conda-forge."
    else:
        text += "So another comes from outside its packages: from conda, or from the system."
    yield from terminal.paragraph("", text)


def as_json(answer: Answer, next_step: NextStep | None) -> str:
    """A report on the distributions that were checked, with the answer added."""
    faults = []
    for project, finding, tie, chain, _ in answer.suspects:
        faults.append(
            {
                "distribution": project,
                "version": answer.versions[project],
                "chain": chain,
                "tie": tie.name.lower().replace("_", "-"),
                "finding": asdict(finding),
            }
        )
    runtimes = answer.openmp_runtimes or ()
    document = data.document("why", answer.results) | {"exit_code": answer.exit_code}
    document["answer"] = {
        "faults": faults,
        "openmp_runtimes": [{"distribution": e.project, "file": e.name} for e in runtimes],
        "next_command": next_step.command if next_step else None,
    }
    return json.dumps(document, indent=2)

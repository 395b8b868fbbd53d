"""Ranking a distribution's faults by how well they explain a question."""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.report.model import Result
from wheelfix.resolve.graph import Load
from wheelfix.why.clues import Clues

# Any other warning may be about a file that does not load, and that the package can do without.
_NEVER_A_FAILURE = {
    str(Code.BUILD_PATH),
    str(Code.WORKING_DIRECTORY_PATH),
    str(Code.FOREIGN_TOKEN),
    str(Code.NOT_IN_RECORD),
    str(Code.SWALLOWED_LOAD_ERROR),
    str(Code.SYSTEM_PATH),
    str(Code.CASE_MISMATCH),
}
_ABOUT_SYMBOLS = {str(Code.UNDEFINED_SYMBOL), str(Code.UNDERLINKED)}


class Tie(IntEnum):
    """What ties a fault to the question. A lower one is better."""

    SAME_SUBJECT = 1  # it is about the library or symbol that the loader names
    SAME_FILE = 2  # the question names a file whose load it breaks
    SAME_KIND = 3  # it gives that kind of message
    HOLDS_THE_NAME = 4  # the file has the name that the message misses
    HIDDEN = 5  # the package hides its failure, so that a symptom would come later
    SAME_PACKAGE = 6


class Suspect(NamedTuple):
    """A fault that could be the answer."""

    project: str
    finding: Finding
    tie: Tie
    chain: list[str]  # from the file that Python opens to the faulty one
    others_in_load: list[Finding]  # the errors that would stop the same load next


def in_result(result: Result, clues: Clues, holds_phrase: Callable[[str], bool]) -> list[Suspect]:
    """The faults that could explain the clues, the likeliest first."""
    findings = result.report.findings
    hidden: set[str] = set()
    for finding in findings:
        if finding.code == str(Code.SWALLOWED_LOAD_ERROR):
            hidden.update(finding.subjects)

    # Asked about one module or library, the faults of its neighbours are no answer.
    own_files = {node.name for load in result.loads for node in load.nodes}
    is_about_one_file = not clues.words and any(_is_named(file, clues) for file in own_files)
    is_open = not clues.is_specific and not is_about_one_file

    suspects = []
    for finding in findings:
        if finding.severity == "note" or finding.code in _NEVER_A_FAILURE:
            continue
        loads = sorted(_loads_with(finding.file, result), key=lambda load: _interest(load, clues))
        files = [finding.file, *(load.root.name for load in loads)]
        tie = _tie(finding, files, clues)
        if tie is None and finding.severity == "error" and is_open:
            tie = _far_tie(files, hidden, holds_phrase)
        if tie is not None:
            suspects.append(_suspect(result, finding, tie, loads[0] if loads else None))
    return sorted(suspects, key=lambda suspect: _rank(suspect, clues))


def _tie(finding: Finding, files: Sequence[str], clues: Clues) -> Tie | None:
    subjects = {paths.name_key(name) for name in finding.subjects}
    if subjects.intersection(map(paths.name_key, clues.libraries)):
        return Tie.SAME_SUBJECT
    # A version is no subject, but the message has it.
    words = {*finding.subjects, *finding.message.replace(",", " ").split()}
    if finding.code in _ABOUT_SYMBOLS and not words.isdisjoint(clues.symbols):
        return Tie.SAME_SUBJECT
    is_named = any(_is_named(file, clues) for file in files)
    if finding.code in clues.codes:
        if is_named:
            return Tie.SAME_FILE
        return Tie.SAME_KIND if finding.severity == "error" else None
    if clues.symbols and is_named and finding.code in _ABOUT_SYMBOLS:
        return Tie.SAME_FILE
    if is_named and not clues.symbols and not clues.codes and _may_be_lacking(clues, files):
        return Tie.SAME_FILE
    return None


def _may_be_lacking(clues: Clues, files: Sequence[str]) -> bool:
    """A library that is said to be lacking may be there, and not load for a reason of its own."""
    keys = {paths.name_key(paths.basename(file)) for file in files}
    return not clues.libraries or not keys.isdisjoint(map(paths.name_key, clues.libraries))


def _far_tie(files: Sequence[str], hidden: set[str], holds_phrase: Callable[[str], bool]) -> Tie:
    if any(map(holds_phrase, files[:2])):
        return Tie.HOLDS_THE_NAME
    if hidden.intersection(map(paths.basename, files)):
        return Tie.HIDDEN
    return Tie.SAME_PACKAGE


def _is_named(file: str, clues: Clues) -> bool:
    filename = paths.basename(file)
    if file in clues.files or paths.name_key(filename) in map(paths.name_key, clues.libraries):
        return True
    dotted = "." + paths.join(paths.folder_of(file), filename.partition(".")[0]).replace("/", ".")
    for module in clues.modules:
        if dotted.endswith(f".{module}") or f".{module}".startswith(f"{dotted}."):
            return True
    return False


def _loads_with(file: str, result: Result) -> Iterator[Load]:
    # A fault can lie behind a missing route, and then only a mended load gets to its file.
    for load in (*result.loads, *result.mended_loads):
        if any(node.name == file for node in load.nodes):
            yield load


def _interest(load: Load, clues: Clues) -> tuple[bool, bool, bool, int]:
    """First the load that was asked about, then those that Python makes, and the shortest."""
    is_program = load.binary.kind is Kind.EXECUTABLE
    is_named = _is_named(load.root.name, clues)
    return not is_named, not load.binary.is_module, is_program, len(load.nodes)


def _suspect(result: Result, finding: Finding, tie: Tie, load: Load | None) -> Suspect:
    project = result.report.source
    if load is None:
        return Suspect(project, finding, tie, [finding.file], [])
    files: set[str] = set()
    for each in (*result.loads, *result.mended_loads):
        if each.root.path == load.root.path:
            files.update(node.name for node in each.nodes if node.name)
    others = []
    for other in result.report.findings:
        is_as_bad = other.severity in ("error", finding.severity)
        is_a_failure = is_as_bad and other.code not in _NEVER_A_FAILURE
        if other != finding and other.file in files and is_a_failure:
            others.append(other)
    return Suspect(project, finding, tie, _chain(load, finding.file), others)


def _chain(load: Load, file: str) -> list[str]:
    first_requester: dict[str, str] = {}
    for binding in load.bindings:
        if binding.provider and binding.provider is not load.root:
            first_requester.setdefault(binding.provider.name, binding.requester.name)
    chain = [file]
    while chain[0] in first_requester:
        chain.insert(0, first_requester[chain[0]])
    return chain


def _rank(suspect: Suspect, clues: Clues) -> tuple[Tie, bool, bool, bool, bool, int]:
    finding, entry = suspect.finding, suspect.chain[0]
    is_a_module = not paths.basename(entry).startswith("lib")
    # A guess at an absent sibling tells less than a library that a seen one lacks.
    is_a_guess = finding.code == str(Code.ASSUMED_SIBLING)
    return (
        suspect.tie,
        not _is_named(entry, clues),
        finding.severity != "error",
        not is_a_module,
        is_a_guess,
        len(suspect.chain),
    )

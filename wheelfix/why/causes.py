"""Ranking a distribution's faults by how well they explain a question.

A fault counts by its effect. Its severity only breaks ties: a warning says that users seldom reach
the file, and whoever asks may be the one who did.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from wheelfix import paths, severity
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.environment.installed import Environment
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Finding
from wheelfix.options import Options
from wheelfix.package.site import module_name
from wheelfix.platforms import platform_of
from wheelfix.platforms.base import Shipped
from wheelfix.platforms.host import Host
from wheelfix.report.model import Result
from wheelfix.resolve.graph import Load
from wheelfix.run import session
from wheelfix.why.clues import SYMBOL_CODES, Clues
from wheelfix.why.failure import Failure

_ABOUT_FILES = (Code.DAMAGED_FILE, Code.OVERWRITTEN_FILE, Code.FOREIGN_WHEEL)  # their subjects
ABOUT_A_PAIR = (Code.VERSION_CONFLICT, Code.BUILD_MISMATCH)


class Match(IntEnum):
    """How a fault matches the question. A lower one is better. The JSON has these names."""

    SAME_SUBJECT = 1  # it is about the library or symbol that the loader names
    SAME_FILE = 2  # the question names a file whose load it breaks
    SAME_KIND = 3  # it gives that kind of message
    HOLDS_THE_NAME = 4  # the file has the name that the message misses
    HIDDEN = 5  # the package hides its failure, so that a symptom would come later
    INFERRED = 6  # the traceback or the loader's trace suggests it
    SAME_PACKAGE = 7


class Cause(NamedTuple):
    """A fault that could be the answer."""

    project: str
    fault: Fault
    match: Match
    chain: list[str]  # from the file that Python opens to the faulty one
    next_faults: list[Fault]  # those that would stop the same load next, or its repair
    is_program: bool = False  # only a program gets to it, and the question does not name that

    @classmethod
    def of(cls, project: str, fault: Fault, match: Match = Match.SAME_SUBJECT) -> "Cause":
        """Make the cause for a fault that was found from the error, and not by a check."""
        return cls(project, fault, match, [fault.file], [])

    @property
    def finding(self) -> Finding:
        """The fault as a report shows it."""
        return severity.finding_of(self.fault)

    @property
    def is_lowered(self) -> bool:
        """Whether `check` gives it as a warning."""
        return self.finding.severity != "error"


@dataclass(frozen=True)
class Evidence:
    """A question, and what checking the likely distributions has found."""

    clues: Clues
    failure: Failure
    environment: Environment
    not_found: Sequence[str] = ()  # the libraries that a real loader last searched for in vain
    results: dict[str, Result] = field(default_factory=dict)  # of each check so far, by project
    causes: Sequence[Cause] = ()  # among the faults of those, the likeliest first

    @property
    def is_settled(self) -> bool:
        """Whether a check has found a fault that gives this very error."""
        return bool(self.causes) and self.causes[0].match <= Match.SAME_KIND

    def check(self, project: str) -> Result:
        """Return what `check --installed` finds in a project."""
        if project not in self.results:
            (self.results[project],) = session.run_jobs(
                [project],
                Options(installed=True),
                environment=self.environment,
                write=False,
                is_about_import=bool(self.clues.name),
            )
        return self.results[project]

    @cached_property
    def host(self) -> Host | None:
        """This machine, if there is a model of it."""
        interpreter = self.environment.interpreter
        program = self.environment.file_at(str(interpreter.program))
        if program is None or not program.binaries:
            return None
        platform = platform_of(
            [interpreter.platform], Shipped({program.filename: program.binaries})
        )
        return platform.host(interpreter, program.binaries[0]) if platform else None


def find_causes(
    result: Result, clues: Clues, has_phrase: Callable[[str], bool], *, is_asked_about: bool
) -> list[Cause]:
    """Return the faults of one distribution that could explain the clues, the likeliest first.

    The distribution `is_asked_about` unless it is only a requirement of one that is.
    """
    hidden: set[str] = set()
    for fault in result.faults:
        if fault.code is Code.SWALLOWED_LOAD_ERROR:
            hidden.update(fault.subjects)

    # Asked about one module or library, the faults of its neighbours are no answer.
    own_files = {node.name for load in result.loads for node in load.nodes}
    is_about_one_file = not clues.words and any(is_named(file, clues) for file in own_files)
    takes_any_failure = not clues.is_specific and not is_about_one_file

    causes = []
    for fault in result.faults:
        if fault.effect in (Effect.NONE, Effect.BLOCKS_RUN):
            continue
        loads = _loads_with(fault.file, result, clues)
        files = [fault.file, *(load.root.name for load in loads)]
        is_swallowed = is_asked_about and not hidden.isdisjoint(map(paths.basename, files))
        is_caught = is_asked_about and bool(fault.hidden_by)
        if fault.code in _ABOUT_FILES:
            match = _match_by_files(fault, clues)
        elif fault.code in ABOUT_A_PAIR:
            match = _match_of_a_pair(fault, result, clues, has_phrase)
        else:
            match = _direct_match(fault, loads, files, clues)

        if match is None and takes_any_failure and fault.effect is Effect.FAILS:
            if fault.file and any(map(has_phrase, files[:2])):
                match = Match.HOLDS_THE_NAME
            elif is_swallowed or (is_caught and clues.is_about_an_extra):
                match = Match.HIDDEN
            else:
                match = Match.SAME_PACKAGE
        # A file that users do without is an answer only if something points to it.
        is_optional = severity.severity_of(fault) != "error" and not (is_swallowed or is_caught)
        if is_optional and match in (Match.SAME_KIND, Match.SAME_PACKAGE):
            continue
        if match is None:
            continue
        chain, next_faults = [fault.file], []
        if loads:
            chain = _chain(loads[0], fault.file)
            next_faults = _next_faults(fault, loads[0], result)
        is_program = bool(loads) and loads[0].binary.kind is Kind.EXECUTABLE
        is_program = is_program and not is_named(chain[0], clues)
        project = result.report.source
        causes.append(Cause(project, fault, match, chain, next_faults, is_program))
    return sorted(causes, key=_rank)


def _direct_match(
    fault: Fault, loads: Sequence[Load], files: Sequence[str], clues: Clues
) -> Match | None:
    """Match a fault to what the question names. `files` are its own and the roots of its loads."""
    lacking = set(map(paths.name_key, clues.libraries))
    is_about_library = not lacking.isdisjoint(map(paths.name_key, fault.subjects))
    if fault.effect is Effect.LOADS:
        # A binary that loads can still miss a library that it opens later.
        return Match.SAME_SUBJECT if is_about_library and loads else None
    is_about_symbols = fault.code in SYMBOL_CODES
    if is_about_library:
        return Match.SAME_SUBJECT
    names_symbols = is_about_symbols or fault.code is Code.SHADOWED_LIBRARY
    if names_symbols and {*fault.subjects, *fault.versions}.intersection(clues.symbols):
        return Match.SAME_SUBJECT

    is_same_kind = fault.code in clues.codes
    if fault.code is Code.NUMPY_MISMATCH and is_same_kind:
        return Match.SAME_SUBJECT
    if clues.absent_modules and not (clues.libraries or clues.symbols or clues.codes):
        # Python never got as far as loading the file.
        is_absent = any(is_module(fault.file, module) for module in clues.absent_modules)
        return Match.SAME_FILE if is_absent and fault.code is Code.WRONG_SUFFIX else None
    if fault.code is Code.NUMPY_MISMATCH and clues.words:
        return None
    if not any(is_named(file, clues) for file in files):
        return Match.SAME_KIND if is_same_kind and fault.effect is Effect.FAILS else None
    if is_same_kind or (is_about_symbols and clues.symbols):
        return Match.SAME_FILE
    if clues.symbols or clues.codes:
        return None  # the message is about another kind of failure
    # A library that is said to be lacking may be there, and not load for a reason of its own.
    if lacking and lacking.isdisjoint(paths.name_key(paths.basename(file)) for file in files):
        return None
    # What may fail on another machine is no answer, if this one has all that the file needs.
    if fault.effect is Effect.FAILS or is_about_symbols or not all(load.succeeds for load in loads):
        return Match.SAME_FILE
    return None


def _match_by_files(fault: Fault, clues: Clues) -> Match | None:
    """Match a fault that lists files which are gone, changed or foreign."""
    lacking = set(map(paths.name_key, clues.libraries))
    is_same_kind = fault.code in clues.codes
    is_broken = fault.effect is Effect.FAILS
    for file in fault.subjects:
        if paths.name_key(paths.basename(file)) in lacking:
            return Match.SAME_SUBJECT
        for name in (*clues.absent_modules, *clues.absent_names):
            if is_module(file, name):
                return Match.SAME_SUBJECT
        if paths.looks_like_library(file) and is_named(file, clues):
            # A library that was only stripped or patched is as good as before.
            is_blamed = is_broken or (fault.code is not Code.DAMAGED_FILE and clues.is_specific)
            if is_blamed:
                return Match.SAME_SUBJECT if is_same_kind else Match.SAME_FILE
    if is_broken or fault.code is Code.OVERWRITTEN_FILE:
        for name in clues.absent_names:
            folder = name.rpartition(".")[0].replace(".", "/")
            for file in fault.subjects:
                if paths.folder_of(file) == folder or file.partition(".")[0] == folder:
                    return Match.SAME_FILE
    if fault.code is Code.OVERWRITTEN_FILE and clues.name:
        return Match.SAME_FILE if paths.looks_like_library(fault.file) else None
    # Packages put the failed import of a foreign module in their own words.
    is_foreign = fault.code is Code.FOREIGN_WHEEL and is_broken
    folders = paths.with_ancestors(fault.subjects) - {""}
    if is_foreign and clues.files and paths.folder_of(clues.files[0]) in folders:
        return Match.SAME_FILE
    return Match.SAME_KIND if is_same_kind and is_broken else None


def _match_of_a_pair(
    fault: Fault, result: Result, clues: Clues, has_phrase: Callable[[str], bool]
) -> Match | None:
    """Match two packages that do not belong together, by the libraries that link them."""
    libraries = fault.subjects[1:]
    # A library registers its operators with the other package, and only with the right one.
    is_unregistered = any("::" in phrase for phrase in clues.phrases)
    for load in result.loads if is_unregistered else ():
        is_linked = any(each.filename in libraries for each in load.bindings)
        if is_linked and has_phrase(load.root.name):
            return Match.HOLDS_THE_NAME
    return None


def is_module(file: str, module: str) -> bool:
    """Say whether a file is what a dotted name imports."""
    return module_name(file).removesuffix(".__init__") == module


def is_named(file: str, clues: Clues) -> bool:
    """Say whether the question names a file, as a path, a library, a plugin or a module."""
    if clues.is_plugin(file):
        return file.startswith(clues.plugin_folder)
    filename = paths.basename(file)
    if file in clues.files or paths.name_key(filename) in map(paths.name_key, clues.libraries):
        return True
    dotted = f".{module_name(file)}"
    for module in clues.modules:
        if dotted.endswith(f".{module}") or f".{module}".startswith(f"{dotted}."):
            return True
    return False


def _loads_with(file: str, result: Result, clues: Clues) -> list[Load]:
    """Return the loads that reach a file: that asked about, then Python's own, shortest first."""

    def order(load: Load) -> tuple[bool, bool, bool, int]:
        is_program = load.binary.kind is Kind.EXECUTABLE
        is_asked_about = is_named(load.root.name, clues)
        return not is_asked_about, not load.binary.is_module, is_program, len(load.nodes)

    loads = []
    # A fault can lie behind a missing rpath, and then only a repaired load gets to its file.
    for load in (*result.loads, *result.repaired_loads):
        if any(node.name == file for node in load.nodes):
            loads.append(load)
    return sorted(loads, key=order)


def _chain(load: Load, file: str) -> list[str]:
    """Return the files through which a load gets from its root to one file."""
    first_requester: dict[str, str] = {}
    for binding in load.bindings:
        if binding.provider and binding.provider is not load.root:
            first_requester.setdefault(binding.provider.name, binding.requester.name)
    chain = [file]
    while chain[0] in first_requester:
        chain.insert(0, first_requester[chain[0]])
    return chain


def _next_faults(first: Fault, load: Load, result: Result) -> list[Fault]:
    """Return the other faults that stop a load, or that stop its repair."""
    files: set[str] = set()
    for each in (*result.loads, *result.repaired_loads):
        if each.root.path == load.root.path:
            files.update(node.name for node in each.nodes if node.name)
    others = []
    for fault in result.faults:
        is_in_the_way = fault.effect in (Effect.FAILS, Effect.BLOCKS_RUN)
        if fault is not first and fault.file in files and is_in_the_way:
            others.append(fault)
    return others


def _rank(cause: Cause) -> tuple[Match, bool, bool]:
    # A package's other faults follow from its files being gone, changed or foreign.
    return cause.match, cause.fault.code not in _ABOUT_FILES, cause.is_lowered

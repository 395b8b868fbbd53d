"""Answering one question: which distributions to check, and what to do about the best suspect."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelfix import paths
from wheelfix.errors import UsageError
from wheelfix.options import Options, StrPath
from wheelfix.report.model import Result
from wheelfix.run import session
from wheelfix.run.inputs import fix_inputs
from wheelfix.why import suspects
from wheelfix.why.catalogue import Catalogue, Entry, holds
from wheelfix.why.clues import Clues, read_clues
from wheelfix.why.suspects import Suspect, Tie

_TRACEBACK = "Traceback (most recent call last)"
_OPENMP_RUNTIME = re.compile(r"(lib(omp|iomp5|iomp5md|omp140|gomp)|vcomp\d*)([.-].*)?", re.I)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What was found, and what was looked at."""

    prefix: Path
    results: Sequence[Result]  # of the distributions that were checked
    versions: dict[str, str]  # of the same
    suspects: Sequence[Suspect] = ()  # the likeliest first
    command: tuple[str, ...] = ()  # the words that get past the first
    openmp_runtimes: Sequence[Entry] | None = None  # if the question was about those
    is_about_a_message: bool = False  # and not about a name or a file
    other_site: str = ""  # a site-packages in the question that is not this environment's

    @property
    def exit_code(self) -> int:
        """1 for a fault, and 2 if a distribution that might have had one cannot be read."""
        if self.suspects or len(self.openmp_runtimes or ()) > 1:
            return 1
        return 2 if any(each.report.outcome == "unreadable" for each in self.results) else 0


def answer(question: str, python: StrPath | None) -> Answer:
    """Look into an environment. Raises `UsageError` if the question names nothing in it."""
    return _Inquiry(question, python).answer()


def _is_convincing(found: Sequence[Suspect]) -> bool:
    return bool(found) and found[0].tie < Tie.SAME_PACKAGE


class _Inquiry:
    def __init__(self, question: str, python: StrPath | None) -> None:
        self._inputs = fix_inputs([], Options(installed=True, python=python), write=False)
        assert self._inputs.environment is not None
        self._environment = self._inputs.environment
        self._catalogue = Catalogue(self._environment)
        self._question = question.strip()
        self._clues = Clues()
        self._results: dict[str, Result] = {}

    def answer(self) -> Answer:
        self._clues = self._read(self._question)
        if self._clues.is_about_openmp:
            libraries = self._catalogue.libraries
            runtimes = [e for e in libraries if _OPENMP_RUNTIME.fullmatch(paths.basename(e.name))]
            return replace(self._answer([]), openmp_runtimes=runtimes)

        # The warnings before a traceback may tell its cause, but are often about something else.
        noise, *traceback = self._question.partition(_TRACEBACK)
        if noise and any(traceback):
            whole, self._clues = self._clues, read_clues("".join(traceback))
            found = self._search()
            if self._clues.is_specific or _is_convincing(found):
                return self._answer(found)
            self._clues = whole
        return self._answer(self._search())

    def _search(self) -> list[Suspect]:
        found: list[Suspect] = []
        searched: set[str] = set()
        for projects in self._waves():
            new = [each for each in dict.fromkeys(projects) if each not in searched]
            searched.update(new)
            found += self._suspects_in(new)
            found.sort(key=lambda suspect: suspect.tie)
            if _is_convincing(found) or (found and not self._clues.words):
                break
        return found

    def _read(self, question: str) -> Clues:
        if not question:
            raise UsageError("the question is empty", "Paste the error, or name a package.")
        path = Path(os.path.expanduser(question))
        is_a_path = os.path.exists(path) and path.name != question
        if is_a_path and (name := self._catalogue.name_of(path.absolute())):
            return Clues(files=[name])
        if question.endswith(".whl") and os.path.isfile(path):
            raise UsageError("why looks at what is installed", "For a wheel, use wheelfix check.")
        is_a_file = os.path.isfile(path) and (is_a_path or path.suffix in (".txt", ".log"))
        if is_a_file and not paths.looks_like_library(path.name):
            tip = "To ask about the text in it, pass - and send it to standard input."
            raise UsageError(f"{question} is not in {self._environment.prefix}", tip)
        return read_clues(question)

    def _waves(self) -> Iterator[list[str]]:
        """The projects to check: those that the question names, and then ever less likely ones."""
        clues, catalogue = self._clues, self._catalogue
        named = catalogue.named(clues.name)
        for file in clues.files:
            named += catalogue.owning(file)
        for module in clues.modules:
            named += catalogue.importing(module) or catalogue.with_module(module)
        for phrase in clues.phrases:
            named += catalogue.named(phrase.partition("::")[0])
        if clues.name and not named:
            raise UsageError(
                f"{clues.name} is no distribution or module in {self._environment.prefix}",
                "Pass --python PATH for another environment.",
            )
        if clues.words:
            yield named[:1]  # that nearest to the failure usually settles it
        yield named
        if clues.libraries:
            yield catalogue.needing(clues.libraries)
            return
        if not named:
            for word in clues.words:
                named += catalogue.named(word)
            yield named
        if clues.phrases and not clues.is_specific:
            yield catalogue.holding(clues.phrases[0])
        yield catalogue.required_by([*named, *self._results])
        if clues.is_specific and not self._results:
            yield catalogue.native

    def _suspects_in(self, projects: Sequence[str]) -> Iterator[Suspect]:
        native = list(filter(self._catalogue.is_native, projects))
        unchecked = [project for project in native if project not in self._results]
        for result in session.run_on(replace(self._inputs, targets=unchecked, is_audit=False)):
            self._results[result.report.source] = result
        for project in native:
            holds_phrase = functools.cache(functools.partial(self._holds_phrase, project))
            yield from suspects.in_result(self._results[project], self._clues, holds_phrase)

    def _holds_phrase(self, project: str, file: str) -> bool:
        location = self._catalogue.location_of(project, file)
        needles = (phrase.encode(errors="replace") for phrase in self._clues.phrases[:3])
        return any(holds(location, needle) for needle in needles)

    def _answer(self, found: Sequence[Suspect]) -> Answer:
        ours = {site.path for site in self._environment.sites}
        foreign = [site for site in self._clues.sites if Path(site).resolve() not in ours]
        return Answer(
            prefix=self._environment.prefix,
            results=list(self._results.values()),
            versions={project: self._catalogue.version_of(project) for project in self._results},
            suspects=found,
            command=self._command(found[0]) if found else (),
            is_about_a_message=bool(self._clues.words),
            other_site=foreign[0] if foreign and foreign == self._clues.sites else "",
        )

    def _command(self, suspect: Suspect) -> tuple[str, ...]:
        """What must be installed for the whole load comes before any repair."""
        commands = self._results[suspect.project].commands
        findings = [suspect.finding, *suspect.others_in_load]
        installs = [commands[finding] for finding in findings if finding in commands]
        if installs and installs[0][0] == "pip":
            return installs[0]
        if installs:
            alike = [words for words in installs if words[:2] == installs[0][:2]]
            return tuple(dict.fromkeys(word for words in alike for word in words))
        if suspect.finding.fix:
            return "wheelfix", "repair", "--installed", suspect.project
        return ()

"""Turning the rules' findings into one consistent set of edits."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit, Signer
from wheelfix.findings import Code, Finding, finding, warning
from wheelfix.loader.platform import platform_of
from wheelfix.loader.scene import Scene, Target
from wheelfix.loader.siblings import Surroundings
from wheelfix.options import Options
from wheelfix.package.base import Package
from wheelfix.package.contents import Contents
from wheelfix.rules import entries, foreign, hazards, needs, signatures, stability, swallowed
from wheelfix.rules.problem import Problem

_RULES = (needs.check, entries.check, signatures.check, hazards.check)
_MAX_ROUNDS = 32

_KEEPS_IDENTITY = (
    "An edit would void its Developer ID signature. Repair it before signing, or pass "
    "--replace-signature to sign it ad hoc."
)
_DID_NOT_HELP = "A new route would not help: the loader stops at another file of that name first."
_WITHDRAWN = "It was left alone because of the route conflict."


@dataclass(frozen=True)
class Plan:
    contents: Contents
    surroundings: Surroundings
    findings: list[Finding]
    scene: Scene | None = None  # the package as it is; None without a model of its loader
    edits: Mapping[Target, Edit] = field(default_factory=dict)
    external: frozenset[Finding] = frozenset()  # those that --bundle would settle
    sources: Mapping[str, bytes] = field(default_factory=dict)  # as they were read
    patched: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def has_changes(self) -> bool:
        return bool(self.edits or self.patched)

    @property
    def remaining_errors(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "error" and not each.fix]


def plan_binaries(
    package: Package, contents: Contents, surroundings: Surroundings, options: Options
) -> Plan:
    binaries = (binary for each in contents.binaries.values() for binary in each)
    shipped = frozenset(map(paths.basename, contents.binaries))
    platform = platform_of(contents.metadata.tags, binaries, shipped)
    findings = [*foreign.check(contents, platform), *contents.findings]
    if platform is None:
        return Plan(contents, surroundings, findings)
    scene = Scene(contents, surroundings, platform, options, {})
    edits, problems = _Planner(scene, functools.cache(package.why_not_editable)).run()
    external = frozenset(problem.finding for problem in problems if problem.is_external)
    findings = [problem.finding for problem in problems] + findings
    return Plan(contents, surroundings, findings, scene, edits, external)


def plan_sources(package: Package, plan: Plan, sources: Mapping[str, bytes]) -> Plan:
    findings = list(plan.findings)
    patched = {}
    for each, source in swallowed.check(plan.contents.files, sources):
        if reason := package.why_not_editable(each.file):
            each = _unfixed(each, reason)
        elif source is not None:
            patched[each.file] = source
        findings.append(each)
    if plan.edits or patched:
        findings += map(_voided_signature, package.record_signatures())
    # The slices of a fat file usually have the same to say.
    findings = sorted(dict.fromkeys(findings), key=lambda each: each.file)
    return replace(plan, findings=findings, sources=sources, patched=patched)


def _voided_signature(name: str) -> Finding:
    message = "It signs RECORD, so the repair voids it."
    voided = warning(Code.RECORD_SIGNATURE, name, message, "Sign the repaired wheel again.")
    return replace(voided, fix=("remove the void signature",))


class _Planner:
    """Tries the edits on the model and looks again, until there is nothing left to do.

    A mended need can bring new files into a load. Stopping only at a fixed point is what makes a
    second repair change nothing.
    """

    def __init__(self, original: Scene, objection: Callable[[str], str]) -> None:
        self._original = original
        self._objection = objection
        self._edits: dict[Target, Edit] = {}
        self._accepted: list[Problem] = []
        self._tried: set[tuple[Target, Edit | None]] = set()

    def run(self) -> tuple[dict[Target, Edit], list[Problem]]:
        scene = self._original
        # The user's own routes come first, so that they can settle what the rules would guess.
        left = self._take(entries.requested(scene))
        remaining: list[Problem] = []
        for _ in range(_MAX_ROUNDS):
            tried_before = len(self._tried)
            if self._edits:
                scene = self._original.with_edits(self._edits)
            problems = [problem for rule in _RULES for problem in rule(scene)]
            remaining = self._take([*problems, *stability.pins(self._original, scene)])
            if len(self._tried) == tried_before:
                break
        # A pin that did not hold is a note. It comes back below as a conflict.
        remaining = [each for each in left + remaining if each.finding.severity != "note"]
        if conflicts := stability.conflicts(self._original, scene):
            withdrawn = [Problem(_unfixed(each.finding, _WITHDRAWN)) for each in self._accepted]
            return {}, [*withdrawn, *remaining, *map(Problem, conflicts)]
        useful = {problem.target for problem in self._accepted}
        edits = {target: edit for target, edit in self._edits.items() if target in useful}
        return edits, self._accepted + remaining

    def _take(self, problems: Iterable[Problem]) -> list[Problem]:
        """Accept the edits that can be made, and return the problems that are left."""
        left = []
        by_target: dict[Target, list[Problem]] = {}
        for problem in problems:
            if problem.edit is None:
                left.append(problem)
            elif (problem.target, problem.edit) in self._tried:
                self._accepted = [each for each in self._accepted if each != problem]
                left.append(Problem(_unfixed(problem.finding, _DID_NOT_HELP)))
            else:
                by_target.setdefault(problem.target, []).append(problem)
        for target, group in by_target.items():
            left += self._take_for(target, group)
        return left

    def _take_for(self, target: Target, problems: Sequence[Problem]) -> list[Problem]:
        name, arch = target
        binary = next(b for b in self._original.contents.binaries[name] if b.arch == arch)
        if reason := self._objection(name) or self._binary_objection(binary):
            return [Problem(_unfixed(problem.finding, reason)) for problem in problems]

        shortfalls = []
        for attempt in (problems, [problem.compacted() for problem in problems]):
            edits = [problem.edit for problem in attempt if problem.edit]
            edit = functools.reduce(operator.or_, edits, self._edits.get(target, Edit()))
            shortfalls.append(-edit.apply(binary).room)
            if shortfalls[-1] <= 0:
                self._edits[target] = edit
                self._tried.update((target, problem.edit) for problem in problems)
                self._accepted += attempt
                return []
        no_room = finding(
            "error" if any(each.finding.severity == "error" for each in problems) else "warning",
            Code.NO_HEADER_ROOM,
            name,
            f"Its {arch} header padding is {min(shortfalls)} bytes too small for the repair.",
            "Link it with -Wl,-headerpad_max_install_names.",
        )
        return [*(Problem(_unfixed(each.finding, "")) for each in problems), Problem(no_room)]

    def _binary_objection(self, binary: Binary) -> str:
        if binary.fragile:
            return f"It was left alone: {binary.fragile}."
        may_replace = self._original.options.replace_signature
        return _KEEPS_IDENTITY if binary.signer is Signer.IDENTITY and not may_replace else ""


def _unfixed(original: Finding, advice: str) -> Finding:
    return replace(original, fix=(), diff="", advice=advice)

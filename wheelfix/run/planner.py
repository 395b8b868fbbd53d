"""Turning the faults of a resolved package into one consistent set of binary edits."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelfix import rules
from wheelfix.binary.model import BinaryId, Edit, Overflow
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.resolver import after_edits
from wheelfix.rules import needed_rpaths, rpaths, stability
from wheelfix.run import ignores
from wheelfix.run.harm import Comparison, Harm
from wheelfix.workers import check_stop

_MAX_ROUNDS = 32

_DID_NOT_HELP = "A new rpath would not help: the loader stops at another file of that name first."

# What a fault is about, whichever edit is chosen for it.
_Subject = tuple[BinaryId, Code, tuple[str, ...]]


class PlannedEdits(NamedTuple):
    """Where planning came to rest."""

    edits: dict[BinaryId, Edit]
    faults: list[Fault]  # those that the edits repair, and then those that are left
    repaired: Resolution  # the package as it will be after the edits
    assumptions: list[Assumption]


class Planner:
    """Tries edits on the model and looks again, until the rules ask for nothing new.

    A repaired dependency can bring new files into a load. Stopping only at a fixed point is what
    makes a second repair change nothing.

    Rules only propose edits. Whether one is safe depends on all the others, so that is judged here,
    on the finished plan. What is not safe is ruled out, and planning starts again. An rpath that
    does harm may do none behind the others, so each edit gets a second try as the last one.
    """

    def __init__(self, original: Resolution) -> None:
        self._original = original
        self._why_not_editable = functools.cache(original.contents.package.why_not_editable)
        self._keeps_rpaths: dict[BinaryId, str] = {}  # with the reason
        self._postponed: set[_Subject] = set()
        self._ruled_out: dict[_Subject, Harm] = {}
        # These belong to one attempt.
        self._waiting: set[_Subject] = set()  # the postponed repairs, until their turn comes
        self._edits: dict[BinaryId, Edit] = {}
        self._accepted: list[Fault] = []
        self._repairs: list[Fault] = []  # those, and the ones that turned out not to help
        self._tried: set[tuple[BinaryId, Edit | None]] = set()
        self._assumptions: list[Assumption] = []  # of the latest round

    def run(self) -> PlannedEdits:
        """Plan every edit that repairs a fault and does no harm."""
        while True:  # each attempt that fails postpones or rules out at least one more edit
            self._waiting = self._postponed - self._ruled_out.keys()
            self._edits, self._accepted, self._repairs, self._tried = {}, [], [], set()
            if planned := self._attempt():
                return planned

    def _attempt(self) -> PlannedEdits | None:
        """Plan to the fixed point. Return None if an edit had to be ruled out."""
        # The user's own routes come first, so that they can settle what the rules would guess.
        unmet_requests = self._take(rpaths.requested(self._original))

        for _ in range(_MAX_ROUNDS):
            current = self._current()
            self._assumptions = []
            tried_before = len(self._tried)
            left = self._take(self._apply_rules(current, rules.LOAD_RULES))
            left += self._take(stability.pins(self._original, current))
            if len(self._tried) > tried_before:
                continue
            if self._waiting:
                self._waiting.clear()
                continue
            if self._rule_out_removals(current, left):  # before the rules that cost more
                return None
            left += self._take(self._apply_rules(current, rules.LATE_RULES))
            if len(self._tried) == tried_before:
                break
        else:
            current = self._current()

        if self._rule_out_removals(current, left) or self._rule_out_harm(current, left):
            return None
        faults = [*self._accepted, *unmet_requests, *left, *self._conflicts()]
        return PlannedEdits(self._useful_edits(), faults, current, self._assumptions)

    def _rule_out_removals(self, current: Resolution, left: Sequence[Fault]) -> bool:
        """Note each binary that has to keep its rpaths, and say whether there was a new one."""
        removals: dict[BinaryId, list[str]] = {}
        for fault in self._repairs:
            if removed := rpaths.searched_and_removed(fault):
                removals.setdefault(fault.binary_id, []).extend(removed)
        reasons = needed_rpaths.reasons_to_keep(current, removals, left)
        self._keeps_rpaths |= reasons
        return bool(reasons)

    def _rule_out_harm(self, current: Resolution, left: Sequence[Fault]) -> bool:
        """Note each repair that would break something, and say whether there was a new one."""
        comparison = Comparison(self._original, current, left)
        culprits: dict[_Subject, Harm] = {}
        for harm in comparison.harms():
            for fault in comparison.culprits(harm, self._repairs):
                culprits.setdefault(_subject(fault), harm)
        for subject, harm in culprits.items():
            if subject in self._postponed:
                self._ruled_out[subject] = harm
            self._postponed.add(subject)
        return bool(culprits)

    def _conflicts(self) -> Iterator[Fault]:
        """Yield a fault for each repair that was ruled out for moving a dependency."""
        for (binary_id, code, _), harm in self._ruled_out.items():
            if harm.move and code is not Code.ROUTE_CONFLICT:
                yield Fault(
                    Code.ROUTE_CONFLICT,
                    Effect.BLOCKS_RUN,
                    binary_id.file,
                    f"If it were repaired, {harm.reason}.",
                    "Remove or rename one of the two files, or choose the rpaths with --add-rpath.",
                    subjects=[harm.move.old.filename],
                )

    def _apply_rules(self, resolution: Resolution, some_rules: Iterable[rules.Rule]) -> list[Fault]:
        faults = []
        for rule in some_rules:
            check_stop()
            for result in rule(resolution):
                if isinstance(result, Fault):
                    faults.append(result)
                else:
                    self._assumptions.append(result)
        return faults

    def _current(self) -> Resolution:
        if not self._edits:
            return self._original
        return after_edits(self._original, self._edits)

    def _useful_edits(self) -> dict[BinaryId, Edit]:
        """The edits, without those of binaries where nothing that was tried has helped."""
        useful = {fault.binary_id for fault in self._accepted}
        return {key: edit for key, edit in self._edits.items() if key in useful}

    def _take(self, faults: Iterable[Fault]) -> list[Fault]:
        """Accept the edits that can be made, and return the faults that are left."""
        left = []
        by_binary: dict[BinaryId, list[Fault]] = {}
        for fault in map(self._without_what_is_ruled_out, faults):
            if fault.edit is None:
                left.append(fault)
            elif ignores.matching(fault, self._original.options.ignore):
                left.append(fault.left_alone(""))
            elif (fault.binary_id, fault.edit) in self._tried:
                self._accepted = [each for each in self._accepted if each != fault]
                left.append(fault.left_alone(_DID_NOT_HELP))
            else:
                by_binary.setdefault(fault.binary_id, []).append(fault)
        for binary_id, group in by_binary.items():
            left += self._take_for(binary_id, group)
        # A pin that does not hold is reported once, as the conflict that it failed to prevent.
        return [fault for fault in left if fault.code is not Code.ROUTE_CONFLICT]

    def _without_what_is_ruled_out(self, fault: Fault) -> Fault:
        if fault.edit is None:
            return fault
        if _subject(fault) in self._waiting:
            return fault.left_alone("")
        if harm := self._ruled_out.get(_subject(fault)):
            fault = fault.left_alone(f"It was left alone, because {harm.reason}.")
            return replace(fault, effect=Effect.MAY_FAIL) if harm.is_template else fault
        if reason := self._keeps_rpaths.get(fault.binary_id):
            return rpaths.without_removal(fault, reason)
        return fault

    def _take_for(self, binary_id: BinaryId, faults: Sequence[Fault]) -> list[Fault]:
        """Accept all of one binary's edits, or return all its faults with the reason."""
        binary = self._original.contents.binary(binary_id)
        if reason := self._objection(binary_id, faults):
            return [fault.left_alone(reason) for fault in faults]

        overflows = []
        for attempt in (faults, [fault.compacted() for fault in faults]):
            edit = self._edits.get(binary_id, Edit())
            for fault in attempt:
                edit |= fault.edit or Edit()
            if overflow := binary.overflow(edit):
                overflows.append(overflow)
                continue
            self._edits[binary_id] = edit
            self._tried.update((binary_id, fault.edit) for fault in faults)
            self._accepted += attempt
            self._repairs += attempt
            return []
        unrepaired = [fault.left_alone("") for fault in faults]
        return [*unrepaired, _no_room(binary_id, min(overflows))]

    def _objection(self, binary_id: BinaryId, faults: Sequence[Fault]) -> str:
        if directories := self._original.search.dll_directories:
            edit = functools.reduce(Edit.__or__, (fault.edit or Edit() for fault in faults))
            return directories.why_not_editable(binary_id.file, edit)
        if reason := self._original.platform.why_not_editable:
            return reason
        if reason := self._why_not_editable(binary_id.file):
            return reason
        may_replace = self._original.options.replace_signature
        binary = self._original.contents.binary(binary_id)
        return binary.why_not_editable(may_replace_signature=may_replace)


def _subject(fault: Fault) -> _Subject:
    return fault.binary_id, fault.code, tuple(fault.subjects)


def _no_room(binary_id: BinaryId, overflow: Overflow) -> Fault:
    file, arch = binary_id
    message = f"Its {arch} header padding is {overflow.size} bytes too small for the repair."
    return Fault(Code.NO_HEADER_ROOM, Effect.BLOCKS_RUN, file, message, overflow.advice)

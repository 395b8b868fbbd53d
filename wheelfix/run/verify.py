"""The verify step: read back what was written, and compare it with the plan."""

from collections.abc import Mapping

from wheelfix.binary.model import BinaryId, Fingerprint
from wheelfix.errors import InputError, VerificationError
from wheelfix.faults import Effect, Fault
from wheelfix.package.base import Rewritten
from wheelfix.package.contents import Contents
from wheelfix.resolve.resolver import resolve
from wheelfix.run.harm import Comparison
from wheelfix.run.plan import Plan, make_plan
from wheelfix.run.read import read_again
from wheelfix.workers import Workers


def verify_files(
    rewritten: Rewritten, plan: Plan, fingerprints: Mapping[str, Fingerprint], workers: Workers
) -> Contents:
    """Check that RECORD is true, that the planned changes were made, and that no other was.

    `fingerprints` are those that the edited binaries had before. Returns what was read back.
    """
    try:
        written, new_fingerprints = read_again(rewritten, plan.contents, fingerprints, workers)
    except InputError as error:
        raise VerificationError(str(error)) from None
    _check_names(plan, written)
    _check_modes_and_hashes(plan, written)
    _check_sources(plan, written)
    _check_binaries(plan, written)
    _check_fingerprints(fingerprints, new_fingerprints)
    return written


def verify_repair(written: Contents, plan: Plan) -> Plan:
    """Plan again for what was written, and check that nothing broke and nothing is left to fix.

    Returns that second plan, which describes the repaired package.
    """
    resolution = None
    if before := plan.before:
        resolution = resolve(written, before.surroundings, before.platform, before.options)
    again = make_plan(written, resolution, plan.options)

    # A repair may break no file, however optional, so this goes by effects and not by severities.
    known = {(fault.code, fault.file) for fault in plan.faults if _stays_broken(fault)}
    for fault in again.faults:
        if fault.fix or (_stays_broken(fault) and (fault.code, fault.file) not in known):
            raise VerificationError(f"{fault.file}: {fault.message}")
    if before and resolution:
        for harm in Comparison(before, resolution, again.faults).harms():
            raise VerificationError(harm.reason)
    return again


def _stays_broken(fault: Fault) -> bool:
    return fault.effect in (Effect.FAILS, Effect.BLOCKS_RUN) and not fault.fix


def _check_names(plan: Plan, written: Contents) -> None:
    expected = {*plan.contents.by_name, *plan.new_files}.difference(plan.removals)
    if wrong := expected ^ written.by_name.keys():
        raise VerificationError(f"{min(wrong)} was lost, or should not be there")


def _check_modes_and_hashes(plan: Plan, written: Contents) -> None:
    edited = {*plan.source_edits, *(binary_id.file for binary_id in plan.binary_edits)}
    for new in written.files:
        old = plan.contents.by_name.get(new.name)
        was_executable = old is not None and old.executable
        if new.executable != (was_executable or new.name in plan.new_executables):
            raise VerificationError(f"the mode of {new.name} is not the one planned")
        if old and old.hash and new.hash != old.hash and new.name not in edited:
            raise VerificationError(f"{new.name} changed, and was not meant to")


def _check_sources(plan: Plan, written: Contents) -> None:
    for name, planned in {**plan.source_edits, **plan.new_files}.items():
        content = written.package.open(written.by_name[name])
        if content.read(0, len(planned) + 1) != planned:
            raise VerificationError(f"{name} is not the source that was planned")


def _check_binaries(plan: Plan, written: Contents) -> None:
    for name, binaries in plan.contents.binaries.items():
        planned = []
        for binary in binaries:
            if edit := plan.binary_edits.get(BinaryId(name, binary.arch)):
                binary = binary.edited(edit)
            planned.append(binary)
        actual = list(written.binaries.get(name, ()))
        for wanted, got in zip(planned, actual, strict=False):
            if got.has_broken_signature and not wanted.has_broken_signature:
                raise VerificationError(f"the signature of {name} is not valid")
        if actual != planned:
            raise VerificationError(f"the dependencies and rpaths of {name} are not those planned")


def _check_fingerprints(
    before: Mapping[str, Fingerprint], after: Mapping[str, Fingerprint]
) -> None:
    for name, parts in before.items():
        for part, checksum in parts.items():
            if after.get(name, {}).get(part) != checksum:
                raise VerificationError(f"the edit changed {part} of {name}")

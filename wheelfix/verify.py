"""Reading back what was written, and holding it against the plan and the invariants."""

from concurrent.futures import Executor
from dataclasses import replace

from wheelfix.apply import Applied
from wheelfix.binary.model import Binary
from wheelfix.errors import InputError, VerificationError
from wheelfix.options import Options
from wheelfix.package import contents
from wheelfix.package.base import Package, Staged
from wheelfix.package.contents import Contents
from wheelfix.plan import Plan, make_plan
from wheelfix.rules import stability


def edits(staged: Staged, plan: Plan, applied: Applied, pool: Executor) -> Contents:
    """Check that RECORD is true, that the planned edits were made, and that nothing else was."""
    written = staged.package
    try:
        after = contents.read_again(
            written, pool, plan.contents, staged.identical, applied.fingerprints
        )
    except InputError as error:
        raise VerificationError(str(error)) from None
    _check_files(plan.contents, after, applied)
    for name, source in plan.sources.items():
        file = next(file for file in after.files if file.name == name)
        if written.open(file).read(0, len(source) + 1) != source:
            raise VerificationError(f"{name} is not the source that was planned")
    for name, binaries in plan.contents.binaries.items():
        planned = [
            edit.apply(each) if (edit := plan.edits.get((name, each.arch))) else each
            for each in binaries
        ]
        _check_binaries(name, planned, after.binaries.get(name, ()))
    for name, before in applied.fingerprints.items():
        now = after.fingerprints.get(name, {})
        if changed := [part for part in before if now.get(part) != before[part]]:
            raise VerificationError(f"the edit changed {changed[0]} of {name}")
    return after


def resolution(written: Package, after: Contents, plan: Plan, options: Options) -> Plan:
    """Resolve again: no new error, nothing more to do, and no need has moved to another file."""
    again = make_plan(after, plan.surroundings, options, written.why_not_editable)
    expected = {(each.code, each.file) for each in plan.remaining_errors}
    faults = [each for each in again.findings if each.fix]
    faults += [each for each in again.remaining_errors if (each.code, each.file) not in expected]
    if plan.scene and again.scene:
        faults += stability.conflicts(plan.scene, again.scene)
    if faults:
        raise VerificationError(f"{faults[0].file}: {faults[0].message}")
    return again


def _check_files(before: Contents, after: Contents, applied: Applied) -> None:
    written = {file.name: file for file in after.files}
    for file in before.files:
        new = written.pop(file.name, None)
        if (new is None) != (file.name in applied.changes and applied.changes[file.name] is None):
            raise VerificationError(f"{file.name} was {'kept' if new else 'lost'}")
        if new and new.executable != file.executable:
            raise VerificationError(f"the mode of {file.name} changed")
        if new and file.hash and file.name not in applied.changes and new.hash != file.hash:
            raise VerificationError(f"{file.name} changed, and was not meant to")
    if written:
        raise VerificationError(f"{next(iter(written))} appeared")


def _check_binaries(name: str, planned: list[Binary], actual: tuple[Binary, ...]) -> None:
    if any(
        want.signature_valid > got.signature_valid
        for want, got in zip(planned, actual, strict=False)
    ):
        raise VerificationError(f"the signature of {name} is not valid")
    # The model only estimates the room that is left.
    if [replace(each, room=0) for each in planned] != [replace(each, room=0) for each in actual]:
        raise VerificationError(f"the needs and search path of {name} are not those planned")

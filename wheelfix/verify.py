"""Reading back what was written, and holding it against the plan and the invariants."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

from wheelfix.apply import Applied
from wheelfix.binary.model import Binary
from wheelfix.errors import InputError, VerificationError
from wheelfix.options import Options
from wheelfix.package.contents import Contents, read_binaries, read_sources
from wheelfix.plan import Plan, plan_binaries, plan_sources
from wheelfix.rules import stability


def everything(applied: Applied, plan: Plan, options: Options, pool: Executor) -> Plan:
    """Also resolve again: no new error, nothing more to do, and no need has moved."""
    written = applied.staged.package
    contents, sources = edits(applied, plan, pool)
    again = plan_binaries(written, contents, plan.surroundings, options)
    again = plan_sources(written, again, sources)
    expected = {(each.code, each.file) for each in plan.remaining_errors}
    faults = [each for each in again.findings if each.fix]
    faults += [each for each in again.remaining_errors if (each.code, each.file) not in expected]
    if plan.scene and again.scene:
        faults += stability.conflicts(plan.scene, again.scene)
    if faults:
        raise VerificationError(f"{faults[0].file}: {faults[0].message}")
    return again


def edits(applied: Applied, plan: Plan, pool: Executor) -> tuple[Contents, dict[str, bytes]]:
    """Check that RECORD is true, that the planned edits were made, and that nothing else was."""
    written, identical = applied.staged.package, applied.staged.identical
    try:
        after = read_binaries(written, pool, skip=identical, fingerprint=applied.fingerprints)
        sources = read_sources(written, skip=identical)
    except InputError as error:
        raise VerificationError(str(error)) from None
    # Bytes that are proved identical would read the same again.
    before = plan.contents
    after.binaries.update(item for item in before.binaries.items() if item[0] in identical)
    after.malformed.update(item for item in before.malformed.items() if item[0] in identical)
    sources.update(item for item in plan.sources.items() if item[0] in identical)

    _check_files(before, after, applied.removed, edited={*applied.fingerprints, *plan.patched})
    for file in after.files:
        source = plan.patched.get(file.name)
        if source is not None and written.open(file).read(0, len(source) + 1) != source:
            raise VerificationError(f"{file.name} is not the source that was planned")
    for name, binaries in before.binaries.items():
        planned = [
            edit.apply(each) if (edit := plan.edits.get((name, each.arch))) else each
            for each in binaries
        ]
        _check_binaries(name, planned, after.binaries.get(name, ()))
    for name, parts in applied.fingerprints.items():
        now = after.fingerprints.get(name, {})
        if changed := [part for part in parts if now.get(part) != parts[part]]:
            raise VerificationError(f"the edit changed {changed[0]} of {name}")
    return after, sources


def _check_files(
    before: Contents, after: Contents, removed: frozenset[str], edited: set[str]
) -> None:
    written = {file.name: file for file in after.files}
    if wrong := written.keys() ^ ({file.name for file in before.files} - removed):
        raise VerificationError(f"{min(wrong)} was lost, or should not be there")
    for file in before.files:
        new = written.get(file.name, file)
        if new.executable != file.executable:
            raise VerificationError(f"the mode of {file.name} changed")
        if file.hash and new.hash != file.hash and file.name not in edited:
            raise VerificationError(f"{file.name} changed, and was not meant to")


def _check_binaries(name: str, planned: Sequence[Binary], actual: Sequence[Binary]) -> None:
    for wanted, got in zip(planned, actual, strict=False):
        if wanted.signature_valid and not got.signature_valid:
            raise VerificationError(f"the signature of {name} is not valid")
    # The model only estimates the room that is left.
    if [replace(each, room=0) for each in planned] != [replace(each, room=0) for each in actual]:
        raise VerificationError(f"the needs and search path of {name} are not those planned")

"""The bundle step: hand a repaired wheel to the platform's bundler, and plan for what it returns.

The first repair lets the bundler see which libraries are really missing. The second restores any
route that the bundler dropped, and removes the build paths that it needed.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from wheelfix.errors import InputError, RepairError
from wheelfix.package.base import Package, WritablePackage
from wheelfix.package.repack import WritableWheel
from wheelfix.run.apply import apply
from wheelfix.run.job import Job
from wheelfix.run.plan import Plan, in_report_order
from wheelfix.run.verify import verify_files


def applies_to(plan: Plan) -> bool:
    """Whether the package has any code that a bundler could work on."""
    return plan.before is not None and bool(plan.before.native)


def promise_copies(plan: Plan) -> Plan:
    """The plan with each external library counted as something that the repair will mend."""
    findings = []
    for finding in plan.findings:
        if finding in plan.external:
            finding = replace(finding, fix=("copy it into the wheel",), advice="")
        findings.append(finding)
    return replace(plan, findings=findings, is_bundled=True)


def bundle(
    job: Job,
    wheel: WritablePackage,
    plan: Plan,
    analyse: Callable[[Job, Package], Plan],
    cleanup: ExitStack,
) -> tuple[WritablePackage, Plan]:
    """The wheel to carry on with and its plan, which also has the findings of the first.

    The wheel lies in a scratch folder until `cleanup` closes.
    """
    from wheelfix.bundle import copies, exclusions, process

    assert isinstance(wheel, WritableWheel)
    assert plan.after is not None
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wheelfix-")))
    repaired = _repair_for_bundler(job, wheel, plan, scratch / "repaired" / wheel.path.name)
    excluded = exclusions.not_to_copy(plan.after)
    output = process.run(plan.after.platform.bundler, repaired, excluded, job.options, scratch)

    try:
        bundled = cleanup.enter_context(closing(wheel.succeeded_by(output)))
        if output.name == wheel.path.name and _hashes(bundled) == _hashes(wheel):
            return wheel, replace(plan, is_bundled=False)
        second = analyse(job, bundled)
    except InputError as error:
        raise RepairError(f"the bundler wrote a damaged wheel: {error}") from None

    done = [finding for finding in plan.findings if finding.fix]
    done += copies.check(plan.after, second.contents)
    findings = in_report_order([*done, *second.findings])
    return bundled, replace(second, findings=findings, is_bundled=True)


def _repair_for_bundler(job: Job, wheel: WritableWheel, plan: Plan, destination: Path) -> Path:
    from wheelfix.bundle import build_machine

    if plan.external:
        plan = replace(plan, binary_edits=build_machine.sparing_build_paths(plan.binary_edits))
    with wheel.draft(job.workers.pieces, destination) as draft:
        applied = apply(plan, draft, job.workers)
        verify_files(applied, plan, job.workers)
        return applied.staged.commit()


def _hashes(wheel: Package) -> dict[str, str]:
    return {file.name: file.hash for file in wheel.files}

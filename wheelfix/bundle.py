"""`--bundle`: repair, let auditwheel or delocate copy in what is external, and repair again.

The first repair lets the bundler see which libraries are really missing. The second restores any
route that the bundler dropped, removes the build paths that it needed, and verifies the result.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from wheelfix import bundlers, paths, verify
from wheelfix.apply import applying
from wheelfix.binary import elf, elf_fingerprint
from wheelfix.binary.model import Edit, Format, Kind
from wheelfix.errors import InputError, RepairError
from wheelfix.findings import Code, Finding, failure, note
from wheelfix.loader import system
from wheelfix.loader.graph import State
from wheelfix.loader.scene import Scene
from wheelfix.loader.siblings import Surroundings
from wheelfix.loader.tree import Origin
from wheelfix.package.contents import Contents
from wheelfix.package.wheel import Wheel
from wheelfix.pipeline import Job
from wheelfix.plan import Plan
from wheelfix.report.model import Report
from wheelfix.survey import Sibling, survey

_SITE_PACKAGES = re.compile(r"/.*/(site|dist)-packages(?=/)")
_GRAFT_HASH = re.compile(r"-[0-9a-f]{8}(?=\.|$)")


def repair(job: Job, wheel: Wheel, siblings: Sequence[Sibling]) -> Report:
    siblings = list(siblings)

    def look_around(contents: Contents) -> Surroundings:
        siblings.extend(map(Sibling, _build_environments(contents)))
        return survey(contents, siblings)

    job = replace(job, survey=look_around)
    plan = job.analyse(wheel)
    if plan.scene is None or not plan.scene.native:
        return job.repair(wheel, plan, copy=wheel.destination != wheel.path)

    whole = job.complete(wheel, plan)
    findings = [
        replace(each, fix=("copy it into the wheel",), advice="") if each in plan.external else each
        for each in whole.findings
    ]
    if any(each not in plan.external for each in plan.remaining_errors):
        return job.report("refused", findings)
    if job.options.dry_run:
        return job.report("planned", findings)
    mended = plan.scene.with_edits(plan.edits)
    try:
        with tempfile.TemporaryDirectory(prefix="wheelfix-") as scratch:
            bundled = _bundle(job, wheel.path, whole, mended, Path(scratch))
            return _finish(job, wheel, plan, mended, bundled, findings)
    except (RepairError, OSError) as problem:
        return job.report("refused", [*findings, failure(problem)])


def _build_environments(contents: Contents) -> list[Path]:
    """Bundling happens on the build machine, where a build path shows the siblings themselves."""
    folders = {match[0] for match in map(_SITE_PACKAGES.match, contents.entries()) if match}
    return [Path(folder) for folder in sorted(folders) if os.path.isdir(folder)]


def _bundle(job: Job, path: Path, plan: Plan, mended: Scene, scratch: Path) -> Path:
    repaired = scratch / "repaired" / path.name
    first = replace(plan, edits=_sparing_build_paths(plan) if plan.external else plan.edits)
    job.progress("repairing")
    with closing(Wheel(path, repaired)) as wheel, applying(first, wheel, job.pool) as work:
        applied = work.finish(first)
        verify.edits(applied, first, job.pool)
        applied.staged.commit()

    job.progress("bundling")
    excluded = _not_to_copy(mended)
    return bundlers.run(repaired, mended.platform.format, excluded, job.options, scratch)


def _sparing_build_paths(plan: Plan) -> dict[tuple[str, str], Edit]:
    """The bundler finds libraries through them. They go last, so that our own files win."""

    def is_useful(text: str) -> bool:
        return text.startswith("/") and os.path.isdir(text) and not _SITE_PACKAGES.match(text)

    return {
        target: edit | Edit(add=tuple(filter(is_useful, edit.remove)))
        for target, edit in plan.edits.items()
    }


def _not_to_copy(scene: Scene) -> list[str]:
    """What siblings, drivers and the user provide, and a kept libpython."""
    return sorted({
        name
        for load in scene.loads
        for binding in load.bindings
        if (name := paths.basename(binding.need.name))
        and (
            (binding.target and binding.target.origin is not Origin.PACKAGE)
            or binding.state is State.EXCLUDED
            or system.GPU_DRIVERS.fullmatch(name)
            or system.LIBPYTHON.fullmatch(name)
        )
    })  # fmt: skip


def _finish(
    job: Job, original: Wheel, first: Plan, mended: Scene, path: Path, findings: list[Finding]
) -> Report:
    destination = original.destination.with_name(path.name)
    try:
        with closing(Wheel(path, destination)) as wheel:
            if path.name == original.path.name and _hashes(wheel) == _hashes(original):
                return job.repair(original, first, copy=destination != original.path)
            plan = job.analyse(wheel)
            copied = list(_check_copies(wheel, plan, mended))
            original.close()
            report = job.repair(wheel, plan, copy=True)
    except InputError as error:
        raise RepairError(f"the bundler wrote a damaged wheel: {error}") from None

    is_written = report.output is not None
    if is_written and original.destination == original.path != destination:
        original.path.unlink()  # repaired in place, under a new tag
    done = [replace(each, fixed=is_written) for each in (*findings, *copied) if each.fix]
    merged = dict.fromkeys([*done, *report.findings])
    return job.report(
        "repaired" if is_written else "refused", merged, report.output, report.load_test
    )


def _hashes(wheel: Wheel) -> dict[str, str]:
    return {file.name: file.hash for file in wheel.files}


def _check_copies(wheel: Wheel, plan: Plan, mended: Scene) -> Iterator[Finding]:
    before = {file.name for file in mended.contents.files}
    provided = {node.filename for node in mended.loads_of}
    for file in wheel.files:
        binaries = plan.contents.binaries.get(file.name, ())
        is_elf = any(each.format is Format.ELF for each in binaries)
        if is_elf and not elf_fingerprint.is_aligned(elf.ElfFile(wheel.open(file))):
            raise RepairError(f"the bundler misaligned {file.name}", "Try without --strip.")
        if file.name in before or not any(each.kind is Kind.LIBRARY for each in binaries):
            continue
        name = _GRAFT_HASH.sub("", paths.basename(file.path))
        if name in provided:
            raise RepairError(
                f"the bundler made a second copy of {name}",
                "Take the folder that holds it out of LD_LIBRARY_PATH or DYLD_LIBRARY_PATH.",
            )
        copied = note(Code.BUNDLED, file.name, "It is not in the package, a sibling or the system.")
        yield replace(copied, fix=("copy it in from this machine",))

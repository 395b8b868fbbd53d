"""The bundle step: hand a repaired wheel to the platform's bundler, and plan for what it returns.

A wheel is repaired twice. The first repair lets the bundler see which libraries are really missing.
The second gives the copies their rpaths, and removes the build paths that the bundler searched.
`Bundling.prepare` plans the first. `Bundling.run` carries it out in a temporary folder, runs the
bundler, checks its output and plans the second, which the pipeline applies like any other plan.
"""

import functools
import glob
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from wheelfix import bundle, paths
from wheelfix.binary.model import BinaryId, Edit
from wheelfix.blob import Blob, MemoryBlob
from wheelfix.bundle import build_machine, guesses, output, programs, too_new
from wheelfix.bundle.build_machine import Externals
from wheelfix.bundle.bundlers import BUNDLERS, Bundler
from wheelfix.errors import InputError, RepairError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.package.base import Changes, Package, WritablePackage
from wheelfix.package.contents import Contents
from wheelfix.package.repack import WritableWheel
from wheelfix.platforms.base import Platform
from wheelfix.resolve.resolver import after_edits
from wheelfix.run import ignores
from wheelfix.run.apply import apply
from wheelfix.run.job import Job, RefusedError
from wheelfix.run.plan import Plan, in_report_order
from wheelfix.run.verify import verify_files


class Bundling:
    """The bundling of one wheel. Its temporary files last until `cleanup` closes."""

    def __init__(
        self,
        job: Job,
        wheel: WritablePackage,
        analyse: Callable[[Job, Package], Plan],
        cleanup: ExitStack,
    ) -> None:
        assert isinstance(wheel, WritableWheel)
        assert job.build_siblings is not None
        self._job = job
        self._siblings = job.build_siblings
        self._wheel = wheel
        self._analyse = analyse
        self._ignored: list[Fault] = []
        self._cleanup = cleanup
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wheelfix-"))
        self._scratch = Path(scratch)

    def prepare(self, plan: Plan) -> tuple[Plan, Externals]:
        """Plan the first repair, and decide which external libraries to copy.

        Raise `RepairError` if the wheel's platform has no bundler.
        """
        bundler = _bundler_for(plan)
        bundler.check_arguments(self._job.options.bundler_arg)
        plan = self._exclude_ignored(plan)
        plan = self._move_programs(plan)
        if plan.external or bundler.sets_tag:
            plan = _with_own_files_first(plan)
        if plan.external:
            plan = replace(plan, binary_edits=build_machine.sparing_build_paths(plan.binary_edits))

        assert plan.before is not None
        assert plan.after is not None
        siblings_files = functools.partial(self._siblings.files_named, plan.contents)
        repaired = plan.after
        if plan.binary_edits:
            repaired = after_edits(plan.before, plan.binary_edits)
        externals = build_machine.find_externals(repaired, bundler, siblings_files)
        advice = functools.partial(self._advice, plan, externals)
        faults = _with_copies_as_fixes(plan, externals.absent, advice)
        faults += self._ignored
        has_work = bool(externals.copies) or bundler.sets_tag
        has_work |= bool(self._job.options.bundler_arg)  # which may ask for a copy
        return replace(plan, faults=faults, is_bundled=has_work), externals

    def run(self, first: Plan, externals: Externals) -> tuple[WritablePackage, Plan]:
        """Return the bundled wheel and its plan, which also has the faults of the `first`."""
        if not first.is_bundled:
            return self._wheel, first
        bundler = _bundler_for(first)
        given = first.after
        assert given is not None

        try:
            bundled, second = self._run_bundler(first, bundler, externals)
        except bundle.TooNewError as refusal:
            culprits = list(too_new.faults(refusal.tag, given, externals))
            raise RefusedError(str(refusal), culprits) from None
        copied = output.check_copies(given, second.contents, bundler)
        if edits := output.rpaths_to_restore(given, second.contents, bundler, externals):
            bundled, _ = self._write(_with_only(second, edits), "restored")
            second = self._analyse(self._job, bundled)

        if second.after is None:
            raise RepairError("the bundler gave the wheel a tag of another platform")
        if not self._job.leaves_errors(second):
            output.check_loads(given, second.after)
            guesses.check_none_left(second.after)
        if not first.external and output.is_same(self._wheel, bundled):
            return self._wheel, replace(first, is_bundled=False)

        faults = [fault for fault in first.faults if fault.fix]
        faults += copied
        faults += output.loads_by_old_name(first.contents, second.contents, bundler, externals)
        # Whatever is still external is a library that the bundler did not copy.
        advice = functools.partial(self._advice, first, externals)
        faults += _with_copies_as_fixes(second, second.contents.dependency_names, advice)
        faults += self._ignored
        return bundled, replace(second, faults=in_report_order(faults), is_bundled=True)

    def _advice(self, plan: Plan, externals: Externals, names: list[str]) -> str:
        """Say why these libraries are not copied, and what the user can do."""
        if externals.passed_over.issuperset(names):
            advice = (
                f"This machine's {listing(names)} was not copied, because a package that is not "
                "installed here may ship its own. Pass that package's wheel with --with."
            )
        else:
            advice = (
                f"This machine has no usable {listing(names)} to copy. Add the folder to "
                f"{_bundler_for(plan).search_variable}, or pass --exclude if users install it "
                "themselves, or --with PATH if another wheel has it."
            )
        return f"{advice} {self._siblings.install_tip(plan.contents)}".strip()

    def _exclude_ignored(self, plan: Plan) -> Plan:
        """Treat a missing library whose faults are all under --ignore as if it were excluded.

        Otherwise the bundler would copy it. Return the new plan.
        """
        options = self._job.options
        ignored = []
        names: set[str] = set()
        wanted: set[str] = set()
        for fault in plan.external:
            if ignores.matching(fault, options.ignore):
                ignored.append(replace(fault, is_external=False))
                names.update(fault.subjects)
            else:
                wanted.update(fault.subjects)
        names -= wanted
        if not names:
            return plan
        self._ignored = in_report_order(each for each in ignored if names & {*each.subjects})
        exclude = [*options.exclude, *map(glob.escape, sorted(names))]
        self._job = replace(self._job, options=replace(options, exclude=exclude))
        return self._analyse(self._job, self._wheel)

    def _move_programs(self, plan: Plan) -> Plan:
        """Move the programs that have to be in site-packages, and plan again."""
        assert plan.after is not None
        moves = list(programs.moves(plan.after))
        if not moves:
            return plan
        wheel = self._wheel
        destination = self._scratch / "moved" / wheel.path.name
        files: dict[str, Blob] = {}
        for move in moves:
            files[move.new_name] = wheel.open(plan.contents.by_name[move.old_name])
            files[move.old_name] = MemoryBlob(move.launcher)
        changes = Changes(files, executable=files)
        with wheel.rewrite(changes, self._job.workers, destination) as rewritten:
            rewritten.commit()
        plan = self._analyse(self._job, self._open(destination))
        moved = [move.fault for move in moves]
        return replace(plan, faults=in_report_order([*moved, *plan.faults]))

    def _run_bundler(
        self, plan: Plan, bundler: Bundler, externals: Externals
    ) -> tuple[WritableWheel, Plan]:
        """Carry out the first repair, bundle the result, and check that no file came to harm."""
        options = self._job.options
        repaired, contents = self._write(plan, "repaired")
        directories = plan.after.search.dll_directories if plan.after else None
        command = bundler.command(
            externals.excluded, directories.namespaces() if directories else [], options
        )
        path = bundle.run_bundler(bundler, command, repaired.path, self._scratch)
        try:
            bundled = self._open(path)
            second = self._analyse(self._job, bundled)
        except InputError as error:
            raise RepairError(f"the bundler wrote a damaged wheel: {error}") from None
        output.check_files(contents, second.contents, bundler, options)
        return bundled, second

    def _write(self, plan: Plan, folder: str) -> tuple[WritableWheel, Contents]:
        """Carry out a plan in the scratch folder, and check what was written."""
        wheel, workers = plan.contents.package, self._job.workers
        assert isinstance(wheel, WritableWheel)
        destination = self._scratch / folder / wheel.path.name
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            changes, fingerprints = apply(plan, Path(scratch), workers)
            with wheel.rewrite(changes, workers, destination) as rewritten:
                contents = verify_files(rewritten, plan, fingerprints, workers)
                rewritten.commit()
        written = self._open(destination)
        return written, replace(contents, package=written)

    def _open(self, path: Path) -> WritableWheel:
        return self._cleanup.enter_context(closing(self._wheel.succeeded_by(path)))


def _bundler_for(plan: Plan) -> Bundler:
    platform = plan.before.platform if plan.before else Platform
    if platform.bundler is None:
        tags = listing(sorted(plan.contents.metadata.platform_tags))
        raise RepairError(
            f"--bundle has no bundler for wheels tagged {tags}",
            f"Run without --bundle, and copy external libraries in with {platform.other_bundler}.",
        )
    return BUNDLERS[platform.bundler]


def _with_own_files_first(plan: Plan) -> Plan:
    """Return the plan with the edits that keep a bundler from taking a build folder's originals."""
    assert plan.before is not None
    assert plan.after is not None
    reordered = build_machine.own_files_first(plan.after)
    if not reordered:
        return plan
    edits = dict(plan.binary_edits)
    for binary_id, edit in reordered.items():
        edits[binary_id] = edits.get(binary_id, Edit()) | edit
    return replace(plan, binary_edits=edits, after=after_edits(plan.before, edits))


def _with_only(plan: Plan, edits: Mapping[BinaryId, Edit]) -> Plan:
    """Return the plan with these edits as its only changes."""
    return replace(
        plan, binary_edits=edits, source_edits={}, new_files={}, new_executables=(), removals=()
    )


def _with_copies_as_fixes(
    plan: Plan, absent: Collection[str], advice: Callable[[list[str]], str]
) -> list[Fault]:
    """Return the faults with a copy as the fix for each external library that is not `absent`.

    One that is absent blocks the repair, and gets the `advice` for its names.
    """
    faults = []
    for fault in plan.faults:
        lacking = [name for name in fault.subjects if paths.name_key(name) in absent]
        if not fault.is_external:
            faults.append(fault)
        elif lacking:
            blocking = replace(fault, effect=Effect.BLOCKS_RUN, mitigation=None)
            faults.append(replace(blocking, advice=advice(lacking)))
        else:
            faults.append(replace(fault, fix=("copy it into the wheel",), advice=""))
    return faults

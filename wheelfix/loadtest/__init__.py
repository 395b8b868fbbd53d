"""`--load-test`: loading a package with the real loader. This runs the package's code."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from packaging import tags

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.loadtest.checks import Checks
from wheelfix.loadtest.trial import TrialEnvironment, forbids_code
from wheelfix.options import Options
from wheelfix.package.base import Package
from wheelfix.package.contents import Contents
from wheelfix.package.interpreter import Interpreter
from wheelfix.package.metadata import parse_filename
from wheelfix.package.site import Site
from wheelfix.package.wheel import Wheel
from wheelfix.platforms import can_be_siblings, installable_on, platform_of
from wheelfix.report.model import LoadTest
from wheelfix.resolve.resolution import Resolution


class LoadTester:
    """Loads packages with the interpreter of one environment, beside wheels or site-packages."""

    def __init__(
        self, interpreter: Interpreter, siblings: Sequence[Path], options: Options
    ) -> None:
        self._interpreter = interpreter
        self._siblings = siblings
        self._options = options

    def run(
        self, contents: Contents, resolution: Resolution | None
    ) -> tuple[LoadTest, list[Fault]]:
        """Test one package, and say how it went."""
        host = platform_of([self._interpreter.platform])
        loads = []
        if host and resolution:
            loads = [load for load in resolution.loads if load.arch in host.archs]
        has_only_foreign_code = contents.has_code and not loads
        if host is None or has_only_foreign_code or not self._can_install(contents.package):
            message = f"It was not load-tested: {self._interpreter.python} cannot load it."
            advice = "Run on the wheel's platform, with --python for its version of Python."
            return "skipped", [Fault(Code.NOT_LOAD_TESTED, Effect.NONE, "", message, advice)]

        with tempfile.TemporaryDirectory(prefix="wheelfix-") as scratch:
            if forbids_code(scratch):
                message = f"It could not be load-tested: {tempfile.gettempdir()} is mounted noexec."
                advice = "Set TMPDIR to a folder where code may run."
                fault = Fault(Code.NOT_LOAD_TESTED, Effect.BLOCKS_RUN, "", message, advice)
                return "failed", [fault]
            trial = self._lay_out(contents.package, Path(scratch).resolve())
            checks = Checks(trial)
            faults: list[Fault] = []
            if resolution:
                faults += checks.binaries(resolution, loads)
            faults += checks.packages(contents)
            if self._options.test_command:
                faults += checks.command(self._options.test_command)
        if any(fault.effect is Effect.FAILS for fault in faults):
            return "failed", faults
        if checks.has_tested:
            return "passed", faults
        message = "It was not load-tested: it has no binary to load, and no package to import."
        return "skipped", faults or [Fault(Code.NOT_LOAD_TESTED, Effect.NONE, "", message)]

    def _can_install(self, package: Package) -> bool:
        interpreter = self._interpreter
        platforms = [*tags.platform_tags(), interpreter.platform]
        supported = installable_on(interpreter.version, interpreter.cpython_abi, platforms)
        return self._options.installed or not supported.isdisjoint(package.metadata.tags)

    def _lay_out(self, package: Package, prefix: Path) -> TrialEnvironment:
        trial = TrialEnvironment(prefix, self._interpreter, self._options.load_timeout)
        trial.unpack(package)
        sites = []
        for path in self._siblings:
            if path.is_dir():
                sites.append(Site(path))
            elif can_be_siblings(package.metadata, parse_filename(path.name)):
                with closing(Wheel(path)) as wheel:
                    if any(paths.looks_like_library(file.path) for file in wheel.files):
                        trial.unpack(wheel)
        trial.link([*sites, *self._interpreter.sites])
        return trial

"""`--load-test`: loading a package with the real loader. This runs the package's code."""

import os
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from packaging import tags

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.loadtest.checks import Checks
from wheelfix.loadtest.process import Runner
from wheelfix.loadtest.trial import TrialEnvironment
from wheelfix.options import Options
from wheelfix.package.base import Package
from wheelfix.package.contents import Contents
from wheelfix.package.environment import Environment
from wheelfix.package.metadata import parse_filename
from wheelfix.package.site import Site
from wheelfix.package.wheel import Wheel
from wheelfix.platforms import platform_of
from wheelfix.platforms.tags import can_be_siblings, installable_on
from wheelfix.report.model import LoadTest
from wheelfix.resolve.resolution import Resolution


class LoadTester:
    """Loads packages with the interpreter of one environment, beside wheels or site-packages."""

    def __init__(
        self,
        environment: Environment,
        siblings: Sequence[Path],
        options: Options,
        stopping: threading.Event,
    ) -> None:
        self._environment = environment
        self._siblings = siblings
        self._options = options
        self._stopping = stopping

    def run(
        self, contents: Contents, resolution: Resolution | None
    ) -> tuple[LoadTest, list[Finding]]:
        """Test one package, and say how it went."""
        host = platform_of([self._environment.platform])
        loads = []
        if host and resolution:
            loads = [load for load in resolution.loads if load.arch in host.archs]
        has_code = not all(binary.travels_as_data for _, binary in contents.each_binary())
        has_only_foreign_code = has_code and not loads
        if host is None or has_only_foreign_code or not self._can_install(contents.package):
            message = f"It was not load-tested: {self._environment.python} cannot load it."
            advice = "Run on the wheel's platform, with --python for its version of Python."
            return "skipped", [Code.NOT_LOAD_TESTED.finding("note", "", message, advice)]

        with tempfile.TemporaryDirectory(prefix="wheelfix-") as scratch:
            if _forbids_code(scratch):
                message = f"It could not be load-tested: {tempfile.gettempdir()} is mounted noexec."
                advice = "Set TMPDIR to a folder where code may run."
                return "failed", [Code.NOT_LOAD_TESTED.finding("error", "", message, advice)]
            trial = self._lay_out(contents.package, Path(scratch).resolve())
            checks = Checks(trial, Runner(trial, self._options.load_timeout, self._stopping))
            findings: list[Finding] = []
            if resolution:
                findings += checks.binaries(resolution, loads)
            if self._options.test_command:
                findings += checks.command(self._options.test_command)
        if any(finding.severity == "error" for finding in findings):
            return "failed", findings
        return "passed", findings

    def _can_install(self, package: Package) -> bool:
        environment = self._environment
        platforms = [*tags.platform_tags(), environment.platform]
        supported = installable_on(environment.version, environment.cpython_abi, platforms)
        return self._options.installed or not supported.isdisjoint(package.metadata.tags)

    def _lay_out(self, package: Package, prefix: Path) -> TrialEnvironment:
        trial = TrialEnvironment(prefix, self._environment)
        trial.unpack(package)
        sites = []
        for path in self._siblings:
            if path.is_dir():
                sites.append(Site(path))
            elif can_be_siblings(package.metadata, parse_filename(path.name)):
                with closing(Wheel(path)) as wheel:
                    if any(paths.looks_like_library(file.path) for file in wheel.files):
                        trial.unpack(wheel)
        trial.link([*sites, *self._environment.sites])
        return trial


def _forbids_code(folder: str) -> bool:
    return sys.platform == "linux" and bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)

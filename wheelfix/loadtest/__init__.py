"""`--load-test`: loading a package with the real loader. This runs the package's code."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from packaging import tags

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.loadtest import process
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
from wheelfix.resolve.graph import Load
from wheelfix.resolve.resolution import Resolution

# RTLD_NOW finds undefined symbols. An import would also run the package's __init__, and with it
# whatever hides the fault.
_LOAD = """
import ctypes, os, sys
for path in sys.argv[1:]:
    try:
        ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_LOCAL)
    except OSError as error:
        sys.exit(str(error))
os._exit(0)
"""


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
        has_only_foreign_code = contents.binaries and not loads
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
            findings = list(self._test(trial, loads))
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

    def _test(self, trial: TrialEnvironment, loads: Sequence[Load]) -> Iterator[Finding]:
        libraries = [load for load in loads if load.binary.kind is not Kind.EXECUTABLE]
        failures = [
            Code.LOAD_FAILED.finding("error", load.root.name, f"Loading it alone {failure}")
            for load in libraries
            if (failure := self._load(trial, [load]))
        ]
        yield from failures
        together = _without_copies(libraries)
        if not failures and len(together) > 1 and (failure := self._load(trial, together)):
            yield Code.LOAD_FAILED.finding(
                "error", "", f"Loading all entry points together {failure}"
            )
        for load in loads:
            if load.binary.kind is Kind.EXECUTABLE:
                yield from self._link_program(trial, load)
        if command := self._options.test_command:
            verdict, words = self._run(trial, ["/bin/sh", "-c", command], None)
            if verdict:
                yield Code.LOAD_FAILED.finding(
                    "error", "", f"The test command {verdict}: {words or 'no output'}"
                )

    def _load(self, trial: TrialEnvironment, loads: Sequence[Load]) -> str:
        files = [trial.location(load.root.path) for load in loads]
        command: list[str | Path] = [trial.python, "-I", "-S", "-B", "-c", _LOAD, *files]
        verdict, words = self._run(trial, command, trial.prefix)
        return verdict and f"{verdict}: {words or 'no output'}"

    def _link_program(self, trial: TrialEnvironment, load: Load) -> Iterator[Finding]:
        """A program could do anything, so it is linked but not run."""
        name = load.root.name
        if not (ldd := shutil.which("ldd")):
            yield Code.NOT_LOAD_TESTED.finding(
                "note", name, "Executables are load-tested only with ldd."
            )
            return
        script = '"$0" -r "$1" 2>&1 | grep -E "not found|undefined symbol"'
        program = trial.location(load.root.path)
        _, words = self._run(trial, ["/bin/sh", "-c", script, ldd, program], trial.prefix)
        if words:
            yield Code.LOAD_FAILED.finding(
                "error", name, f"Linking it failed: {' '.join(words.split())}"
            )

    def _run(
        self, trial: TrialEnvironment, command: Sequence[str | Path], folder: Path | None
    ) -> tuple[str, str]:
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("LD_", "DYLD_"))}
        search = [trial.python.parent, self._environment.python.parent, variables.get("PATH", "")]
        variables |= {
            "PATH": os.pathsep.join(map(str, search)),
            "VIRTUAL_ENV": str(trial.prefix),
            # For tools such as pytest, whose scripts start the environment's own interpreter.
            "PYTHONPATH": str(trial.site),
            "PYTHONSAFEPATH": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        verdict, words = process.run(
            command, variables, folder, self._options.load_timeout, self._stopping
        )
        return verdict, words.replace(f"{trial.site}/", "")


def _forbids_code(folder: str) -> bool:
    return sys.platform == "linux" and bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)


def _without_copies(loads: Sequence[Load]) -> list[Load]:
    """Leave out flattened symbolic links, which no program loads beside their originals."""
    needed = {node for load in loads for node in load.nodes[1:]}
    names = {binary.soname for node in needed for binary in node.binaries}
    kept = []
    for load in loads:
        if load.binary.is_module or not load.binary.soname or load.binary.soname not in names:
            kept.append(load)
            names.add(load.binary.soname)
    return kept

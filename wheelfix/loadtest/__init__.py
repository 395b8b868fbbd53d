"""`--load-test`: loading a package with the real loader. This runs the package's code."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from packaging import tags

from wheelfix.binary.model import Kind
from wheelfix.findings import Code, Finding, error, note
from wheelfix.loader.graph import Load
from wheelfix.loader.platform import platform_of
from wheelfix.loadtest import process
from wheelfix.loadtest.layout import Layout
from wheelfix.options import Options
from wheelfix.package.base import Package
from wheelfix.package.environment import Environment
from wheelfix.package.wheel import Wheel
from wheelfix.plan import Plan
from wheelfix.report.model import LoadTest
from wheelfix.survey import Sibling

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
    def __init__(
        self,
        environment: Environment,
        siblings: Sequence[Sibling],
        options: Options,
        stopping: threading.Event,
    ) -> None:
        self._environment = environment
        self._siblings = siblings
        self._options = options
        self._stopping = stopping

    def run(self, package: Package, plan: Plan) -> tuple[LoadTest, list[Finding]]:
        host = platform_of([f"py3-none-{self._environment.platform}"])
        archs = host.archs if host else ()
        loads = [
            each for each in (plan.scene.loads if plan.scene else ()) if each.binary.arch in archs
        ]
        has_only_foreign_code = plan.contents.binaries and not loads
        if host is None or has_only_foreign_code or not self._can_install(package):
            message = f"It was not load-tested: {self._environment.python} cannot load it."
            advice = "Run on the wheel's platform, with --python for its version of Python."
            return "skipped", [note(Code.NOT_LOAD_TESTED, "", message, advice)]
        with tempfile.TemporaryDirectory(prefix="wheelfix-") as scratch:
            layout = self._lay_out(package, Path(scratch).resolve())
            findings = list(self._test(layout, loads))
        failed = any(each.severity == "error" for each in findings)
        return "failed" if failed else "passed", findings

    def _can_install(self, package: Package) -> bool:
        environment = self._environment
        digits = "".join(map(str, environment.version))
        platforms = [*tags.platform_tags(), environment.platform]
        supported = list(tags.compatible_tags(environment.version, f"cp{digits}", platforms))
        if environment.implementation == "cpython":
            abis = [f"cp{digits}{environment.abiflags}"]
            supported += tags.cpython_tags(environment.version, abis, platforms)
        return self._options.installed or not package.metadata.tags.isdisjoint(map(str, supported))

    def _lay_out(self, package: Package, prefix: Path) -> Layout:
        layout = Layout(prefix, self._environment)
        layout.unpack(package)
        for sibling in self._siblings:
            if sibling.path.is_file() and sibling.libraries_for(package.metadata):
                with closing(Wheel(sibling.path)) as wheel:
                    layout.unpack(wheel)
        folders = [sibling.path for sibling in self._siblings if sibling.path.is_dir()]
        layout.link([*folders, *self._environment.sites])
        return layout

    def _test(self, layout: Layout, loads: Sequence[Load]) -> Iterator[Finding]:
        libraries = [load for load in loads if load.binary.kind is not Kind.EXECUTABLE]
        failures = [
            error(Code.LOAD_FAILED, load.root.name, f"Loading it alone {failure}")
            for load in libraries
            if (failure := self._load(layout, [load]))
        ]
        yield from failures
        together = _without_copies(libraries)
        if not failures and len(together) > 1 and (failure := self._load(layout, together)):
            yield error(Code.LOAD_FAILED, "", f"Loading all entry points together {failure}")
        for load in loads:
            if load.binary.kind is Kind.EXECUTABLE:
                yield from self._link_program(layout, load)
        if command := self._options.test_command:
            verdict, words = self._run(layout, ["/bin/sh", "-c", command], None)
            if verdict:
                yield error(
                    Code.LOAD_FAILED, "", f"The test command {verdict}: {words or 'no output'}"
                )

    def _load(self, layout: Layout, loads: Sequence[Load]) -> str:
        files = [layout.location(load.root.path) for load in loads]
        command: list[str | Path] = [layout.python, "-I", "-S", "-B", "-c", _LOAD, *files]
        verdict, words = self._run(layout, command, layout.prefix)
        return verdict and f"{verdict}: {words or 'no output'}"

    def _link_program(self, layout: Layout, load: Load) -> Iterator[Finding]:
        """A program could do anything, so it is linked but not run."""
        name = load.root.name
        if not (ldd := shutil.which("ldd")):
            yield note(Code.NOT_LOAD_TESTED, name, "Executables are load-tested only with ldd.")
            return
        script = '"$0" -r "$1" 2>&1 | grep -E "not found|undefined symbol"'
        program = layout.location(load.root.path)
        _, words = self._run(layout, ["/bin/sh", "-c", script, ldd, program], layout.prefix)
        if words:
            yield error(Code.LOAD_FAILED, name, f"Linking it failed: {' '.join(words.split())}")

    def _run(
        self, layout: Layout, command: Sequence[str | Path], folder: Path | None
    ) -> tuple[str, str]:
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("LD_", "DYLD_"))}
        search = [layout.python.parent, self._environment.python.parent, variables.get("PATH", "")]
        variables |= {
            "PATH": os.pathsep.join(map(str, search)),
            "VIRTUAL_ENV": str(layout.prefix),
            # For tools such as pytest, whose scripts start the environment's own interpreter.
            "PYTHONPATH": str(layout.site),
            "PYTHONSAFEPATH": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        verdict, words = process.run(
            command, variables, folder, self._options.load_timeout, self._stopping
        )
        return verdict, words.replace(f"{layout.site}/", "")


def _without_copies(loads: Sequence[Load]) -> list[Load]:
    """Leave out flattened symbolic links, which no program loads beside their originals."""
    needed = {node for load in loads for node in load.nodes()[1:]}
    names = {binary.soname for node in needed for binary in node.binaries}
    kept = []
    for load in loads:
        if load.binary.is_module or not load.binary.soname or load.binary.soname not in names:
            kept.append(load)
            names.add(load.binary.soname)
    return kept

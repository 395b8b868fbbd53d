"""What a load test tries, once the package is laid out."""

import shutil
import sys
from collections.abc import Iterator, Sequence

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.loadtest.trial import TrialEnvironment
from wheelfix.package.contents import Contents
from wheelfix.resolve.graph import Load
from wheelfix.resolve.resolution import Resolution, has_init_function, modules_of
from wheelfix.resolve.tree import Node

# RTLD_NOW finds undefined symbols. An import would also run the package's __init__, and with it
# whatever hides the fault.
_LOAD = """
import ctypes, os, sys
for path in sys.argv[1:]:
    try:
        ctypes.CDLL(path, getattr(os, "RTLD_NOW", 0))
    except OSError as error:
        sys.exit(str(error))
os._exit(0)
"""
# Where the package's Python adds the DLL directories, that has to run first.
_LOAD_AFTER_IMPORT = """
import contextlib, ctypes, importlib, os, sys
with contextlib.suppress(Exception):
    importlib.import_module(sys.argv[1])
try:
    ctypes.CDLL(sys.argv[2])
except OSError as error:
    sys.exit(str(error))
os._exit(0)
"""
_LIST_SUFFIXES = "import importlib.machinery as m; print(*m.EXTENSION_SUFFIXES)"
_LACKS_REQUIREMENT = 77
_IMPORT = f"""
import importlib, importlib.util, os, sys
name = sys.argv[1]
package, _, module = name.rpartition(".")
try:
    # cv2 has a module of its own name, which it imports in its own place.
    replaced = package == module and any(
        getattr(each, "__name__", "") == module and not hasattr(each, "__path__")
        for each in vars(importlib.import_module(package)).values()
        if isinstance(each, type(sys))
    )
    if not replaced:
        importlib.import_module(name)
except ImportError as error:
    cause = error
    if not isinstance(cause, ModuleNotFoundError):
        cause = error.__context__  # a package may put the same into its own words
    if not isinstance(cause, ModuleNotFoundError) or not cause.name:
        raise
    if importlib.util.find_spec(cause.name.partition(".")[0]):
        raise
    print(cause.name, flush=True)
    os._exit({_LACKS_REQUIREMENT})
os._exit(0)
"""


class Checks:
    """Each check runs in a fresh process, and yields a fault for what goes wrong."""

    def __init__(self, trial: TrialEnvironment) -> None:
        self._trial = trial
        self._imported: set[str] = set()  # the modules that were tried, whatever came of it
        self.has_tested = False  # a check has come to a verdict

    def binaries(self, resolution: Resolution, loads: Sequence[Load]) -> Iterator[Fault]:
        """Load each top-level binary alone, then all together, and import each module by name."""
        modules, other_pythons = self._sort_modules(resolution, loads)
        self._imported.update(modules)
        self.has_tested |= bool(loads)
        libraries = []
        for load in loads:
            if load.binary.kind is Kind.EXECUTABLE:
                yield from self._link_program(load.root)
            elif load.root not in other_pythons:
                libraries.append(load)

        if resolution.platform.routes_in_python:
            unimported = [load for load in libraries if load.root not in modules.values()]
            failures = list(self._open_after_import(resolution, unimported))
        else:
            failures = list(self._open_alone_and_together(libraries))
        yield from failures

        unloadable = {fault.file for fault in failures}
        for name, node in modules.items():
            if node.name not in unloadable:
                yield from self._import(name, node.name)

    def packages(self, contents: Contents) -> Iterator[Fault]:
        """Import each top-level package, unless the import of a module in it has done so."""
        files = contents.python.files
        names = {file.path: file.name for file in contents.files}
        for name in files.public_imports(contents.metadata.name):
            if not any(f"{each}.".startswith(f"{name}.") for each in self._imported):
                yield from self._import(name, names.get(files.file_of(name) or "", ""))

    def command(self, command: str) -> Iterator[Fault]:
        """Run the user's shell command, in the working directory."""
        self.has_tested = True
        if failure := self._trial.shell(command).failure:
            yield _failed("", f"The test command {failure}")

    def _sort_modules(
        self, resolution: Resolution, loads: Sequence[Load]
    ) -> tuple[dict[str, Node], set[Node]]:
        """Return the modules by import name, and the builds of them that are for other Pythons."""
        roots = {load.root for load in loads}
        builds: dict[str, list[Node]] = {}
        for node, module in modules_of(resolution).items():
            folder = paths.in_site(f"{node.folder}/")
            if node in roots and folder is not None and has_init_function(resolution, node, module):
                builds.setdefault(f"{folder}{module.stem}", []).append(node)
        if not builds:
            return {}, set()

        suffixes = self._trial.python("-S", "-c", _LIST_SUFFIXES).output.split()
        modules, other_pythons = {}, set()
        for stem_path, nodes in builds.items():
            ours = [node for node in nodes if node.filename[node.filename.index(".") :] in suffixes]
            chosen = (ours or nodes)[0]
            other_pythons.update(set(nodes) - {chosen, *ours})
            # A module in a folder that is no package is reached in some way of the package's own.
            if all(map(str.isidentifier, stem_path.split("/"))):
                modules[stem_path.replace("/", ".")] = chosen
        return modules, other_pythons

    def _open_alone_and_together(self, loads: Sequence[Load]) -> Iterator[Fault]:
        has_failed = False
        for load in loads:
            if failure := self._load([load]):
                has_failed = True
                yield _failed(load.root.name, f"Loading it alone {failure}")
        together = _without_copies(loads)
        if not has_failed and len(together) > 1 and (failure := self._load(together)):
            yield _failed("", f"Loading all top-level binaries together {failure}")

    def _open_after_import(self, resolution: Resolution, loads: Sequence[Load]) -> Iterator[Fault]:
        files = resolution.contents.python.files
        for load in loads:
            package = "".join(map(files.module_name, files.inits_above(load.root.path)[-1:]))
            file = self._trial.location(load.root.path)
            if failure := self._trial.python("-c", _LOAD_AFTER_IMPORT, package, file).failure:
                yield _failed(load.root.name, f"Loading it {failure}")

    def _load(self, loads: Sequence[Load]) -> str:
        files = [self._trial.location(load.root.path) for load in loads]
        return self._trial.python("-S", "-c", _LOAD, *files).failure

    def _import(self, name: str, file: str) -> Iterator[Fault]:
        ending = self._trial.python("-c", _IMPORT, name)
        if ending.status == _LACKS_REQUIREMENT:
            lacking = ending.output.rpartition(" ")[2]
            message = f"It could not be imported: this environment lacks {lacking}."
            advice = "Pass --python for an environment that has the package's requirements."
            yield Fault(
                Code.NOT_LOAD_TESTED, Effect.NONE, file, message, advice, subjects=[lacking]
            )
            return
        self.has_tested = True
        if ending.failure:
            yield _failed(file, f"`import {name}` {ending.failure}")

    def _link_program(self, program: Node) -> Iterator[Fault]:
        """A program could do anything, so it is linked but not run."""
        if sys.platform == "win32" or not (ldd := shutil.which("ldd")):
            message = "It was not load-tested: testing a program needs ldd."
            yield Fault(Code.NOT_LOAD_TESTED, Effect.NONE, program.name, message)
            return
        script = '"$0" -r "$1" 2>&1 | grep -E "not found|undefined symbol"'
        ending = self._trial.run(["/bin/sh", "-c", script, ldd, self._trial.location(program.path)])
        if ending.output:
            yield _failed(program.name, f"Linking it failed: {' '.join(ending.output.split())}")


def _failed(file: str, message: str) -> Fault:
    return Fault(Code.LOAD_FAILED, Effect.FAILS, file, message)


def _without_copies(loads: Sequence[Load]) -> list[Load]:
    """Leave out flattened symbolic links, which no program loads beside their originals."""
    sonames: set[str] = set()
    for load in loads:
        for node in load.nodes[1:]:
            sonames.update(binary.soname for binary in node.binaries)
    kept = []
    for load in loads:
        if load.binary.is_module or not load.binary.soname or load.binary.soname not in sonames:
            kept.append(load)
            sonames.add(load.binary.soname)
    return kept

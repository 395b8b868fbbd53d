"""Causes that only an error message reveals. Those here are things that this machine lacks."""

import ctypes.util
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.actions import Install, SetVariable, SystemInstall, Wanted
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.platforms.host import Host
from wheelfix.source.python import find_library_arguments
from wheelfix.why import copies
from wheelfix.why.causes import Cause, Evidence, Match, is_named

_CPP_RUNTIME = "msvcp140.dll"
# Code from this toolset on crashes in the std::mutex of any earlier runtime.
_BREAKING_TOOLSET = (14, 40)
_LIBRARY_STEM = re.compile(r"\w[\w.+-]{2,}")
_MORE_STATIC_TLS = "glibc.rtld.optional_static_tls=16384"  # some ten times the usual reserve
# CPython's build leaves each of these out, if it finds no headers of the library.
_OPTIONAL_STANDARD_MODULES = {
    "_bz2": "bzip2",
    "_ctypes": "libffi",
    "_curses": "ncurses",
    "_lzma": "liblzma",
    "_sqlite3": "SQLite",
    "_ssl": "OpenSSL",
    "_tkinter": "Tk",
    "zlib": "zlib",
}
_IS_ABSENT = "import importlib.util, sys; print(not importlib.util.find_spec(sys.argv[1]))"


def find_cause(evidence: Evidence) -> Cause | None:
    """Return a cause that tells more than the faults of the distributions do."""
    return (
        copies.copy_that_hides_a_package(evidence)
        or _python_without_a_module(evidence)
        or _requirement_not_installed(evidence)
        or _static_tls_used_up(evidence)
        or copies.old_copy_in_conda(evidence)
        or copies.copy_from_a_variable(evidence)
        or copies.plugins_of_another_qt(evidence)
        or _library_that_python_looks_for(evidence)
        or _old_cpp_runtime(evidence)
    )


def _requirement_not_installed(evidence: Evidence) -> Cause | None:
    """Find that the missing module is named like a requirement of a package in the traceback."""
    clues, environment = evidence.clues, evidence.environment
    wanted = canonicalize_name("".join(clues.absent_modules[:1]))
    if not wanted or wanted in environment.distributions or evidence.causes:
        return None
    required = environment.declared_versions(wanted)
    for file in clues.files:
        for project in filter(required.__contains__, environment.projects_with_file(file)):
            message = f"{project} requires {wanted}{required[project]}, which is not installed."
            actions = (Install((Wanted(wanted),), project),)
            code = Code.MISSING_LIBRARY
            fault = Fault(code, Effect.FAILS, file, message, subjects=[wanted], actions=actions)
            return Cause.of(project, fault)
    return None


def _library_that_python_looks_for(evidence: Evidence) -> Cause | None:
    """Find that the error names a library which `find_library` looks for in vain."""
    error = evidence.clues.error.lower()
    if evidence.causes and evidence.causes[0].match <= Match.SAME_FILE:
        return None
    for project, file in _sources_of_the_error(evidence):
        stems = _searched_libraries(file, evidence.read(project, file))
        named = [stem for stem in stems if _is_word_in(error, stem.lower())]
        if not named or any(map(ctypes.util.find_library, named)):
            continue
        host = evidence.host
        action = next(filter(None, map(host.for_find_library, named)), None) if host else None
        outcome, advice = "this machine has none", "Install it from the system's packages."
        if isinstance(action, SetVariable):
            outcome = "that does not search the folder which has it"
            advice = f"Add that folder to {action.name}."
        fault = Fault(
            Code.MISSING_LIBRARY,
            Effect.FAILS,
            file,
            f"It looks for the library {named[0]} with ctypes.util.find_library, and {outcome}.",
            advice,
            subjects=named,
            actions=(action,) if action else (),
        )
        return Cause.of(project, fault)
    return None


def _sources_of_the_error(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Yield the project and name of the last source files in a traceback, or of the raiser."""
    clues, environment = evidence.clues, evidence.environment
    frames = [file for file in clues.files if file.endswith(".py")]
    for file in frames[:3]:
        for project in environment.projects_with_file(file):
            yield project, file
    if frames or not clues.phrases or "lib" not in clues.error.lower():
        return
    for project in environment.distributions:
        for file in evidence.sources_with(project, clues.phrases[0]):
            yield project, file


def _searched_libraries(file: str, source: bytes) -> list[str]:
    """Return the names that a source file gives to `find_library`."""
    if b"find_library" not in source:
        return []
    names = find_library_arguments(paths.join(paths.SITE, file), source)
    return list(filter(_LIBRARY_STEM.fullmatch, names))


def _is_word_in(error: str, stem: str) -> bool:
    """Say whether an error speaks of a library, and not only of a package of that name."""
    if re.search(rf"\blib{re.escape(stem)}\b", error):
        return True
    return "librar" in error and bool(re.search(rf"\b{re.escape(stem)}\b", error))


def _static_tls_used_up(evidence: Evidence) -> Cause | None:
    """Find that glibc refused a library, which loads alone, for want of static TLS."""
    clues = evidence.clues
    if evidence.causes or Code.STATIC_TLS not in clues.codes or not clues.blamed:
        return None
    if not evidence.results or any(
        each.report.exit_code == 2 for each in evidence.results.values()
    ):
        return None  # nothing shows that it loads alone
    library = os.path.normpath(clues.blamed)
    tunables = filter(None, [os.environ.get("GLIBC_TUNABLES"), _MORE_STATIC_TLS])
    fault = Fault(
        Code.STATIC_TLS,
        Effect.FAILS,
        library,
        "It needs static TLS, and the libraries that were loaded before it have used up glibc's "
        "reserve.",
        "Import this package before any other. From glibc 2.32 on, the reserve can be raised.",
        actions=(SetVariable("GLIBC_TUNABLES", ":".join(tunables)),),
    )
    return Cause.of(next(iter(evidence.results)), fault)


def _python_without_a_module(evidence: Evidence) -> Cause | None:
    """Find that this Python was built without a module of the standard library."""
    module = "".join(evidence.clues.absent_modules[:1])
    if module not in _OPTIONAL_STANDARD_MODULES:
        return None
    interpreter = evidence.environment.interpreter
    probe = [str(interpreter.python), "-I", "-S", "-c", _IS_ABSENT, module]
    if subprocess.run(probe, capture_output=True, check=False).stdout.strip() != b"True":
        return None
    library = _OPTIONAL_STANDARD_MODULES[module]
    fault = Fault(
        Code.MISSING_LIBRARY,
        Effect.FAILS,
        str(interpreter.program),
        f"This Python has no {module}, the part of its standard library that uses {library}.",
        f"If you built it, as pyenv does, install the headers of {library} and build it again. "
        "Otherwise install that part from the system's packages, or use another Python.",
        subjects=[module],
    )
    return Cause.of("Python", fault)


def _old_cpp_runtime(evidence: Evidence) -> Cause | None:
    """Find that Windows' C++ runtime is too old for the toolset that built a failing file."""
    clues = evidence.clues
    if evidence.causes or not clues.may_be_cpp_runtime or evidence.host is None:
        return None
    for project, result in evidence.results.items():
        for load in result.loads:
            if not is_named(load.root.name, clues):
                continue
            for binding in load.bindings:
                if not binding.system_file or paths.name_key(binding.filename) != _CPP_RUNTIME:
                    continue
                runtime, file = Path(binding.system_file.node.path), binding.requester.name
                has, needs = binding.system_file.node.binaries[0].toolset, binding.binary.toolset
                if (14, 0) <= has < _BREAKING_TOOLSET <= needs < (15, 0):
                    return Cause.of(project, _too_old(evidence.host, file, runtime, has, needs))
    return None


def _too_old(
    host: Host, file: str, runtime: Path, has: tuple[int, int], needs: tuple[int, int]
) -> Fault:
    message = (
        f"It was built with Visual C++ {needs[0]}.{needs[1]}, and {runtime} is from "
        f"{has[0]}.{has[1]}."
    )
    advice = "Update or remove that copy, which hides the system's."
    actions: tuple[SystemInstall, ...] = ()
    if runtime.parent.name.lower() in ("system32", "syswow64"):
        advice = "Install the latest Visual C++ redistributable."
        actions = tuple(filter(None, [host.system_install([_CPP_RUNTIME])]))
    code, subjects = Code.OLD_RUNTIME, [_CPP_RUNTIME]
    return Fault(code, Effect.FAILS, file, message, advice, subjects=subjects, actions=actions)

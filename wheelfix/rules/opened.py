"""Libraries that a package's Python opens by name, and cannot be imported without."""

import functools
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence

from wheelfix import paths
from wheelfix.actions import Action
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption, listing
from wheelfix.package.contents import Contents
from wheelfix.package.wheel import Wheel
from wheelfix.resolve.resolution import Resolution
from wheelfix.source.calls import library_names, may_open_library, may_open_on_import
from wheelfix.source.rehearsal import Miss, System, rehearse

_SONAME = re.compile(r"lib.+\.so\.\d.*")
# Where `find_library` misses one of these, as on musl, `CDLL(None)` has its functions.
_IN_EVERY_PROCESS = ("c", "dl", "m", "pthread", "rt", "util")


def check(resolution: Resolution) -> Iterator[Fault | Assumption]:
    """Rehearse the import of each top-level package that may open a library."""
    contents = resolution.contents
    python = contents.python
    has_modules = any(binary.is_module for _, binary in resolution.binaries())
    system = _System(resolution)
    reported = set()
    openers = {} if has_modules else _all_openers(contents)
    imported: set[str] = set()

    def follows(file: str) -> bool:
        imported.add(file)
        return not has_modules or file in openers

    for module in python.files.public_imports(contents.metadata.name):
        # A package with extension modules may be huge, so only the files that load are followed.
        if has_modules:
            openers = _openers_named_by(contents, module)
        if not openers:
            continue
        imported.update(python.files.files_run_by(module))
        for misses in rehearse(python, module, system, follows):
            miss = _most_telling(misses)
            if miss.name not in reported:
                reported.add(miss.name)
                yield _finding(resolution, module, miss)
    # A package with binaries names the system's libraries only as a fallback for its own.
    if imported and not reported and not contents.binaries:
        yield from _not_followed(openers, system, imported)


def _all_openers(contents: Contents) -> dict[str, bytes]:
    sources = contents.sources_with_a_loader
    return {file.path: source for file, source in sources.items() if may_open_library(source)}


def _openers_named_by(contents: Contents, module: str) -> dict[str, bytes]:
    """Return the files that load on import, of a package's `__init__` and those that it names."""
    folder = f"{paths.SITE}/{module.replace('.', '/')}"
    inside = (f"{folder}/", f"{folder}.py")
    candidates = [file.path for file in contents.loader_candidates if file.path.startswith(inside)]
    if not candidates:
        return {}
    read = contents.python.files.read
    words = set(re.split(r"\W+", read(f"{folder}/__init__.py").decode(errors="replace")))
    openers = {}
    for path in candidates:
        name = path.removesuffix(".py").removesuffix("/__init__").removeprefix(folder)
        if words.issuperset(name.split("/")[1:]) and may_open_on_import(read(path)):
            openers[path] = read(path)
    return openers


def _most_telling(misses: Sequence[Miss]) -> Miss:
    """Pick the name by which to report a library. A package tries those of every system."""

    def rank(miss: Miss) -> tuple[bool, ...]:
        return miss.is_own, bool(_SONAME.fullmatch(miss.name)), miss.is_stem, ".so" in miss.name

    return max(misses, key=rank)


def _finding(resolution: Resolution, module: str, miss: Miss) -> Fault | Assumption:
    filename = f"lib{miss.name}.so" if miss.is_stem else paths.basename(miss.name)
    if paths.matches_any(filename, resolution.options.exclude):
        message = f"Users have {filename}, which the package opens by name."
        return Assumption(kind="user-library", file="", message=message, subjects=(filename,))

    file = next(each.name for each in resolution.contents.files if each.path == miss.file)
    machine = resolution.surroundings.machine
    library = f"the library {miss.name}" if miss.is_stem else miss.name
    effect = Effect.FAILS
    action: Action | None = None
    advice = f"Pass --exclude {shlex.quote(filename)} if users install it themselves."
    if miss.is_own:
        library, remark = paths.display(miss.name), "and the package has no such file"
        advice = "Add it to the wheel, or pass the wheel that has it with --with."
    elif machine:
        remark = "and this machine has none"
        advice = "Install it from the system's packages."
        host = machine.host
        action = host.system_install([filename])
        if miss.is_stem:
            action = host.for_find_library(miss.name)
    else:
        # Unlike a binary's dependency, it is served by whatever an unseen package has loaded.
        effect, remark = Effect.MAY_FAIL, "and the platform does not guarantee it"
    message = f"`import {module}` fails without {library}. Line {miss.line} asks for it, {remark}."
    actions = (action,) if action else ()
    return Fault(
        Code.MISSING_LIBRARY, effect, file, message, advice, subjects=[filename], actions=actions
    )


def _not_followed(
    openers: Mapping[str, bytes], system: System, imported: Collection[str]
) -> Iterator[Assumption]:
    """Say what the package may open, although no import was seen to fail without it."""
    absent = set()
    for file, source in openers.items():
        names = library_names(source)
        for name in names:
            if not (system.loads(name) if _SONAME.fullmatch(name) else system.finds(name)):
                absent.add(name)
        if not names and file in imported:
            message = f"Users have whichever library {paths.display(file)} opens by name."
            yield Assumption(kind="user-library", file="", message=message)
    if names := sorted(absent):
        message = (
            f"The package can do without {listing(names, most=6)}. Its Python may open that, but "
            "no import was seen to need it."
        )
        yield Assumption(kind="user-library", file="", message=message, subjects=tuple(names))


class _System(System):
    """This machine, or else what the tags guarantee."""

    def __init__(self, resolution: Resolution) -> None:
        self._resolution = resolution
        self._machine = resolution.surroundings.machine

    def loads(self, name: str) -> bool:
        platform = self._resolution.platform
        if platform.routes_in_python or name in self._in_packages:
            return True  # it may be in a directory that was added, or be loaded already
        if "/" in name:
            is_judged = self._machine and name.startswith("/")
            return not is_judged or os.path.exists(name) or platform.loader.is_sealed(name)
        if self._machine is None:
            return platform.may_have(name)
        return self._machine.host.finds(name) or self.finds(name)  # cffi falls back on that

    def finds(self, stem: str) -> bool:
        if stem in _IN_EVERY_PROCESS:
            return True
        if self._machine is None:
            return self._resolution.platform.may_have(stem)
        return self._machine.host.find_library(stem)

    def lacks_file(self, install_path: str) -> bool:
        contents = self._resolution.contents
        package, _, rest = (paths.in_site(install_path) or "").partition("/")
        if not rest or f"{paths.SITE}/{package}" not in contents.folders:
            return False
        filename = paths.basename(install_path)
        if not paths.looks_like_library(filename) or paths.name_key(filename) in self._in_siblings:
            return False
        if any(file.path.casefold() == install_path.casefold() for file in contents.files):
            return False
        # A project may ship its libraries as `project-libs`, which installs into its folder.
        name = contents.metadata.name
        family = [each for each in contents.metadata.requires if each.startswith(f"{name}-")]
        return not (family and isinstance(contents.package, Wheel))

    def has_module(self, top_level: str) -> bool:
        is_standard = top_level in sys.stdlib_module_names
        return is_standard or self._resolution.surroundings.has_module(top_level)

    def has_variable(self, name: str) -> bool:
        return self._machine is not None and name in os.environ

    @functools.cached_property
    def _in_siblings(self) -> set[str]:
        return self._resolution.surroundings.filenames()

    @functools.cached_property
    def _in_packages(self) -> set[str]:
        names = set(self._in_siblings)
        for node in self._resolution.native:
            names.update([node.filename, *node.sonames])
        return names

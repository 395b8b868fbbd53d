"""An installed distribution that does not fit its Python, its NumPy or what it requires."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from wheelfix import paths
from wheelfix.actions import Action, Install, Reinstall, Wanted
from wheelfix.binary.model import BinaryId
from wheelfix.blob import contains
from wheelfix.codes import Code
from wheelfix.errors import InputError, MalformedBinaryError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.package.contents import Contents
from wheelfix.package.installed import Installed
from wheelfix.package.interpreter import Interpreter
from wheelfix.package.metadata import ACCELERATOR_LABEL, Metadata, required_name, version_in
from wheelfix.platforms import installable_on, platform_of, pythons, share_machine
from wheelfix.remedies import for_conflict, move
from wheelfix.resolve.tree import Release

_LAST_PYTHON_OF_NUMPY_1 = (3, 12)


def check(
    contents: Contents, package: Installed, interpreter: Interpreter, *, runs_here: bool
) -> Iterator[Fault]:
    """Report a distribution that was built for another machine, Python, NumPy or requirement."""
    if not contents.binaries:
        return
    if interpreter.is_here and (fault := _foreign_wheel(contents, package, interpreter, runs_here)):
        yield fault
    yield from _numpy_1_builds(contents, package, interpreter)
    if any(map(paths.looks_like_library, contents.binaries)):
        yield from _mismatched_requirements(contents, package, interpreter)


def _foreign_wheel(
    contents: Contents, package: Installed, interpreter: Interpreter, runs_here: bool
) -> Fault | None:
    metadata = package.metadata
    modules = [file.name for file, binary in contents.each_binary() if binary.is_module]
    if not runs_here and _is_for_another_machine(metadata, interpreter):
        effect = Effect.FAILS if modules else Effect.MAY_FAIL
        here = interpreter.platform
    elif _is_for_another_python(metadata, modules, interpreter):
        effect = Effect.MAY_FAIL
        here = f"Python {pythons.spelt(interpreter.version)}"
    else:
        return None
    tags = listing(sorted(map(str, metadata.tags)), most=2)
    return Fault(
        Code.FOREIGN_WHEEL,
        effect,
        "",
        f"It was installed from a wheel for {tags}, and this is {here}.",
        "Install it again where it runs. To install for another machine, give pip that one's "
        "--platform and --python-version.",
        subjects=modules or list(contents.binaries),
        actions=(Reinstall(metadata.name, needs_another_build=True),),
    )


def _is_for_another_machine(metadata: Metadata, interpreter: Interpreter) -> bool:
    if platform_of([interpreter.platform]) is None:
        return False
    here = Metadata.for_platform("", interpreter.platform)
    return not share_machine(metadata, here)


def _is_for_another_python(
    metadata: Metadata, modules: list[str], interpreter: Interpreter
) -> bool:
    """Say whether the tags are another Python's, although this one would import a module.

    A module that this Python would not even try gets a `wrong-suffix` finding instead.
    """
    suffixes = {"." + paths.basename(name).partition(".")[2] for name in modules}
    if not interpreter.cpython_abi or suffixes.isdisjoint(interpreter.extension_suffixes):
        return False
    fitting = installable_on(interpreter.version, interpreter.cpython_abi, metadata.platform_tags)
    return metadata.tags.isdisjoint(fitting)


def _numpy_1_builds(
    contents: Contents, package: Installed, interpreter: Interpreter
) -> Iterator[Fault]:
    fault = numpy_1_build(_release_of(package), "", interpreter)
    if fault is None:
        return
    for file, binary in contents.each_binary():
        if not _opens_capsules(contents, BinaryId(file.name, binary.arch)):
            continue
        # NumPy's headers put the name of the module with its C API into each file that uses it.
        content = contents.package.open(file)
        if not contains(content, b"numpy.core._multiarray_umath"):
            continue
        if contains(content, b"numpy._core") or not contains(content, b"_ARRAY_API"):
            continue
        effect = Effect.FAILS if binary.is_module else Effect.MAY_FAIL
        yield replace(fault, file=file.name, effect=effect)


def numpy_1_build(release: Release, file: str, interpreter: Interpreter) -> Fault | None:
    """Return the fault of a file that was built for NumPy 1, unless that is what is installed."""
    numpy = _installed_version(interpreter, "numpy")
    if numpy is None or numpy.major < 2 or release.name == "numpy":
        return None
    actions = move(release, ">")
    if interpreter.version <= _LAST_PYTHON_OF_NUMPY_1:
        actions = (Install((Wanted("numpy", "<2"),), release.name), *actions)
    return Fault(
        Code.NUMPY_MISMATCH,
        Effect.FAILS,
        file,
        f"It was built for NumPy 1, and cannot use NumPy {numpy}.",
        f"Upgrade {release.name} to a build for NumPy 2, or hold numpy below 2.",
        subjects=["numpy"],
        actions=actions,
    )


def _opens_capsules(contents: Contents, binary_id: BinaryId) -> bool:
    """Say whether a binary could fetch a C API. It spares reading the largest libraries."""
    table = contents.symbols.get(binary_id)
    with suppress(MalformedBinaryError):
        if table:
            return any(each.name.endswith("PyCapsule_GetPointer") for each in table.imports)
    return False


def _release_of(package: Installed) -> Release:
    return Release(package.metadata.name, version_in(package.dist_info.name))


def _mismatched_requirements(
    contents: Contents, package: Installed, interpreter: Interpreter
) -> Iterator[Fault]:
    name = package.metadata.name
    own = _parsed(version_in(package.dist_info.name))
    for requirement in package.metadata.requirements_in_force(interpreter.latest_patch):
        project = required_name(requirement)
        version = _installed_version(interpreter, project)
        if version is None or not requirement.specifier:
            continue
        pins = [each.version for each in requirement.specifier if each.operator == "=="]
        actions: tuple[Action, ...]
        if not requirement.specifier.contains(version, prereleases=True):
            code = Code.VERSION_CONFLICT
            message = f"It requires {project}{requirement.specifier}, and {version} is installed."
            wanted = Wanted(project, str(requirement.specifier))
            advice, actions = for_conflict(_release_of(package), wanted)
        elif (
            pins
            and own
            and ACCELERATOR_LABEL.fullmatch(own.local or "")
            and own.local != version.local
        ):
            code = Code.BUILD_MISMATCH
            message = f"It is the {own.local} build, and {project} {version} is another."
            advice = "Install both from one index."
            # Only `===` tells the plain build from one with a label.
            plain = [Wanted(name, f"==={own.public}")]
            if version.local:
                plain.append(Wanted(project, f"==={version.public}"))
            actions = (Install(tuple(plain), name, keeping=() if version.local else (project,)),)
        else:
            continue
        if libraries := _libraries_of(interpreter, project):
            linked = [
                name for name in libraries if paths.name_key(name) in contents.dependency_names
            ]
            subjects = [project, *linked]
            yield Fault(
                code, Effect.MAY_FAIL, "", message, advice, subjects=subjects, actions=actions
            )


def _installed_version(interpreter: Interpreter, project: str) -> Version | None:
    """Return a project's version, unless stale .dist-info folders leave that in doubt."""
    site = interpreter.site_of(project)
    if site is None or len(site.dist_infos[project]) > 1:
        return None
    return _parsed(site.version_of(project))


def _parsed(version: str) -> Version | None:
    try:
        return Version(version)
    except InvalidVersion:
        return None


def _libraries_of(interpreter: Interpreter, project: str) -> list[str]:
    """Return the file names of a project's libraries."""
    if site := interpreter.site_of(project):
        with suppress(InputError, OSError):  # that project gets a report of its own
            libraries = filter(paths.looks_like_library, site.files_of(project))
            return sorted(map(paths.basename, libraries))
    return []

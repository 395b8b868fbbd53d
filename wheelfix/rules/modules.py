"""Extension modules that the Pythons of the tag cannot import, though every library is found."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.tags import Tag

from wheelfix import paths
from wheelfix.actions import Reinstall
from wheelfix.binary.model import Kind
from wheelfix.codes import Code
from wheelfix.errors import MalformedBinaryError
from wheelfix.faults import Effect, Fault
from wheelfix.findings import Assumption, listing
from wheelfix.platforms import pythons, runtimes
from wheelfix.platforms.base import ModuleName
from wheelfix.platforms.pythons import Version
from wheelfix.resolve.graph import Load
from wheelfix.resolve.resolution import Resolution, has_init_function, modules_of
from wheelfix.resolve.scope import Library, Scope, library_in
from wheelfix.resolve.tree import Node, Origin

_ANY_INIT_FUNCTION = re.compile(r"(_Z\d+)?Py(Init|ModExport)U?_")  # mangled without `extern "C"`


def check_suffixes(resolution: Resolution) -> Iterator[Fault]:
    """Find the modules of which some promised Python can import no build."""
    modules = modules_of(resolution)
    metadata = resolution.contents.metadata
    abis = {name.abi for name in modules.values()}
    machine = resolution.surroundings.machine

    def is_importable(node: Node, name: ModuleName, tag: Tag) -> bool:
        if machine:
            suffix = node.filename.removeprefix(name.stem)
            return suffix in machine.host.interpreter.extension_suffixes
        if version := resolution.platform.python:
            tag = pythons.only_for(version, tag)
        return resolution.platform.imports_from(name) and pythons.imports(tag, name, abis)

    left_out: dict[str, Tag] = {}  # by stem, the first tag that has no build of it
    for tag in pythons.real_tags(metadata):
        importable = {name.stem for node, name in modules.items() if is_importable(node, name, tag)}
        for name in modules.values():
            if name.stem not in importable:
                left_out.setdefault(name.stem, tag)

    for node, name in modules.items():
        if name.stem in left_out and has_init_function(resolution, node, name):
            suffix = node.filename.removeprefix(name.stem)
            tag = left_out[name.stem]
            message = f"The tag {tag} includes a Python that never imports a {suffix} file."
            advice = "Build it for the Python of the tag, or correct the tag."
            actions: tuple[Reinstall, ...] = ()
            if machine:
                message = f"This Python never imports a file that ends in {suffix}."
                advice = "Install the package again, with this Python."
                actions = (Reinstall(metadata.name, needs_another_build=True),)
            code = Code.WRONG_SUFFIX
            fault = Fault(code, Effect.FAILS, node.name, message, advice, subjects=[suffix])
            yield replace(fault, actions=actions)


def assumptions(resolution: Resolution) -> Iterator[Assumption]:
    """Say so if a wheel for any Python 3 has its modules for only one."""
    metadata = resolution.contents.metadata
    if resolution.surroundings.is_installed or resolution.platform.python:
        return
    if all(tag.interpreter != "py3" for tag in metadata.tags):
        return
    abis = {name.abi for name in modules_of(resolution).values()} - {"", *pythons.STABLE_ABIS}
    version = pythons.version_of(abis.pop()) if len(abis) == 1 else None
    if version and pythons.allows_others_than(version, metadata):
        message = (
            f"Users have Python {pythons.spelt(version)}. No other imports the package's modules, "
            "although the tag py3 lets it install the wheel."
        )
        yield Assumption(kind="usage", file="", message=message)


def check_init_functions(resolution: Resolution) -> Iterator[Fault]:
    """Find the modules that lack the function that Python calls to import a file of that name."""
    for node in resolution.native:
        name = resolution.platform.parse_module(node.filename)
        if name is None or name.abi.startswith("pypy"):  # PyPy has other kinds of module too
            continue
        with suppress(MalformedBinaryError):
            if fault := _without_init_function(resolution, node, name):
                yield fault


def _without_init_function(resolution: Resolution, node: Node, name: ModuleName) -> Fault | None:
    binary = node.binaries[0]
    library = library_in(resolution, node, binary.arch)
    if library is None or binary.kind is Kind.EXECUTABLE:
        return None
    if not name.abi and not binary.is_module and name.stem.startswith("lib"):
        return None  # an ordinary library, whose exports may be costly to read
    versions = _versions(resolution, name)
    if (name.abi.startswith("cp") and not versions) or any(each < (3, 0) for each in versions):
        return None  # no promised Python 3 would try it

    plain = resolution.platform.plain_symbol
    init, hook = name.init_functions(node.folder)
    wanted = {init}
    if node.filename.lower().endswith(".pyd"):
        wanted.add(init.removesuffix("_d"))  # a debug build adds that to the file's name
    if not versions or versions[0] >= (3, 15):
        wanted.add(hook)
    if init in library.symbols.exports:
        return None  # as for nearly every module, and much quicker than the rest
    exports = set(map(plain, library.symbols.exports))
    if not wanted.isdisjoint(exports):
        return None
    others = sorted(filter(_ANY_INIT_FUNCTION.match, exports))
    uses_python = any(runtimes.is_pythons(plain(each.name)) for each in library.symbols.imports)
    is_for_python_2 = f"init{name.stem}" in exports
    if not others and not uses_python and not is_for_python_2:
        return None  # setuptools gives a module's suffix to libraries for ctypes too

    # dlsym also looks in the file's dependencies.
    scope = Scope(resolution, resolution.load(node, binary.arch))
    if any(not wanted.isdisjoint(map(plain, table.exports)) for table in scope.tables):
        return None

    message = f"Python imports it by calling {init}, which it does not export."
    if hook in exports:
        message += f" Only Python 3.15 and later call {hook}."
    elif is_for_python_2:
        message += f" It has init{name.stem}, so it was built for Python 2."
    elif others:
        message += f" It has {listing(others, most=3)}."
    advice = "Give the module one name in the build and in its source, and export that function."
    if is_for_python_2:
        advice = "Use a build for Python 3."
    fault = Fault(
        Code.MISSING_INIT_FUNCTION, Effect.FAILS, node.name, message, advice, subjects=[init]
    )
    if scope.unseen and not others and not is_for_python_2:
        return None
    if hook in exports or _is_imported(resolution, node):
        return fault
    if others and name.abi and not _has_other_use(resolution, node):
        message += " No Python code of the package was seen to import it."
        return replace(fault, effect=Effect.MAY_FAIL, message=message)
    return None


def _is_imported(resolution: Resolution, node: Node) -> bool:
    """Say whether the file is certainly there to be imported by its own name."""
    python = resolution.contents.python
    name = python.files.module_name(node.path)
    if python.files.file_of(name) != node.path:
        return False
    if node.filename.startswith("__init__."):
        return True
    is_alone = node.folder == paths.SITE and len(resolution.native) == 1
    if is_alone and not any(path.endswith(".py") for path in python.files.paths):
        return True  # the package has nothing else to offer
    return any(fact.target == name for fact in python.imports_of(node.path))


def _has_other_use(resolution: Resolution, node: Node) -> bool:
    """Say whether a binary links to the file, or Python code has its name in a string."""
    if paths.name_key(node.filename) in resolution.contents.dependency_names:
        return True
    return any(resolution.contents.python.mentions_of(node.path, with_patterns=False))


def check_python_symbols(resolution: Resolution) -> Iterator[Fault]:
    """Find the binaries that use a symbol of CPython that a promised version does not have."""
    modules = modules_of(resolution)
    namesakes = Counter(node.filename for node in modules)
    reported = set()
    for load in resolution.loads:
        name = modules.get(load.root)
        if name is None or not load.succeeds:
            continue
        if namesakes[load.root.filename] > 1 and not pythons.version_of(name.abi):
            continue  # the package may choose between folders by the version of Python
        flags = pythons.flags_for(name, resolution.contents.metadata)
        builds = [pythons.spelt(version) + flags for version in _versions(resolution, name)]
        for node in load.nodes:
            library = library_in(resolution, node, load.arch)
            if library is None or node.origin is not Origin.PACKAGE or node in reported:
                continue
            with suppress(MalformedBinaryError):
                if fault := _lacking_in_python(resolution, load, library, builds):
                    reported.add(node)
                    yield fault


def _lacking_in_python(
    resolution: Resolution, load: Load, library: Library, builds: Sequence[str]
) -> Fault | None:
    """Return the fault for the oldest Python that lacks any of the library's imports."""
    plain = resolution.platform.plain_symbol
    doubtful = [
        each for each in library.symbols.imports if runtimes.cpythons_with(plain(each.name))
    ]
    for build in builds:
        lacking = [each for each in doubtful if pythons.lacks(build, plain(each.name))]
        if not lacking:
            continue
        scope = Scope(resolution, load)
        if scope.is_real or scope.unseen:
            return None  # the real interpreter is the judge, or anything could define them
        # A library of the package may fill in for an older Python.
        names = [
            each.name for each in lacking if not any(table.provides(each) for table in scope.tables)
        ]
        if not names:
            continue

        uses = listing(sorted(map(plain, names)), most=3)
        message = f"It uses {uses}, which Python {build} does not have."
        advice = "Build it with the headers of that Python, or correct the tag or Requires-Python."
        effect = Effect.FAILS if build == builds[0] else Effect.MAY_FAIL
        file = library.node.name
        fault = Fault(Code.UNDEFINED_SYMBOL, effect, file, message, advice, subjects=names)
        return replace(fault, blames_no_library=True)
    return None


def _versions(resolution: Resolution, name: ModuleName) -> list[Version]:
    """Return the versions of CPython that will import a module, oldest first, if that is known."""
    if machine := resolution.surroundings.machine:
        interpreter = machine.host.interpreter
        is_for_another = pythons.version_of(name.abi) not in (None, interpreter.version)
        return [interpreter.version] if interpreter.cpython_abi and not is_for_another else []
    if version := resolution.platform.python:
        return [version] if pythons.version_of(name.abi) in (None, version) else []
    return pythons.versions_for(name, resolution.contents.metadata)

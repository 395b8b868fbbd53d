"""Extension modules whose file names the Pythons of the tag would never import."""

import re
from collections.abc import Collection, Iterator

from packaging.tags import Tag

from wheelfix.codes import Code
from wheelfix.platforms.modules import ModuleName
from wheelfix.resolve.modules import has_init_function, modules_of
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.tree import Node
from wheelfix.rules.fault import Fault

_STABLE = ("abi3", "abi3t")


def check(resolution: Resolution) -> Iterator[Fault]:
    """An error for each such module that has no twin of a name that can be imported."""
    modules = modules_of(resolution)
    metadata = resolution.contents.metadata
    versions = {name.abi for name in modules.values() if name.abi not in ("", *_STABLE)}
    machine = resolution.surroundings.machine

    def is_importable(node: Node, name: ModuleName) -> bool:
        if machine:
            suffix = node.filename.removeprefix(name.stem)
            return suffix in machine.host.environment.extension_suffixes
        if not resolution.platform.imports_from(name):
            return False
        return any(_suits(name.abi, tag, versions) for tag in metadata.tags)

    importable = {name.stem for node, name in modules.items() if is_importable(node, name)}
    for node, name in modules.items():
        if name.stem not in importable and has_init_function(resolution, node, name):
            suffix = node.filename.removeprefix(name.stem)
            tag = min(map(str, metadata.tags))
            message = (
                f"The tag {tag} promises Pythons that never import a file that ends in {suffix}."
            )
            advice = "Build it for the Python of the tag, or correct the tag."
            command: tuple[str, ...] = ()
            if machine:
                message = f"This Python never imports a file that ends in {suffix}."
                advice = "Install the package again, with this Python."
                command = "pip", "install", "--force-reinstall", "--no-deps", metadata.name
            code = Code.WRONG_SUFFIX
            finding = code.finding("error", node.name, message, advice, subjects=[suffix])
            yield Fault(finding, command=command)


def _suits(abi: str, tag: Tag, versions: Collection[str]) -> bool:
    """Whether a module for `abi` keeps the tag's promise, in a package that has these versions."""
    if abi in ("", tag.abi) or tag.interpreter.startswith("py"):
        return True  # one of the two names no interpreter
    if abi in _STABLE:
        return tag.interpreter.startswith("cp")
    if tag.abi == "none":
        return _digits(abi) == _digits(tag.interpreter)
    # Some packages for the stable ABI ship a module for each version instead.
    return tag.abi in _STABLE and len(versions) > 1


def _digits(name: str) -> list[str]:
    return re.findall(r"\d+", name)[:1]

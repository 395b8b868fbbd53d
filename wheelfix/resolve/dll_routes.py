"""Where binaries have no rpaths: the folders and libraries that a package's Python sees to.

An error needs proof that there is no route. So code that could not be followed is taken to reach
all that the package ships.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import BinaryId, Edit, Kind
from wheelfix.package.contents import Contents
from wheelfix.platforms.tokens import ORIGIN
from wheelfix.resolve import siblings
from wheelfix.resolve.block_homes import BlockHomes
from wheelfix.resolve.graph import Rpath
from wheelfix.resolve.python import PackagePython
from wheelfix.resolve.tree import Node, Origin, Tree
from wheelfix.source.dll_block import DllBlock, add_block, read_block
from wheelfix.source.steps import Action

# How a folder comes to be searched. Each stands where another platform has an rpath's text.
ADDED = "os.add_dll_directory"
UNFOLLOWED = "Python that could not be followed"
BY_SIBLING = "a sibling that is imported first"
ON_PATH = "PATH, which is not known"

_NO_HOME = (
    "It was left alone: no __init__.py of this package's own runs before it is loaded. Move the "
    "files into one folder, or the module into a package."
)


class Routes(NamedTuple):
    """What has been seen to by the time that an entry point is opened."""

    folders: list[Rpath]
    preloaded: list[Node]
    is_complete: bool  # all of the Python could be followed


class DllRoutes:
    """The routes of one package, with the blocks that some edits stand for."""

    def __init__(
        self,
        contents: Contents,
        python: PackagePython,
        siblings_folders: Collection[str],
        edits: Mapping[BinaryId, Edit],
    ) -> None:
        self._contents = contents
        self._python = python
        self._siblings_folders = siblings_folders
        self.homes = BlockHomes(contents, python, siblings_folders)
        self.new_blocks: dict[str, DllBlock] = {}  # by the install path of their file
        for binary_id, edit in edits.items():
            for home, block in self.blocks_for(binary_id.file, edit):
                self.new_blocks[home] = self.new_blocks.get(home, DllBlock()) | block

    def blocks_for(self, file: str, edit: Edit) -> Iterator[tuple[str, DllBlock]]:
        """Each `__init__.py` that must change for an edit's rpaths and new needs to take effect."""
        path = self._contents.by_name[file].path
        folders = [ORIGIN.expand(rpath, paths.folder_of(path)) or rpath for rpath in edit.add]
        for home in filter(None, self.homes.of(path)):
            near, far = [], []
            for folder in map(paths.normalise, folders):
                if paths.in_site(f"{folder}/") is not None:
                    near.append(paths.route(".", paths.folder_of(home), folder).removeprefix("./"))
                else:
                    far.append("Scripts" if folder == paths.SCHEME_ROOTS["scripts"] else folder)
            yield home, DllBlock(folders=tuple(near), prefix_folders=tuple(far), preload=edit.link)

    def name_of(self, home: str) -> str:
        """What the package lists an `__init__.py` as, or will once it is made."""
        if file := self._python.by_path.get(home):
            return file.name
        folder = paths.folder_of(home)
        beside = next(file for file in self._contents.files if paths.folder_of(file.path) == folder)
        return paths.join(paths.folder_of(beside.name), "__init__.py")

    def why_no_block(self, file: str, edit: Edit) -> str:
        """The reason that an edit cannot be made in Python, or an empty string."""
        if None in self.homes.of(self._contents.by_name[file].path):
            return _NO_HOME
        for home, block in self.blocks_for(file, edit):
            name = self.name_of(home)
            if reason := self._contents.package.why_not_editable(name):
                return reason
            if add_block(self._python.read(home), block) is None:
                return f"{name} could not be edited safely. Call os.add_dll_directory by hand."
        return ""

    def first_folders(self, root: Node) -> list[Rpath]:
        """Of the folders that an entry point gets, some that are cheap to find out."""
        if root.binaries[0].kind is Kind.EXECUTABLE:
            return []
        added = self._python.startup.first_folders(root.path)
        return _rpaths(ADDED, map(_in_prefix, reversed(added)))

    def before(self, root: Node, tree: Tree) -> Routes:
        """The routes that an entry point gets, other than its own folder."""
        binary = root.binaries[0]
        if binary.kind is Kind.EXECUTABLE:
            return Routes(_rpaths(ON_PATH, _folders(tree.nodes.values())), [], False)

        startup = self._python.startup
        prelude = startup.before(root.path)
        steps, is_complete = list(prelude.steps), not prelude.has_unfollowed_route
        inits = self._inits_above(root.path)
        if not binary.is_module:
            # Any Python may open it, and at any time.
            steps += startup.all_routes
            for script in self._scripts_that_may_open(root):
                steps += startup.before(root.path, script=script).steps
            is_complete &= all(step.path for step in startup.all_routes)
            inits = [*self._old_blocks, *self.new_blocks]

        added, names = self._from_blocks(inits)
        for step in reversed(steps):
            if step.action is Action.ADD_FOLDER and step.path is not None:
                added.append(_in_prefix(step.path))
        folders = _rpaths(ADDED, added)
        if not is_complete:
            own = [node for node in tree.nodes.values() if node.origin is Origin.PACKAGE]
            own += _of_siblings({f"{paths.SITE}/{siblings.top_level(root.path)}"}, tree)
            folders += _rpaths(UNFOLLOWED, _folders(own))
        imported = {step.path for step in steps if step.action is Action.IMPORT_OTHER}
        folders += _rpaths(BY_SIBLING, _folders(_of_siblings(imported, tree)))

        opened = [step.path for step in steps if step.action is Action.LOAD and step.path]
        opened += (paths.join(folder, name) for name in names for folder in added)
        preloaded = [tree.find(path, ignore_case=True) for path in opened]
        return Routes(
            folders, [node for node in preloaded if node and node is not root], is_complete
        )

    def added_before(self, root: Node, tree: Tree) -> list[str | None]:
        """The folders that are known to be added before an entry point is opened."""
        return [each.folder for each in self.before(root, tree).folders if each.text != UNFOLLOWED]

    def into_other_packages(self, filename: str) -> list[str]:
        """The folders of siblings where the package's Python gives reason to expect a DLL."""
        requires = self._contents.metadata.requires
        added, imported = self._signs_of_siblings
        folders = [folder for folder in added if siblings.is_declared(folder, requires)]
        for folder in imported:
            if siblings.is_plausible(f"{folder}/{filename}", requires):
                folders.append(folder)
        return folders

    @cached_property
    def _signs_of_siblings(self) -> tuple[list[str], list[str]]:
        """The folders that start-up adds, and those of the packages that it imports."""
        added: set[str] = set()
        imported: set[str] = set()
        for file, _ in self._contents.each_binary():
            prelude = self._python.startup.before(file.path)
            added.update(filter(paths.in_site, prelude.dll_folders))
            imported.update(f"{paths.SITE}/{name}" for name in prelude.other_packages)
            package = f"{paths.SITE}/{siblings.top_level(file.path)}"
            if prelude.has_unfollowed_route and package not in self._siblings_folders:
                added.add(f"{package}/*")  # an unseen sibling may fill any folder of ours
        return sorted(added), sorted(imported)

    def _scripts_that_may_open(self, library: Node) -> list[str]:
        stem = os.fsencode(paths.library_stem(library.path))
        scripts = dict.fromkeys(step.script for step in self._python.startup.all_routes)
        return [script for script in scripts if stem in self._python.read(script)]

    def _inits_above(self, path: str) -> list[str]:
        inits = self._python.files.inits_above(path)
        folders = paths.with_ancestors([paths.folder_of(path)])
        made = [home for home in self.new_blocks if home not in self._python.by_path]
        return sorted(
            [*inits, *(home for home in made if paths.folder_of(home) in folders)], key=len
        )

    def _from_blocks(self, inits: Iterable[str]) -> tuple[list[str], list[str]]:
        """The folders that these files add, the newest first, and the DLLs that they preload."""
        folders: list[str] = []
        names: list[str] = []
        for init in inits:
            block = self._old_blocks.get(init, DllBlock()) | self.new_blocks.get(init, DllBlock())
            for folder in block.folders:
                folders.append(paths.normalise(f"{paths.folder_of(init)}/{folder}"))
            folders += map(_in_prefix, block.prefix_folders)
            names += block.preload
        return folders[::-1], names

    @cached_property
    def _old_blocks(self) -> dict[str, DllBlock]:
        blocks = {}
        for path in self._python.by_path:
            if path.endswith("/__init__.py") and (block := read_block(self._python.read(path))):
                blocks[path] = block
        return blocks


def _in_prefix(folder: str) -> str:
    """The install path of a folder of a Windows prefix, whose site-packages lies less deep."""
    if folder.lower().startswith("lib/site-packages"):
        return paths.SITE + folder[len("lib/site-packages") :]
    if paths.in_site(f"{folder}/") is None:
        folder = folder.removeprefix("lib/")
    if folder.lower() == "scripts":
        return paths.SCHEME_ROOTS["scripts"]
    return folder


def _of_siblings(packages: set[str | None], tree: Tree) -> Iterator[Node]:
    for node in tree.nodes.values():
        package = f"{paths.SITE}/{siblings.top_level(node.path).removesuffix('.libs')}"
        if node.origin is not Origin.PACKAGE and package in packages:
            yield node


def _folders(nodes: Iterable[Node]) -> list[str]:
    return sorted({node.folder for node in nodes})


def _rpaths(how: str, folders: Iterable[str]) -> list[Rpath]:
    return [Rpath(how, None, folder or ".") for folder in folders]

"""Windows' stand-in for rpaths: the DLL directories that a package's Python adds.

To the rules they look like the rpaths of the top-level binary. An `Edit` that adds an rpath becomes
a block in an `__init__.py`, which is then read like any other Python.
"""

import difflib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from wheelfix import paths
from wheelfix.binary.model import Binary, BinaryId, Edit, Kind
from wheelfix.errors import RepairError
from wheelfix.faults import Fault
from wheelfix.package.contents import Contents
from wheelfix.platforms.rpaths import ORIGIN
from wheelfix.resolve.dll_placement import Placement
from wheelfix.source import parsing
from wheelfix.source.calls import Action
from wheelfix.source.dll_block import DllBlock, add_block
from wheelfix.source.facts import Fact
from wheelfix.source.patterns import Anchor

_OWN_FOLDER = "the entry point's folder"  # these reasons are values in the JSON of `show`
_ADDED = "os.add_dll_directory"
_UNFOLLOWED = "Python that could not be followed"
_BY_SIBLING = "a sibling that is imported first"
_ON_PATH = "PATH, which is not known"

# The flags of LoadLibraryEx that search the added directories, and the library's own folder.
_SEARCH_ADDED, _SEARCH_BESIDE = 0x400 | 0x1000, 0x8 | 0x100

_ANYWHERE_NEAR = (Anchor.PREFIX, Anchor.UNKNOWN)  # a path that may lead into the environment

_NO_PLACE = (
    "It was left alone: no __init__.py of this package's own runs before it is loaded. Move the "
    "files into one folder, or the module into a package."
)


class Directory(NamedTuple):
    """A folder that the loader searches."""

    folder: str
    reason: str  # it stands where another platform has an rpath's text
    is_certain: bool = True


class SearchPath(NamedTuple):
    """What Python has seen to by the time that a top-level binary is opened."""

    directories: Sequence[Directory]
    preloaded: Sequence[tuple[str, Sequence[Directory]]] = ()  # each with its own search path
    perhaps_preloaded: Sequence[str] = ()


class DllDirectories:
    """The directories of one package, with some edits made. Paths are install paths."""

    def __init__(
        self, contents: Contents, siblings_folders: Collection[str], edits: Mapping[BinaryId, Edit]
    ) -> None:
        self._contents = contents
        self._siblings_folders = siblings_folders
        self._placement = Placement(contents, siblings_folders)
        self._libraries = [contents.by_name[name].path for name in contents.binaries]

        self._blocks: dict[str, DllBlock] = {}  # by the install path of their file
        self._pth_files: dict[str, bytes] = {}  # those that have to import a block, as they will be
        self._new_folders: set[str] = set()
        for binary_id, edit in edits.items():
            self._new_folders.update(self._folders_of(binary_id.file, edit))
            for init, block in self._blocks_for(binary_id.file, edit):
                self._blocks[init] = self._blocks.get(init, DllBlock()) | block
                self._pth_files |= self._pth_files_for(binary_id.file, init)
        sources = dict(self._pth_files)
        for init, block in self._blocks.items():
            sources[init] = self._with_block(init, block) or contents.python.files.read(init)
        self._python = contents.python.with_changes(sources)

    # The search

    def search_paths(
        self, root: str, binary: Binary, others: Sequence[str]
    ) -> Iterator[SearchPath]:
        """Yield a binary's search path each time that start-up adds to it. The last is whole.

        The caller can thus stop once every DLL is found, and spare the rest of start-up from being
        parsed. `others` are the libraries of siblings.
        """
        beside = Directory(paths.folder_of(root), _OWN_FOLDER)
        if binary.kind is Kind.EXECUTABLE:
            folders = sorted(set(map(paths.folder_of, [*self._libraries, *others])))
            yield SearchPath([beside, *(Directory(folder, _ON_PATH) for folder in folders)])
            return

        if load := self._load_with_a_winmode(root, binary):
            yield self._standard_search_path(root, load)
            return
        yield SearchPath([beside])

        if binary.is_module:
            importers = self._python.importers_by_short_name(root)
        else:
            loads = self._python.find(Action.LOAD, near=root)
            nearest = next((fact for fact in loads if fact.may_mean(root)), None)
            importers = [nearest.file] if nearest else []
        in_effect: list[Fact] = []
        at_last_try = None
        for fact in self._python.startup([*importers, root][0]):
            if self._python.loads(fact, root) or (
                importers and self._python.is_short_import(fact, root)
            ):
                at_last_try = list(in_effect)
                if fact.handler is None:
                    break
            elif fact.action is Action.UNREAD:
                in_effect += self._anywhere_in_the_package
                in_effect += [fact] if fact.file.endswith(".pyd") else []  # it may do anything
            elif fact.action is not Action.SET_DLOPEN_FLAGS:
                in_effect.append(fact)
                if _is_certain(fact) and at_last_try is None:
                    yield self._search_path(list(filter(_is_certain, in_effect)), root, others)
        if at_last_try is None and not binary.is_module:
            in_effect += self._anywhere_in_the_package  # any code may open it, and at any time
        yield self._search_path(in_effect if at_last_try is None else at_last_try, root, others)

    def _load_with_a_winmode(self, root: str, binary: Binary) -> Fact | None:
        """A load of the library whose `winmode` shuts out the added directories."""
        if not binary.is_module and self._python.files.with_word("winmode"):
            for fact in self._python.find(Action.LOAD, near=root):
                is_standard = fact.winmode is not None and not fact.winmode & _SEARCH_ADDED
                if is_standard and fact.anchor is not Anchor.UNKNOWN and fact.may_mean(root):
                    return fact
        return None

    def _standard_search_path(self, root: str, load: Fact) -> SearchPath:
        """Such a load looks on PATH, and beside the library only if its flags say so."""
        beside = Directory(paths.folder_of(root), _OWN_FOLDER)
        directories = [beside] if (load.winmode or 0) & _SEARCH_BESIDE else []
        if self._python.may_set_search_variable():
            folders = sorted(set(map(paths.folder_of, self._libraries)))
            directories += (Directory(folder, _ON_PATH, is_certain=False) for folder in folders)
        startup = self._python.startup(load.file)
        earlier = itertools.takewhile(lambda fact: not self._python.loads(fact, root), startup)
        before = self._search_path(list(earlier), root, [])
        directories += (
            Directory(paths.folder_of(each), _UNFOLLOWED, False)
            for each in before.perhaps_preloaded
        )
        return SearchPath(directories, before.preloaded)

    @cached_property
    def _anywhere_in_the_package(self) -> list[Fact]:
        facts = [*self._python.find(Action.ADD_DIRECTORY), *self._python.find(Action.LOAD)]
        by_target = {(fact.action, fact.pattern): fact._replace(always=False) for fact in facts}
        return list(by_target.values())

    def _search_path(self, facts: Sequence[Fact], root: str, others: Sequence[str]) -> SearchPath:
        """What the facts that are in effect amount to."""
        added: list[Directory] = []  # the newest first
        guessed: dict[str, str] = {}  # each folder, with the reason
        preloaded = []
        perhaps_preloaded: list[str] = []

        def directories(opened: str) -> list[Directory]:
            # Windows promises no order, so the model takes the worst: a new directory comes first.
            certain = sorted(added, key=lambda each: each.folder not in self._new_folders)
            beside = Directory(paths.folder_of(opened), _OWN_FOLDER)
            return [
                beside,
                *certain,
                *(Directory(*each, is_certain=False) for each in guessed.items()),
            ]

        def guess(folders: Iterable[str], reason: str) -> None:
            for folder in folders:
                guessed.setdefault(folder, reason)

        # A path of unknown origin can lead to all that lies in the package's own folder.
        near = [each for each in others if _package_of(each) == _package_of(root)]
        for fact in dict.fromkeys(facts):
            candidates = [*self._libraries, *(near if fact.anchor is Anchor.UNKNOWN else others)]
            if fact.action is Action.IMPORT:
                package = f"{paths.SITE}/{fact.target.partition('.')[0]}"
                guess(
                    (paths.folder_of(x) for x in others if _package_of(x) == package), _BY_SIBLING
                )
            elif fact.action is Action.ADD_DIRECTORY and fact.path is None:
                guess(filter(fact.may_mean, sorted(map(paths.folder_of, candidates))), _UNFOLLOWED)
            elif fact.action is Action.ADD_DIRECTORY and fact.always:
                added.insert(0, Directory(_in_windows_prefix(fact.path or ""), _ADDED))
            elif fact.action is Action.ADD_DIRECTORY:
                guess([_in_windows_prefix(fact.path or "")], _ADDED)
            elif fact.always and fact.is_exact:
                libraries = _loaded_by(fact, candidates, directories(root)[1:])
                preloaded += [(each, directories(each)) for each in libraries[:1]]
            else:
                libraries = _loaded_by(fact, candidates, directories(root)[1:])
                perhaps_preloaded += libraries
                guess((paths.folder_of(each) for each in libraries if each != root), _UNFOLLOWED)
        return SearchPath(directories(root), preloaded, perhaps_preloaded)

    def folders_of_siblings(self) -> tuple[list[str], list[str]]:
        """List the folders in site-packages that start-up adds, and the packages it imports."""
        added: set[str] = set()
        imported: set[str] = set()
        for path in self._libraries:
            package = _package_of(path)
            for fact in self._python.startup(path, only_certain=True):
                if self._python.loads(fact, path) and fact.handler is None:
                    break
                if fact.action is Action.IMPORT:
                    imported.add(f"{paths.SITE}/{fact.target.partition('.')[0]}")
                elif fact.action is Action.ADD_DIRECTORY and fact.path is not None:
                    added.add(fact.path)
                elif fact.action is Action.ADD_DIRECTORY and fact.anchor in _ANYWHERE_NEAR:
                    # An unseen sibling may fill any folder of ours.
                    added.update([] if package in self._siblings_folders else [f"{package}/*"])
        return sorted(filter(paths.in_site, added)), sorted(imported - self._contents.folders)

    # The repair

    def why_not_editable(self, file: str, edit: Edit) -> str:
        """Return the reason that an edit cannot be made in Python, or an empty string."""
        path = self._contents.by_name[file].path
        for root in self._placement.leading_to(path):
            if load := self._load_with_a_winmode(root, self._placement.binaries[root]):
                return (
                    f"It was left alone: {load.place}, passes a winmode that shuts out added "
                    "directories. Take that argument out."
                )
        if None in self._placement.inits_for(path):
            return _NO_PLACE
        for init, block in self._blocks_for(file, edit):
            name = self._name_of(init)
            for each in [name, *map(self._name_of, self._pth_files_for(file, init))]:
                if reason := self._contents.package.why_not_editable(each):
                    return reason
            if self._with_block(init, block) is None:
                return f"{name} could not be edited safely. Call os.add_dll_directory by hand."
        return ""

    def new_sources(self, edited: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return by name the files that make the edits, on top of what other fixes `edited`."""
        sources = {self._name_of(path): content for path, content in self._pth_files.items()}
        for init, block in self._blocks.items():
            name = self._name_of(init)
            source = add_block(edited.get(name) or self._contents.python.files.read(init), block)
            if source is None:
                raise RepairError(f"{name} could not be edited safely")
            sources[name] = source
        return sources

    def described(self, faults: Sequence[Fault]) -> list[Fault]:
        """Return the same faults, with each fix told as the change to Python that it is."""
        described = []
        diffed = set()
        for fault in faults:
            if fault.edit is None:
                described.append(fault)
                continue
            fix: list[str] = []
            diff: list[str] = []
            for init, block in self._blocks_for(fault.file, fault.edit):
                fix += [f"in {self._name_of(init)}, {phrase}" for phrase in block.describe()]
                pth_files = self._pth_files_for(fault.file, init)
                fix += (f"in {self._name_of(each)}, import that file" for each in pth_files)
                for path in [init, *pth_files]:
                    if path not in diffed:
                        diffed.add(path)
                        diff += self._diff(path)
            described.append(replace(fault, fix=tuple(fix), diff="\n".join(diff)))
        return described

    def namespaces(self) -> list[str]:
        """List the dotted names of the packages that other distributions install into too."""
        return self._placement.namespaces()

    def _blocks_for(self, file: str, edit: Edit) -> Iterator[tuple[str, DllBlock]]:
        """Each `__init__.py` that must change for an edit's rpaths and links to take effect."""
        for init in filter(None, self._placement.inits_for(self._contents.by_name[file].path)):
            near, far = [], []
            for folder in self._folders_of(file, edit):
                if paths.in_site(f"{folder}/") is not None:
                    near.append(paths.route(".", paths.folder_of(init), folder).removeprefix("./"))
                else:
                    far.append("Scripts" if folder == paths.SCHEME_ROOTS["scripts"] else folder)
            yield init, DllBlock(folders=tuple(near), prefix_folders=tuple(far), preload=edit.link)

    def _pth_files_for(self, file: str, init: str) -> dict[str, bytes]:
        """The new content of each .pth file that has to import a block, so that it runs."""
        if init != self._placement.startup_module:
            return {}
        files = self._contents.python.files
        line = f"import {files.module_name(init)}".encode()
        leading = self._placement.leading_to(self._contents.by_name[file].path)
        changed = {}
        for pth in filter(None, map(self._placement.pth_for, map(paths.folder_of, leading))):
            if line not in files.read(pth).splitlines():
                changed[pth] = files.read(pth).rstrip(b"\r\n") + b"\r\n" + line + b"\r\n"
        return changed

    def _folders_of(self, file: str, edit: Edit) -> list[str]:
        here = paths.folder_of(self._contents.by_name[file].path)
        return [paths.normalise(ORIGIN.expand(rpath, here) or rpath) for rpath in edit.add]

    def _with_block(self, init: str, block: DllBlock) -> bytes | None:
        return add_block(self._contents.python.files.read(init), block)

    def _name_of(self, init: str) -> str:
        """What the package lists a source file as, or will once it is made."""
        folder = paths.folder_of(init)
        beside = [file for file in self._contents.files if paths.folder_of(file.path) == folder]
        same = [file for file in beside if file.path == init]
        return paths.join(paths.folder_of((same or beside)[0].name), paths.basename(init))

    def _diff(self, init: str) -> Iterable[str]:
        old = parsing.decode(self._contents.python.files.read(init))[0].splitlines()
        new = parsing.decode(self._python.files.read(init))[0].splitlines()
        name = self._name_of(init)
        return difflib.unified_diff(old, new, name, name, n=1, lineterm="")


def _is_certain(fact: Fact) -> bool:
    """Whether a fact always adds a known directory, or always loads a known library."""
    return fact.always and fact.action is not Action.IMPORT and fact.path is not None


def _loaded_by(fact: Fact, libraries: Sequence[str], added: Sequence[Directory]) -> list[str]:
    """The libraries that a load may open. A bare name is looked for in the added directories."""
    found = list(filter(fact.may_mean, libraries))
    if fact.anchor in _ANYWHERE_NEAR or "/" in fact.target:
        return found
    folders = [directory.folder for directory in added]
    return [path for folder in folders for path in found if paths.folder_of(path) == folder]


def _package_of(path: str) -> str:
    """The folder in site-packages of the package that a file belongs to."""
    top_level = (paths.in_site(path) or "").partition("/")[0]
    return f"{paths.SITE}/{top_level.removesuffix('.libs')}"


def _in_windows_prefix(folder: str) -> str:
    """The install path of a folder of a Windows prefix, whose site-packages lies less deep."""
    if paths.in_site(f"{folder}/") is None:
        folder = folder.removeprefix("lib/")
    if folder.lower() == "scripts":
        return paths.SCHEME_ROOTS["scripts"]
    return folder

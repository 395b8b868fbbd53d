"""Choosing the file that gets a block of DLL directories. Nearly always it is an `__init__.py`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.package.contents import Contents
from wheelfix.source.calls import Action


class Placement:
    """The files that run before a package's binaries are loaded. All are install paths."""

    def __init__(self, contents: Contents, siblings_folders: Collection[str]) -> None:
        self._contents = contents
        self._files = contents.python.files
        self._siblings_folders = siblings_folders
        self.binaries = {file.path: binary for file, binary in contents.each_binary()}

    def inits_for(self, path: str) -> list[str | None]:
        """The file for each way that Python comes to load a binary, or None where it has none."""
        leading = self.leading_to(path)
        inits: list[str | None] = []
        for module in (each for each in leading if self.binaries[each].is_module):
            importers = self._contents.python.importers_by_short_name(module)
            inits += map(self._first_to_run, importers) if importers else [self._for_module(module)]
        if not inits:
            for library in leading:
                inits += self._for_library(library)
            inits = list(filter(None, inits)) or [None]
        return list(dict.fromkeys(inits))

    def namespaces(self) -> list[str]:
        """The dotted names of the packages that other distributions install into too."""
        folders = paths.with_ancestors(map(paths.folder_of, self.binaries))
        shared = [each for each in sorted(folders) if paths.in_site(each) and self._is_shared(each)]
        return [paths.display(folder).replace("/", ".") for folder in shared]

    def _for_module(self, module: str) -> str | None:
        folder = paths.folder_of(module)
        if inits := self._own_inits_above(module):
            return inits[-1]
        if self._may_become_a_package(folder) and self._files.packages_above(module):
            return f"{folder}/__init__.py"
        # A module that is importable only thanks to a .pth file is served from that file.
        return self.startup_module if self.pth_for(folder) else None

    @cached_property
    def startup_module(self) -> str:
        """The new file that holds the block for a .pth file, which imports it."""
        project = self._contents.metadata.name.replace("-", "_")
        return f"{paths.SITE}/_wheelfix_dlls_of_{project}.py"

    def pth_for(self, folder: str) -> str | None:
        """The package's .pth file that puts a folder on `sys.path`, if there is one."""
        return self._files.added_to_sys_path.get(folder)

    def _for_library(self, library: str) -> list[str | None]:
        """It is opened by its path, so the block has to run before the Python that loads it."""
        loads = self._contents.python.find(Action.LOAD, near=library)
        anchors = [fact.file for fact in loads if fact.may_mean(library)] or [library]
        return list(map(self._first_to_run, anchors))

    def _first_to_run(self, path: str) -> str | None:
        return next(iter(self._own_inits_above(path)), None)

    def _own_inits_above(self, path: str) -> list[str]:
        inits = (init for init in self._files.inits_above(path) if init.endswith(".py"))
        return [init for init in inits if not self._is_shared(paths.folder_of(init))]

    def _may_become_a_package(self, folder: str) -> bool:
        if not paths.in_site(folder) or self._is_shared(folder):
            return False
        # The new file must hide neither a module of that name, nor another form of `__init__`.
        return self._files.file_of(self._files.module_name(f"{folder}/__init__.py")) is None

    def _is_shared(self, folder: str) -> bool:
        init = f"{folder}/__init__.py"
        if self._files.declares_a_namespace(init):
            return True
        if init not in self._files.paths and folder in self._siblings_folders:
            return True
        # A project `a-b` that installs `a/b` is one of a family in `a`.
        project = self._contents.metadata.name
        prefix = f"{canonicalize_name(paths.display(folder).replace('/', '-'))}-"
        if not project.startswith(prefix):
            return False
        children = (each for each in self._contents.folders if paths.folder_of(each) == folder)
        names = (prefix + canonicalize_name(paths.basename(child)) for child in children)
        return any(f"{project}-".startswith(f"{name}-") for name in names)

    def leading_to(self, path: str) -> list[str]:
        """The binary, and the libraries that depend on a file of its name, however indirectly."""
        found = [path]
        for each in found:
            requesters = self._requesters.get(paths.name_key(paths.basename(each)), ())
            found += [requester for requester in requesters if requester not in found]
        return found

    @cached_property
    def _requesters(self) -> Mapping[str, list[str]]:
        requesters = defaultdict(list)
        for path, binary in self.binaries.items():
            if binary.kind is not Kind.EXECUTABLE:
                for dependency in (*binary.dependencies, *binary.delay_loaded):
                    requesters[paths.name_key(dependency.name)].append(path)
        return requesters

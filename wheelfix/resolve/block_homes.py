"""Choosing the `__init__.py` that gets a block of DLL folders. docs/windows.md has the rules."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.binary.model import Kind
from wheelfix.package.contents import Contents
from wheelfix.resolve.python import PackagePython

_DECLARES_A_NAMESPACE = re.compile(rb"extend_path|declare_namespace")


class BlockHomes:
    """The files whose blocks run before a package's binaries are loaded. All are install paths."""

    def __init__(
        self, contents: Contents, python: PackagePython, siblings_folders: Collection[str]
    ) -> None:
        self._contents = contents
        self._python = python
        self._siblings_folders = siblings_folders
        self._binaries = {file.path: binary for file, binary in contents.each_binary()}

    def of(self, path: str) -> list[str | None]:
        """The home for each way that Python comes to load a binary, or None where it has none."""
        leading = self._leading_to(path)
        homes = [self._of_module(each) for each in leading if self._binaries[each].is_module]
        if not homes:
            for library in leading:
                homes += self._of_library(library)
            homes = list(filter(None, homes)) or [None]
        return list(dict.fromkeys(homes))

    def namespaces(self) -> list[str]:
        """The dotted names of the packages that other distributions install into too."""
        folders = paths.with_ancestors(map(paths.folder_of, self._binaries))
        shared = [each for each in sorted(folders) if paths.in_site(each) and self._is_shared(each)]
        return [paths.display(folder).replace("/", ".") for folder in shared]

    def _of_module(self, module: str) -> str | None:
        folder = paths.folder_of(module)
        if self._may_become_a_package(folder) and self._python.files.is_in_a_package(module):
            return f"{folder}/__init__.py"
        return next(reversed(self._own_inits_above(module)), None)

    def _of_library(self, library: str) -> list[str | None]:
        """It is opened by its path, so the block has to run before the Python that names it."""
        from wheelfix.source.uses import Uses

        uses = list(Uses(self._python.files, modules=(), others=[library]).of(library))
        anchors = [use.script for use in uses] or [library]
        return [next(iter(self._own_inits_above(anchor)), None) for anchor in anchors]

    def _own_inits_above(self, path: str) -> list[str]:
        inits = self._python.files.inits_above(path)
        return [init for init in inits if not self._is_shared(paths.folder_of(init))]

    def _may_become_a_package(self, folder: str) -> bool:
        files = self._python.files
        init = f"{folder}/__init__.py"
        if init in files.paths or not paths.in_site(folder) or self._is_shared(folder):
            return False
        # The new file must not take the place of a module of that name.
        return files.module(files.module_name(init)) is None

    def _is_shared(self, folder: str) -> bool:
        init = f"{folder}/__init__.py"
        if _DECLARES_A_NAMESPACE.search(self._python.read(init)):
            return True
        if init not in self._python.by_path and folder in self._siblings_folders:
            return True
        # A project `a-b` that installs `a/b` is one of a family in `a`.
        project = self._contents.metadata.name
        prefix = f"{canonicalize_name(paths.display(folder).replace('/', '-'))}-"
        if not project.startswith(prefix):
            return False
        children = (each for each in self._contents.folders if paths.folder_of(each) == folder)
        names = (prefix + canonicalize_name(paths.basename(child)) for child in children)
        return any(f"{project}-".startswith(f"{name}-") for name in names)

    def _leading_to(self, path: str) -> list[str]:
        """The binary, and the libraries that need a file of its name, however indirectly."""
        found = {path: None}
        pending = [path]
        while pending:
            for requester in self._requesters.get(
                paths.name_key(paths.basename(pending.pop())), ()
            ):
                if requester not in found:
                    found[requester] = None
                    pending.append(requester)
        return list(found)

    @cached_property
    def _requesters(self) -> Mapping[str, list[str]]:
        requesters = defaultdict(list)
        for path, binary in self._binaries.items():
            if binary.kind is not Kind.EXECUTABLE:
                for need in (*binary.needs, *binary.delayed_needs):
                    requesters[paths.name_key(need.name)].append(path)
        return requesters

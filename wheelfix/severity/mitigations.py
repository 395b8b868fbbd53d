"""The reasons why users may get by with a file that does not load on its own."""

import itertools
from collections.abc import Iterator, Sequence

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, Mitigation
from wheelfix.findings import listing
from wheelfix.resolve.graph import Load
from wheelfix.resolve.layouts import LAUNCHED_WITH
from wheelfix.resolve.resolution import Resolution
from wheelfix.resolve.scope import Scope
from wheelfix.severity.usage import Usage
from wheelfix.source.calls import Action
from wheelfix.source.facts import Fact
from wheelfix.source.patterns import Anchor

_NOT_FOUND = (
    Code.UNREACHABLE_LIBRARY,
    Code.MISNAMED_NEED,
    Code.MISSING_LIBRARY,
    Code.AMBIGUOUS_LIBRARY,
    Code.CROSS_SCHEME,
)
_NOT_NEEDED = "Users can do without {}. Native code, or another package, may load such a file."
_SYMBOLS_FROM_ELSEWHERE = "Whatever loads {} supplies the symbols that are undefined there."
_MAY_CHMOD = "Users can write to the environment, so that the package can mark {} as executable."


class Mitigations:
    """Holds the failures of one package against what its Python does."""

    def __init__(self, faults: Sequence[Fault], before: Resolution, after: Resolution) -> None:
        self._resolution = before
        self._python = before.contents.python
        failing = {self._path(fault) for fault in faults if fault.effect is Effect.FAILS}
        modules = {self._path(each) for each in faults if each.code is Code.MISSING_INIT_FUNCTION}
        self._usage = Usage(failing, modules, before, after)
        every_path = (file.path for file in before.contents.files)
        self._opened_on_install = set(filter(before.platform.opens_on_install, every_path))

    def for_fault(self, fault: Fault) -> Mitigation | None:
        """The first mitigation that holds for a file that does not load."""
        path = self._path(fault)
        if self._stops_the_installer(fault):
            return None
        if reason := self._usage.why_optional(path):
            return Mitigation(f"The file is optional: {reason}.", _NOT_NEEDED)
        if fault.code in _NOT_FOUND or fault.code is Code.UNDERLINKED:
            # Mostly nothing is preloaded, and that shows without following uncertain imports.
            is_likely = self._preloaded(fault, path, only_certain=True)
            if is_likely and (mitigation := self._preloaded(fault, path, only_certain=False)):
                return mitigation
        if fault.code is Code.UNREACHABLE_LIBRARY:
            return self._has_launcher(fault, path)
        if fault.blames_no_library or fault.code is Code.UNDERLINKED:
            return self._symbols_from_elsewhere(fault, path)
        if fault.code is Code.NOT_EXECUTABLE:
            return self._made_executable(path)
        return None

    def where_hidden(self, fault: Fault) -> str:
        """A sentence on the first import that hides the failure, if there is one."""
        if self._stops_the_installer(fault):
            return ""
        path = self._path(fault)
        is_optional = fault.effect is Effect.FAILS and self._usage.why_optional(path)
        files = self._usage.leading_to(path) if is_optional else [path]
        for module in filter(self._usage.is_module, files):
            for use in self._python.imports_of(module, only_caught=True):
                if use.handler is None or self._python.is_short_import(use, module):
                    continue
                if use.handler.is_silent and not use.handler.is_checked_later:
                    return (
                        f"The failure is hidden: {paths.display(use.file)} has the import at "
                        f"line {use.line}, and line {use.handler.line} silently catches the error."
                    )
        return ""

    def _path(self, fault: Fault) -> str:
        return self._resolution.contents.by_name[fault.file].path

    def _stops_the_installer(self, fault: Fault) -> bool:
        """Whether users meet a failure before any of the package's Python runs."""
        # Without its init function a file still loads, and only its import fails.
        if not self._opened_on_install or fault.code is Code.MISSING_INIT_FUNCTION:
            return False
        return not self._opened_on_install.isdisjoint(self._usage.leading_to(self._path(fault)))

    def _made_executable(self, path: str) -> Mitigation | None:
        for fact in self._python.find(Action.CHMOD, near=path):
            if fact.anchor is Anchor.PREFIX and fact.may_mean(path):
                return Mitigation(f"The package may call chmod on it ({fact.place}).", _MAY_CHMOD)
        return None

    def _has_launcher(self, fault: Fault, path: str) -> Mitigation | None:
        """Whatever starts a program may supply the folder with what it lacks."""
        nodes = self._resolution.tree.nodes
        serving = []
        for root in self._usage.required_by(path):
            folders = sorted(self._folders_at_launch(root))
            for name in fault.subjects:
                having = [folder for folder in folders if f"{folder}/{name}" in nodes]
                if not having:
                    return None
                serving.append(paths.display(having[0]))
        where = listing(list(dict.fromkeys(serving)))
        return Mitigation(
            f"It loads all the same, because its command adds {where} to the search path."
        )

    def _folders_at_launch(self, program: str) -> set[str]:
        """The folders that are on the loader's search path in every way that a program starts."""
        known = LAUNCHED_WITH.get(paths.folder_of(program))
        if known and self._usage.has_launcher(program):
            return {known}
        variable = self._resolution.platform.library_variable
        launchers = self._usage.launchers_of(program) if variable else []
        added = [self._python.folders_added_to(variable, file) for file in launchers]
        return set.intersection(*added) if added else set()

    def _symbols_from_elsewhere(self, fault: Fault, path: str) -> Mitigation | None:
        roots = self._usage.required_by(path)
        if all(self._may_get_symbols(root, fault) for root in roots):
            reason = "the package first loads other libraries with RTLD_GLOBAL"
        elif fault.blames_no_library and all(map(self._is_only_named, roots)):
            reason = "the package's Python never loads it, so it is another program's plugin"
        else:
            return None
        return Mitigation(f"It may load all the same: {reason}.", _SYMBOLS_FROM_ELSEWHERE)

    def _is_only_named(self, root: str) -> bool:
        actions = {use.action for use in self._usage.uses(root)}
        return not self._usage.is_module(root) and actions == {Action.MENTION}

    def _may_get_symbols(self, root: str, fault: Fault) -> bool:
        """Whether each way to a file comes after a global load whose symbols are not all known."""
        for facts in self._startups_before(root):
            shared = (fact for fact in facts if fact.is_global is not False)
            if not any(self._may_define(fact, fault) for fact in shared):
                return False
        return True

    def _may_define(self, fact: Fact, fault: Fault) -> bool:
        node = self._resolution.tree.nodes.get(fact.path or "")
        if node is None or not node.binaries:
            return True
        scope = Scope(self._resolution, self._resolution.load(node, node.binaries[0].arch))
        may_define = self._resolution.platform.system_may_define
        return bool(scope.unseen) or all(may_define(s, scope.system, True) for s in fault.subjects)

    def _preloaded(self, fault: Fault, path: str, only_certain: bool) -> Mitigation | None:
        """A mitigation if every way to the file comes after a load of what it lacks."""
        roots = self._usage.required_by(path)
        if any(map(self._usage.is_program, roots)):
            return None
        preload = None
        for root in roots:
            for facts in self._startups_before(root, only_certain):
                for binary in self._resolution.tree.nodes[path].binaries:
                    lacking = {
                        paths.name_key(dependency.name)
                        for dependency in binary.dependencies
                        if paths.basename(dependency.name) in fault.subjects
                    }
                    if fault.code is Code.UNDERLINKED:
                        preload = self._sharing_symbols(facts, binary.arch, fault)
                    else:
                        preload = self._answering(facts, binary.arch, lacking)
                    if preload is None:
                        return None
        if preload is None:
            return None
        reason = f"It loads all the same: the package always loads that first ({preload.place})."
        return Mitigation(reason)

    def _startups_before(self, root: str, only_certain: bool = False) -> Iterator[list[Fact]]:
        """For each way to a top-level binary, the facts that come before it is first tried."""
        if self._usage.is_module(root):
            yield self._before(root, root, only_certain)
            return
        if not any(self._usage.uses(root)):
            yield []  # other packages link to it, and need not import this one
        for importer, _ in itertools.groupby(use.file for use in self._usage.uses(root)):
            yield self._before(root, importer, only_certain)

    def _before(self, root: str, importer: str, only_certain: bool) -> list[Fact]:
        facts = []
        for fact in self._python.startup(importer, only_certain=only_certain):
            if fact.action is Action.UNREAD or self._python.loads(fact, root):
                break
            facts.append(fact)
        return facts

    def _answering(self, facts: Sequence[Fact], arch: str, lacking: set[str]) -> Fact | None:
        """The fact after which a loaded library answers to each of the names."""
        for fact, _, names in self._certain_loads(facts, arch):
            if lacking and lacking <= names:
                return fact
        return None

    def _sharing_symbols(self, facts: Sequence[Fact], arch: str, fault: Fault) -> Fact | None:
        """The fact after which any file can use the symbols of one of the fault's libraries."""
        for fact, load, _ in self._certain_loads(facts, arch):
            if fact.is_global and any(node.filename in fault.subjects for node in load.nodes):
                return fact
        return None

    def _certain_loads(
        self, facts: Sequence[Fact], arch: str
    ) -> Iterator[tuple[Fact, Load, set[str]]]:
        """Each load that always succeeds in its turn, with the names that are answered by then."""
        answers_to = self._resolution.platform.loader.answers_to
        names: set[str] = set()
        platform = self._resolution.platform
        imports_globally = platform.imports_globally
        for fact in facts:
            path = fact.path if fact.action is Action.LOAD else None
            if fact.action is Action.SET_DLOPEN_FLAGS:
                imports_globally = platform.imports_globally or bool(fact.is_global and fact.always)
            elif fact.action is Action.IMPORT:
                path = self._python.files.file_of(fact.target)
                fact = fact._replace(is_global=imports_globally)
            node = self._resolution.tree.nodes.get(path or "")
            if not fact.always or node is None or node.binary(arch) is None:
                continue
            load = self._resolution.load(node, arch)
            missed = (each.dependency.name for each in load.bindings if each.is_fatal)
            if not names.issuperset(map(paths.name_key, missed)):
                return
            names.update(answers_to(load.binary.soname, None))
            for binding in load.bindings:
                if binding.provider:
                    provider = binding.provider.binary(arch)
                    names.update(
                        answers_to(provider.soname if provider else "", binding.dependency)
                    )
            yield fact, load, names

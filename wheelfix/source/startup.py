"""What a package's start-up has done by the time that one of its binaries is loaded.

Start-up is the package's .pth files, the `__init__.py` files above a file, and whatever those
import or call.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from wheelfix import paths
from wheelfix.source.files import Files
from wheelfix.source.screen import Patterns
from wheelfix.source.steps import Action, Step
from wheelfix.source.trace import MOST_FILES, Tracer

_ROUTE_WORDS = Patterns(
    rb"add_dll_directory",
    rb"DllDirectory",
    rb"DLL\b",
    rb"LoadLibrary",
    rb"load_library",
    rb"dlopen",
)
_SHARES = Patterns(
    rb"RTLD_GLOBAL", rb"setdlopenflags", rb"CDLL\(.*,", rb"PyDLL\(.*,", rb"dlopen\(.*,"
)
_LOADS = (Action.IMPORT, Action.LOAD)
_ROUTES = (Action.LOAD, Action.ADD_FOLDER)


@dataclass(frozen=True)
class Prelude:
    """The steps of start-up that come before one binary. Paths are install paths."""

    steps: Sequence[Step]
    has_unfollowed_route: bool  # some code may add a folder or load a library, and it is not known

    @property
    def dll_folders(self) -> list[str]:
        """The folders that may have been given to `os.add_dll_directory`."""
        return self._paths_of(Action.ADD_FOLDER)

    @property
    def preloaded(self) -> list[str]:
        """The libraries that may have been loaded by their paths, as with ctypes."""
        return self._paths_of(Action.LOAD)

    @property
    def imported(self) -> list[str]:
        """The package's extension modules that may have been imported."""
        return self._paths_of(Action.IMPORT)

    @property
    def other_packages(self) -> list[str]:
        """The other top-level names that may have been imported, the standard library's too."""
        return [paths.basename(path) for path in self._paths_of(Action.IMPORT_OTHER)]

    def _paths_of(self, action: Action) -> list[str]:
        found = [step.path for step in self.steps if step.action is action]
        return [path for path in dict.fromkeys(found) if path is not None]


class Startup:
    """The start-up of one package, worked out when it is first asked about."""

    def __init__(self, files: Files, platform_tags: Collection[str]) -> None:
        self._files = files
        self._platform_tags = platform_tags
        self._traces: dict[tuple[tuple[str, ...], int, bool], Sequence[Step]] = {}

    def before(self, binary: str, *, script: str = "") -> Prelude:
        """What has happened before a binary is imported, or before `script` loads it."""
        trace = self._trace(script or binary)
        steps = trace[: _tries(binary, trace)[-1]]
        return Prelude(steps, any(map(self._is_unfollowed_route, steps)))

    def first_folders(self, binary: str) -> list[str]:
        """The folders that are added before any of the package's other files is imported."""
        trace = self._trace(binary, most_files=0)
        folders = []
        for step in trace[: _tries(binary, trace)[0]]:
            if step.action is Action.SKIP:
                break
            if step.action is Action.ADD_FOLDER and step.path is not None:
                folders.append(step.path)
        return folders

    def always_loaded_before(self, binary: str, *, script: str = "") -> list[Step]:
        """Of those steps, the ones that load a file on every run, and surely come first."""
        # Mostly there is none, and that shows without following imports that may not happen.
        outline = self._trace(script or binary, follows_doubtful_imports=False)
        earlier = outline[: _tries(binary, outline)[0]]
        if not any(step.is_certain and step.action in _LOADS for step in earlier):
            return []

        trace = self._trace(script or binary)
        always_loaded = []
        for step in trace[: _tries(binary, trace)[0]]:
            if _may_reach_anything(step, is_by_path=bool(script)):
                break
            if step.is_certain and step.path and step.action in _LOADS:
                always_loaded.append(step)
        return always_loaded

    def routes_elsewhere(self, binary: str) -> list[Step]:
        """The folders that the package adds and the libraries that it loads, but not first.

        A step without a path is a route that could not be followed.
        """
        first = {(step.script, step.line) for step in self.before(binary).steps}
        return [step for step in self.all_routes if (step.script, step.line) not in first]

    def may_share_symbols(self, binary: str) -> bool:
        """Whether start-up may use RTLD_GLOBAL or `sys.setdlopenflags` before a binary loads."""
        suspects = self._scripts_that_may_share
        if not suspects:
            return False
        for step in self.before(binary).steps:
            is_unfollowed = step.action is Action.SKIP and step.path in (None, *suspects)
            if step.action is Action.SHARE or is_unfollowed:
                return True
        return False

    @property
    def loads_libraries(self) -> bool:
        """Whether any of the package's Python may load a library by its name or path."""
        return bool(self._scripts_with_routes)

    def _trace(
        self, path: str, *, most_files: int = MOST_FILES, follows_doubtful_imports: bool = True
    ) -> Sequence[Step]:
        scripts = [*self._files.pth_files, *self._files.inits_above(path)]
        if path.endswith(".py"):
            scripts.append(path)
        key = tuple(scripts), most_files, follows_doubtful_imports
        if key not in self._traces:
            tracer = Tracer(
                self._files,
                self._platform_tags,
                most_files=most_files,
                follows_doubtful_imports=follows_doubtful_imports,
            )
            for script in scripts:
                tracer.start(script)
            self._traces[key] = tracer.steps
        return self._traces[key]

    def _is_unfollowed_route(self, step: Step) -> bool:
        if step.action is not Action.SKIP:
            return step.action in _ROUTES and step.path is None
        if step.path is None:
            return bool(self._scripts_with_routes)
        return step.path in self._scripts_with_routes

    @cached_property
    def all_routes(self) -> list[Step]:
        """Every folder that the package may add and library that it may load, whenever."""
        routes = []
        for script in self._scripts_with_routes:
            tracer = Tracer(self._files, self._platform_tags, most_files=1)
            tracer.start(script, with_functions=True)
            for step in tracer.steps:
                if step.action in _ROUTES:
                    routes.append(step._replace(is_certain=False))
                elif self._files.tree(script) is None:
                    routes.append(step._replace(path=None))
        return list(dict.fromkeys(routes))

    @cached_property
    def _scripts_with_routes(self) -> list[str]:
        return [script for script, source in self._files.scripts() if _ROUTE_WORDS.occur_in(source)]

    @cached_property
    def _scripts_that_may_share(self) -> list[str]:
        return [script for script, source in self._files.scripts() if _SHARES.occur_in(source)]


def _tries(binary: str, trace: Sequence[Step]) -> list[int]:
    """The positions at which the binary may be loaded for the first time, or else the end."""
    tries = []
    for index, step in enumerate(trace):
        if step.path == binary and step.action in _LOADS:
            tries.append(index)
            if step.is_certain:
                break
    return tries or [len(trace)]


def _may_reach_anything(step: Step, *, is_by_path: bool) -> bool:
    """Whether the step could be the very one that loads the binary in question."""
    if step.action is Action.SKIP:
        return True
    if step.action is Action.LOAD:
        return step.path is None and is_by_path
    return step.action is Action.IMPORT and step.path is None

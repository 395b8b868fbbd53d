"""The questions that the library search asks of a platform's loader."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from wheelfix.binary.model import Binary, Machine, Need
from wheelfix.binary.symbols import Import, SymbolTable


class Loader(ABC):
    """How one dynamic loader differs from the others. docs/loaders.md has them side by side."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What users call it."""

    @property
    @abstractmethod
    def ignores_case(self) -> bool:
        """Whether a file is usually found however its name is capitalised."""

    @property
    @abstractmethod
    def is_depth_first(self) -> bool:
        """Whether it follows each direct need to the end before the next, once all are mapped."""

    @property
    @abstractmethod
    def remembers_system_libraries(self) -> bool:
        """Whether a name that the system has served once is never searched for again."""

    # What the text of an rpath or a need means

    @abstractmethod
    def expand(self, text: str, folder: str, program_folder: str | None = None) -> str | None:
        """The path that `text` stands for in a file in `folder`; None if only the machine knows."""

    @abstractmethod
    def depends_on_machine(self, text: str) -> bool:
        """Whether the text has a token that the user's machine fills in."""

    @abstractmethod
    def depends_on_working_directory(self, rpath: str) -> bool:
        """Whether the rpath is empty or relative to nothing in particular."""

    @abstractmethod
    def voids_search_path(self, rpath: str) -> bool:
        """Whether this rpath makes the loader ignore all the others of its file."""

    # Where it looks

    @abstractmethod
    def usable_rpaths(self, binary: Binary) -> Sequence[str]:
        """The binary's rpaths that the loader heeds."""

    @abstractmethod
    def shares_rpaths(self, binary: Binary) -> bool:
        """Whether the binary inherits its requesters' rpaths, and hands its own down."""

    @abstractmethod
    def searched_name(self, need: Need) -> str | None:
        """What to look for below each rpath, or None if the need is a path."""

    @abstractmethod
    def path_of(
        self, need: Need, binary: Binary, folder: str, program_folder: str | None
    ) -> str | None:
        """Where a need that is a path leads, as for `expand`."""

    @abstractmethod
    def tuned_builds(self, path: str) -> list[str]:
        """Where else a search for `path` can find the library, built for newer processors."""

    @abstractmethod
    def skips(self, machines: Collection[Machine]) -> bool:
        """Whether the search goes on past a file that is a library only for these machines."""

    @abstractmethod
    def answers_to(self, soname: str, need: Need | None) -> list[str]:
        """The names by which later needs match a library, once it is loaded (for `need`)."""

    # How it binds symbols

    @abstractmethod
    def imports_of(self, symbols: SymbolTable) -> Sequence[Import]:
        """A binary's imports, with only the libraries and versions that this loader heeds."""

    @abstractmethod
    def find_definer(
        self, symbol: Import, named: Sequence[SymbolTable], scope: Sequence[SymbolTable]
    ) -> SymbolTable | None:
        """Where the import is bound: in a library that it names, or in any of the load."""

    # What the system provides

    @abstractmethod
    def is_built_in(self, need: Need, binary: Binary) -> bool:
        """Whether the system serves the need before any search."""

    @abstractmethod
    def is_system(self, need: Need, binary: Binary, tried: Sequence[str] = ()) -> bool:
        """Whether the system serves the need, after a search that `tried` these paths in vain."""

    @abstractmethod
    def is_sealed(self, path: str) -> bool:
        """Whether the path lies where only the system's maker can put a file."""

    @abstractmethod
    def falls_back_to_system(self, need: Need, binary: Binary) -> bool:
        """Whether the loader, as a last resort, takes a system library of the same file name."""

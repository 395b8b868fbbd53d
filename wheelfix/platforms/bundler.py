"""What `--bundle` needs to know of a platform's bundler."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from wheelfix.blob import Blob
from wheelfix.options import Options


class Bundler(ABC):
    """A Python program that copies external libraries into a wheel."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What users call it."""

    @property
    @abstractmethod
    def search_variable(self) -> str:
        """The environment variable with more folders for it to look in."""

    @abstractmethod
    def command(self, excluded: Sequence[str], options: Options) -> list[str]:
        """What follows `python -m`, to copy all but the `excluded` file names."""

    @abstractmethod
    def tool_folders(self) -> list[Path]:
        """The folders that must come first on its PATH."""

    @abstractmethod
    def original_name(self, filename: str) -> str:
        """The name that a library had before it was copied in."""

    @abstractmethod
    def check_output(self, file: str, content: Blob) -> None:
        """Raise `RepairError` if a binary that it wrote has damage that it is known to do."""

"""A package's Python, ready for questions. Nothing is imported or read until one is asked."""

from functools import cached_property
from typing import TYPE_CHECKING

from wheelfix.package.base import File
from wheelfix.package.contents import Contents

if TYPE_CHECKING:
    from wheelfix.source.files import Files
    from wheelfix.source.startup import Startup


class PackagePython:
    """One package's Python files. It remembers what it has worked out."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @cached_property
    def by_path(self) -> dict[str, File]:
        """All of the package's files, by install path."""
        return {file.path: file for file in self._contents.files}

    def read(self, path: str) -> bytes:
        """The content of a file, which is empty if the package lacks it."""
        if path not in self.by_path:
            return b""
        content = self._contents.package.open(self.by_path[path])
        return content.read(0, content.size)

    @cached_property
    def files(self) -> "Files":
        """The files as the import system sees them, without the blocks that wheelfix has added."""
        from wheelfix.source.dll_block import without_block
        from wheelfix.source.files import Files

        return Files(self.by_path, lambda path: without_block(self.read(path)))

    @cached_property
    def startup(self) -> "Startup":
        """What the package does before each of its binaries is loaded."""
        from wheelfix.source.startup import Startup

        return Startup(self.files, self._contents.metadata.platform_tags)

"""A package's Python, ready for questions. Nothing is read until one is asked."""

from wheelfix.package.contents import Contents
from wheelfix.source.files import Files
from wheelfix.source.startup import Startup


def files_of(contents: Contents) -> Files:
    """The package's files by install path, as the import system sees them."""
    by_path = {file.path: file for file in contents.files}

    def read(path: str) -> bytes:
        content = contents.package.open(by_path[path])
        return content.read(0, content.size)

    return Files(by_path, read)


def startup_of(contents: Contents) -> Startup:
    """What the package does before each of its binaries is loaded. Keep it: it remembers."""
    return Startup(files_of(contents), contents.metadata.platform_tags)

"""delocate, the bundler for macOS."""

from collections.abc import Sequence
from pathlib import Path

from wheelfix.blob import Blob
from wheelfix.options import Options
from wheelfix.platforms.bundler import Bundler


class Delocate(Bundler):
    """It copies libraries into `.dylibs` under their own names."""

    name = "delocate"
    search_variable = "DYLD_LIBRARY_PATH"

    def command(self, excluded: Sequence[str], options: Options) -> list[str]:
        command = [
            "delocate.cmd.delocate_wheel",
            # To delocate a sibling's library is missing. The second repair catches what really is.
            "--ignore-missing-dependencies",
            "--no-sanitize-rpaths",
        ]
        for name in excluded:
            command.append(f"--exclude=/{name}")
        if options.require_archs:
            command.append(f"--require-archs={options.require_archs}")
        return command

    def tool_folders(self) -> list[Path]:
        return []

    def original_name(self, filename: str) -> str:
        return filename

    def check_output(self, file: str, content: Blob) -> None:
        return None

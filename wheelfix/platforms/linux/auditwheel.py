"""auditwheel, the bundler for Linux."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from wheelfix.binary.elf import patchelf
from wheelfix.binary.elf.file import ElfFile, is_aligned
from wheelfix.blob import Blob
from wheelfix.errors import RepairError
from wheelfix.options import Options
from wheelfix.platforms.bundler import Bundler, Exclusion, places_from_variable


class Auditwheel(Bundler):
    """It copies libraries into `NAME.libs` under hashed names, and sets the tag."""

    name = "auditwheel"
    search_variable = "LD_LIBRARY_PATH"
    hash_length = 8
    refused_options: ClassVar = {
        "--ldpaths": "Put the folders in AUDITWHEEL_LD_LIBRARY_PATH.",
        "--strip": "Use wheelfix's own --strip.",
    }

    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        from auditwheel.lddtree import load_ld_paths  # type: ignore[import-untyped]
        from auditwheel.libc import Libc  # type: ignore[import-untyped]

        places = list(named)
        places += places_from_variable("AUDITWHEEL_LD_LIBRARY_PATH", filename)
        places += places_from_variable(self.search_variable, filename)
        for libc in (Libc.GLIBC, Libc.MUSL):
            places += (f"{folder}/{filename}" for folder in load_ld_paths(libc)["conf"])
        return places

    def command(
        self, excluded: Sequence[Exclusion], namespaces: Sequence[str], options: Options
    ) -> list[str]:
        command = ["auditwheel", "repair"]
        literals = [glob.escape(each.filename) for each in excluded]
        for pattern in (*literals, *options.exclude):
            command.append(f"--exclude={pattern}")
        if options.plat:
            command.append(f"--plat={options.plat}")
        if options.only_plat:
            command.append("--only-plat")
        if options.strip:
            command.append("--strip")
        return [*command, *options.bundler_arg]

    def tool_folders(self) -> list[Path]:
        return [patchelf.executable().parent]

    def keeps_fingerprints(self, options: Options) -> bool:
        return not options.strip

    def check_output(self, file: str, content: Blob) -> None:
        if not is_aligned(ElfFile(content)):
            raise RepairError(f"the bundler misaligned {file}", "Try without --strip.")

"""delvewheel, the bundler for Windows."""

import ast
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from wheelfix.options import Options
from wheelfix.platforms.bundler import USE_OWN_EXCLUDE, Bundler, Exclusion, places_from_variable
from wheelfix.source import parsing

_PATCH = re.compile(rb"# start delvewheel patch.*?# end delvewheel patch", re.DOTALL)


class Delvewheel(Bundler):
    """It copies DLLs into `NAME.libs` under hashed names, and adds that folder in Python."""

    name = "delvewheel"
    search_variable = "PATH"
    hash_length = 32
    sets_tag = False
    sees_what_is_provided = False
    refused_options: ClassVar = {
        "--add-path": "Put the folders in PATH.",
        "--no-dll": USE_OWN_EXCLUDE,
        "--namespace-pkg": "Leave it out: wheelfix finds the namespace packages, and passes them.",
    }

    def places(self, filename: str, named: Sequence[str]) -> list[str]:
        places: list[str] = []
        # This may be another system, whose file names do not ignore case.
        for place in map(Path, places_from_variable(self.search_variable, filename)):
            with suppress(OSError):
                for name in sorted(os.listdir(place.parent)):
                    if name.lower() == filename.lower():
                        places.append(str(place.with_name(name)))
        return places

    def command(
        self, excluded: Sequence[Exclusion], namespaces: Sequence[str], options: Options
    ) -> list[str]:
        command = ["delvewheel", "repair", "--analyze-existing"]
        if excluded:
            command.append(f"--exclude={os.pathsep.join(each.filename for each in excluded)}")
        if namespaces:
            command.append(f"--namespace-pkg={os.pathsep.join(namespaces)}")
        return [*command, *options.bundler_arg]

    def keeps_fingerprints(self, options: Options) -> bool:
        return False  # it may add a section for the longer names

    def is_own_change(self, before: bytes, after: bytes) -> bool:
        old, new = parsing.parse(before), parsing.parse(_PATCH.sub(b"", after, count=1))
        if old is None or new is None:
            return False
        if ast.get_docstring(old) is None and ast.get_docstring(new) == "":
            del new.body[0]  # it puts its patch after a docstring, which it makes if need be
        return ast.dump(old) == ast.dump(new)

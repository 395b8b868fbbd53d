"""What the user asked for. Each field is the command-line option of the same name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The settings of one run. docs/reference/commands.md describes each."""

    installed: bool = False
    python: StrPath | None = None
    path: Sequence[StrPath] = ()
    wheel_dir: StrPath | None = None
    dry_run: bool = False
    strict: bool = False
    jobs: int | None = None
    plat: str | None = None  # for a check, the target; with `bundle`, the tag to aim for
    python_version: str | None = None

    exclude: Sequence[str] = ()
    siblings: Sequence[StrPath] = ()  # --with
    add_rpath: Sequence[str] = ()  # each GLOB=RPATH
    keep_rpath: Sequence[str] = ()
    replace_signature: bool = False

    ignore: Sequence[str] = ()  # each CODE or CODE:GLOB
    baseline: StrPath | None = None

    load_test: bool = False
    test_command: str | None = None
    load_timeout: float = 120

    bundle: bool = False
    only_plat: bool = False
    strip: bool = False
    require_archs: str | None = None
    bundler_arg: Sequence[str] = ()

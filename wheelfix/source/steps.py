"""The things that Python code does about libraries."""

from enum import Enum
from typing import NamedTuple


class Action(Enum):
    """What a step does."""

    IMPORT = "import"  # one of the package's extension modules
    IMPORT_OTHER = "import other"  # another package, whose folder is the step's path
    LOAD = "load"
    ADD_FOLDER = "add folder"
    SHARE = "share"  # sys.setdlopenflags, or a load whose mode may be RTLD_GLOBAL
    SKIP = "skip"  # code that was not followed, in the file that is the step's path


class Step(NamedTuple):
    """One thing that the code does."""

    action: Action
    path: str | None  # an install path, or None where it could not be worked out
    script: str
    line: int
    is_certain: bool  # it always happens
    is_global: bool = False  # later libraries can use the symbols of what it loads

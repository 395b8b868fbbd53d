"""What an expression may be at run time, as far as paths and tests of the system go."""

import itertools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from wheelfix import paths
from wheelfix.source.files import Files

# These stand in a text for what only run time knows, and for the folder of the environment.
GAP = "\0"
PREFIX = "/\1"
TRUE = "\2"  # something that is true, and of which no more is known

_MOST_TEXTS = 512
_LONGEST_TEXT = 1024


class Value(NamedTuple):
    """A string, a path or a sequence of them; or else the name of a module or a function."""

    texts: tuple[str, ...] = (GAP,)
    is_exact: bool = True  # all of the texts are there, and not only some of them
    name: str = ""  # dotted, such as `os.path.join`

    @property
    def is_known(self) -> bool:
        """Whether nothing about it is left to run time."""
        return self.is_exact and not any(GAP in text for text in self.texts)

    @property
    def truth(self) -> bool | None:
        """What `if` makes of it, or None if that is not known."""
        if not self.is_known:
            return None
        return any(self.texts)

    def or_else(self, other: "Value") -> "Value":
        """A value that is either of the two."""
        if self == other:
            return self
        return sequence([self, other])._replace(is_exact=False, name=other.name or self.name)


UNKNOWN = Value()


def text(string: str) -> Value:
    """One known string."""
    return Value((string,))


def boolean(truth: bool | None) -> Value:
    """The outcome of a test."""
    if truth is None:
        return UNKNOWN
    return text(TRUE if truth else "")


def sequence(items: Sequence[Value]) -> Value:
    """The items one after another."""
    texts = dict.fromkeys(itertools.chain.from_iterable(item.texts for item in items))
    if len(texts) > _MOST_TEXTS:
        return UNKNOWN
    return Value(tuple(texts), all(item.is_exact for item in items))


def combine(function: Callable[..., str], arguments: Sequence[Value]) -> Value:
    """What a function of strings gives for each choice of its arguments."""
    choices = itertools.product(*(argument.texts for argument in arguments))
    texts = [function(*choice) for choice in itertools.islice(choices, _MOST_TEXTS + 1)]
    if len(texts) > _MOST_TEXTS or any(len(each) > _LONGEST_TEXT for each in texts):
        return UNKNOWN
    return Value(tuple(texts), all(argument.is_exact for argument in arguments))


def concatenate(*parts: str) -> str:
    """The parts as one string."""
    return "".join(parts)


def join(*parts: str) -> str:
    """The parts as one path."""
    return posixpath.normpath(posixpath.join("", *parts).replace("\\", "/"))


def parent(path: str) -> str:
    """The folder above a path."""
    if GAP in paths.basename(path):
        return GAP
    return posixpath.dirname(join(path))


def at(install_path: str) -> str:
    """An install path as running code sees it."""
    return join(PREFIX, install_path)


def install_path(path: str) -> str | None:
    """The reverse of `at`. None for a path outside the environment, or one that is not known."""
    path = join(path)
    if GAP in path or not f"{path}/".startswith(f"{PREFIX}/"):
        return None
    path = path[len(PREFIX) + 1 :]
    return paths.unversioned(re.sub(r"(?i)^lib/site-packages", paths.SITE, path))


def matching(files: Files, pattern: Value) -> Value:
    """The package's files that a glob matches."""
    found = []
    for each in pattern.texts:
        glob = install_path(each)
        if glob is None or glob.count("*") > 8:
            return UNKNOWN
        folder = paths.folder_of(re.split(r"[*?\[]", glob)[0])
        if folder not in files.folders:
            return UNKNOWN
        for path in sorted(path for path in files.paths if path.startswith(folder)):
            is_deep_enough = "**" in glob or path.count("/") == glob.count("/")
            if is_deep_enough and fnmatchcase(path, glob.replace("**/", "*")):
                found.append(text(at(path)))
    return sequence(found)._replace(is_exact=pattern.is_exact)


def exists(files: Files, path: Value) -> Value:
    """True for what the package ships. Anything else, another package may have put there."""
    places = [install_path(each) for each in path.texts]
    if path.is_exact and all(each in files.paths or each in files.folders for each in places):
        return boolean(True)
    return UNKNOWN


def constants(platform_tags: Collection[str]) -> Mapping[str, Value]:
    """What the standard library says on any machine of these tags."""
    system = ("linux", "posix", "Linux")
    if _all_start_with(platform_tags, "win"):
        system = ("win32", "nt", "Windows")
    elif _all_start_with(platform_tags, "macosx"):
        system = ("darwin", "posix", "Darwin")
    known = {
        "os.pardir": "..",
        "os.path.pardir": "..",
        "os.curdir": ".",
        "os.sep": "/",
        "os.path.sep": "/",
        "sys.prefix": PREFIX,
        "sys.exec_prefix": PREFIX,
        "typing.TYPE_CHECKING": "",
    }
    if system[0] != "linux" or any("linux" in tag for tag in platform_tags):
        known.update(zip(("sys.platform", "os.name", "platform.system()"), system, strict=True))
    return {name: text(value) for name, value in known.items()}


def _all_start_with(tags: Iterable[str], start: str) -> bool:
    return {tag.startswith(start) for tag in tags} == {True}

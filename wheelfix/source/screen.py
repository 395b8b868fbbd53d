"""A cheap look at a file's bytes, which spares almost every file from being parsed."""

import codecs
import re
from collections.abc import Iterator

MAX_SOURCE_SIZE = 1 << 20

_LOADER_WORDS = (b"load_library", b"DLL", b"LoadLibrary", b"dlopen")
_AFTER_ALIASED_LOADER = re.compile(rb"[ \t]*(as\b|[\r\n#;]|\Z)")
_CLAUSE = re.compile(rb"\n([ \t\f]*)(try|except|finally)\b")


class Patterns:
    """Alternatives that each start with a literal, which `re` finds far faster than a choice."""

    def __init__(self, *patterns: bytes) -> None:
        self._patterns = list(map(re.compile, patterns))

    def occur_in(self, source: bytes) -> bool:
        """Whether any of them matches somewhere."""
        return any(pattern.search(source) for pattern in self._patterns)


def may_catch_a_load(source: bytes) -> bool:
    """Whether a loader is named inside a `try`, or is given another name anywhere."""
    if b"except" not in source:
        return False
    words = [word for word in _LOADER_WORDS if word in source]
    if not words:
        return False
    for body in _try_bodies(source):
        if any(word in body for word in words):
            return True
    for word in words:
        for mention in re.finditer(word, source):
            if _AFTER_ALIASED_LOADER.match(source, mention.end()):
                return True
    return False


def possible_literals(source: bytes) -> set[str]:
    """Whatever lies between two quotes: the string literals, the parts of f-strings, and noise."""
    texts = set()
    for text in re.split(r"[\"']", source.decode(errors="replace")):
        if "\n" in text:
            continue
        texts.add(text)
        if "{" in text:
            texts.update(re.split(r"[{}]", text))
    return texts


def _try_bodies(source: bytes) -> Iterator[bytes]:
    """The outermost bodies, going by indentation. A false start only makes one longer."""
    source = b"\n" + source.removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    start, depth = None, 0
    for match in _CLAUSE.finditer(source):
        indent = len(match[1])
        if match[2] == b"try" and start is None:
            start, depth = match.end(), indent
        elif match[2] == b"try":
            depth = min(depth, indent)
        elif start is not None and indent <= depth:
            yield source[start : match.start()]
            start = None
    if start is not None:
        yield source[start:]

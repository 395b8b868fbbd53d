"""A cheap look at a file's bytes, which spares almost every file from being parsed."""

import codecs
import re
from collections.abc import Iterator

MAX_SOURCE_SIZE = 1 << 20

_LOADER_WORDS = (b"load_library", b"DLL", b"LoadLibrary", b"dlopen")
_AFTER_ALIASED_LOADER = re.compile(rb"[ \t]*(as\b|[\r\n#;]|\Z)")
_CLAUSE = re.compile(rb"\n([ \t\f]*)(try|except|finally)\b")


def may_catch_a_load(source: bytes) -> bool:
    """Whether a loader is named inside a `try`, or is given another name anywhere."""
    words = [word for word in _LOADER_WORDS if word in source] if b"except" in source else []
    if not words:
        return False
    if any(word in body for body in _try_bodies(source) for word in words):
        return True
    mentions = (match for word in words for match in re.finditer(word, source))
    return any(_AFTER_ALIASED_LOADER.match(source, match.end()) for match in mentions)


def possible_literals(source: bytes) -> set[str]:
    """Whatever lies between two quotes: the string literals, the parts of f-strings, and noise."""
    texts = re.split(r"[\"']", source.decode(errors="replace"))
    texts = [text for text in texts if "\n" not in text]
    return {*texts, *(part for text in texts if "{" in text for part in re.split(r"[{}]", text))}


def _try_bodies(source: bytes) -> Iterator[bytes]:
    """The outermost bodies, going by indentation. A false start only makes one longer."""
    source = b"\n" + source.removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    start, depth = None, 0
    for match in _CLAUSE.finditer(source):
        indent = len(match[1])
        if match[2] == b"try":
            start, depth = (match.end(), indent) if start is None else (start, min(depth, indent))
        elif start is not None and indent <= depth:
            yield source[start : match.start()]
            start = None
    if start is not None:
        yield source[start:]

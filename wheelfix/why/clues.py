"""What a question says: an error message, a traceback, a name or a path."""

import re
from dataclasses import dataclass, field

from wheelfix import paths
from wheelfix.codes import Code

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_NAME = re.compile(r"[A-Za-z0-9_][\w.-]*")
_IN_SITE = re.compile(r"""([^\s"'(]*/(?:site|dist)-packages)/+([^\s"':,)]+)""")
_QUALIFIED = re.compile(r"\b[A-Za-z_]\w*::\w+")
_IMPORT = re.compile(r"^[\s>|\d-]*(?:import\s+([\w.]+)|from\s+(\w[\w.]*)\s+import\s+(\w*))", re.M)
_NAMED_MODULE = re.compile(r"while importing (\w+)|No module named '([\w.]+)'")
_ERROR_TEXT = re.compile(r"^(?:[\w.]+(?:Error|Exception|Warning): )?([\w ,.-]{12,})", re.M)
_TWO_OPENMP_RUNTIMES = re.compile(r"OMP: Error #15|libi?omp\S* already\s+initialized")

# The wording of glibc, musl, dyld and Windows, in that order. Each group is what is lacking.
_LACKS_LIBRARY = (
    r"([^\s:'\"]+):\s+cannot\s+open\s+shared\s+object",
    r"Error\s+loading\s+shared\s+library\s+([^\s:]+)",
    r"Library\s+not\s+loaded:\s+'?([^\s']+)",
    r"(?i)([\w.+-]+\.dll)\s+(?:was\s+not\s+found|is\s+missing)",
)
_LACKS_SYMBOL = (
    r"undefined\s+symbol:\s+([\w.$]*\w)",
    r"symbol\s+([\w.$]+),?\s+version\s+\S+\s+not\s+defined",
    r"version\s+[`']([\w.]+)'\s+not\s+found",
    r"([\w.$]+):\s+symbol\s+not\s+found(?!\s+in)",
    r"Symbol\s+not\s+found:\s+\(?([\w.$]+)",
    r"symbol\s+not\s+found\s+in\s+flat\s+namespace\s+['(]([\w.$]+)",
    r"procedure\s+entry\s+point\s+(\S+)\s+could\s+not",
)
_NOT_FOUND = (
    Code.MISSING_LIBRARY,
    Code.UNREACHABLE_LIBRARY,
    Code.SIBLING_WITHOUT_ROUTE,
    Code.SIBLING_ELSEWHERE,
    Code.ASSUMED_SIBLING,
    Code.AMBIGUOUS_LIBRARY,
)
# Wording that names no subject, with the codes that could be behind it.
_KINDS_OF_FAILURE = {
    r"cannot enable executable stack": (Code.EXECUTABLE_STACK,),
    r"static TLS block|initial-exec TLS": (Code.STATIC_TLS,),
    r"not page-aligned|not properly aligned": (Code.PAGE_SIZE,),
    r"wrong ELF class|invalid ELF header|incompatible architecture|Exec format error"
    r"|not a valid Win32": (Code.MISSING_ARCHITECTURE, Code.MISSING_LIBRARY),
    r"cannot be dlopen|missing LC_UUID": (Code.NOT_LOADABLE,),
    r"code signature": (Code.INVALID_SIGNATURE,),
    r"duplicate LC_RPATH|duplicate (linked|dependent) dylib": (
        Code.DUPLICATE_PATH,
        Code.DUPLICATE_NEED,
    ),
    r"built for (newer )?macOS|newer than running OS": (Code.NEWER_THAN_TAG,),
    r"No module named": (Code.WRONG_SUFFIX,),
    r"Permission denied": (Code.NOT_EXECUTABLE,),
    # Windows seldom says what it lacks, and says it in the user's language.
    r"DLL load failed|Could not find module|WinError 12[67]|WinError 1114": (
        *_NOT_FOUND,
        Code.UNDEFINED_SYMBOL,
        Code.SHADOWED_LIBRARY,
    ),
}


@dataclass(kw_only=True)
class Clues:
    """All that could lead to a fault. Each list has the most telling first."""

    name: str = ""  # the whole question, if it is an import name or a distribution's
    files: list[str] = field(default_factory=list)  # below site-packages
    sites: list[str] = field(default_factory=list)  # the folders that the text has those in
    modules: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)  # file names, said to be lacking
    symbols: list[str] = field(default_factory=list)  # or versions, likewise
    codes: set[str] = field(default_factory=set)
    words: list[str] = field(default_factory=list)  # any of which may name a package
    phrases: list[str] = field(default_factory=list)  # which a package's files may hold
    is_about_openmp: bool = False

    @property
    def is_specific(self) -> bool:
        """Whether it says what went wrong, so that no other fault can be the cause."""
        return bool(self.libraries or self.symbols or self.codes)


def read_clues(question: str) -> Clues:
    """The clues in a question that is not a path on this machine."""
    text = re.sub(r"\\+", "/", _COLOUR.sub("", question)).strip()
    word = text.strip("\"'`")
    if not re.search(r"\s", word) and paths.looks_like_library(word) and not _IN_SITE.search(word):
        return Clues(libraries=[paths.basename(word)])
    if _NAME.fullmatch(word):
        return Clues(name=word, modules=[word])

    in_site = _IN_SITE.findall(text)[::-1]  # a traceback ends nearest to the failure
    qualified = _QUALIFIED.findall(text)
    codes: set[str] = set()
    for wording, kinds in _KINDS_OF_FAILURE.items():
        if re.search(wording.replace(" ", r"\s+"), text):
            codes.update(map(str, kinds))
    return Clues(
        files=_unique([file for _, file in in_site]),
        sites=_unique([site for site, _ in in_site]),
        modules=_modules(text),
        libraries=_unique(list(map(paths.basename, _lacking(_LACKS_LIBRARY, text)))),
        symbols=_lacking(_LACKS_SYMBOL, text),
        codes=codes,
        words=_unique(re.findall(r"[A-Za-z_][\w-]+", _IN_SITE.sub("", text))),
        phrases=_unique(qualified) or [each.strip() for each in _ERROR_TEXT.findall(text)[-1:]],
        is_about_openmp=bool(_TWO_OPENMP_RUNTIMES.search(text)),
    )


def _lacking(wordings: tuple[str, ...], text: str) -> list[str]:
    found = []
    for wording in wordings:
        found += re.findall(wording, text)
    return _unique(found)


def _modules(text: str) -> list[str]:
    names = []
    for plain, package, member in _IMPORT.findall(text):
        names.append(plain or f"{package}.{member}".rstrip("."))
    names += map("".join, _NAMED_MODULE.findall(text))
    return _unique(names[::-1])


def _unique(items: list[str]) -> list[str]:
    return list(dict.fromkeys(items))

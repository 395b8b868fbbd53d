"""The libraries that come with macOS."""

import re
from collections.abc import Collection

from wheelfix import paths
from wheelfix.platforms import runtimes

LIBPYTHON = re.compile(r"libpython\d[\d.]*[a-z]*\.dylib|Python[3T]?")

_APPLES_FOLDERS = ("/usr/lib/", "/System/Library/", "/System/iOSSupport/")
_FRAMEWORK = re.compile(r"/System/.*Frameworks/(\w+)\.framework/(Versions/\w+/)?\1")
# What macOS has directly in /usr/lib, between `lib` and `.dylib`. Its own names have a capital.
_IN_USR_LIB = (
    "[A-Z]*", "apple*", "apr-1*", "aprutil-1*", "archive", "archive.2", "auditd*", "auto", "blas",
    "bsm*", "bz2", "bz2.1.0*", "c", "c++", "c++.1", "c++abi", "cblas", "charset", "charset.1*",
    "clapack", "com_err", "compression", "coretls*", "crypto", "crypto.0.9.*", "crypto.[3-5]?",
    "cups*", "curl", "curl.[34]", "curses", "dbm", "des425", "dl", "dns_services", "dtrace",
    "edit", "edit.[23]*", "energytrace", "expat", "expat.1", "exslt", "exslt.0", "f77lapack", "ffi",
    "form", "form.5.4", "gcc_s.1", "gcc_s.10.*", "gmalloc", "gssapi_krb5", "heimdal*", "iconv",
    "iconv.2*", "icucore*", "info", "iodbc*", "ipconfig", "ipsec*", "k5crypto", "krb4", "krb5",
    "krb524", "krb5support", "ktrace", "lapack", "lber", "ldap", "ldap_r", "lzma", "lzma.5", "m",
    "mecab*", "menu", "menu.5.4", "mx*", "ncurses", "ncurses.5*", "netsnmp*", "network*", "objc",
    "objc.A", "pam", "pam.[12]", "panel", "panel.5.4", "pcap", "pcap.A", "pcre", "pcre.0",
    "pcreposix*", "pmenergy", "pmsample", "poll", "proc", "pthread", "python", "python2*", "quit",
    "readline", "resolv", "resolv.9", "rpcsvc", "ruby*", "sandbox*", "sasl2*", "spindump",
    "sqlite3", "sqlite3.0", "ssl", "ssl.0.9.*", "ssl.[3-5]?", "stdc++", "stdc++.6*", "sysmon",
    "systemstats", "tailspin", "tcl", "tcl8.5", "termcap", "tidy", "tidy.A", "tk", "tk8.5", "util",
    "util1.0", "xar", "xar.1", "xcselect", "xml2", "xml2.2", "xslt", "xslt.1", "z", "z.1*",
)  # fmt: skip
# The frameworks of macOS that an rpath is believed to lead to.
_FRAMEWORKS = (
    "AVF*", "Accelerate", "AppKit", "ApplicationServices", "Audio*", "CFNetwork", "Carbon", "Cocoa",
    "Core*", "Foundation", "GLUT", "GSS", "GameController", "IO*", "ImageIO", "Kerberos", "LDAP",
    "Metal*", "Network", "OpenAL", "OpenCL", "OpenGL", "Quartz*", "Security", "SystemConfiguration",
    "VideoToolbox", "Vision", "WebKit", "vecLib",
)  # fmt: skip
# What every process has beyond the POSIX names. It links these in, so they are seldom looked up.
_APPLES_SYMBOL = re.compile(
    r"_|k?CF[A-Z]|NS[A-Z]|OBJC_|(objc|sel|class|object|dispatch|mach|malloc|os|dyld|pthread)_|.*\$"
)
_RUNTIMES = ("libSystem.*", "libc++*", "libobjc.*")
# Only libraries whose Apple build can stand in for another's. GNU's libiconv, for one, has other
# symbol names than Apple's.
_STAND_INS = {
    "/usr/lib": (
        "libc++.1.dylib", "libc++.dylib", "libc++abi.dylib", "libSystem.B.dylib", "libSystem.dylib",
        "libobjc.A.dylib", "libz.1.dylib", "libbz2.1.0.dylib", "libresolv.9.dylib",
    ),
    "/usr/lib/swift": ("libswift[A-Z_]*.dylib",),
}  # fmt: skip


def is_in_shared_cache(path: str) -> bool:
    """Whether a need that is a path names one of Apple's libraries."""
    folder, _, filename = path.rpartition("/")
    if folder == "/usr/lib" and filename.startswith("lib"):
        return paths.matches_any(filename[3:].removesuffix(".dylib"), _IN_USR_LIB)
    return is_sealed(path)


def is_known_to_be_in_shared_cache(path: str) -> bool:
    """The same, for a path that only a search has come up with."""
    filename = paths.basename(path)
    if match := _FRAMEWORK.fullmatch(path):
        return paths.matches_any(match[1], _FRAMEWORKS)
    if path.startswith("/usr/lib/lib") and not filename[3:4].isupper():
        return is_in_shared_cache(path)
    return path == stand_in(filename)


def is_sealed(path: str) -> bool:
    """Whether the path lies where no user can install anything."""
    return path.startswith(_APPLES_FOLDERS)


def stand_in(filename: str) -> str | None:
    """The path of Apple's own build of a library, if it can serve in place of any other."""
    for folder, globs in _STAND_INS.items():
        if paths.matches_any(filename, globs):
            return f"{folder}/{filename}"
    return None


def may_define(symbol: str, libraries: Collection[str]) -> bool:
    """Whether libSystem, or one of these others of the system, could define the symbol."""
    if runtimes.is_cxx(symbol):
        return runtimes.is_in_cxx_runtime(symbol)
    if _APPLES_SYMBOL.match(symbol) or runtimes.is_in_c_library(symbol):
        return True
    return not all(paths.matches_any(name, _RUNTIMES) for name in libraries)

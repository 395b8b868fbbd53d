"""Libraries that Python opens by name. The real import is the judge of each result."""

import shlex
from textwrap import dedent

import pytest
from support import wheels
from support.commands import check, cli, codes, linux_only, messages, subjects
from support.toolchain import EXT, LINUX, extension, library

pytestmark = linux_only

ABSENT = "libwfabsent.so.1"
HEAD = "import contextlib, ctypes, os, sys\nfrom ctypes.util import find_library\n"

FAILING = {
    "plainly": f"ctypes.CDLL({ABSENT!r})",
    "by a stem": """
        path = find_library("wfabsent")
        if path is None:
            raise ImportError("not found")
    """,
    "at the first symbol": """
        lib = ctypes.cdll.LoadLibrary(os.environ.get("WF_UNSET") or find_library("wfabsent"))
        lib.wf_init.restype = None
    """,
    "after a generator's candidates": f"""
        def candidates():
            yield find_library("wfabsent")
            if sys.platform == "darwin":
                yield "libm.so.6"
            yield {ABSENT!r}
        def load():
            for name in candidates():
                if name is None:
                    continue
                try:
                    return ctypes.CDLL(name)
                except OSError:
                    pass
            else:
                raise ImportError
        lib = load()
    """,
    "in a handler for other systems": """
        try:
            if not find_library("wfabsent"):
                raise OSError
        except OSError:
            if sys.platform != "win32":
                raise
    """,
    "behind a memo": f"""
        LIB = None
        def load():
            global LIB
            if not LIB:
                LIB = ctypes.CDLL({ABSENT!r})
        load()
    """,
    "as the last of some choices": f"""
        try:
            import wf_absent_module as backend
        except ImportError:
            backend = None
        if not backend:
            ctypes.CDLL({ABSENT!r})
    """,
}
WORKING = {
    "present": "ctypes.CDLL('libm.so.6'); ctypes.CDLL(find_library('m')).cos",
    "caught": f"with contextlib.suppress(OSError): ctypes.CDLL({ABSENT!r})",
    "never called": f"def load(): ctypes.CDLL({ABSENT!r})",
    "for another system": f"if os.name == 'nt': ctypes.CDLL({ABSENT!r})",
    "on request": f"if os.environ.get('WF_UNSET'): ctypes.CDLL({ABSENT!r})",
    "under an unknown test": f"if len(sys.argv) > 9: ctypes.CDLL({ABSENT!r})",
    "as a script": f"if __name__ == '__main__': ctypes.CDLL({ABSENT!r})",
    "after an unknown return": f"""
        def load():
            if len(sys.argv) < 9:
                return
            ctypes.CDLL({ABSENT!r})
        load()
    """,
    "after a probe": f"""
        try:
            int("x")
            wanted = True
        except ValueError:
            wanted = False
        if wanted:
            ctypes.CDLL({ABSENT!r})
    """,
    "after a probe in the same block": f"""
        try:
            int("x")
            ctypes.CDLL({ABSENT!r})
        except ValueError:
            pass
    """,
    "with a fallback": f"""
        for name in [{ABSENT!r}, "libm.so.6"]:
            try:
                lib = ctypes.CDLL(name)
                break
            except OSError:
                pass
        else:
            raise ImportError
    """,
    "with a fallback that is appended": f"""
        names = [{ABSENT!r}]
        names.insert(0, "libm.so.6")
        ctypes.CDLL(names[0])
    """,
    "with a fallback in a class": """
        lib = find_library("wfabsent")
        class Finder:
            def __init__(self):
                global lib
                lib = "libm.so.6"
        Finder()
        assert lib
    """,
    "with a better choice installed": f"""
        try:
            import json as backend
        except ImportError:
            ctypes.CDLL({ABSENT!r})
    """,
    "caught by a class of its own": """
        class Base(Exception): pass
        class Absent(Base): pass
        try:
            if not find_library("wfabsent"):
                raise Absent
        except Base:
            pass
    """,
    "in a context that swallows": f"""
        class Quiet:
            def __enter__(self): pass
            def __exit__(self, *error): return True
        with Quiet():
            ctypes.CDLL({ABSENT!r})
    """,
}


def installed(venv, build, files, **options):
    wheels.unpack(build(files, "any"), venv.site)
    return check("pkg", installed=True, python=venv.python, **options)


@pytest.mark.parametrize("way", [*FAILING, *WORKING])
def test_result_is_that_of_the_real_import(venv, build, way):
    source = HEAD + dedent((FAILING | WORKING)[way])
    report = installed(
        venv, build, {"pkg/__init__.py": "from . import _lib", "pkg/_lib.py": source}
    )
    venv.execute("import pkg", status=int(way in FAILING))
    assert codes(report) == ({"missing-library"} if way in FAILING else set())
    assert report.exit_code == int(way in FAILING)


def test_every_library_is_named_at_once_and_an_optional_one_is_not(venv, build):
    source = dedent("""
        def load(*names, optional=False):
            for name in names:
                with contextlib.suppress(OSError):
                    return ctypes.CDLL(name)
            if not optional:
                return ctypes.CDLL(names[0])
        load("wfone-1.dll", "libwfone.so.1")
        load("libwfextra.so.1", optional=True)
        load("libwftwo.2.dylib", "libwftwo.so.2")
    """)
    report = installed(venv, build, {"pkg/__init__.py": HEAD + source})
    assert subjects(report, "missing-library") == {"libwfone.so.1", "libwftwo.so.2"}


def test_empty_package_is_used_through_the_module_of_its_name(venv, build):
    files = {"pkg/__init__.py": "", "pkg/other.py": HEAD + FAILING["plainly"]}
    report = installed(venv, build, files)
    assert (report.exit_code, [each.subjects for each in report.assumptions]) == (0, [(ABSENT,)])
    assert installed(venv, build, files | {"pkg/pkg.py": "from . import other"}).exit_code == 1


def test_library_of_a_sibling_may_be_loaded_already(venv, build):
    friend = {"friend/__init__.py": "", f"friend/{ABSENT}": library(LINUX, ABSENT)}
    wheels.unpack(build(friend, name="friend"), venv.site)
    assert not installed(venv, build, {"pkg/__init__.py": HEAD + FAILING["plainly"]}).findings


def test_excluded_library_is_an_assumption(venv, build):
    files = {"pkg/__init__.py": HEAD + FAILING["plainly"]}
    report = installed(venv, build, files, exclude=["libwf*"])
    assert (report.findings, [each.subjects for each in report.assumptions]) == ((), [(ABSENT,)])


def test_wheel_gets_a_warning_whose_advice_settles_it(build):
    source = HEAD + dedent(FAILING["by a stem"])
    files = {"pkg/__init__.py": source, f"pkg/_ext{EXT}": extension("_ext")}
    wheel = build(files)
    (finding,) = check(wheel).findings
    assert (finding.code, finding.severity) == ("missing-library", "warning")
    cli("check", "--strict", wheel, *shlex.split(finding.advice)[1:3])


OWN = HEAD + "path = os.path.join(os.path.dirname(__file__), 'libown.so')\n"


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        ("ctypes.CDLL(path)", "error"),
        ("try: ctypes.CDLL(path)\nexcept OSError as e: __import__('warnings').warn(e)", "warning"),
        ("try: ctypes.CDLL(path); HAS = True\nexcept OSError: HAS = False", None),
        ("if os.path.exists(path): ctypes.CDLL(path)", None),
        ("if not os.path.exists(path): os.system('make')\nctypes.CDLL(path)", None),
    ],
)
def test_file_that_the_wheel_lacks(build, source, severity):
    files = {"pkg/__init__.py": OWN + source, "pkg/libother.so": library(LINUX)}
    report = check(build(files))
    assert [each.severity for each in report.findings] == ([severity] if severity else [])
    assert not severity or "libown.so" in messages(report)
    assert not check(build(files | {"pkg/libown.so": library(LINUX)})).findings


@pytest.mark.parametrize(
    "source",
    [
        "def f(): f(); f()\nf()",
        "def f(x):\n for a in 'a','b','c','d': g(x)\n" + "def g(x): f(x + x)\ng('a')",
        "".join(f"find_library('wf{number}')\n" for number in range(3000)),
        "x = 'aa'\n" + "x = x + x\n" * 200,
        "x = " + "(" * 90 + "1" + ",)" * 90,
        f"x = f'{{{'9' * 4000}}}'",
    ],
    ids=range(6),
)
def test_code_that_never_ends_is_given_up(venv, build, source):
    text = f"{HEAD}{source}\ndef later(): ctypes.CDLL({ABSENT!r})"
    assert installed(venv, build, {"pkg/__init__.py": text}).exit_code == 0


def test_why_agrees_for_a_package_with_a_module(venv, build):
    files = {"pkg/__init__.py": "from . import _lib", "pkg/_lib.py": HEAD + FAILING["plainly"]}
    wheels.unpack(build(files | {f"pkg/_ext{EXT}": extension("_ext")}), venv.site)
    assert ABSENT in cli("why", "pkg", "--python", venv.python, status=1).stdout

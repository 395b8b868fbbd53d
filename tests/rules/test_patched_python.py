"""Patched Python behaves as before, apart from the warning."""

import ctypes
import itertools
import shutil
import sys
import textwrap
import threading
import warnings

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import wheels
from support.commands import check, codes, left_alone, repair, repaired, run
from support.handlers import INIT, NAME, PRELUDE, handler
from support.toolchain import HOST, library

SHADOWS = [
    "str = None",
    "RuntimeWarning = 5",
    "Exception = KeyError",
    "__import__ = None",
    "warnings = sys = builtins = error = message = 'mine'",
    "_error = _sys = _warnings = _builtins = 'mine'",
    "isinstance = None",
    "globals().update(str=None, RuntimeWarning=None)",
]
CLAUSES = ["except:", "except OSError:", "except (KeyError,  # a: b\n  OSError) as error :"]
BODIES = [
    " pass",
    " pass; info(locals())",
    " \\\n  ...",
    "\n    info(locals())",
    "  # why: so\n\n  pass",
]
PLACES = [
    "{}",
    "def f():\n{}\n    info(locals())\nf()",
    "def f(str=1, RuntimeWarning=2):\n{}\n    yield\n[*f()]",
    "class C:\n{}\ninfo(vars(C))",
    "class C(dict):\n    def __m(self):\n        if not self:\n{:12}\nC()._C__m()",
]
WATCHING = """
seen = []
def info(names):
    seen.append(sorted(names.keys() - {"__warningregistry__"}))
"""


def generate(shadows, place, handlers, newline):
    tries = []
    for clause, body in handlers:
        tries.append(f"try:\n    ctypes.CDLL(PATH)\n{clause}{body}")
    code = "\n".join(tries)
    if "{:12}" in place:
        code = place.replace("{:12}", textwrap.indent(code, " " * 12))
    elif place != "{}":
        code = place.format(textwrap.indent(code, " " * 4))
    return "\n".join([PRELUDE, WATCHING, *shadows, code]).replace("\n", newline)


def observe(source, folder):
    """What running the module leaves behind, and the warnings that it gives."""
    names = {"__name__": "pkg", "__file__": str(folder / "__init__.py")}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exec(compile(source, INIT, "exec"), names)
    names.pop("__warningregistry__", None)  # Python's own note of having warned
    values = {}
    for name, value in names.items():
        values[name] = value if isinstance(value, str | int | list) else type(value).__name__
    return values, caught


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    loading, failing = tmp_path_factory.mktemp("loading"), tmp_path_factory.mktemp("failing")
    (loading / NAME).write_bytes(library(HOST, HOST.name("fine")))
    (failing / NAME).write_bytes(library(HOST, "", [HOST.name("gone")]))
    return loading, failing


HANDLERS = st.tuples(st.sampled_from(CLAUSES), st.sampled_from(BODIES))
PLAIN = [(CLAUSES[1], BODIES[0])]


@settings(max_examples=100)
@given(
    shadows=st.lists(st.sampled_from(SHADOWS), max_size=3),
    place=st.sampled_from(PLACES),
    handlers=st.lists(HANDLERS, min_size=1, max_size=3),
    newline=st.sampled_from(["\n", "\r\n"]),
)
@example(shadows=SHADOWS, place="{}", handlers=PLAIN, newline="\n")
def test_only_the_warning_differs(folders, shadows, place, handlers, newline):
    loading, failing = folders
    source = generate(shadows, place, handlers, newline)
    wheel = wheels.build(loading / "dist", {INIT: source, f"pkg/{NAME}": "library"})
    patched = repaired(wheel)[INIT]

    assert observe(patched, loading) == (observe(source, loading)[0], [])
    values, caught = observe(patched, failing)
    assert (values, []) == observe(source, failing)
    assert [each.category for each in caught] == [RuntimeWarning] * len(handlers)
    assert HOST.file("gone") in str(caught[0].message)


def package(build, source):
    return build({INIT: source, f"pkg/{NAME}": "not loadable"})


def test_bare_except_still_catches_everything(build, tmp_path, monkeypatch):
    patched = repaired(package(build, handler("except:\n    pass\ncaught = 1")))[INIT]
    monkeypatch.setattr(ctypes, "CDLL", sys.exit)
    assert observe(patched, tmp_path)[0]["caught"] == 1


def test_warning_is_an_exception_under_w_error(build, tmp_path):
    wheel = package(build, handler())
    repaired(wheel)
    site = wheels.unpack(wheel, tmp_path / "site")
    result = run(sys.executable, "-W", "error", "-c", "import pkg", cwd=site, status=1)
    assert result.stderr.splitlines()[-1].startswith("RuntimeWarning: could not load")


@pytest.mark.parametrize("bases", ["enum.Enum", "metaclass=Meta"])
def test_class_body_that_a_metaclass_may_watch_is_only_reported(build, bases):
    body = textwrap.indent(handler().removeprefix(PRELUDE), " " * 4)
    report = left_alone(package(build, f"{PRELUDE}class C({bases}):{body}"))
    assert codes(report) == {"swallowed-load-error"}


def many_handlers(shape, count):
    return PRELUDE + "".join(shape.format(n=n, name=NAME) for n in range(count))


SHAPES = {
    "module": "try:\n    lib{n} = ctypes.CDLL(PATH)\nexcept OSError:\n    pass\n",
    "one variable": "p = '{name}'\ntry:\n    ctypes.CDLL(p)\nexcept OSError:\n    pass\n",
    "functions": (
        "def load{n}(x):\n    path = '{name}'\n    try:\n        return ctypes.CDLL(path)\n"
        "    except OSError:\n        pass\nload{n}(1)\n"
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.slow
def test_cost_is_linear_in_the_handlers(build, shape):
    def calls(count):
        """Function calls, which unlike seconds do not depend on what else the machine does."""
        wheel = package(build, many_handlers(SHAPES[shape], count))
        counter = itertools.count()
        threading.setprofile(lambda *_: next(counter))
        try:
            (finding,) = check(wheel).findings
        finally:
            threading.setprofile(None)
        assert finding.diff.count("RuntimeWarning") == count
        return next(counter)

    calls(1)  # the imports
    assert calls(1000) <= 15 * calls(100)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_diff_applies(build, tmp_path):
    source = many_handlers(SHAPES["module"], 2) + "\n" * 9 + "try: ctypes.CDLL(PATH)\nexcept: 0\n"
    wheel = package(build, source)
    site = wheels.unpack(wheel, tmp_path / "site")
    (finding,) = repair(wheel).findings
    run("git", "apply", input=f"{finding.diff}\n", cwd=site)
    assert (site / INIT).read_bytes() == wheels.members(wheel)[INIT]

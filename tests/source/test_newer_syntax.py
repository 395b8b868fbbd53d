"""The verdict does not depend on the Python that runs wheelfix, nor on odd or huge source."""

import os

import pytest
from support import wheels
from support.commands import check, codes, repaired, run
from support.handlers import INIT, handler
from support.toolchain import LINUX, library

from wheelfix.package.contents import LARGEST_SOURCE

# Python 3.10 parses none of these, and no Python parses the last few.
STATEMENTS = {
    "type alias": "type Handle = ctypes.CDLL | _ext.Handle",
    "plain alias": "type Handle = ctypes.CDLL",
    "bound": "def close[T: ctypes.CDLL](handle: T): ...",
    "alias over several lines": "type Pair[T] = tuple[\n    T,  # first\n    T,\n]",
    "generic function": "@functools.cache\ndef first[T](items: list[T]) -> T:\n    return items[0]",
    "generic class": "class Box[T]:\n    async def get[U](self) -> T: ...",
    "default of a type parameter": "class Box[T = int]: pass",
    "nested quotes": 'def show(row):\n    if f"{row["a"]}":\n        return f"{row["b"]}"',
    "exception group": "try:\n    pass\nexcept* KeyError:\n    pass",
    "exceptions without brackets": "try:\n    pass\nexcept KeyError, IndexError:\n    pass",
    "template string": 'GREETING = t"hello {os.sep}"',
    "Python 2": "print 'hello'",
    "syntax that is yet to come": "unless os.sep:\n    pass\nelse:\n    x = a?.b",
    "many of them": "\n".join(f"type T{number} = a?.b" for number in range(300)),
}
OPTIONAL_IMPORT = "try:\n    from . import _ext\nexcept ImportError:\n    _ext = None"


def package(build, source):
    files = {
        INIT: source,
        "pkg/_ext.abi3.so": library(LINUX, "", ["libabsent.so"]),
        "pkg/libops.so": library(LINUX, "libops.so"),
        "pkg/plugins/libunused.so": library(LINUX, "", ["libabsent.so"]),
    }
    return build(files, LINUX)


def source_with(statement):
    return handler(before=f"PATH = os.path.dirname(__file__) + '/libops.so'\n{statement}\n") + (
        OPTIONAL_IMPORT
    )


def verdict(report):
    findings = [(each.code, each.severity, each.file, each.fix) for each in report.findings]
    return report.exit_code, findings, report.assumptions


@pytest.mark.parametrize("case", STATEMENTS)
def test_statement_that_cannot_be_parsed_costs_only_itself(build, case):
    expected = check(package(build, source_with("")))
    assert codes(expected, "warning") == {"missing-library", "swallowed-load-error"}
    wheel = package(build, source_with(STATEMENTS[case]))
    assert verdict(check(wheel)) == verdict(expected)
    patched = repaired(wheel)[INIT].decode()
    assert STATEMENTS[case] in patched
    assert "added by wheelfix" in patched


def test_patched_file_runs_on_the_python_that_it_is_for(build, tmp_path):
    python = os.environ.get("WHEELFIX_STATIC_PYTHON") or pytest.skip("needs Python 3.12")
    wheel = package(build, source_with("type Number = int\ndef same[T](value: T) -> T: ..."))
    repaired(wheel)
    site = wheels.unpack(wheel, tmp_path / "site")
    (site / "pkg" / "libops.so").write_bytes(library(LINUX, "", ["libgone.so"]))
    assert "could not load libops.so" in run(python, "-c", "import pkg", cwd=site).stderr


def test_handler_inside_a_generic_function_is_found(build):
    body = "    try:\n        ctypes.CDLL(HERE + '/libops.so')\n    except OSError:\n        pass"
    source = f"import ctypes, os\nHERE = os.path.dirname(__file__)\ndef load[T?]():\n{body}"
    assert "swallowed-load-error" in codes(check(package(build, source)))


def test_exceptions_without_brackets_are_caught(build):
    expected = check(package(build, source_with("")))
    source = source_with("").replace("Error:", "Error, KeyError:")
    findings = check(package(build, source)).findings
    assert [(each.code, each.severity) for each in findings] == [
        (each.code, each.severity) for each in expected.findings
    ]


def test_handler_that_cannot_be_parsed_may_raise(build):
    source = OPTIONAL_IMPORT + "\n    raise a?.b"
    assert codes(check(package(build, source)), "error") == {"missing-library"}


def test_load_that_cannot_be_parsed_may_open_any_library(build):
    report = check(package(build, handler(load="ctypes.CDLL(a?.b)") + OPTIONAL_IMPORT))
    assert {each.file for each in report.findings if each.severity == "error"} == {
        "pkg/plugins/libunused.so"
    }
    (assumption,) = (each for each in report.assumptions if each.kind == "not-analysed")
    assert (assumption.file, "line 6" in assumption.message) == (INIT, True)


def test_file_that_cannot_be_decoded_is_an_assumption(build):
    report = check(package(build, "# coding: nonsense\n" + handler()))
    assert ("not-analysed", INIT) in [(each.kind, each.file) for each in report.assumptions]


def test_file_past_the_limit_is_an_assumption(build):
    wheel = package(build, source_with("x = 1\n" * (LARGEST_SOURCE // 3)))
    report = check(wheel)
    assert ("not-analysed", INIT) in [(each.kind, each.file) for each in report.assumptions]
    assert "swallowed-load-error" not in codes(report)


@pytest.mark.parametrize("number", ["9" * 5000, "0x" + "f" * 5000], ids=["decimal", "hexadecimal"])
@pytest.mark.parametrize(
    "load",
    [
        "ctypes.CDLL(f'{{PATH}}.{{{0}}}')",
        "ctypes.CDLL(PATH + '.%d' % {0}, {0}, winmode={0})",
        "ctypes.CDLL(Path(__file__).parents[{0}] / 'x', '{0}', winmode='{0}')",
        "if sys.version_info > ({0}, {0}): ctypes.CDLL(PATH)",
    ],
)
def test_huge_number(build, load, number):
    assert check(package(build, handler(load=load.format(number)))).outcome == "checked"

"""Handlers that hide a load error."""

import sys

import pytest
from support import wheels
from support.commands import check, left_alone, repaired, run, subjects
from support.handlers import INIT, LEFT_ALONE, NAME, SWALLOWING, handler
from support.toolchain import HOST, library


def package(build, source):
    return build({INIT: source, f"pkg/{NAME}": library(HOST, HOST.name("ops"))})


def import_package(folder):
    code = "import pkg; print(sorted(vars(pkg).keys() - {'__warningregistry__'}))"
    return run(sys.executable, "-B", "-c", code, cwd=folder)


@pytest.mark.parametrize("case", SWALLOWING)
def test_swallowed_error_becomes_a_warning(build, tmp_path, case):
    wheel = package(build, SWALLOWING[case])
    before = wheels.unpack(wheel, tmp_path / "before")
    assert subjects(check(wheel), "swallowed-load-error") == {NAME}
    repaired(wheel)
    after = wheels.unpack(wheel, tmp_path / "after")

    assert import_package(after).stderr == ""
    for folder in (before, after):
        (folder / "pkg" / NAME).write_bytes(library(HOST, "", [HOST.name("gone")]))
    silent, loud = import_package(before), import_package(after)
    assert silent.stderr == ""
    assert f"RuntimeWarning: could not load {NAME}: " in loud.stderr
    assert HOST.file("gone") in loud.stderr
    assert loud.stdout == silent.stdout


@pytest.mark.parametrize("case", LEFT_ALONE)
def test_handler_that_stays(build, case):
    assert not left_alone(package(build, LEFT_ALONE[case])).findings


@pytest.mark.parametrize("case", ["brackets", "tabs", "CRLF", "BOM", "latin-1", "form feed"])
def test_every_other_byte_is_kept(build, case):
    wheel = package(build, SWALLOWING[case])
    before = wheels.members(wheel)[INIT].splitlines(keepends=True)
    after = repaired(wheel)[INIT].splitlines(keepends=True)
    start = next(index for index, line in enumerate(after) if b"added by wheelfix" in line)
    assert after[:start] + after[start + 7 :] == before
    assert {line.endswith(b"\r\n") for line in after} == {case == "CRLF"}


def test_wrapped_reason_is_quoted(build, tmp_path):
    wrapper = "def load_library(path):\n    raise OSError('vague') from OSError('the real reason')"
    wheel = package(build, handler(load="load_library(PATH)", before=wrapper))
    repaired(wheel)
    assert "the real reason" in import_package(wheels.unpack(wheel, tmp_path / "site")).stderr


def test_library_name_stays_text_in_the_generated_code(build, tmp_path):
    name = "lib'+str(print(\"ran\"))+'{0}%s é.so"
    source = handler(load="ctypes.CDLL(str(next(Path(__file__).parent.glob('*.so'))))")
    wheel = build({INIT: source, f"pkg/{name}": "not loadable"})
    repaired(wheel)
    result = import_package(wheels.unpack(wheel, tmp_path / "site"))
    assert f"could not load {name}: " in result.stderr
    assert "ran" not in result.stdout


def test_shipped_bytecode_of_a_patched_file_is_dropped(build):
    stale, other = (f"pkg/__pycache__/{stem}.cpython-311.pyc" for stem in ("__init__", "other"))
    after = repaired(build({**wheels.broken_files(), stale: "old", other: "old"}))
    assert stale not in after
    assert other in after

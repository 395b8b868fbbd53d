"""Handlers that hide a load error."""

import sys

import pytest
from support import wheels
from support.commands import check, codes, left_alone, linux_only, repair, repaired, run, subjects
from support.handlers import INIT, LEFT_ALONE, NAME, SWALLOWING, handler
from support.modes import in_both_modes, repair_into
from support.toolchain import HOST, LINUX, S390X, library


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


@linux_only
@in_both_modes
@pytest.mark.parametrize("is_direct", [True, False], ids=["direct", "indirect"])
@pytest.mark.parametrize(
    ("dependency", "exclude"),
    [("libcuda.so.1", []), ("libcurand.so.10", []), ("libvendor.so", ["libvendor*"])],
)
def test_no_warning_about_a_library_that_ordinary_machines_cannot_load(
    build, tmp_path, dependency, exclude, is_direct, is_installed
):
    files = {
        INIT: handler(),
        f"pkg/{NAME}": library(LINUX, "", [dependency if is_direct else "libgpu.so"], ["$ORIGIN"]),
        "pkg/libgpu.so": library(LINUX, "libgpu.so", [dependency]),
    }
    site = tmp_path / "site"
    report = repair_into(site, build(files, LINUX), is_installed, exclude=exclude)
    assert "swallowed-load-error" not in codes(report)
    assert run(sys.executable, "-W", "error", "-c", "import pkg", cwd=site).stderr == ""


@in_both_modes
def test_handler_in_the_tests_of_a_package_stays(build, tmp_path, is_installed):
    source = handler(load=f"ctypes.CDLL(Path(__file__).parents[1] / '{NAME}')")
    files = {"pkg/tests/helper.py": source, "pkg/sub/helper.py": source}
    wheel = build({**files, f"pkg/{NAME}": library(HOST, HOST.name("ops"))})
    report = repair_into(tmp_path / "site", wheel, is_installed)
    patched = [each.file for each in report.findings if each.code == "swallowed-load-error"]
    assert patched == ["pkg/sub/helper.py"]


def test_cuda_library_that_a_requirement_brings_is_expected_to_load(build):
    files = {INIT: handler().replace(NAME, "libops.so")}
    files["pkg/libops.so"] = library(LINUX, "", ["libcurand.so.10"])
    wheel = build(files, LINUX, requires=["nvidia-curand; platform_system == 'Linux'"])
    assert "swallowed-load-error" in codes(check(wheel))


@pytest.mark.parametrize("tag", [LINUX, "any"], ids=str)
def test_no_warning_about_a_library_for_another_machine(build, tag):
    files = {INIT: handler(), f"pkg/{NAME}": library(S390X), "pkg/_ext.abi3.so": library(LINUX)}
    assert "swallowed-load-error" not in codes(left_alone(build(files, tag)))


def test_patch_is_five_plain_lines(build):
    source = handler("except:\n    pass", load="import json\n    ctypes.CDLL(PATH)")
    (finding,) = repair(package(build, source)).findings
    changed = [line for line in finding.diff.splitlines()[2:] if line[0] in "+-"]
    assert changed == [
        "+    import sys as _sys, warnings as _warnings  # added by wheelfix",
        "+    _error = _sys.exc_info()[1]",
        "+    if isinstance(_error, OSError) and _error.filename is None:",
        f'+        _warnings.warn(f"could not load {NAME}: {{_error.__cause__ or _error}}", '
        "RuntimeWarning)",
        "+    del _sys, _warnings, _error",
    ]


def test_loader_that_raises_no_os_error_is_only_reported(build):
    source = handler("except Exception:\n    pass", load="tf.load_op_library(PATH)")
    assert codes(left_alone(package(build, source))) == {"swallowed-load-error"}


@pytest.mark.parametrize("case", ["brackets", "tabs", "CRLF", "BOM", "latin-1", "form feed"])
def test_every_other_byte_is_kept(build, case):
    wheel = package(build, SWALLOWING[case])
    before = wheels.members(wheel)[INIT].splitlines(keepends=True)
    after = repaired(wheel)[INIT].splitlines(keepends=True)
    start = next(index for index, line in enumerate(after) if b"added by wheelfix" in line)
    assert after[:start] + after[start + 5 :] == before
    assert {line.endswith(b"\r\n") for line in after} == {case == "CRLF"}


def test_wrapped_reason_is_quoted(build, tmp_path):
    wrapper = "def load_library(path):\n    raise OSError('vague') from OSError('the real reason')"
    wheel = package(build, handler(load="load_library(PATH)", before=wrapper))
    repaired(wheel)
    assert "the real reason" in import_package(wheels.unpack(wheel, tmp_path / "site")).stderr


def test_library_name_stays_text_in_the_generated_code(build, tmp_path):
    name = "lib'+str(print(\"ran\"))+'{print('ran')}%s é😀.so"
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

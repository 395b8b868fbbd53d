"""--ignore and --baseline."""

import json

import pytest
from support import wheels
from support.commands import check, cli, codes, left_alone, linux_only, messages, repair
from support.readers import links
from support.toolchain import ARM_MAC, LINUX, PLAIN_LINUX, extension, library

import wheelfix

MODULE = "pkg/_ext.abi3.so"


def lacking(*dependencies, rpaths=()):
    return library(LINUX, "", dependencies, rpaths)


def accepted(report):
    return {(each.code, each.accepted) for each in report.findings}


def test_ignored_finding_is_counted_and_not_failed_on(build):
    wheel = build({MODULE: lacking("libgone.so")}, LINUX)
    report = left_alone(wheel, ignore=["missing-library"], strict=True)
    assert accepted(report) == {("missing-library", "ignore")}
    output = cli("check", wheel, "--ignore", "missing-library").stdout
    assert output == f"{wheel}: ok; 1 ignored (-v lists it)\n"


@pytest.mark.parametrize("code", ["unreachable-library", "swallowed-load-error", "build-path"])
def test_ignored_finding_is_not_fixed_and_the_others_are(broken, code):
    assert repair(broken, ignore=[code]).outcome == "repaired"
    # A library that stays out of reach may be what the build path is for.
    still_needed = {"build-path"} if code == "unreachable-library" else set()
    assert codes(check(broken)) == {code} | still_needed


@pytest.mark.parametrize("glob", ["a.abi3.so", "pkg/a*", "pkg\\a*", "*/a.abi3.so"])
def test_glob_limits_it_to_some_files(build, glob):
    data = lacking(rpaths=["/home/ci"])
    wheel = build({"pkg/a.abi3.so": data, "pkg/b.abi3.so": data}, LINUX)
    assert check(wheel, ignore=[f"build-path:{glob}"], strict=True).exit_code == 1
    assert repair(wheel, ignore=[f"build-path:{glob}"], strict=True).exit_code == 0
    files = wheels.members(wheel)
    assert [links(files[f"pkg/{name}.abi3.so"]).rpaths for name in "ab"] == [["/home/ci"], []]


def test_option_that_matches_nothing_in_the_whole_run_is_a_note(build):
    first = build({MODULE: lacking("libgone.so", rpaths=["/home/ci"])}, LINUX, name="a")
    last = build({"b.py": ""}, LINUX, name="b")
    options = wheelfix.Options(
        ignore=["build-path", "two-copies"], exclude=["libgone*", "libtypo*"], strict=True
    )
    reports = wheelfix.check(first, last, options=options)
    assert [report.exit_code for report in reports] == [0, 0]
    assert [each.subjects for each in reports[1].findings] == [("two-copies",), ("libtypo*",)]


@linux_only
def test_ignored_library_is_not_bundled(build, tmp_path):
    wheel = build({MODULE: extension("_ext", ["libgone.so"])}, PLAIN_LINUX)
    report = repair(wheel, bundle=True, ignore=["missing-library"], wheel_dir=tmp_path / "out")
    assert (report.exit_code, accepted(report)) == (0, {("missing-library", "ignore")})
    assert not [name for name in wheels.members(report.output) if "libgone" in name]


@pytest.fixture
def baseline_of(tmp_path):
    def save(*arguments, encoding="utf-8"):
        text = cli("check", "--format=json", *arguments, status=None).stdout
        (tmp_path / "baseline.json").write_text(text, encoding=encoding, newline="\r\n")
        return tmp_path / "baseline.json"

    return save


def release(folder, python, vendored, dependencies, build_path):
    files = {
        f"pkg/_ext.cpython-{python}-x86_64-linux-gnu.so": lacking(
            *dependencies, vendored, f"libpython3.{python[1:]}.so.1.0", rpaths=[build_path]
        ),
        f"pkg.libs/{vendored}": library(LINUX, vendored, ["libdriver.so.1"]),
    }
    return wheels.build(folder, files, LINUX, python=f"cp{python}-cp{python}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_baseline_holds_across_builds(tmp_path, baseline_of, encoding):
    old = release(tmp_path, "311", "libv-0123abcd.so.1.2", ["liba.so.1"], "/tmp/build-x")
    new = release(tmp_path, "313", "libv-fedc9876.so.1.3", ["liba.so.1"], "/tmp/build-y")
    report = check(new, baseline=baseline_of(old, encoding=encoding), strict=True)
    assert (report.exit_code, report.gone) == (0, ())
    assert len(codes(report)) == 4


@pytest.mark.parametrize("dependencies", [["liba.so.1", "libnew.so"], ["liba.so.2"]])
def test_another_library_in_a_known_file_is_new(tmp_path, baseline_of, dependencies):
    old = release(tmp_path, "311", "libv.so", ["liba.so.1", "libold.so"], "/tmp/x")
    new = release(tmp_path, "312", "libv.so", dependencies, "/tmp/x")
    output = cli("check", new, "--baseline", baseline_of(old), status=1).stdout
    assert f"New since the baseline: {dependencies[-1]}." in output
    assert "libold.so" in output.partition("gone: missing-library")[2]
    assert "build-path" not in output


def faulty(*names):
    return {f"pkg/{name}": lacking("libgone.so") for name in names}


def new_in(report):
    return [each.file.removeprefix("pkg/") for each in report.findings if not each.accepted]


@pytest.mark.parametrize(
    ("old", "kept", "added"),
    [
        ("libplug.so.1", "libplug.so.1", "libplug.so.2"),
        ("libplug.so.2", "libplug.so.2", "libplug.so.1"),
        ("libplug-0123abcd.so.2", "libplug-fedc9876.so.2", "libplug-fedc9876.so.1"),
    ],
)
def test_one_known_finding_accepts_one_finding(build, baseline_of, old, kept, added):
    pythons = ["cp311-cp311", "cp312-cp312"]
    baseline = baseline_of(*(build(faulty(old), LINUX, python=each) for each in pythons))
    report = check(build(faulty(kept, added), LINUX), baseline=baseline)
    assert (new_in(report), report.gone) == ([added], ())


def test_fault_does_not_move_from_a_file_that_is_still_there(build, baseline_of):
    baseline = baseline_of(build(faulty("libplug.so.1"), LINUX))
    files = faulty("libplug.so.2") | {"pkg/libplug.so.1": lacking()}
    report = check(build(files, LINUX), baseline=baseline)
    assert new_in(report) == ["libplug.so.2"]
    assert [each.file for each in report.gone] == ["pkg/libplug.so.1"]


def test_one_known_subject_accepts_one_subject(build, baseline_of):
    known, added = "libv-0123abcd.so.2", "libv-0123abcd.so.1"
    baseline = baseline_of(build({MODULE: lacking(known)}, LINUX))
    report = check(build({MODULE: lacking(added, known)}, LINUX), baseline=baseline)
    assert f"New since the baseline: {added}." in messages(report)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("libopenblas64_p-r0-0cf96a72.3.23.dev.so", "libopenblas64_p-r0-15028c96.3.23.dev.so"),
        ("libopenblas64_p-r0-0cf96a72.3.23.dev.so", "libopenblas64_p-r0-15028c96.3.21.so"),
        ("30fcd23745efe32ce681__mypyc.abi3.so", "81d243bd2c585b0f4821__mypyc.abi3.so"),
        (f"libblas.{'FB5AE2TY' * 4}.gfortran.so", f"libblas.{'EL2C6PLE' * 4}.gfortran.so"),
    ],
)
def test_another_hash_is_nothing_new(build, baseline_of, old, new):
    def with_library(name):
        return build(faulty(name) | {MODULE: lacking(name)}, LINUX)

    baseline = baseline_of(with_library(old))
    report = check(with_library(new), baseline=baseline, strict=True)
    assert (new_in(report), report.gone) == ([], ())
    assert len(report.findings) == 2


def test_warning_that_has_become_an_error_is_new(build, baseline_of):
    files = {MODULE: lacking("libgone.so")}
    guarded = "try:\n    from . import _ext\nexcept ImportError:\n    pass\n"
    baseline = baseline_of(build(files | {"pkg/__init__.py": guarded}, LINUX))
    assert check(build(files, LINUX), baseline=baseline).exit_code == 1


def test_repair_fixes_what_it_can_and_passes_what_is_known(build, baseline_of):
    wheel = build(wheels.broken_files(LINUX) | {MODULE: lacking("libgone.so")}, LINUX)
    baseline = baseline_of(wheel)
    assert left_alone(wheel, 1).outcome == "refused"
    assert repair(wheel, baseline=baseline).outcome == "repaired"
    report = check(wheel, baseline=baseline)
    assert (report.exit_code, codes(report), len(report.gone)) == (0, {"missing-library"}, 3)


def test_what_a_repair_fixed_is_new_when_it_comes_back(broken, tmp_path):
    result = cli("repair", "--format=json", "-w", tmp_path / "out", broken)
    (tmp_path / "baseline.json").write_text(result.stdout)
    assert check(broken, baseline=tmp_path / "baseline.json").exit_code == 1


def test_each_wheel_is_held_against_its_own_project_and_platform(build, baseline_of):
    linux = build({MODULE: lacking("libgone.so")}, LINUX)
    mac = build({MODULE: library(ARM_MAC, "", ["@rpath/libgone.dylib"])}, ARM_MAC)
    baseline = baseline_of(linux, mac)
    assert [check(each, baseline=baseline).gone for each in (linux, mac)] == [(), ()]
    stranger = check(build({MODULE: lacking("libgone.so")}, LINUX, name="b"), baseline=baseline)
    assert stranger.exit_code == 1
    assert "no report on b" in messages(stranger)


def test_both_in_the_configuration(build, baseline_of, tmp_path):
    baseline_of(build({MODULE: lacking("libgone.so")}, LINUX))
    wheel = build({MODULE: lacking("libgone.so", rpaths=["/home/ci"])}, LINUX)
    table = '[tool.wheelfix]\nignore = ["build-path"]\nbaseline = "baseline.json"\n'
    (tmp_path / "pyproject.toml").write_text(table)
    cli("check", "--strict", wheel, "--config", tmp_path / "pyproject.toml", cwd="/")


def with_finding(**fields):
    finding = {"code": "a", "severity": "error", "file": "", "message": "", "fixed": False}
    package = {"source": "pkg", "outcome": "checked", "findings": [finding | fields]}
    return json.dumps({"schema_version": 1, "packages": [package]})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empties that file"),
        ("pkg.whl: ok", "not a JSON report"),
        ("[]", "not a JSON report"),
        (with_finding(file=3), "not a JSON report"),
        (with_finding(severity=[]), "not a JSON report"),
        ('{"schema_version": 2}', "newer wheelfix"),
    ],
)
def test_file_that_is_no_baseline(broken, tmp_path, text, words):
    (tmp_path / "b.json").write_text(text)
    assert words in cli("check", broken, "--baseline", tmp_path / "b.json", status=2).stderr

"""Installed distributions, in real virtual environments."""

import json
import py_compile
import shutil
import signal
import subprocess
import sys

import pytest
from support import wheels
from support.commands import (
    WHEELFIX,
    Venv,
    check,
    cli,
    codes,
    linux_only,
    messages,
    repair,
    run,
    snapshot,
    subjects,
)
from support.readers import dlopen, links
from support.sabotage import sabotaged
from support.siblings import MODULE, sibling, user
from support.toolchain import HOST, library, program
from support.wheels import VALUE

import wheelfix

LIBRARY = f"pkg/ops/{HOST.file('ops')}"


@pytest.fixture
def installed(venv, broken):
    venv.install(broken)
    return venv


def repair_in(venv, name="pkg", **options):
    return repair(name, installed=True, python=venv.python, **options)


def test_repair_and_uninstall(venv, broken):
    empty = set(venv.path.rglob("*"))
    venv.install(broken)
    assert venv.execute(VALUE).stdout == "None\n"
    assert check("pkg", installed=True, python=venv.path).exit_code == 1
    assert repair_in(venv, "PKG").outcome == "repaired"
    venv.assert_record_is_true("pkg")
    assert venv.execute(VALUE).stdout == "42\n"
    assert repair_in(venv).outcome == "unchanged"
    venv.pip("uninstall", "-y", "pkg")
    assert set(venv.path.rglob("*")) == empty


def test_bytecode_that_python_would_not_check_is_removed(installed):
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    for level in (0, 1):
        py_compile.compile(
            installed.site / "pkg/__init__.py", optimize=level, invalidation_mode=mode
        )
    repair_in(installed)
    (installed.site / "pkg/extension/core" / HOST.file("core")).unlink()
    assert "RuntimeWarning" in installed.execute(VALUE).stderr
    assert "RuntimeWarning" in run(installed.python, "-O", "-c", VALUE).stderr


@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_uv_cache_and_other_environments_stay_as_they_were(venv, broken, tmp_path, mode):
    other, cache = Venv.create(tmp_path / "other"), tmp_path / "cache"
    for each in (venv, other):
        each.uv_install(broken, "--link-mode", mode, cache=cache)
    assert (venv.site / LIBRARY).samefile(other.site / LIBRARY)
    before = snapshot(cache), snapshot(other.path)
    assert repair_in(venv).outcome == "repaired"
    assert (snapshot(cache), snapshot(other.path)) == before
    venv.assert_record_is_true("pkg")
    assert venv.execute(VALUE).stdout == "42\n"


@pytest.mark.parametrize("how", ["VIRTUAL_ENV", "CONDA_PREFIX", ".venv"])
def test_default_environment(broken, tmp_path, how):
    venv = Venv.create(tmp_path / (how if how == ".venv" else "active"))
    venv.install(broken)
    cli("repair", "--installed", "pkg", cwd=tmp_path, env={how: str(venv.path)})
    assert venv.execute(VALUE).stdout == "42\n"


def test_no_code_of_the_environment_runs(installed, tmp_path):
    marker = tmp_path / "ran"
    (installed.site / "spy.pth").write_text(f"import os; os.mkdir({str(marker)!r})")
    assert repair_in(installed).outcome == "repaired"
    assert not marker.exists()


@pytest.mark.slow
def test_next_run_finishes_after_a_kill_at_any_step(installed, tmp_path):
    pristine = shutil.copytree(installed.site, tmp_path / "pristine")
    site = installed.site
    repair_in(installed)
    whole = snapshot(site)
    arguments = ["repair", "--installed", "pkg", "--python", installed.python]
    reported = set()
    for step in range(1, 100):
        shutil.rmtree(site)
        shutil.copytree(pristine, site)
        if sabotaged(signal.SIGKILL, step, *arguments, scratch=tmp_path).returncode == 0:
            break
        reported |= codes(check("pkg", installed=True, python=installed.python))
        assert repair_in(installed).exit_code == 0
        assert snapshot(site) == whole
    assert "interrupted-repair" in reported


def test_concurrent_runs(installed):
    arguments = ["--installed", "pkg", "--python", installed.python, "--format=json"]
    command = [*WHEELFIX, "repair", *arguments]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    outcomes = [json.loads(each.communicate()[0])["packages"][0]["outcome"] for each in processes]
    assert sorted(outcomes) == ["repaired", "unchanged", "unchanged", "unchanged"]
    installed.assert_record_is_true("pkg")


def write(name, text):
    return lambda venv: (venv.site / "pkg-1.0.dist-info" / name).write_text(text)


def listed_by_conda(venv):
    (venv.path / "conda-meta").mkdir()
    listing = {"files": ["lib/python3/site-packages/pkg-1.0.dist-info/RECORD"]}
    (venv.path / "conda-meta/pkg-1.0-0.json").write_text(json.dumps(listing))


@pytest.mark.parametrize(
    ("arrange", "words", "exit_code"),
    [
        (write("direct_url.json", '{"dir_info": {"editable": true}}'), "editable", 2),
        (write("INSTALLER", "conda\n"), "conda owns", 1),
        (listed_by_conda, "conda owns", 1),
        (write("INSTALLER", "rpm\n"), "externally managed", 1),
        (lambda venv: (venv.site / "pkg-1.0.dist-info/RECORD").unlink(), "no RECORD", 2),
        (lambda venv: (venv.site / "pkg-1.0.dist-info").chmod(0o555), "read-only", 1),
    ],
    ids=["editable", "conda installer", "conda-meta", "rpm", "no RECORD", "read-only"],
)
def test_install_that_is_not_ours_to_edit(installed, arrange, words, exit_code):
    arrange(installed)
    before = snapshot(installed.path)
    report = repair_in(installed)
    assert report.exit_code == exit_code
    assert words in messages(report) + report.error
    assert snapshot(installed.path) == before


@linux_only
def test_externally_managed_interpreter(broken, tmp_path):
    python = "/usr/bin/python3"
    code = "import sysconfig; open(sysconfig.get_path('stdlib') + '/EXTERNALLY-MANAGED')"
    if not shutil.which(python) or run(python, "-c", code, status=None).returncode:
        pytest.skip("needs a distribution's Python")
    # Its user site is the one place where a test can install for it. -I ignores PYTHONUSERBASE.
    home = {"HOME": str(tmp_path)}
    site = run(python, "-c", "import site; print(site.getusersitepackages())", env=home).stdout
    before = snapshot(wheels.unpack(broken, tmp_path / site.strip()))
    result = cli("repair", "--installed", "pkg", "--python", python, env=home, status=1)
    assert "externally managed" in result.stdout
    assert snapshot(tmp_path / site.strip()) == before
    cli("hook", "install", "--python", python, env=home, status=2)


def test_file_that_the_user_changed_is_left_and_the_rest_is_fixed(installed):
    source = installed.site / "pkg/__init__.py"
    source.write_text(mine := source.read_text() + "# mine\n")
    report = repair_in(installed)
    assert (report.outcome, source.read_text()) == ("repaired", mine)
    assert "changed since it was installed" in messages(report)
    assert installed.execute(VALUE).stdout == "42\n"


def test_every_possible_fix_is_made_although_errors_remain(venv, build):
    venv.install(build(wheels.broken_files() | user(stem="gone")))
    report = repair_in(venv)
    assert (report.outcome, report.exit_code) == ("repaired", 1)
    assert venv.execute(VALUE).stdout == "42\n"


def test_dry_run_writes_nothing(installed):
    before = snapshot(installed.path)
    assert repair_in(installed, dry_run=True).outcome == "planned"
    assert snapshot(installed.path) == before


def test_installed_sibling(venv, build, tmp_path):
    venv.install(build(user()), sibling(tmp_path / "others"))
    assert subjects(repair_in(venv), "sibling-without-route") == {HOST.file("engine")}
    assert dlopen(venv.site / MODULE, call="f_main").stdout == "5\n"


def test_well_known_sibling_that_is_not_installed(venv, build):
    venv.install(build(user(stem="c10")))
    report = repair_in(venv)
    assert (report.exit_code, subjects(report, "assumed-sibling")) == (1, {HOST.file("c10")})


def test_sibling_in_another_site_packages(venv, build, tmp_path):
    base = Venv.create(tmp_path / "base")
    base.install(sibling(tmp_path / "others"))
    venv.install(build(user()))
    (venv.site / "base.pth").write_text(str(base.site))
    report = repair_in(venv)
    assert (report.outcome, codes(report)) == ("unchanged", {"sibling-elsewhere"})
    assert str(base.site.resolve()) in messages(report)


def test_path_that_works_on_this_machine_is_kept(venv, build, tmp_path):
    (tmp_path / HOST.file("engine")).write_bytes(library(HOST, HOST.name("engine")))
    rpaths = ["/home/gone", str(tmp_path)]
    venv.install(build(user(rpaths=rpaths) | {"pkg/libidle.so": library(HOST, rpath=rpaths)}))
    assert repair_in(venv).exit_code == 0
    assert links((venv.site / "pkg/libidle.so").read_bytes()).rpaths == [str(tmp_path)]
    assert links((venv.site / MODULE).read_bytes()).rpaths == rpaths
    assert dlopen(venv.site / MODULE).returncode == 0


def test_audit_of_a_whole_environment(installed, tmp_path):
    installed.install(sibling(tmp_path / "others"))
    (installed.site / "odd-1.0.dist-info").mkdir()
    result = cli("check", "--installed", "--python", installed.python, "--format=json", status=1)
    packages = json.loads(result.stdout)["packages"]
    statuses = {each["source"]: each["exit_code"] for each in packages}
    assert statuses == {"friend": 0, "odd": 0, "pkg": 1}


def test_audit_of_an_empty_environment(venv):
    result = cli("check", "--installed", "--python", venv.python)
    assert result.stdout == f"Environment: {venv.path}\n0 packages: nothing to check\n"


def test_distribution_that_an_audit_skips_is_an_assumption(venv):
    (venv.site / "odd-1.0.dist-info").mkdir()
    (report,) = wheelfix.check(options=wheelfix.Options(installed=True, python=venv.python))
    assert [assumption.kind for assumption in report.assumptions] == ["not-analysed"]


@linux_only
@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "libpython9.so: cannot open shared object file"),
        (b"not a program", "Exec format error"),
        (b"#!/bin/sh\n", "it gave no answer"),
    ],
    ids=["library", "format", "silent"],
)
def test_interpreter_that_does_not_start_gets_its_reason(tmp_path, content, reason):
    python = tmp_path / "python"
    python.write_bytes(content or program(HOST, ["libpython9.so"]))
    python.chmod(0o755)
    complaint = cli("why", "pkg", "--python", python, status=2).stderr
    assert reason in " ".join(complaint.split())


def test_bad_usage(venv):
    def complaint(*arguments):
        return cli(*arguments, status=2).stderr

    assert "not installed" in complaint("check", "--installed", "pkg", "--python", venv.python)
    assert "name the distributions" in complaint("repair", "--installed", "--python", venv.python)
    assert "not a working Python" in complaint("check", "--installed", "--python", "/no/python")
    assert "work on wheels" in complaint("repair", "--installed", "pkg", "-w", "out")
    cli("show", "--installed", "pytest", "--python", sys.executable)

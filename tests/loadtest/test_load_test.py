"""--load-test and --test-command."""

import pytest
from support import wheels
from support.commands import (
    WHEELFIX,
    check,
    cli,
    codes,
    left_alone,
    linux_only,
    messages,
    repair,
    run,
    snapshot,
    subjects,
)
from support.siblings import sibling, user
from support.toolchain import EXT, HOST, LINUX, S390X, extension, gcc, library, program


def at_load(statement):
    return f"__attribute__((constructor)) static void start(void) {{ {statement}; }}"


def test_repaired_wheel_passes_and_the_environment_is_untouched(venv, broken):
    venv.install(broken)  # the old, broken version must not be what is tested
    before = snapshot(venv.path)
    assert check(broken, load_test=True, python=venv.python).load_test == "failed"
    command = "python -c 'import pkg; assert pkg.library.f_ops() == 42'"
    report = repair(broken, test_command=command, python=venv.python)
    assert (report.outcome, report.load_test) == ("repaired", "passed")
    assert snapshot(venv.path) == before


def test_installed_distribution_is_tested_before_it_changes(venv, broken):
    venv.install(broken)
    before = snapshot(venv.path)
    options = {"installed": True, "python": venv.python}
    assert repair("pkg", test_command="false", **options).outcome == "refused"
    assert snapshot(venv.path) == before
    assert repair("pkg", load_test=True, **options).load_test == "passed"


@pytest.mark.parametrize("place", ["friend/lib", "pkg"])
@pytest.mark.parametrize("how", ["installed", "given"])
def test_siblings_are_laid_out_too(venv, build, tmp_path, how, place):
    friend = sibling(tmp_path / "others", place=place)
    if how == "installed":
        venv.install(friend)
    siblings = [venv.site if how == "installed" else friend]
    report = repair(build(user()), load_test=True, python=venv.python, siblings=siblings)
    assert report.load_test == "passed"


def test_failing_test_command_keeps_the_wheel_unwritten(broken):
    report = left_alone(broken, 1, test_command="echo operator is not registered; exit 3")
    assert "status 3: operator is not registered" in messages(report)


@linux_only
def test_undefined_symbol(build):
    data = gcc("int nowhere(void); int f(void) { return nowhere(); }")
    report = check(build({"pkg/liba.so": data}), load_test=True)
    assert "undefined symbol: nowhere" in messages(report)


@linux_only
def test_two_libraries_that_register_the_same_kernel(build):
    registry = """
        #include <stdio.h>
        #include <stdlib.h>
        int f_registry(void) {
            static int count;
            if (count++) { fputs("kernel add.out is already registered", stderr); abort(); }
        }"""
    files = {"pkg/libregistry.so": gcc(registry, flags=["-Wl,-soname,libregistry.so"])}
    for name in "ab":
        code = f"int f_registry(void); int {name}; {at_load('f_registry()')}"
        files[f"pkg/lib{name}.so"] = gcc(code, ["libregistry.so"])
    report = left_alone(build(files), 1, load_test=True)
    assert "together was killed by signal 6" in messages(report)
    assert "add.out is already registered" in messages(report)


@linux_only
def test_hang(build):
    wheel = build({"pkg/liba.so": gcc(at_load("for (;;)"))})
    assert "timed out" in messages(left_alone(wheel, 1, load_test=True, load_timeout=1))


@linux_only
def test_loader_variables_are_cleared(build, tmp_path, monkeypatch):
    (tmp_path / "libengine.so").write_bytes(library(LINUX, "libengine.so"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert check(build(user()), load_test=True, exclude=["libengine*"]).load_test == "failed"


@linux_only
def test_executable_is_linked_but_not_run(build):
    files = {"pkg/tool": program(LINUX, ["libb.so"], ["$ORIGIN"])}
    report = check(build(files | {"pkg/libb.so": library(LINUX, "libb.so")}), load_test=True)
    assert report.exit_code == 0
    report = check(build(files | {"pkg/libb.so": library(LINUX, "libother.so")}), load_test=True)
    assert "undefined symbol: f_b" in messages(report)


@linux_only
def test_no_code_runs_without_the_flag(build, tmp_path):
    marker = tmp_path / "ran"
    code = "#include <stdio.h>\n" + at_load(f'fopen("{marker}", "w")')
    wheel = build(wheels.broken_files() | {"pkg/liba.so": gcc(code)})
    assert repair(wheel).load_test is None
    assert not marker.exists()
    repair(wheel, load_test=True)
    assert marker.exists()


@pytest.mark.parametrize(("target", "python"), [(S390X, "py3-none"), (HOST, "cp36-cp36m")], ids=str)
def test_wheel_for_another_platform_is_never_called_passed(build, target, python):
    report = repair(build(wheels.broken_files(target), target, python=python), test_command="true")
    assert (report.outcome, report.load_test) == ("repaired", "skipped")
    assert "not-load-tested" in codes(report)


@linux_only
def test_temporary_folder_that_forbids_code_is_named_as_the_cause(broken, tmp_path):
    (tmp_path / "noexec").mkdir()
    script = 'mount -t tmpfs -o noexec none "$TMPDIR" && exec "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    options = {"env": {"TMPDIR": str(tmp_path / "noexec")}, "status": None}
    if run(*mounted, "true", **options).returncode:
        pytest.skip("needs a mount namespace")
    output = run(*mounted, *WHEELFIX, "repair", "--load-test", broken, **options)
    assert (output.returncode, "noexec" in output.stdout) == (1, True)
    assert "load-failed" not in output.stdout


@linux_only
def test_module_is_imported_by_its_name(build):
    files = {"pkg/__init__.py": "", f"pkg/_ext{EXT}": extension("_ext")}
    assert check(build(files), load_test=True).load_test == "passed"
    report = check(build(files | {"pkg/__init__.py": "raise ValueError('no')"}), load_test=True)
    assert (report.load_test, codes(report)) == ("failed", {"load-failed"})


@linux_only
def test_module_whose_suffix_this_python_never_imports(build):
    files = {
        f"pkg/_ext.cpython-3{minor}-{EXT.split('-', 2)[2]}": extension("_ext") for minor in "67"
    }
    assert check(build(files)).exit_code == 0
    assert check(build(files), load_test=True).load_test == "failed"
    files[f"pkg/_ext{EXT}"] = extension("_ext")
    assert check(build(files), load_test=True).load_test == "passed"


@linux_only
def test_requirement_that_the_environment_lacks_is_not_the_wheels_fault(build):
    files = {"pkg/__init__.py": "import absent_requirement", f"pkg/_ext{EXT}": extension("_ext")}
    report = check(build(files), load_test=True)
    assert (report.exit_code, subjects(report, "not-load-tested")) == (0, {"absent_requirement"})


def test_top_level_packages_are_imported_too(build):
    files = {"pkg/__init__.py": "raise OSError('no libfoo')", "pkg/libcore.so": library(HOST)}
    report = check(build(files), load_test=True)
    assert (report.load_test, codes(report, "error")) == ("failed", {"load-failed"})
    assert "no libfoo" in messages(report)


def test_pure_package_has_only_its_import_tested(build):
    stray = {"tests/__init__.py": "1 / 0", "setup.py": "1 / 0", "utils.py": "1 / 0"}
    output = cli("check", "--load-test", build({"pkg/__init__.py": ""} | stray, "any")).stdout
    assert output.endswith(": ok; no native files; import test passed\n")


@pytest.mark.parametrize("files", [{"pkg/data.txt": ""}, {"pkg/__init__.py": "import absent"}])
def test_a_test_of_nothing_does_not_pass(build, files):
    report = check(build(files, "any"), load_test=True)
    assert (report.load_test, report.exit_code) == ("skipped", 0)
    assert codes(report) == {"not-load-tested"}


def test_package_that_imports_a_module_in_its_own_place(build):
    init = """import importlib, sys
package = sys.modules.pop("pkg")
sys.path.insert(0, __path__[0])
native = importlib.import_module("pkg")
sys.modules["pkg"] = package
sys.modules["pkg.pkg"] = None  # as with cv2, it cannot be imported again
"""
    wheel = build({"pkg/__init__.py": init, f"pkg/pkg{EXT}": extension("pkg")})
    assert check(wheel, load_test=True).load_test == "passed"


@pytest.mark.parametrize(("project", "outcome"), [("space", "skipped"), ("space_part", "failed")])
def test_package_in_a_namespace_is_imported_if_it_is_the_project(build, project, outcome):
    wheel = build({"space/part/__init__.py": "1 / 0"}, "any", project)
    assert check(wheel, load_test=True).load_test == outcome

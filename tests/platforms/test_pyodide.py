"""Wheels for Pyodide: what is found and repaired, and whether the real Pyodide agrees."""

import pytest
from support import wheels
from support.commands import (
    check,
    cli,
    codes,
    left_alone,
    messages,
    repair,
    repaired,
    subjects,
)
from support.pyodide import (
    FIRST_WITH_RPATHS,
    NEWEST,
    WITHOUT_RPATHS,
    extension,
    library,
    needs_pyodide,
    program,
    side_module,
    trials_in,
)
from support.toolchain import LINUX
from support.toolchain import library as elf_library

MODULE = "pkg/_ext.abi3.so"
IMPORT = "from . import _ext\n"
CAUGHT = "try:\n    from . import _ext\nexcept ImportError:\n    _ext = None\n"


def needing_core(rpaths=(), core="pkg/lib/libcore.so", module=MODULE, source=IMPORT):
    """A package whose `_ext.value()` is 42, if it reaches its library."""
    files = {"pkg/__init__.py": source, module: extension("_ext", ["libcore.so"], rpaths)}
    return files | ({core: library("libcore.so", value=42)} if core else {})


def healthy(more=(), **options):
    return needing_core(["$ORIGIN/lib"], **options) | dict(more)


def with_dependency(name):
    """LLD records only a file's name, so the path is put in afterwards."""
    placeholder = "libcore.".ljust(len(name), "x")
    module = extension("_ext", [placeholder]).replace(placeholder.encode(), name.encode())
    return healthy({MODULE: module})


def misnamed():
    module = extension("_other", ["libcore.so"], ["$ORIGIN/lib"])
    return healthy({MODULE: module})


def for_a_later_python():
    code = "extern int PyFrozenDict_Type; int *frozendict(void) { return &PyFrozenDict_Type; }"
    return healthy({MODULE: extension("_ext", ["libcore.so"], ["$ORIGIN/lib"], code)})


WORKING = {
    "rpath": healthy,
    "first of a list": lambda: needing_core(["$ORIGIN/lib:/usr/lib"]),
    "token before a letter": lambda: needing_core(["$ORIGINs"], core="pkgs/libcore.so"),
    "in site-packages": lambda: needing_core(core="libcore.so"),
    "absolute rpath": lambda: needing_core(["/lib/python3.14/site-packages/pkg/lib"]),
    "the Python of the platform": lambda: healthy(module=f"pkg/_ext{NEWEST.suffix}"),
    "program as data": lambda: healthy({"pkg/page.wasm": program()}),
    "spare module for Linux": lambda: healthy(
        {"pkg/_ext.cpython-314-x86_64-linux-gnu.so": elf_library(LINUX)}
    ),
}
REPAIRABLE = {
    "no rpath": (needing_core, "unreachable-library"),
    "beside": (lambda: needing_core(core="pkg/libcore.so"), "unreachable-library"),
    "in NAME.libs": (lambda: needing_core(core="pkg.libs/libcore.so"), "unreachable-library"),
    "braces": (lambda: needing_core(["${ORIGIN}/lib"]), "foreign-token"),
    "token of macOS": (lambda: needing_core(["@loader_path/lib"]), "foreign-token"),
    "second of a list": (lambda: needing_core(["$ORIGIN:$ORIGIN/lib"]), "foreign-token"),
    "before a letter, in a list": (
        lambda: needing_core(["$ORIGIN:$ORIGINs"], core="pkgs/libcore.so"),
        "foreign-token",
    ),
    "caught import": (lambda: needing_core(source=CAUGHT), "unreachable-library"),
    "build path": (lambda: with_dependency("/home/ci/libcore.so"), "misnamed-need"),
    "relative path": (lambda: with_dependency("./lib/libcore.so"), "misnamed-need"),
}
BROKEN = {
    "missing": (lambda: needing_core(core=None), "missing-library"),
    "left to the system": (lambda: needing_core(["/usr/local/lib"], core=None), "missing-library"),
    "unused library": (
        lambda: healthy({"pkg/libspare.so": library("libspare.so", ["libgone.so"])}),
        "missing-library",
    ),
    "other Python": (lambda: healthy(module=f"pkg/_ext{FIRST_WITH_RPATHS.suffix}"), "wrong-suffix"),
    "suffix of Linux": (
        lambda: healthy(module="pkg/_ext.cpython-314-x86_64-linux-gnu.so"),
        "wrong-suffix",
    ),
    "ELF module": (lambda: healthy({MODULE: elf_library(LINUX)}), "missing-architecture"),
    "unused ELF library": (lambda: healthy({"pkg/libx.so.1": elf_library(LINUX)}), "not-loadable"),
    "linker script": (lambda: healthy({"pkg/libx.so": "INPUT(libx.so.1)\n"}), "not-loadable"),
    "program as a module": (lambda: healthy({MODULE: program()}), "missing-architecture"),
    "cut short": (lambda: healthy({MODULE: healthy()[MODULE][:-9]}), "missing-architecture"),
    "variable of a later Python": (for_a_later_python, "undefined-symbol"),
    "misnamed module": (misnamed, "missing-init-function"),
}


@pytest.mark.parametrize("case", WORKING)
def test_working_wheel_has_no_error(build, case):
    report = check(build(WORKING[case](), NEWEST))
    assert report.exit_code == 0, messages(report)
    assert "system-symbols" in {each.kind for each in report.assumptions}


@pytest.mark.parametrize("case", REPAIRABLE)
def test_fault_is_repaired(build, case):
    files, code = REPAIRABLE[case]
    wheel = build(files(), NEWEST)
    report = check(wheel)
    assert (report.exit_code, code in codes(report)) == (1, True), messages(report)
    repaired(wheel)
    assert not check(wheel).findings


@pytest.mark.parametrize("case", BROKEN)
def test_fault_is_an_error(build, case):
    files, code = BROKEN[case]
    assert codes(left_alone(build(files(), NEWEST), 1), "error") == {code}


def trial(folder, files, release=NEWEST):
    """Give the package a name that no other trial has, since dlopen remembers paths."""
    name = f"p{len(list(folder.iterdir())):02}"
    renamed = {}
    for path, data in files.items():
        content = data.encode() if isinstance(data, str) else data
        renamed[path.replace("pkg", name)] = content.replace(b"/pkg/", f"/{name}/".encode())
    wheel = wheels.build(folder, renamed, release, name=name)
    return {
        "wheel": wheel,
        "code": f"try:\n import {name}; value = {name}._ext.value()\n"
        "except ImportError:\n value = None\nvalue",
    }


def works(release, trials):
    results = trials_in(release, list(trials.values()))
    return {case: each.get("value") == 42 for case, each in zip(trials, results, strict=True)}


@needs_pyodide
def test_pyodide_agrees_on_every_case(tmp_path):
    working = {case: trial(tmp_path, files()) for case, files in WORKING.items()}
    broken = {case: trial(tmp_path, files()) for case, (files, _) in (REPAIRABLE | BROKEN).items()}
    for case, (files, _) in REPAIRABLE.items():
        working[f"repaired: {case}"] = each = trial(tmp_path, files())
        repaired(each["wheel"])
    expected = dict.fromkeys(working, True) | dict.fromkeys(broken, False)
    assert works(NEWEST, working | broken) == expected


def library_first(files):
    return dict(reversed(files.items()))


FAR = {
    "core": "pkg/lib/libcore.so",
    "module": "pkg/ops/_ext.abi3.so",
    "source": "from .ops import _ext",
}
BEFORE_RPATHS = {
    "beside": (lambda: needing_core(core="pkg/libcore.so"), True),
    "below": (needing_core, True),
    "in NAME.libs": (lambda: needing_core(core="pkg.libs/libcore.so"), True),
    "in another .libs": (lambda: needing_core(core="pkg_.libs/libcore.so"), False),
    "earlier in the wheel": (lambda: library_first(needing_core(**FAR)), True),
    "later in the wheel": (lambda: needing_core(**FAR), False),
    "later, with an rpath": (lambda: needing_core(["$ORIGIN/../lib"], **FAR), False),
}


@pytest.mark.parametrize("case", BEFORE_RPATHS)
def test_old_pyodide_gets_no_edit(build, case):
    files, loads = BEFORE_RPATHS[case]
    report = left_alone(build(files(), WITHOUT_RPATHS), 0 if loads else 1)
    assert codes(report) == (set() if loads else {"unreachable-library"})
    assert ("too old to honour an rpath" in messages(report)) != loads
    assert ("Move the library into pkg.libs" in messages(report)) != loads
    doubts = [each.subjects for each in report.assumptions if "0.26" in each.message]
    assert doubts == ([("libcore.so",)] if loads and case != "in NAME.libs" else [])


@needs_pyodide
def test_old_pyodide_agrees_on_every_case(tmp_path):
    trials = {
        c: trial(tmp_path, files(), WITHOUT_RPATHS) for c, (files, _) in BEFORE_RPATHS.items()
    }
    assert works(WITHOUT_RPATHS, trials) == {c: loads for c, (_, loads) in BEFORE_RPATHS.items()}


def test_old_pyodide_gets_no_rpath_on_request_or_for_tidiness(build):
    wheel = build(needing_core(["/home/ci/build", "${ORIGIN}"]), WITHOUT_RPATHS)
    assert "ignores rpaths" in messages(left_alone(wheel))
    assert "ignores rpaths" in messages(left_alone(wheel, 1, add_rpath=["_ext*=$ORIGIN/lib"]))


@pytest.mark.parametrize("python", ["cp310-abi3", "py3-none", "cp314-cp314"])
def test_platform_has_one_python_whatever_the_tag_allows(build, python):
    files = healthy(module=f"pkg/_ext{NEWEST.suffix}")
    assert not check(build(files, NEWEST, python=python)).findings


def test_python_of_an_unknown_platform_comes_from_the_tag(build):
    files = needing_core(module="pkg/_ext.cpython-320-wasm32-emscripten.so", source=CAUGHT)
    wheel = build(files, "pyemscripten_2031_0_wasm32", python="cp320-cp320")
    assert codes(check(wheel), "error") == {"unreachable-library"}
    repaired(wheel)


def test_optional_module_that_only_fails_to_import_is_a_warning(build):
    report = check(build(misnamed() | {"pkg/__init__.py": CAUGHT}, NEWEST))
    assert codes(report, "warning") == codes(report) == {"missing-init-function"}


def test_symbols_are_left_to_the_runtime(build):
    code = "extern int from_runtime; int f(void) { return from_runtime; }"
    wheel = build({"pkg/liba.so": side_module(code)}, NEWEST)
    assert "assumption[system-symbols]" in cli("check", "--strict", "-v", wheel).stdout


def test_sibling_needs_a_route_even_if_it_is_loaded_first(build):
    sibling = build({"base/libcore.so": library("libcore.so")}, NEWEST, name="base")
    wheel = build(needing_core(core=None), NEWEST, requires=["base"])
    assert codes(check(wheel, siblings=[sibling]), "error") == {"sibling-without-route"}
    assert b"$ORIGIN/../base" in repaired(wheel, siblings=[sibling])[MODULE]


def test_old_pyodide_has_a_sibling_that_was_installed_first(build):
    sibling = build({"base/libcore.so": library("libcore.so")}, WITHOUT_RPATHS, name="base")
    wheel = build(needing_core(core=None), WITHOUT_RPATHS, requires=["base"])
    assert codes(left_alone(wheel, siblings=[sibling]), "warning") == {"unreachable-library"}


@pytest.mark.parametrize(
    ("plat", "status"), [("pyemscripten_2025_0_wasm32", 0), (NEWEST.platform, 1)]
)
def test_only_the_same_platform_installs_it_under_either_name(build, plat, status):
    assert check(build(healthy(), FIRST_WITH_RPATHS), plat=plat).exit_code == status


def test_library_package_of_pyodide_can_be_excluded(build):
    wheel = build(needing_core(core=None), NEWEST)
    assert subjects(check(wheel), "missing-library") == {"libcore.so"}
    assert not left_alone(wheel, exclude=["libcore.so"]).findings


def test_show_names_what_was_tried(build):
    shown = cli("show", build(needing_core(["${ORIGIN}/lib"]), NEWEST), status=None).stdout
    assert "libcore.so: NOT FOUND" in shown
    assert "tried ${ORIGIN}/lib/libcore.so" in shown


@pytest.mark.parametrize("files", [healthy, needing_core])
def test_bundling_is_refused(build, files):
    report = left_alone(build(files(), NEWEST), 1, bundle=True)
    assert "auditwheel-emscripten" in messages(report)


def test_load_test_says_that_it_cannot_run(build):
    assert "not-load-tested" in codes(repair(build(needing_core(), NEWEST), load_test=True))


@pytest.mark.parametrize("platform", ["any", LINUX], ids=str)
def test_webassembly_is_data_to_other_platforms(build, platform):
    files = {"pkg/a.wasm": program(), "pkg/b.wasm": library("libb.so"), "pkg/c.wasm": b"\0asm\1"}
    wheel = build(files, platform)
    assert cli("check", wheel).stdout == f"{wheel}: ok; no native files\n"

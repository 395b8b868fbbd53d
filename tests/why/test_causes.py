"""Each common cause: break an environment, ask about the real error, and run the answer."""

import json
import os
import shutil
import sys
import time

import pytest
from support import wheels
from support.commands import cli, codes, linux_only, repair, run
from support.places import Place
from support.toolchain import ARM_MAC, EXT, LINUX, S390X, extension, gcc, library, program

from wheelfix.why.clues import read_clues
from wheelfix.why.search import find_answer

pytestmark = linux_only

MODULE = f"pkg/_ext{EXT}"
FAILED_PLUGIN = 'Could not load the Qt platform plugin "xcb" in "{}" even though it was found.'


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


def package(module=None):
    return {"pkg/__init__.py": "from . import _ext", MODULE: module or extension("_ext")}


def module_that(statements, **options):
    """The module `_ext`, which runs some C when it is imported."""
    code = f"""
        #include <Python.h>
        static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "_ext", 0, -1}};
        PyMODINIT_FUNC PyInit__ext(void) {{ {statements} return PyModule_Create(&module); }}
    """
    return gcc(code, **options)


@pytest.mark.parametrize(
    "damage",
    [lambda data: None, lambda data: data[:20], lambda data: bytes(len(data))],
    ids=["gone", "too short", "invalid header"],
)
def test_damaged_module(place, damage):
    place.install("pkg", package())
    file = place.site / MODULE
    content = damage(file.read_bytes())
    file.unlink()
    if content:
        file.write_bytes(content)
    assert "damaged-file" in codes(place.check(), "error")
    place.cure("import pkg", "damaged-file")


def test_bus_error(place):
    place.install("pkg", package())
    os.truncate(place.site / MODULE, 4096)
    error = run("bash", "-c", f"{place.venv.python} -c 'import pkg'; exit 1", status=1).stderr
    assert "Bus error" in error
    assert place.ask(error)["faults"][0]["finding"]["code"] == "damaged-file"


def test_edits_and_deleted_tests_are_only_warnings_and_explain_nothing(place):
    place.install("pkg", package() | {"pkg/tests/test_it.py": "import pkg"})
    shutil.rmtree(place.site / "pkg/tests")
    (place.site / "pkg/__init__.py").write_text("from . import _ext\n1 / 0")
    report = place.check()
    assert (codes(report), report.exit_code) == ({"damaged-file"}, 0)
    assert not place.ask(place.error_of("import pkg"), status=0)["faults"]


def test_repaired_file_is_not_damaged_and_damage_stops_no_repair(place):
    place.install("pkg", wheels.broken_files(LINUX) | {"pkg/extra.py": "x = 1"})
    (place.site / "pkg/extra.py").unlink()
    report = repair("pkg", installed=True, python=place.venv.python)
    assert (report.outcome, report.exit_code) == ("repaired", 0)
    assert [each.subjects for each in place.check().findings] == [("pkg/extra.py",)]


def test_overwritten_files(place):
    place.install("pkg", package() | {"pkg/__init__.py": "from . import _ext\nextra = 1"})
    place.install("pkg_lite", package(module_that("")))
    assert codes(place.check()) == {"overwritten-file"}
    assert not place.check("pkg-lite").findings
    assert "pkg-lite" in place.cure("import pkg; pkg.extra", "overwritten-file")["message"]


def test_files_that_went_with_another_distribution(place):
    place.install("pkg", package())
    shutil.rmtree(place.site / "pkg")
    place.cure("import pkg", "damaged-file")


def numpy_user(name):
    """A module that gets NumPy's C API as NumPy's headers do."""
    return module_that(f"""
        PyObject *numpy = PyImport_ImportModule("{name}._multiarray_umath");
        if (!numpy) return NULL;
        PyObject *api = PyObject_GetAttrString(numpy, "_ARRAY_API");
        if (!api) {{
            PyErr_SetString(PyExc_AttributeError, "_ARRAY_API not found");
            return NULL;
        }}
        PyCapsule_GetPointer(api, "datetime.datetime_CAPI");
    """)


@pytest.mark.parametrize("is_held", [False, True], ids=["hold numpy", "numpy 2 is required"])
def test_numpy_1_build(place, is_held):
    api = "from datetime import datetime_CAPI as _ARRAY_API"
    old, new = "numpy/core/_multiarray_umath.py", "numpy/_core/_multiarray_umath.py"
    place.publish("numpy", {old: api}, "1.26.4")
    place.install("numpy", {old: "", new: api}, "2.0.1")
    place.install("pkg", package(numpy_user("numpy.core")), requires=["numpy"])
    if is_held:
        place.install("modern", {"modern.py": ""}, requires=["numpy>=2"])
    if is_held or sys.version_info >= (3, 13):  # which NumPy 1 does not support
        place.publish("pkg", package(numpy_user("numpy._core")), "2.0", ["numpy"])
    assert codes(place.check(), "error") == {"numpy-mismatch"}
    place.cure("import pkg", "numpy-mismatch")
    assert not place.check().findings


def operators(place, engine_version, own_version, pin):
    """A package whose library registers an operator only with the engine that it was built for."""

    def engine(value):
        return {"engine/libengine.so": library(LINUX, "libengine.so", value=value)}

    source = (
        "import ctypes\n"
        "ops = ctypes.CDLL(__path__[0] + '/libops.so')\n"
        "if ops.f_ops() != 2: raise RuntimeError('operator pkg:' + ':nms does not exist')"
    )
    name = 'char name[] = "pkg::nms";'
    ops = library(LINUX, "libops.so", ["libengine.so"], ["$ORIGIN/../engine"], code=name)
    files = {"pkg/__init__.py": source, "pkg/libops.so": ops}
    place.publish("engine", engine(1), "1.0")
    place.publish("pkg", files, "1.0", [pin])
    place.install("engine", engine(5), engine_version)
    place.install("pkg", files, own_version, [pin])


@pytest.mark.parametrize(
    ("engine", "own", "code"),
    [("2.0", "1.0", "version-conflict"), ("1.0+cu128", "1.0+cpu", "build-mismatch")],
)
def test_pair_that_does_not_match(place, engine, own, code):
    operators(place, engine, own, "engine==1.0")
    assert codes(place.check()) == {code}
    assert not place.ask("pkg", status=0)["faults"]
    place.cure("import pkg", code)


def test_fault_of_a_whole_package_is_not_listed_as_a_faulty_file(place):
    place.install("engine", {"engine/libengine.so": library(LINUX, "libengine.so")}, "2.0")
    needs, code = ["libgone.so", "libengine.so"], 'char name[] = "pkg::nms";'
    files = {
        f"pkg/{name}": library(LINUX, name, needs, ["$ORIGIN/../engine"], code=code)
        for name in ("liba.so", "libb.so")
    }
    place.install("pkg", files, requires=["engine==1.0"])
    error = "OSError: libgone.so: cannot open shared object file; pkg::nms does not exist"
    faulty = [each["finding"]["file"] for each in place.ask(error)["faults"]]
    assert faulty == ["pkg/liba.so", "pkg/libb.so", ""]
    text = cli("why", error, "--python", place.venv.python, status=1).stdout
    assert "Also faulty: libb.so" in text.splitlines()


def test_requirement_for_an_extra_or_another_python_is_no_conflict(place):
    place.install("engine", {"engine/libengine.so": library(LINUX, "libengine.so")})
    requires = ["engine>1; extra == 'fast'", "engine<1; python_version < '3'", "absent==3"]
    place.install("pkg", package(), requires=requires)
    assert not place.check().findings


@pytest.mark.parametrize(
    ("target", "suffix"),
    [(ARM_MAC, ".cpython-311-darwin.so"), (S390X, ".abi3.so")],
    ids=["system", "machine"],
)
def test_wheel_for_another_platform(place, target, suffix):
    module = library(target, code="void PyInit__ext(void) {}")
    files = {"pkg/__init__.py": "import pkg._ext", f"pkg/_ext{suffix}": module}
    place.install("pkg", files, tag=f"py3-none-{target.platform}")
    place.publish("pkg", package())
    assert "foreign-wheel" in codes(place.check(), "error")
    place.cure("import pkg", "foreign-wheel")


def test_wheel_for_another_python(place):
    name = "pkg/_ext.cpython-39-" + EXT.split("-", 2)[2]
    files = {"pkg/__init__.py": "import pkg._ext", name: extension("_ext")}
    place.install("pkg", files, tag=f"cp39-cp39-{LINUX.platform}")
    place.publish("pkg", package())
    assert not place.ask(place.error_of("import unrelated"), status=0)["faults"]
    place.cure("import pkg", "wrong-suffix")


def test_variable_that_puts_an_old_copy_first(place, tmp_path):
    files = package(extension("_ext", ["liblink.so"], ["$ORIGIN"]))
    place.install("pkg", files | {"pkg/liblink.so": library(LINUX, "liblink.so")})
    (tmp_path / "old").mkdir()
    old = gcc("int f_link_1(void) { return 1; }", flags=["-Wl,-soname,liblink.so"])
    (tmp_path / "old/liblink.so").write_bytes(old)
    place.variables["LD_LIBRARY_PATH"] = f"{tmp_path}/old:{tmp_path}/other"
    assert f"{tmp_path}/other" in place.ask(place.error_of("import pkg"))["next_command"]
    place.cure("import pkg", "wrong-copy")


def test_old_copy_in_a_conda_prefix(place, tmp_path):
    def runtime(version):
        (tmp_path / "map").write_text(f"{version} {{ global: start; }};")
        flags = ["-Wl,-soname,librun.so.6", f"-Wl,--version-script={tmp_path}/map"]
        return gcc("int start(void) { return 1; }", flags=flags)

    prefix = tmp_path / "conda"
    (prefix / "lib").mkdir(parents=True)
    (prefix / "conda-meta").mkdir()
    listing = {"name": "librun-ng", "version": "1", "files": ["lib/librun.so.6"]}
    (prefix / "conda-meta/librun-ng-1-0.json").write_text(json.dumps(listing))
    copy = prefix / "lib/librun.so.6"
    copy.write_bytes(runtime("RUN_3.4.30"))
    flags = [str(copy), f"-Wl,-rpath,{copy.parent}"]
    place.install("pkg", package(module_that("int start(void); start();", flags=flags)))
    copy.write_bytes(runtime("RUN_3.4.29"))
    answer = place.ask(place.error_of("import pkg"))
    assert answer["faults"][0]["finding"]["code"] == "wrong-copy"
    assert {"install", str(prefix), "'librun-ng>1'"} <= set(answer["next_command"].split())


def test_checkout_that_hides_the_installed_package(place, tmp_path):
    place.install("pkg", package())
    checkout = tmp_path / "checkout"
    (checkout / "pkg").mkdir(parents=True)
    (checkout / "pkg/__init__.py").write_text("from . import _ext")
    error = place.error_of(f"import sys; sys.path.insert(0, {str(checkout)!r}); import pkg")
    finding = place.ask(error)["faults"][0]["finding"]
    assert (finding["code"], finding["file"]) == ("wrong-copy", str(checkout / "pkg"))


@pytest.mark.parametrize("needs", [[], ["libgone.so"]], ids=["other version", "does not load"])
def test_vendored_copy_with_the_installed_binary(place, tmp_path, needs):
    place.install("pkg", {"pkg/__init__.py": "", f"_ext{EXT}": extension("_ext", needs)})
    (tmp_path / "tools/pkg").mkdir()
    source = "import _ext; raise Exception(f'Version mismatch with {_ext.__file__!r}')"
    (tmp_path / "tools/pkg/__init__.py").write_text(source)
    finding = place.ask(place.error_of("import pkg"))["faults"][0]["finding"]
    assert finding["code"] == ("missing-library" if needs else "wrong-copy")


def test_static_tls_that_an_earlier_import_used_up(place):
    for name in ("first", "pkg"):
        use = "static __thread volatile char room[1200]; room[0] = 1;"
        module = module_that(use, flags=["-ftls-model=initial-exec"])
        place.install(
            name, {f"{name}/__init__.py": "from . import _ext", f"{name}/_ext{EXT}": module}
        )
    place.venv.execute("import pkg")
    place.cure("import first, pkg", "static-tls")


def test_python_without_a_module_of_its_own(place, tmp_path):
    error = "Traceback (most recent call last):\nModuleNotFoundError: No module named '_sqlite3'"
    assert not place.ask(error, status=0)["explained"]
    # This Python, with the folder of its extension modules taken off the path.
    python = place.venv.python
    real = python.with_name("real")
    real.symlink_to(python.resolve())
    python.unlink()
    hide = "import sys; sys.path[:] = [p for p in sys.path if 'lib-dynload' not in p]"
    python.write_text(
        f'#!/bin/sh\n[ "$5" = _sqlite3 ] && exec {real} -I -S -c "{hide}; $4" "$5"\n'
        f'exec {real} "$@"\n'
    )
    python.chmod(0o755)
    assert "uses SQLite" in place.ask(error)["faults"][0]["finding"]["message"]


def test_requirement_that_is_not_installed(place):
    place.publish("engine", {"engine/__init__.py": ""})
    place.publish("engine", {"engine/__init__.py": "raise SystemExit(1)"}, version="2.0")
    place.install("pkg", {"pkg/__init__.py": "import engine"}, requires=["engine<2"])
    assert place.cure("import pkg", "missing-library")["subjects"] == ["engine"]


def test_module_for_python_2(place):
    place.install("pkg", package(gcc("void init_ext(void) {}")))
    finding = place.ask(place.error_of("import pkg"))["faults"][0]["finding"]
    assert "built for Python 2" in finding["message"]


def test_imported_module_comes_before_a_program_that_lacks_the_same(place):
    tool = program(LINUX, ["libcore.so"])
    place.install(
        "base", {"base/bin/tool": tool, "base/lib/libcore.so": library(LINUX, "libcore.so")}
    )
    place.install("pkg", {f"_ext{EXT}": extension("_ext", ["libcore.so"])}, requires=["base"])
    assert place.ask(place.error_of("import _ext"))["faults"][0]["distribution"] == "pkg"


def qt(folder, *needs):
    return {f"{folder}/plugins/platforms/libqxcb.so": library(LINUX, "libqxcb.so", needs)}


def test_qt_plugin_with_all_that_it_lacks(place):
    plugin = library(LINUX, "libqxcb.so", ["libQtXcb.so", "libfirst.so"], ["$ORIGIN/../.."])
    files = {
        "pkg/plugins/platforms/libqxcb.so": plugin,
        "pkg/libQtXcb.so": library(LINUX, "libQtXcb.so", ["libsecond.so"]),
        "pkg/plugins/platforms/libqvnc.so": library(LINUX, "libqvnc.so", ["libunused.so"]),
    }
    place.install("pkg", package() | files)
    message = FAILED_PLUGIN.format("")
    lacking = {each["finding"]["subjects"][0] for each in place.ask(message)["faults"]}
    assert lacking == {"libfirst.so", "libsecond.so"}
    assert not place.ask(f"could not connect to display\n{message}", status=0)["faults"]


def test_plugins_of_another_qt(place):
    source = "import os; os.environ['QT_QPA_PLATFORM_PLUGIN_PATH'] = __path__[0] + '/qt/plugins'"
    place.install("opencv_python", {"cv2/__init__.py": source} | qt("cv2/qt"))
    place.publish("opencv_python_headless", {"cv2/__init__.py": ""})
    start = (
        "import os, sys\n"
        "if folder := os.environ.get('QT_QPA_PLATFORM_PLUGIN_PATH'):\n"
        f"    sys.exit({FAILED_PLUGIN!r}.format(folder))"
    )
    place.install("gui", {"gui/__init__.py": start} | qt("gui"))
    place.cure("import cv2, gui", "wrong-copy")


@pytest.mark.parametrize("lines", [slice(None), slice(-1, None)], ids=["traceback", "last line"])
def test_find_library_in_pure_python(place, lines):
    source = (
        "from ctypes.util import find_library as _find_library\n"
        "for name in ('unheard', 'lib/unheard.dylib'):\n"
        "    if _find_library(name): break\n"
        "else: raise OSError('Unheard library not found')"
    )
    place.install("sound", {"sound.py": source}, tag="py3-none-any")
    error = "\n".join(place.error_of("import sound").splitlines()[lines])
    (fault,) = place.ask(error)["faults"]
    assert (fault["distribution"], fault["finding"]["subjects"]) == ("sound", ["unheard"])
    other = error.replace("Unheard library not found", "The device is busy")
    assert not place.ask(other, status=0)["faults"]


def test_optional_files_and_unrelated_faults_are_no_answer(place):
    extras = {"pkg/test/run_tests": program(LINUX, ["libgtest.so"])} | qt("pkg", "libabsent.so")
    place.install("pkg", package() | extras, requires=["broken"])
    assert not find_answer("pkg", place.venv.python).explained
    assert find_answer(f"{place.site}/pkg/test/run_tests", place.venv.python).explained
    place.install("broken", {f"broken{EXT}": extension("broken", ["libelse.so"])})
    frame = f'File "{place.site}/pkg/__init__.py", line 1\n'
    for error in ("ValueError: that is out of range", "Segmentation fault", "Illegal instruction"):
        answer = find_answer(frame + error, place.venv.python)
        assert (answer.explained, answer.exit_code) == (False, 0)


@pytest.mark.parametrize(
    ("english", "translated"),
    [
        (
            "libx.so.1: cannot open shared object file",
            "libx.so.1: Kann die Datei nicht öffnen: Nein",
        ),
        (
            "libx.so.1: cannot open shared object file",
            "libx.so.1: 无法打开共享对象文件: 没有那个文件",
        ),
        ("/a/b.so: undefined symbol: f_x", "/a/b.so: symbole non défini : f_x"),
        (
            "/a/b.so: undefined symbol: f_x, version V_1",
            "/a/b.so: 未定義シンボル: f_x, version V_1",
        ),
        (
            "/l/libs.so.6: version `CXX_3.4.30' not found (required by /a/b.so)",
            "/l/libs.so.6: Version »CXX_3.4.30« nicht gefunden (benötigt von /a/b.so)",
        ),
    ],
)
def test_translated_message(english, translated):
    one, other = read_clues(f"ImportError: {english}"), read_clues(f"ImportError: {translated}")
    assert one.is_specific
    for name in ("libraries", "symbols", "versions", "blamed", "codes"):
        assert getattr(one, name) == getattr(other, name)


def test_path_outside_site_packages_is_looked_up():
    known = {"/opt/my layer/pkg/a.py": "pkg/a.py", "/opt/pkg/b.so": "pkg/b.so"}
    text = 'File "/opt/my layer/pkg/a.py", line 1\nFile "/app/x.py"\nOSError: /opt/pkg/b.so: bad'
    assert read_clues(text, lambda path: known.get(str(path))).files == ["pkg/b.so", "pkg/a.py"]


@pytest.mark.parametrize(
    "piece", ["a", "a.", "/", "a/", "\n", " ", "1-", ".so", "libomp", "Error: ", "/site-packages"]
)
@pytest.mark.slow
def test_time_is_linear_in_the_log(piece):
    start = time.process_time()
    read_clues(f"ImportError: {piece * 100_000} x")
    read_clues(piece * 100_000)
    assert time.process_time() - start < 5


def test_error_of_the_environment_stops_no_repair(place):
    place.install("numpy", {"numpy/__init__.py": ""}, "2.0.1")
    place.install("pkg", wheels.broken_files(LINUX) | {MODULE: numpy_user("numpy.core")})
    assert repair("pkg", installed=True, python=place.venv.python).outcome == "repaired"
    assert place.venv.execute(wheels.VALUE).stdout.strip() == "42"
    assert codes(place.check()) == {"numpy-mismatch"}

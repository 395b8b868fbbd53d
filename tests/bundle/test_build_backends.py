"""Projects built by real backends go through the documented recipe, and then install and run."""

import shutil

import pytest
from support import wheels
from support.commands import Venv, check, linux_only, run
from support.recipes import (
    documented,
    needs_cibuildwheel,
    parsed_by_cibuildwheel,
    project_with_wheelfix,
    run_before_all,
    shell,
)

pytestmark = [pytest.mark.published, linux_only, needs_cibuildwheel]

SOURCES = {
    "base.c": "int outside(void); int base(void) { return outside() + 10; }",
    "core.c": "int base(void); int core(void) { return base() + 100; }",
    "tool.c": '#include <stdio.h>\nint core(void); int main(void) { printf("%d", core()); }',
    "ext.c": """
        #include <Python.h>
        int core(void);
        static PyObject *value(PyObject *self, PyObject *unused) { return PyLong_FromLong(core()); }
        static PyMethodDef methods[] = {{"value", value, METH_NOARGS}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext", 0, -1, methods};
        PyMODINIT_FUNC PyInit__ext(void) { return PyModule_Create(&module); }
    """,
}
PYPROJECT = """
[build-system]
requires = []
build-backend = "{backend}"
[project]
name = "real-demo"
version = "1.0"
"""
CMAKE = """
cmake_minimum_required(VERSION 3.18)
project(demo C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_library(OUTSIDE outside PATHS "@OUTSIDE@" REQUIRED)
add_library(base SHARED base.c)
target_link_libraries(base PRIVATE ${OUTSIDE})
add_library(core SHARED core.c)
target_link_libraries(core PRIVATE base)
add_executable(tool tool.c)
target_link_libraries(tool PRIVATE core)
Python_add_library(_ext MODULE WITH_SOABI ext.c)
target_link_libraries(_ext PRIVATE core)
install(TARGETS _ext DESTINATION demo)
install(TARGETS base core DESTINATION demo/lib)
install(TARGETS tool DESTINATION ${SKBUILD_SCRIPTS_DIR})
"""
MESON = """
project('demo', 'c')
outside = meson.get_compiler('c').find_library('outside', dirs: '@OUTSIDE@')
base = shared_library('base', 'base.c', dependencies: outside, install: true)
core = shared_library('core', 'core.c', link_with: base, install: true)
executable('tool', 'tool.c', link_with: core, install: true)
python = import('python').find_installation(pure: false)
python.extension_module('_ext', 'ext.c', link_with: core, subdir: 'demo', install: true)
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A home with the recipe's wheelfix and a Python to build with, and the recipe."""
    home = tmp_path_factory.mktemp("home")
    project = project_with_wheelfix(home / "project")
    options = parsed_by_cibuildwheel(project, documented("README.md", "repair-wheel-command"))
    run_before_all(options, project, home)
    tools = ["build", "scikit-build-core", "meson-python", "cmake", "ninja", "patchelf"]
    Venv.create(home / "build").pip("install", *tools)
    return home, options.repair_command


@pytest.mark.parametrize(
    ("backend", "filename", "text"),
    [("scikit_build_core.build", "CMakeLists.txt", CMAKE), ("mesonpy", "meson.build", MESON)],
    ids=["scikit-build-core", "meson-python"],
)
def test_two_libraries_a_program_and_an_external_library(
    machine, venv, tmp_path, backend, filename, text
):
    home, repair_command = machine
    outside, project = tmp_path / "outside", tmp_path / "project"
    outside.mkdir()
    compiler = ["gcc", "-xc", "-", "-shared", "-fPIC", "-Wl,-soname,liboutside.so.1"]
    run(*compiler, "-o", outside / "liboutside.so.1.2", input="int outside(void) { return 1; }")
    (outside / "liboutside.so.1").symlink_to("liboutside.so.1.2")
    (outside / "liboutside.so").symlink_to("liboutside.so.1")

    project.mkdir()
    files = {
        **SOURCES,
        "pyproject.toml": PYPROJECT.format(backend=backend),
        filename: text.replace("@OUTSIDE@", str(outside)),
    }
    for name, content in files.items():
        (project / name).write_text(content)
    env = {
        "HOME": str(home),
        "PATH": f"{home}/build/bin:/usr/bin:/bin",
        "LD_LIBRARY_PATH": str(outside),
    }
    shell("python -m build --wheel --no-isolation", project, env=env)
    (built,) = (project / "dist").iterdir()
    shell(repair_command, project, env=env, wheel=built, dest_dir=tmp_path / "wheelhouse")

    (output,) = (tmp_path / "wheelhouse").iterdir()
    assert "manylinux" in output.name
    assert not check(output).findings
    assert len([name for name in wheels.members(output) if ".so" in name]) == 4
    shutil.rmtree(outside)
    shutil.rmtree(project)
    venv.install(output)
    assert venv.execute("import demo._ext; print(demo._ext.value())").stdout == "111\n"
    assert run(venv.path / "bin/tool").stdout == "111"

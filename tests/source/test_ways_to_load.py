"""However Python spells the load of a library that is broken, `check` is red.

The texts have the form of `support.templates`. The real interpreter confirms each case.
"""

import re
import shutil
import sys
import textwrap

import pytest
from support import wheels
from support.commands import check, codes, linux_only, repaired, run
from support.packages import import_package, written
from support.toolchain import LINUX, PLAIN_LINUX
from support.windows import AMD64

from wheelfix.source.calls import FUNCTIONS, Action, may_catch_a_load

MODULE = "pkg/_ext.abi3.so"
ENGINE = "pkg/libs/libengine.so"
PLUGIN = "pkg/plugins/libplugin.so"

# Few cases spell the library's name, so that a search for that string cannot pass them.
VARIABLES = {
    "here": "here = os.path.dirname(__file__)",
    "kind": "kind = 'ENGINE'.lower()",
    "libs": "libs = os.path.join(os.path.dirname(__file__), 'libs')",
    "target": "target = '%s/libs/lib%s.so' % (os.path.dirname(__file__), 'ENGINE'.lower())",
}

SPELLINGS = {
    "f-string": 'ctypes.CDLL(f"{here}/libs/lib{kind}.so")',
    "whole name": 'ctypes.CDLL(os.path.join(here, "libs", "libengine.so"))',
    "listing of a computed folder": """
        folder = os.path.join(here, "".join(["li", "bs"]))
        for name in os.listdir(folder):
            ctypes.CDLL(os.path.join(folder, name))
    """,
    "name from a data file": """
        with open(os.path.join(here, "backend.txt")) as stream:
            ctypes.CDLL(os.path.join(here, "libs", stream.read().strip()))
        --- backend.txt
        libengine.so
    """,
    "path from a data file": """
        ctypes.CDLL(os.path.join(here, json.loads(pkgutil.get_data("pkg", "paths.json"))[0]))
        --- paths.json
        ["libs/libengine.so"]
    """,
    "percent with a mapping": 'ctypes.CDLL("%(a)s/libs/lib%(b)s.so" % {"a": here, "b": kind})',
    "format": 'ctypes.CDLL("{0}/libs/lib{1}.so".format(here, kind))',
    "replace": 'ctypes.CDLL(__file__.replace("__init__.py", "libs/lib" + kind + ".so"))',
    "slice": 'ctypes.CDLL(__file__[:-11] + "os.enignebil/sbil"[::-1])',
    "bytes": 'ctypes.CDLL(os.fsencode(here) + b"/libs/lib" + b"engine.so")',
    "augmented assignment": """
        path = here
        path += "/libs/lib"
        path += kind + ".so"
        ctypes.CDLL(path)
    """,
    "starred parts": 'ctypes.CDLL(os.path.join(*[here, "libs"], f"lib{kind}.so"))',
    "reduce": 'ctypes.CDLL(functools.reduce(os.path.join, [here, "libs", f"lib{kind}.so"]))',
    "walrus": 'if os.path.exists(path := f"{libs}/lib{kind}.so"): ctypes.CDLL(path)',
    "pathlib": 'ctypes.CDLL(pathlib.Path(__file__).with_name("libs").joinpath(f"lib{kind}.so"))',
    "rglob": '[ctypes.CDLL(each) for each in pathlib.Path(here).rglob("lib*.so")]',
    "scandir": "for entry in os.scandir(libs): ctypes.CDLL(entry.path)",
    "walk": """
        for folder, _, names in os.walk(here):
            for name in names:
                if name.startswith("lib"):
                    ctypes.CDLL(os.path.join(folder, name))
    """,
    "working directory": """
        os.chdir(libs)
        ctypes.CDLL(f"./lib{kind}.so")
    """,
    "default of an environment variable": 'ctypes.CDLL(os.getenv("PKG_LIBRARY", target))',
    "fallback of find_library": 'ctypes.CDLL(ctypes.util.find_library("pkg-none") or target)',
    "name from the environment": """
        ctypes.CDLL(f"{libs}/lib{os.environ.get('PKG_BACKEND', 'engine')}.so")
    """,
    "__path__": 'ctypes.CDLL(f"{__path__[0]}/libs/lib{kind}.so")',
    "__spec__": 'ctypes.CDLL(f"{__spec__.submodule_search_locations[0]}/libs/lib{kind}.so")',
    "sys.modules": """
        ctypes.CDLL(f"{os.path.dirname(sys.modules[__name__].__file__)}/libs/lib{kind}.so")
    """,
    "inspect": """
        folder = os.path.dirname(inspect.getfile(inspect.currentframe()))
        ctypes.CDLL(f"{folder}/libs/lib{kind}.so")
    """,
    "find_spec": """
        folder = os.path.dirname(importlib.util.find_spec("pkg").origin)
        ctypes.CDLL(f"{folder}/libs/lib{kind}.so")
    """,
    "importlib.resources": """
        for entry in (importlib.resources.files("pkg") / "libs").iterdir():
            with importlib.resources.as_file(entry) as path:
                ctypes.CDLL(path)
    """,
    "importlib.metadata": """
        for entry in importlib.metadata.files("pkg"):
            if entry.name.startswith("lib"):
                ctypes.CDLL(entry.locate())
    """,
    "file of the extension module": """
        from . import _ext
        ctypes.CDLL(f"{os.path.dirname(_ext.__file__)}/libs/lib{kind}.so")
    """,
    "constant from a star import": """
        from ._paths import *
        ctypes.CDLL(LIBRARY)
        --- _paths.py
        LIBRARY = "%s/libs/lib%s.so" % (os.path.dirname(__file__), "ENGINE".lower())
    """,
    "list that is appended to": """
        paths = []
        paths.append(target)
        while paths:
            ctypes.CDLL(paths.pop())
    """,
    "global that a function sets": """
        path = None
        def configure():
            global path
            path = target
        configure()
        ctypes.CDLL(path)
    """,
    "generator": """
        def candidates():
            yield target
        ctypes.CDLL(next(candidates()))
    """,
    "dataclass": """
        @dataclasses.dataclass
        class Settings:
            path: str
        ctypes.CDLL(Settings(target).path)
    """,
    "property": """
        class Settings:
            @property
            def path(self):
                return target
        ctypes.CDLL(Settings().path)
    """,
}

CALLS = {
    "keyword": "ctypes.CDLL(name=target)",
    "starred arguments": "ctypes.CDLL(*[target, 0])",
    "mapping of arguments": 'ctypes.CDLL(**{"name": target})',
    "PyDLL": "ctypes.PyDLL(target)",
    "item of cdll": "ctypes.cdll[target]",
    "attribute of cdll": "getattr(ctypes.cdll, target)",
    "own LibraryLoader": "ctypes.LibraryLoader(ctypes.CDLL).LoadLibrary(target)",
    "_ctypes": "import _ctypes; _ctypes.dlopen(target)",
    "star import": "from ctypes import *; cdll.LoadLibrary(target)",
    "__import__": '__import__("ctypes").CDLL(target)',
    "computed attribute": 'getattr(ctypes, "cdll".upper())(target)',
    "table of loaders": '{"c": ctypes.CDLL, "python": ctypes.PyDLL}["c"](target)',
    "partial": "functools.partial(ctypes.CDLL, target)()",
    "map": "list(map(ctypes.cdll.LoadLibrary, [target]))",
    "methodcaller": 'operator.methodcaller("LoadLibrary", target)(ctypes.cdll)',
    "lambda": "(lambda path: ctypes.CDLL(path))(target)",
    "dlopen of the C library": """
        process = ctypes.CDLL(None)
        process.dlerror.restype = ctypes.c_char_p
        process.dlopen.restype = ctypes.c_void_p
        if not process.dlopen(target.encode(), os.RTLD_NOW):
            raise OSError(process.dlerror())
    """,
    "eval": 'import ctypes; eval("ctypes.CDLL(target)")',
    "thread pool": "concurrent.futures.ThreadPoolExecutor().submit(ctypes.CDLL, target).result()",
    "subclass that knows the path": """
        class Engine(ctypes.CDLL):
            def __init__(self):
                super().__init__(target)
        Engine()
    """,
    "class body": """
        class Engine:
            handle = ctypes.CDLL(target)
    """,
    "default argument": """
        def compute(handle=ctypes.CDLL(target)):
            return handle
    """,
    "default of a parameter": """
        def load(path=target):
            return ctypes.CDLL(path)
        load()
    """,
    "loader as an argument": """
        def apply(function, argument):
            return function(argument)
        apply(ctypes.CDLL, target)
    """,
    "closure": """
        def loader(folder):
            def load(stem):
                return ctypes.CDLL(f"{folder}/lib{stem}.so")
            return load
        loader(libs)(kind)
    """,
    "decorator": """
        def loaded(function):
            return ctypes.CDLL(function())
        @loaded
        def engine():
            return target
    """,
    "inherited method": """
        class Base:
            def __init__(self):
                self.handle = ctypes.CDLL(self.path)
        class Engine(Base):
            path = target
        Engine()
    """,
    "__getattr__": """
        class Libraries:
            def __getattr__(self, stem):
                return ctypes.CDLL(f"{libs}/lib{stem}.so")
        Libraries().engine
    """,
    "context manager": """
        class Opened:
            def __init__(self, path):
                self.path = path
            def __enter__(self):
                return ctypes.CDLL(self.path)
            def __exit__(self, *error):
                pass
        with Opened(target):
            pass
    """,
    "alias from another file": """
        from ._compat import open_library
        open_library(target)
        --- _compat.py
        from ctypes import CDLL as open_library
    """,
    "helpers in two other files": """
        from .util import start
        start(target)
        --- util/__init__.py
        from .native import load
        def start(*arguments):
            return load(*arguments)
        --- util/native.py
        def load(path):
            return ctypes.CDLL(path)
    """,
    "attribute set from another file": """
        from . import _native
        _native.PATH = target
        _native.load()
        --- _native.py
        PATH = None
        def load():
            return ctypes.CDLL(PATH)
    """,
    "module imported by a computed name": """
        importlib.import_module(f"pkg.backends.{kind}")
        --- backends/engine.py
        ctypes.CDLL(f"{pathlib.Path(__file__).parents[1]}/libs/lib{__name__.split('.')[-1]}.so")
    """,
}

FROM_OUTSIDE = {
    "environment variable": """
        if "PKG_LIBRARY" in os.environ:
            ctypes.CDLL(os.environ["PKG_LIBRARY"])
    """,
    "folder from the environment": """
        for folder in filter(None, os.getenv("PKG_PATH", "").split(os.pathsep)):
            ctypes.CDLL(os.path.join(folder, "libvendor.so"))
    """,
    "parameter that nothing supplies": """
        def load_plugin(path):
            return ctypes.CDLL(path)
    """,
    "parameter of a constructor": """
        class Plugin:
            def __init__(self, path):
                self.handle = ctypes.CDLL(os.path.abspath(path))
    """,
    "command line": """
        def main():
            ctypes.CDLL(sys.argv[1])
    """,
    "find_library": 'ctypes.CDLL(ctypes.util.find_library("m"))',
    "find_library through a helper": """
        def load(path):
            return ctypes.CDLL(path)
        load(ctypes.util.find_library("m"))
    """,
    "absolute system path": """
        if os.path.exists("/usr/lib/vendor/libvendor.so"):
            ctypes.CDLL("/usr/lib/vendor/libvendor.so")
    """,
    "name of a system library": 'ctypes.CDLL("libm.so.6")',
    "the process itself": "ctypes.CDLL(None)",
    "beside a data file of the package": """
        DATA = os.path.join(here, "table.txt")
        ctypes.CDLL(os.environ.get("PKG_LIBRARY", "libm.so.6"))
    """,
}


def with_variables(text):
    """Put the definitions of the variables that the text uses before it."""
    text = textwrap.dedent(text).strip()
    lines = []
    for name, definition in VARIABLES.items():
        if re.search(rf"(?<![/\"])\b{name}\b", text):
            lines.append(definition)
    return "\n".join([*lines, text])


def severities(report, file):
    return {each.severity for each in report.findings if each.file == file}


@linux_only
@pytest.mark.parametrize("way", SPELLINGS | CALLS)
def test_library_that_the_import_loads_is_required(way, tmp_path):
    if way == "bytes" and sys.version_info >= (3, 13):
        pytest.skip("this Python's ctypes refuses bytes")
    text = with_variables((SPELLINGS | CALLS)[way])
    package = written(text, {MODULE: "healthy", ENGINE: "missing"})

    healthy = package.without_faults().build(tmp_path / "healthy")
    process = import_package(healthy, LINUX)
    assert process.returncode == 0, process.stderr
    assert check(healthy).exit_code == 0

    wheel = package.build(tmp_path)
    process = import_package(wheel, LINUX)
    assert process.returncode == 1
    assert "libabsent.so" in process.stderr
    report = check(wheel)
    assert report.exit_code == 1, str(package)
    assert "error" in severities(report, ENGINE)


@linux_only
@pytest.mark.parametrize("way", FROM_OUTSIDE)
def test_load_from_outside_leaves_an_unused_plugin_optional(way, tmp_path):
    package = written(with_variables(FROM_OUTSIDE[way]), {MODULE: "healthy", PLUGIN: "missing"})
    wheel = package.build(tmp_path)
    process = import_package(wheel, LINUX)
    assert process.returncode == 0, process.stderr
    report = check(wheel)
    assert (report.exit_code, severities(report, PLUGIN)) == (0, {"warning"}), str(package)


CLOSED_AGAIN = {
    "with block that has ended": """
        with os.add_dll_directory(libs):
            pass
        from . import _ext
    """,
    "closed handle": """
        handle = os.add_dll_directory(libs)
        handle.close()
        from . import _ext
    """,
}
NOT_IN_TIME = {
    "after the import": """
        from . import _ext
        os.add_dll_directory(libs)
    """,
    "function that is never called": """
        def add_directories():
            os.add_dll_directory(libs)
        from . import _ext
    """,
    "environment variable": """
        if "PKG_DLLS" in os.environ:
            os.add_dll_directory(os.environ["PKG_DLLS"])
        from . import _ext
    """,
}
WINDOWS_BINARIES = {"pkg/_ext.pyd": "unreachable", "pkg/libs/core.dll": "healthy"}


@pytest.mark.parametrize("way", NOT_IN_TIME)
def test_dll_directory_that_does_not_serve_the_import(way, tmp_path):
    wheel = written(with_variables(NOT_IN_TIME[way]), WINDOWS_BINARIES, AMD64).build(tmp_path)
    assert "DLL load failed" in import_package(wheel, AMD64).stderr
    report = check(wheel)
    assert (report.exit_code, codes(report, "error")) == (1, {"unreachable-library"})
    repaired(wheel)
    process = import_package(wheel, AMD64)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("way", CLOSED_AGAIN)
def test_dll_directory_that_is_closed_again_is_an_assumption(way, tmp_path):
    wheel = written(with_variables(CLOSED_AGAIN[way]), WINDOWS_BINARIES, AMD64).build(tmp_path)
    assert "DLL load failed" in import_package(wheel, AMD64).stderr
    (assumption,) = check(wheel).assumptions
    assert (assumption.kind, assumption.subjects) == ("dll-directory", ("core.dll",))


def test_import_inside_the_with_block(tmp_path):
    text = with_variables("with os.add_dll_directory(libs):\n    from . import _ext")
    wheel = written(text, WINDOWS_BINARIES, AMD64).build(tmp_path)
    process = import_package(wheel, AMD64)
    assert process.returncode == 0, process.stderr
    assert check(wheel).exit_code == 0


@linux_only
@pytest.mark.parametrize(
    ("line", "severity"),
    [
        ("", "error"),
        ("# never chmod this", "error"),
        ("ADVICE = 'never chmod this'", "error"),
        ("os.chmod(os.path.join(here, '__init__.py'), 0o644)", "error"),
        ("os.chmod(tool, 0o755)", "warning"),
        ("pathlib.Path(tool).chmod(0o755)", "warning"),
    ],
)
def test_only_a_chmod_of_the_program_excuses_its_mode(line, severity, tmp_path):
    def without_mode_bit(info):
        info.external_attr = 0o100644 << 16

    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    run("gcc", "-x", "c", "-", "-o", tmp_path / "tool", input="int main(void) { return 0; }")
    text = f"tool = os.path.join(here, 'bin', 'tool')\n{line}\nsubprocess.check_call([tool])"
    files = written(with_variables(text), {}).texts
    files["pkg/bin/tool"] = (tmp_path / "tool").read_bytes()
    tag = f"py3-none-{PLAIN_LINUX}"
    wheel = tmp_path / f"pkg-1.0-{tag}.whl"
    wheels.write_zip(wheel, wheels.with_metadata(files, tag=tag), adjust=without_mode_bit)

    process = import_package(wheel, LINUX)
    if severity == "error":
        assert "PermissionError" in process.stderr
    else:
        assert process.returncode == 0, process.stderr
    findings = check(wheel).findings
    assert [(each.code, each.severity) for each in findings] == [
        ("plain-linux-tag", "note"),
        ("not-executable", severity),
    ]


@pytest.mark.parametrize("loader", FUNCTIONS[Action.LOAD])
def test_no_file_that_tries_a_loader_is_skipped(loader):
    source = "try:\n    {}(path)\nexcept OSError:\n    pass\n"
    assert may_catch_a_load(source.format(loader).encode())
    assert not may_catch_a_load(source.format("open").encode())

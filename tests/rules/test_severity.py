"""A fault is an error only if a user will hit it."""

import functools
import re
import sys
import textwrap

import pytest
from support import wheels
from support.commands import (
    check,
    cli,
    codes,
    left_alone,
    linux_only,
    messages,
    repair,
    repaired,
    run,
)
from support.readers import links
from support.toolchain import ARM_MAC, EXT, INTEL_MAC, LINUX, extension, library, program

from wheelfix import rules
from wheelfix.codes import code_named
from wheelfix.faults import Effect, Fault

MODULE = "pkg/_ext.abi3.so"


def healthy(name=""):
    return library(LINUX, name)


def lacking(name=""):
    return library(LINUX, name, ["libabsent.so"])


def severity(wheel, code="missing-library"):
    (found,) = {each.severity for each in check(wheel).findings if each.code == code}
    return found


def guarded(handler, body="from . import _ext"):
    return f"try:\n    {body}\n{handler}\n"


@pytest.mark.parametrize(
    "source",
    [
        guarded("except ImportError:\n    _ext = None"),
        guarded("except (OSError, ImportError):\n    print('slow')", "import pkg._ext"),
        guarded("except:\n    pass", "from pkg._ext import value"),
        guarded("except Exception:\n    pass", "importlib.import_module('._ext', __name__)"),
        "with contextlib.suppress(ImportError):\n    from ._ext import *",
    ],
)
def test_module_that_the_package_can_do_without(build, source):
    wheel = build({"pkg/__init__.py": source, MODULE: lacking()}, LINUX)
    assert codes(left_alone(wheel), "warning") == {"missing-library"}
    assert check(wheel, strict=True).exit_code == 1


CAUGHT = guarded("except ImportError:\n    _ext = None")


@pytest.mark.parametrize(
    "source",
    [
        "",
        "from . import _ext",
        CAUGHT + "def later():\n    from . import _ext",
        CAUGHT + "def later():\n    return importlib.import_module('pkg._ext')",
        CAUGHT + "if _ext is None:\n    raise ImportError",
        CAUGHT + "exec 'from . import _ext'",
        guarded("except ModuleNotFoundError:\n    pass"),
        guarded("except ImportError as error:\n    raise RuntimeError from error"),
        guarded("except ImportError:\n    sys.exit(1)"),
        guarded("except ImportError:\n    import _ext"),
        "def explain():\n    raise SystemError\n" + guarded("except ImportError:\n    explain()"),
        guarded("except ImportError:\n    pass", "def later(): from . import _ext"),
        guarded("except ImportError:\n    pass", "from other import _ext"),
        "with suppress(KeyError):\n    from . import _ext",
    ],
)
def test_module_that_is_required(build, source):
    assert severity(build({"pkg/__init__.py": source, MODULE: lacking()}, LINUX)) == "error"


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("del sys.modules['pkg']\nimportlib.import_module('pkg')", "error"),
        ("sys.modules.pop(__name__)\nimport pkg", "error"),
        ("from . import helpers", "warning"),
    ],
)
def test_package_that_replaces_itself_with_a_module_of_its_name(build, then, expected):
    extras = guarded("except ImportError:\n    pass", "importlib.import_module(f'pkg.{extra}')")
    source = f"import importlib, sys\ndef load(extra):\n{textwrap.indent(extras, '    ')}{then}"
    files = {"pkg/__init__.py": source, "pkg/pkg.abi3.so": lacking()}
    assert severity(build(files, LINUX)) == expected


def test_library_is_as_required_as_what_links_it(build):
    files = {
        "pkg/__init__.py": CAUGHT,
        MODULE: library(LINUX, "", ["libmiddle.so"], ["$ORIGIN"]),
        "pkg/libmiddle.so": lacking("libmiddle.so"),
    }
    assert severity(build(files, LINUX)) == "warning"
    # It has no route yet, and still counts.
    files["pkg/sub/_other.abi3.so"] = library(LINUX, "", ["libmiddle.so"])
    assert severity(build(files, LINUX)) == "error"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", "warning"),
        ('"""See libsolver_x.so."""  # and libsolver_x', "warning"),
        ("NAME = 'libsolver_x.so'", "error"),
        ("NAME = 'solver_x'", "error"),
        ("CDLL(f'libsolver_{kind}.so')", "error"),
        ("CDLL('libsolver_' + kind + suffix)", "error"),
        ("CDLL('libsolver_%s.so' % kind)", "error"),
        ("for each in os.listdir(join(here, 'plugins')):\n    CDLL(each)", "error"),
        ("for each in Path(__file__).parent.rglob('*.so'):\n    CDLL(each)", "error"),
    ],
)
def test_plugin_is_required_if_python_names_it(build, source, expected):
    files = {"pkg/a.py": source, MODULE: healthy(), "pkg/plugins/libsolver_x.so": lacking()}
    assert severity(build(files, LINUX)) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pkg/libone.so": lacking, "pkg/libtwo.so": healthy}, "error"),
        ({"pkg/plugin.so": lacking, "pkg/libtwo.so": healthy}, "warning"),
        ({"pkg/plugin.so": lacking}, "error"),
    ],
)
def test_libraries_are_the_product_where_there_is_no_module(build, files, expected):
    assert severity(build({name: make() for name, make in files.items()}, LINUX)) == expected


@pytest.mark.parametrize(
    ("name", "others", "expected"),
    [
        ("pkg/bin/test_shim", {}, "warning"),
        ("pkg/examples/hello", {"pkg/tests/test_it.py": "run('hello')"}, "warning"),
        ("pkg/bin/test_shim", {"pkg/a.py": "run([here / 'bin/test_shim'])"}, "error"),
        ("pkg/bin/tool", {}, "error"),
        ("pkg/tool", {"pkg-1.0.data/scripts/go": "#!/bin/sh\nexec $here/tool"}, "error"),
        ("pkg-1.0.data/scripts/test_it", {}, "error"),
    ],
)
def test_programs(build, name, others, expected):
    files = {MODULE: healthy(), name: program(LINUX, ["libabsent.so"]), **others}
    assert severity(build(files, LINUX)) == expected


PROBE = """
for name in ("libfast.so", "libslow.so"):
    try:
        library = CDLL(join(here, name))
        break
    except OSError:
        continue
"""
BOTH_FROM_SEVERAL_PLACES = """
for name in ("libfast.so", "libslow.so"):
    for folder in folders:
        try:
            CDLL(join(folder, name))
            break
        except OSError:
            continue
"""


@pytest.mark.parametrize(
    ("source", "other", "expected"),
    [
        (PROBE, healthy, "warning"),
        (PROBE, lacking, "error"),
        (PROBE.replace("break", "pass"), healthy, "error"),
        (BOTH_FROM_SEVERAL_PLACES, healthy, "error"),
    ],
)
def test_alternatives_need_one_that_loads(build, source, other, expected):
    files = {"pkg/__init__.py": source, "pkg/libfast.so": lacking(), "pkg/libslow.so": other()}
    assert severity(build(files, LINUX)) == expected


@pytest.mark.parametrize(
    ("broken", "other", "expected"),
    [
        ("pkg/MPI.one.abi3.so", {"pkg/MPI.two.abi3.so": healthy}, "warning"),
        ("pkg/MPI.one.abi3.so", {"pkg/MPI.two.abi3.so": lacking}, "error"),
        ("pkg/MPI.cpython-311-x86_64-linux-gnu.so", {"pkg/MPI.abi3.so": healthy}, "error"),
    ],
)
def test_builds_of_one_module(build, broken, other, expected):
    files = {broken: lacking()} | {name: make() for name, make in other.items()}
    assert severity(build(files, LINUX)) == expected


PRELOAD = "ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libcore.so'))"
LATE = "from .sub import _late"


@linux_only
@pytest.mark.parametrize(
    ("source", "loads"),
    [
        ("from . import _first", True),
        (f"from . import helper\n{LATE}", True),
        (PRELOAD, True),
        (f"def load():\n    {PRELOAD}\nif sys.platform.startswith('linux'):\n    load()", True),
        ("", False),
        (f"{LATE}\nfrom . import _first", False),
        (f"class Early:\n    {LATE}\nfrom . import _first", False),
        (f"class Early:\n    def __init__(self):\n        {LATE}\nEarly()\n{PRELOAD}", False),
        (f"__import__('pkg.sub._LATE'.swapcase().lower())\n{PRELOAD}", False),
        (f"from .early import *\nstart()\n{PRELOAD}", False),
        (f"from os import getpid as start\nfrom .early import start\nstart()\n{PRELOAD}", False),
        (f"def never():\n    {PRELOAD}", False),
        (f"def load():\n    if os.getpid():\n        return\n    {PRELOAD}\nload()", False),
        (f"if os.environ.get('EAGER'):\n    {PRELOAD}", False),
        (f"if sys.platform == 'darwin':\n    {PRELOAD}", False),
        (f"try:\n    import absent\n    {PRELOAD}\nexcept ImportError:\n    pass", False),
    ],
)
def test_provider_that_is_loaded_first_as_python_has_it(build, tmp_path, source, loads):
    files = {
        "pkg/__init__.py": f"import ctypes, os, sys\n{source}\n",
        "pkg/helper.py": "import pkg._first",
        "pkg/early.py": f"def start():\n    {LATE}",
        "pkg/libcore.so": healthy("libcore.so"),
        **modules(),
    }
    wheel = build(files, LINUX)
    site = wheels.unpack(wheel, tmp_path / "site")
    result = run(sys.executable, "-c", "import pkg.sub._late", cwd=site, status=None)
    assert (result.returncode == 0) == loads
    assert severity(wheel, "unreachable-library") == ("warning" if loads else "error")


@functools.cache
def modules():
    return {
        f"pkg/_first{EXT}": extension("_first", ["libcore.so"], ["$ORIGIN"]),
        f"pkg/sub/_late{EXT}": extension("_late", ["libcore.so"]),
    }


def test_start_up_serves_libraries_that_come_later_and_no_programs(build):
    load = PRELOAD.replace("libcore.so", "ops/libops.so")
    files = {
        "pkg/libcore.so": healthy("libcore.so"),
        "pkg/ops/libops.so": library(LINUX, "libops.so", ["libcore.so"]),
    }
    for lines, expected in [([PRELOAD, load], "warning"), ([load, PRELOAD], "error")]:
        files["pkg/__init__.py"] = "\n".join(["import ctypes, os", *lines])
        assert severity(build(files, LINUX), "unreachable-library") == expected
    files["pkg/__init__.py"] = f"import ctypes, os\n{PRELOAD}\nrun('tool')"
    files["pkg/tool"] = program(LINUX, ["libcore.so"])
    del files["pkg/ops/libops.so"]
    assert severity(build(files, LINUX), "unreachable-library") == "error"


@pytest.mark.parametrize(
    ("code", "mode", "expected"),
    [
        ("underlinked", "ctypes.RTLD_GLOBAL", "warning"),
        ("underlinked", "ctypes.RTLD_LOCAL", "error"),
        ("static-tls", "ctypes.RTLD_GLOBAL", "error"),
    ],
)
def test_what_a_preload_hides(build, monkeypatch, code, mode, expected):
    subjects = ("libcore.so",)
    fault = Fault(code_named(code), Effect.FAILS, MODULE, "", subjects=subjects)
    monkeypatch.setattr(rules, "LOAD_RULES", [lambda resolution: [fault]])
    files = {
        "pkg/__init__.py": f"import ctypes, os\n{PRELOAD[:-1]}, {mode})",
        "pkg/libcore.so": healthy("libcore.so"),
        MODULE: healthy(),
    }
    assert severity(build(files, LINUX), code) == expected


def test_well_known_launcher_supplies_the_search_path(build):
    files = {
        "cmeel.prefix/bin/tool": program(LINUX, ["libcore.so"]),
        "cmeel.prefix/lib/libcore.so": healthy("libcore.so"),
    }
    assert severity(build(files, LINUX), "unreachable-library") == "error"
    files["pkg-1.0.data/scripts/tool"] = "#!python\nfrom cmeel.run import cmeel_run\ncmeel_run()"
    assert severity(build(files, LINUX), "unreachable-library") == "warning"


@pytest.mark.parametrize(
    ("name", "is_linked", "expected"),
    [
        ("libcaffe2_nvrtc.so", False, "warning"),
        ("libcaffe2_nvrtc.so", True, "error"),
        ("libother.so", False, "error"),
    ],
)
def test_well_known_plugin_for_hardware_is_optional(build, name, is_linked, expected):
    files = {
        "torch/__init__.py": "import ctypes, unknown\nctypes.CDLL(unknown.library())",
        "torch/_C.abi3.so": library(LINUX, "", [name] if is_linked else [], ["$ORIGIN/lib"]),
        f"torch/lib/{name}": lacking(name),
    }
    assert severity(build(files, LINUX)) == expected


def optional_files():
    return {
        MODULE: healthy(),
        "pkg/libcore.so": healthy("libcore.so"),
        "pkg/plugins/libmendable.so": library(LINUX, "", ["libcore.so"]),
        "pkg/plugins/libhopeless.so": lacking(),
    }


def test_optional_file_is_repaired_and_stops_no_repair(build):
    after = repaired(build(optional_files(), LINUX))
    assert links(after["pkg/plugins/libmendable.so"]).rpaths == ["$ORIGIN/.."]


@linux_only
def test_installed_package_is_weighed_too(build, venv):
    venv.install(build(optional_files(), LINUX))
    report = repair("pkg", installed=True, python=venv.python)
    assert (report.outcome, report.exit_code) == ("repaired", 0)
    assert codes(report, "warning") == {"unreachable-library", "missing-library"}


def test_text_of_a_refused_repair_rates_what_it_would_have_fixed(build):
    wheel = build(optional_files() | {MODULE: lacking()}, LINUX)
    assert "warning[unreachable-library]" in cli("repair", wheel, status=1).stdout


def test_request_for_an_optional_file_stays_an_error(build):
    report = check(build(optional_files(), LINUX), add_rpath=["libhopeless.so=$ORIGIN/x"])
    assert codes(report, "error") == {"requested-path"}


def test_lack_of_room_follows_the_fault_that_it_blocks(build):
    files = {
        MODULE: library(ARM_MAC),
        f"pkg/{'deep/' * 40}libcore.dylib": library(ARM_MAC, "@rpath/libcore.dylib"),
        "pkg/libplugin.dylib": library(ARM_MAC, "", ["@rpath/libcore.dylib"], padding=0),
    }
    assert severity(build(files, ARM_MAC), "no-header-room") == "warning"
    files["pkg/__init__.py"] = "CDLL('libplugin.dylib')"
    assert severity(build(files, ARM_MAC), "no-header-room") == "error"


@pytest.mark.parametrize(
    ("handler", "is_hidden"), [("pass", True), ("warnings.warn('slow')", False), ("raise", False)]
)
def test_finding_says_where_the_failure_is_hidden(build, handler, is_hidden):
    source = "\n\n" + guarded(f"except ImportError:\n    {handler}")
    files = {"pkg/fast.py": source, MODULE: library(INTEL_MAC)}
    report = check(build(files, "macosx_11_0_universal2"))
    assert codes(report, "error" if handler == "raise" else "warning") == {"missing-architecture"}
    assert bool(re.search(r"hidden: pkg/fast\.py .*line 4", messages(report))) == is_hidden


def test_healthy_package_is_not_parsed(build):
    wheel = build({"pkg/__init__.py": CAUGHT, MODULE: healthy()}, LINUX)
    code = "import sys, wheelfix; wheelfix.check(sys.argv[1]); print(*sys.modules)"
    assert "wheelfix.source.files" not in run(sys.executable, "-c", code, wheel).stdout.split()


def test_severity_that_rests_on_a_guess_comes_with_an_assumption(build):
    wheel = build(optional_files(), LINUX)
    (assumption,) = check(wheel).assumptions
    plugins = ("pkg/plugins/libhopeless.so", "pkg/plugins/libmendable.so")
    assert (assumption.kind, assumption.subjects) == ("usage", plugins)
    assert [each.subjects for each in repair(wheel).assumptions] == [plugins[:1]]


def test_global_preload_that_is_known_to_lack_a_symbol_is_no_excuse(build):
    files = {
        "pkg/__init__.py": f"import ctypes, os\n{PRELOAD[:-1]}, ctypes.RTLD_GLOBAL)",
        "pkg/libcore.so": healthy("libcore.so"),
        MODULE: library(LINUX, code="int far(void); int g(void) { return far(); }"),
    }
    assert severity(build(files, LINUX), "undefined-symbol") == "error"


@pytest.mark.parametrize(
    ("file", "source", "expected"),
    [
        ("pkg/libplugin.so", "PLUGIN = 'libplugin.so'", "warning"),
        ("pkg/libplugin.so", "import ctypes\nctypes.CDLL('libplugin.so')", "error"),
        (MODULE, "import ctypes\nctypes.CDLL('libmpi.so', ctypes.RTLD_GLOBAL)", "warning"),
        (MODULE, "import ctypes\nctypes.CDLL('libmpi.so')", "error"),
    ],
)
def test_symbols_that_whatever_loads_the_file_may_define(build, file, source, expected):
    data = library(LINUX, code="int far(void); int g(void) { return far(); }")
    wheel = build({"pkg/__init__.py": source, file: data}, LINUX)
    assert severity(wheel, "undefined-symbol") == expected

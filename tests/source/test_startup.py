"""What start-up is seen to do before a binary is loaded."""

import pytest

from wheelfix import paths
from wheelfix.source.files import Files
from wheelfix.source.startup import Startup
from wheelfix.source.uses import Uses

MODULE = f"{paths.SITE}/pkg/sub/_ext.pyd"
BINARIES = ["pkg/sub/_ext.pyd", "pkg/lib/a.dll", "pkg/lib/b.dll", "pkg.libs/c.dll"]
HEAD = "import ctypes, glob, os, sys\nfrom pathlib import Path\nhere = os.path.dirname(__file__)\n"


def files(sources):
    content = {f"{paths.SITE}/{name}": b"" for name in BINARIES}
    for name, source in sources.items():
        content[f"{paths.SITE}/{name}"] = source if isinstance(source, bytes) else source.encode()
    return Files(content, content.__getitem__)


def startup(source, **others):
    sources = {f"pkg/{name}.py": HEAD + text for name, text in others.items()}
    return Startup(files({"pkg/__init__.py": HEAD + source, **sources}), ["win_amd64"])


def shown(install_paths):
    return [paths.display(path) for path in install_paths]


PATCH = """
def _patch():
    import os
    if os.path.isdir(libs := os.path.abspath(os.path.join(here, os.pardir, 'pkg.libs'))):
        os.add_dll_directory(libs)
_patch()
del _patch
"""
LOOP = """
folders = [here + '\\\\lib']
folders.append(os.path.join(sys.prefix, 'Library', 'bin'))
for folder in [each for each in folders if os.path.exists(each)]:
    os.add_dll_directory(folder)
"""


@pytest.mark.parametrize(
    ("source", "folders"),
    [
        (PATCH, ["pkg.libs"]),
        (LOOP, ["pkg/lib", "<prefix>/Library/bin"]),
        ("os.add_dll_directory(str(Path(__file__).resolve().parents[1] / 'x'))", ["x"]),
        ("from .helper import add\nadd('lib')", ["pkg/lib"]),
        ("import torch\nos.add_dll_directory(f'{torch.__path__[0]}/lib')", ["torch/lib"]),
        ("if os.name == 'posix':\n    os.add_dll_directory(here)", []),
        ("from .sub import _ext\nos.add_dll_directory(here)", []),
    ],
)
def test_folders(source, folders):
    helper = "def add(name):\n    os.add_dll_directory(os.path.join(here, name))"
    prelude = startup(source, helper=helper).before(MODULE)
    assert (shown(prelude.dll_folders), prelude.has_unfollowed_route) == (folders, False)


def test_pth_file_and_the_module_that_it_imports():
    boot = "import os, pkg\nfor path in pkg.__path__:\n    os.add_dll_directory(path)"
    sources = {"a.pth": "# comment\nextra\\lib\nimport boot", "extra/lib/boot.py": boot}
    assert shown(Startup(files(sources), ["win32"]).before(MODULE).dll_folders) == ["pkg"]


@pytest.mark.parametrize(
    "source",
    [
        "for dll in glob.glob(os.path.join(here, 'lib', '*.dll')):\n    ctypes.WinDLL(dll)",
        "[ctypes.CDLL(str(dll)) for dll in Path(here).rglob('*.dll')]",
        "for name in os.listdir(here + '/lib'):\n    ctypes.cdll.LoadLibrary(f'{here}/lib/{name}')",
    ],
)
def test_preloads(source):
    prelude = startup(source).before(MODULE)
    assert shown(prelude.preloaded) == ["pkg/lib/a.dll", "pkg/lib/b.dll"]
    always_loaded = startup(source).always_loaded_before(MODULE)
    assert [step.path for step in always_loaded] == prelude.preloaded


@pytest.mark.parametrize(
    "source",
    [
        "os.add_dll_directory(os.environ['HOME'])",
        "os.add_dll_directory(here or 'x')",
        "found = []\nfound.insert(0, here)\nfor each in found:\n    os.add_dll_directory(each)",
        "class Loader:\n    def go(self):\n        os.add_dll_directory(here)\nLoader().go()",
        "print 'Python 2'\nos.add_dll_directory(here)",
    ],
)
def test_route_that_cannot_be_followed(source):
    assert startup(source).before(MODULE).has_unfollowed_route


def test_route_in_a_module_that_need_not_run_first():
    package = startup("", wrapper="def go():\n    os.add_dll_directory(here + '/lib')")
    assert package.before(MODULE).dll_folders == []
    (step,) = package.routes_elsewhere(MODULE)
    assert (*shown([step.path, step.script]), step.line) == ("pkg/lib", "pkg/wrapper.py", 5)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ctypes.CDLL(here + '/lib/a.dll', mode=ctypes.RTLD_GLOBAL)", True),
        ("ctypes.CDLL('libmpi.so', ctypes.RTLD_GLOBAL)", True),
        ("mode = os.RTLD_NOW | os.RTLD_GLOBAL\nctypes.CDLL('libmpi.so', mode)", True),
        ("ctypes.CDLL('libmpi.so', mode=0x100)", True),
        ("sys.setdlopenflags(258)", True),
        ("ctypes.CDLL(here + '/lib/a.dll')", False),
        ("def never():\n    sys.setdlopenflags(os.RTLD_GLOBAL)", False),
    ],
)
def test_shared_symbols(source, expected):
    assert startup(source).may_share_symbols(MODULE) == expected


@pytest.mark.parametrize(
    "source",
    [
        b"# coding: nonsense\nimport _ext",
        b"\xff\xfe_ext\0",
        b"_ext = " + b"(" * 5000,
        b"_ext = 'a'" + b" + 'a'" * 900,
        b"_ext = a" + b".b()" * 400,
        b"def _ext():\n    _ext()\n_ext()",
        b"_ext = 'ab'\n" + b"_ext += _ext\n" * 100,
        b"from ...... import _ext",
        b"CDLL('_ext[z-a]*')",
    ],
    ids=lambda source: repr(source[:20]),
)
def test_odd_source(source):
    package = files({"pkg/__init__.py": source})
    assert Startup(package, ["win32"]).always_loaded_before(MODULE) == []
    assert not any(use.guard for use in Uses(package, modules=[MODULE], others=[]).of(MODULE))


@pytest.mark.parametrize("name", ["kernel", "größe"])
def test_pattern_names_a_library_in_any_alphabet(name):
    package = files({"pkg/__init__.py": f"import glob\nglob.glob('lib{name}*.so')"})
    library = MODULE.rpartition("/")[0] + f"/lib{name}_v2.so"
    assert [use.line for use in Uses(package, modules=[], others=[library]).of(library)] == [2]

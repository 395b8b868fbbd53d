"""What start-up is seen to do before a binary is loaded."""

import itertools

import pytest
from packaging.tags import Tag

from wheelfix import paths
from wheelfix.source.calls import Action
from wheelfix.source.files import SourceFiles
from wheelfix.source.patterns import Anchor
from wheelfix.source.python import PackagePython

MODULE = f"{paths.SITE}/pkg/sub/_ext.pyd"
BINARIES = ["pkg/sub/_ext.pyd", "pkg/lib/a.dll", "pkg/lib/b.dll", "pkg.libs/c.dll"]
HEAD = "import ctypes, glob, os, sys\nfrom pathlib import Path\nhere = os.path.dirname(__file__)\n"


def python(sources):
    content = {f"{paths.SITE}/{name}": b"" for name in BINARIES}
    for name, source in sources.items():
        content[f"{paths.SITE}/{name}"] = source if isinstance(source, bytes) else source.encode()
    return PackagePython(
        SourceFiles(content, content.__getitem__), [Tag("cp311", "none", "win_amd64")]
    )


def package(source, **others):
    sources = {f"pkg/{name}.py": HEAD + text for name, text in others.items()}
    return python({"pkg/__init__.py": HEAD + source, **sources})


def before_the_module(reader, action):
    facts = itertools.takewhile(lambda f: not reader.loads(f, MODULE), reader.startup(MODULE))
    return [fact for fact in facts if fact.action is action]


def shown(facts):
    """Each fact's path, with a question mark if it may not happen."""
    return [paths.display(fact.target) + ("" if fact.always else "?") for fact in facts]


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
ADD = "os.add_dll_directory(here)"


@pytest.mark.parametrize(
    ("source", "folders"),
    [
        (PATCH, ["pkg.libs"]),
        (LOOP, ["pkg/lib", "<prefix>/Library/bin"]),
        ("os.add_dll_directory(str(Path(__file__).resolve().parents[1] / 'x'))", ["x"]),
        ("from .helper import add\nadd('lib')", ["pkg/*?", "pkg/*?"]),
        ("from .sub.deep import *\nos.add_dll_directory(os.path.dirname(__file__))", ["pkg"]),
        ("import torch\nos.add_dll_directory(f'{torch.__path__[0]}/lib')", ["torch/lib"]),
        (f"class Loader:\n    def go(self):\n        {ADD}\nLoader().go()", ["pkg?"]),
        (
            f"if sys.version_info >= (3, 8) and hasattr(os, 'add_dll_directory'):\n    {ADD}",
            ["pkg"],
        ),
        (f"if sys.version_info >= (3, 12):\n    {ADD}", ["pkg?"]),
        (f"try:\n    import other\n    {ADD}\nexcept ImportError:\n    pass", ["pkg?"]),
        (f"if os.name == 'posix':\n    {ADD}", []),
        (f"def go():\n    if sys.platform == 'win32':\n        return\n    {ADD}\ngo()", []),
        (f"from .sub import _ext\n{ADD}", []),
        ("d = {}\nd['a'] = here\nos.add_dll_directory(d['a'])", ["pkg"]),
        ("d = [here]\nd.remove(here)\nfor x in d:\n    os.add_dll_directory(x)", ["pkg?"]),
        (
            "if os.name == 'nt':\n    def f(): return here\nelse:\n    def f(): return '/'\n"
            "os.add_dll_directory(f())",
            ["pkg"],
        ),
        (f"if os.name == 'nt':\n    def f(): {ADD}\nelse:\n    def f(): pass\nf()", ["pkg"]),
        (f"if os.path.exists('lib'):\n    {ADD}", ["pkg?"]),
        (f"def never():\n    {ADD}", []),
    ],
)
def test_directories(source, folders):
    helper = "def add(name):\n    os.add_dll_directory(os.path.join(here, name))"
    reader = package(source, helper=helper, **{"sub/deep": ""})
    assert shown(before_the_module(reader, Action.ADD_DIRECTORY)) == folders


@pytest.mark.parametrize(
    "source",
    [
        f"with {ADD}:\n    pass",
        f"handle = {ADD}\nhandle.close()",
        f"def add():\n    return {ADD}\nwith add():\n    pass",
        f"with contextlib.ExitStack() as stack:\n    stack.enter_context({ADD})",
        f"@contextmanager\ndef added():\n    with {ADD}:\n        yield\nwith added():\n    pass",
    ],
)
def test_directory_that_may_be_removed_again_is_not_certain(source):
    assert shown(before_the_module(package(source), Action.ADD_DIRECTORY)) == ["pkg?"]


def test_pth_file_and_the_module_that_it_imports():
    boot = "import os, pkg\nfor path in pkg.__path__:\n    os.add_dll_directory(path)"
    sources = {"a.pth": "# comment\nextra\\lib\nimport boot", "extra/lib/boot.py": boot}
    assert shown(before_the_module(python(sources), Action.ADD_DIRECTORY)) == ["pkg"]


@pytest.mark.parametrize(
    "source",
    [
        "for dll in glob.glob(os.path.join(here, 'lib', '*.dll')):\n    ctypes.WinDLL(dll)",
        "for name in reversed(['b', 'a']):\n    ctypes.CDLL(f'{here}/lib/{name}.dll')",
        "[ctypes.CDLL(str(dll)) for dll in Path(here).rglob('*.dll')]",
        "for name in os.listdir(here + '/lib'):\n    ctypes.cdll.LoadLibrary(f'{here}/lib/{name}')",
    ],
)
def test_preloads(source):
    loads = before_the_module(package(source), Action.LOAD)
    assert shown(loads) == ["pkg/lib/a.dll", "pkg/lib/b.dll"]


@pytest.mark.parametrize(
    ("argument", "anchor", "target"),
    [
        ("os.environ['HOME']", Anchor.USER, "*"),
        ("os.path.join(os.getenv('HOME'), 'bin')", Anchor.USER, "*/bin"),
        ("os.path.join(here, os.environ['KIND'])", Anchor.PREFIX, "/pkg/*"),
        ("os.path.join(here, open('name').read())", Anchor.PREFIX, "/pkg/*"),
        ("other.folder()", Anchor.UNKNOWN, "*"),
    ],
)
def test_path_keeps_its_origin(argument, anchor, target):
    (fact,) = package(f"os.add_dll_directory({argument})").find(Action.ADD_DIRECTORY)
    assert (fact.anchor, fact.target.removeprefix(paths.SITE)) == (anchor, target)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ctypes.CDLL(here + '/lib/a.dll', mode=ctypes.RTLD_GLOBAL)", True),
        ("mode = os.RTLD_NOW | os.RTLD_GLOBAL\nctypes.CDLL('libmpi.so', mode)", True),
        ("ctypes.CDLL('libmpi.so', mode=0x100)", True),
        ("ctypes.CDLL('libmpi.so', os.RTLD_GLOBAL if other() else os.RTLD_LOCAL)", None),
        ("ctypes.CDLL('libmpi.so', other())", None),
        ("sys.setdlopenflags(258)", True),
        ("ctypes.CDLL(here + '/lib/a.dll')", False),
    ],
)
def test_shared_symbols(source, expected):
    assert list(package(source).startup(MODULE))[-1].is_global is expected


@pytest.mark.parametrize(
    "source",
    [
        b"# coding: nonsense\nimport _ext",
        b"\xff\xfe_ext\0",
        b"_ext = " + b"(" * 5000,
        b"_ext = 'a'" + b" + 'a'" * 900,
        b"_ext = a" + b".b()" * 400,
        b"a" + b".b" * 2000 + b"(_ext)",
        b"if " + b"not " * 1500 + b"a: import _ext",
        b"def _ext():\n    _ext()\n_ext()",
        b"_ext = 'ab'\n" + b"_ext += _ext\n" * 100,
        b"from ...... import _ext",
        b"_ext = '_ext[z-a]*'",
    ],
    ids=lambda source: repr(source[:20]),
)
def test_odd_source(source):
    reader = python({"pkg/__init__.py": source + b"\nCDLL(_ext)"})
    assert not any(fact.path for fact in reader.startup(MODULE))
    assert [fact.handler for fact in reader.find(Action.LOAD)] == [None]


@pytest.mark.parametrize("name", ["kernel", "größe"])
def test_pattern_names_a_library_in_any_alphabet(name):
    reader = python({"pkg/__init__.py": f"import glob\nglob.glob('lib{name}*.so')"})
    library = MODULE.rpartition("/")[0] + f"/lib{name}_v2.so"
    mentions = reader.mentions_of(library, with_patterns=True)
    assert {fact.line for fact in mentions if fact.may_mean(library)} == {2}

"""Random DLL graphs, judged by Wine's loader in a real Windows CPython."""

import functools
import random
import shutil
from collections import Counter

from support import wheels, wine
from support.commands import repair
from support.windows import AMD64, extension, library

from wheelfix import Options
from wheelfix.run import session

NAMES = ["a.dll", "b.dll", "c.dll", "d.dll", "e.dll"]
FOLDERS = ["pkg", "pkg/sub", "pkg/lib", "pkg/other", "pkg.libs"]
MODULE = "pkg/sub/m.pyd"

# It prints the package's DLLs that the process has in the end.
PROBE = r"""
import ctypes, os, sys
sys.path.insert(0, sys.argv[1])
try:
    import pkg.sub.m
except ImportError as error:
    assert "DLL load failed" in str(error), error
    sys.exit(3)
kernel32, path = ctypes.windll.kernel32, ctypes.create_unicode_buffer(1000)
kernel32.GetModuleHandleW.restype = ctypes.c_void_p
for name in sys.argv[2:]:
    if handle := kernel32.GetModuleHandleW(name):
        kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), path, 1000)
        print(os.path.relpath(path.value, sys.argv[1]).replace("\\", "/"))
"""


@functools.cache
def binary(name, seed):
    rng = random.Random(f"{name} {seed}")
    later = [each for each in NAMES if each > name or name == MODULE]
    count = rng.choice([1, 1, 2] if name == MODULE else [0, 0, 1, 2])
    needs = [
        rng.choice([str, str.upper])(each) for each in rng.sample(later, min(len(later), count))
    ]
    if name == MODULE:
        return extension(AMD64, "m", needs)
    return library(AMD64, name, needs, value=seed)


def graph(rng, builds):
    """Windows promises no order of added folders, so only the module's own has a second copy."""
    files = {MODULE: binary(MODULE, rng.randrange(builds))}
    places = {}
    for name in NAMES:
        if rng.random() < 0.95:
            places[name] = f"{rng.choice(FOLDERS)}/{rng.choice([str, str.upper])(name)}"
            files[places[name]] = binary(name, rng.randrange(builds))
    twin = rng.choice(NAMES)
    if rng.random() < 0.4 and not places.get(twin, "").startswith("pkg/sub/"):
        files[f"pkg/sub/{twin}"] = binary(twin, rng.randrange(builds))

    lines = ["import ctypes, os", "site = os.path.dirname(os.path.dirname(__file__))"]
    folders = sorted({name.rpartition("/")[0] for name in files})
    for folder in rng.sample(folders, rng.randint(0, len(folders))):
        lines.append(f"os.add_dll_directory(os.path.join(site, {folder!r}))")
    # The last has no needs, so loading it cannot fail.
    if NAMES[-1] in places and twin != NAMES[-1] and rng.random() < 0.3:
        lines.append(f"ctypes.WinDLL(os.path.join(site, {places[NAMES[-1]]!r}))")
    return files | {"pkg/__init__.py": "\n".join(lines)}


def agree(wheel, folder):
    """Whether the module loads, having made sure that the model and the loader say the same."""
    ((_, loads, *_),) = session.run([wheel], Options(), write=False).results
    (load,) = (each for each in loads if each.root.name == MODULE)
    needed = sorted({binding.filename.lower() for binding in load.bindings} & {*NAMES})
    result = wine.python("-S", "-c", PROBE, wheels.unpack(wheel, folder), *needed)
    assert result.returncode == (0 if load.succeeds else 3), (folder, result.stderr)
    if load.succeeds:
        expected = {node.name.lower() for node in load.nodes[1:]}
        assert set(result.stdout.lower().split()) == expected, folder
    return load.succeeds


def test_model_agrees_with_the_loader(request, tmp_path):
    wine.home()
    count = request.config.getoption("--graphs")
    tally = Counter()
    for seed in range(count):
        scratch = tmp_path / f"seed{seed}"
        wheel = wheels.build(scratch, graph(random.Random(seed), 3 + count // 100), AMD64)
        tally["loaded" if agree(wheel, scratch / "before") else "failed"] += 1
        outcome = repair(wheel).outcome
        tally[outcome] += 1
        if outcome == "repaired":
            assert agree(wheel, scratch / "after"), seed
        shutil.rmtree(scratch)
    print(dict(tally))
    assert all(tally[case] for case in ("loaded", "failed", "repaired"))

"""Random graphs of WebAssembly libraries, judged by the real Pyodide."""

import json
import random
import shutil
from collections import Counter

import pytest
from support import wheels
from support.commands import check, codes, left_alone, repair
from support.pyodide import (
    FIRST_WITH_RPATHS,
    NEWEST,
    WITHOUT_RPATHS,
    needs_pyodide,
    side_module,
    trials_in,
)
from support.workshop import NAMES

from wheelfix import Options
from wheelfix.report import data
from wheelfix.run import session

pytestmark = needs_pyodide

ONCE_FAILED = (32,)  # seeds that found a fault, and so are always run


def random_rpaths(rng, folder, folders):
    up = "/.." * (folder.count("/") + 1) if folder else ""
    rpaths = [f"$ORIGIN{up}/{each}" for each in rng.sample(folders, rng.choice([0, 1, 2, 4, 5]))]
    if rpaths and rng.random() < 0.3:
        rpaths[0] = rpaths[0].replace("$ORIGIN", rng.choice(["${ORIGIN}", "@loader_path"]))
    if rng.random() < 0.3:
        absolute = f"/lib/python3.14/site-packages/{rng.choice(folders)}"
        odd = ["/home/ci/out", ".", "$ORIGIN", "$ORIGIN/missing/..", "/usr/local/lib", absolute]
        rpaths.insert(rng.randint(0, len(rpaths)), rng.choice(odd))
    return [":".join(rpaths)] if rpaths and rng.random() < 0.2 else rpaths


def random_wheel(seed, release, folder):
    rng = random.Random(seed)
    name = f"pkg{seed}"
    folders = [name, f"{name}/x", f"{name}/y", f"{name}/x/deep", f"{name}.libs"]
    places = [(rng.choice(folders[:4]), f"m{index}.abi3.so") for index in range(2)]
    for library in NAMES:
        if rng.random() < 0.1:
            places.append(("", f"{name}_{library}"))  # in site-packages itself
        places += [(each, library) for each in rng.sample(folders, rng.choice([1, 1, 1, 2]))]
    if rng.random() < 0.1:
        places.pop()  # which may leave a library missing
    rng.shuffle(places)

    names = sorted({*NAMES, *(filename for where, filename in places if not where)})
    files = {}
    for number, (where, filename) in enumerate(places):
        # Before 314, a circle through $ORIGIN/.. never ends, since each turn has a longer path.
        has_circle = release is not FIRST_WITH_RPATHS and rng.random() < 0.1
        later = [n for n in names if n > filename or "abi3" in filename or has_circle]
        later = [each for each in later if each != filename]
        needs = rng.sample(later, min(len(later), rng.choice([0, 1, 1, 2, 3])))
        rpaths = random_rpaths(rng, where, folders)
        files[f"{where}/{filename}".lstrip("/")] = side_module("", needs, rpaths, f"file{number}")
    return wheels.build(folder, files, release, name=name)


def random_wheels(request, release, folder):
    seeds = sorted({*range(request.config.getoption("--graphs")), *ONCE_FAILED})
    return [random_wheel(seed, release, folder) for seed in seeds]


def modelled_loads(wheel):
    """For every file, the files that opening it loads, or None if it fails."""
    shown = json.loads(data.render("show", session.run([wheel], Options(), write=False)))
    providers = {}
    for load in shown["packages"][0]["entry_points"]:
        for need in load["needs"]:
            is_there = need["state"] == "found" and need["path"] in wheels.members(wheel)
            providers.setdefault(need["requester"], set()).add(need["path"] if is_there else None)

    loads = {}
    for file in [name for name in wheels.members(wheel) if name.endswith(".so")]:
        loaded = [file]
        for each in loaded:
            loaded += providers.get(each, set()).difference(loaded)
        loads[file] = None if None in loaded else set(loaded)
    return loads


def agreed_loads(release, some_wheels):
    """Assert that the model and Pyodide agree on each file of each wheel, and return the loads."""
    modelled = list(map(modelled_loads, some_wheels))
    trials = [{"wheel": w, "files": list(m)} for w, m in zip(some_wheels, modelled, strict=True)]
    for wheel, model, real in zip(some_wheels, modelled, trials_in(release, trials), strict=True):
        assert model == {file: loaded and set(loaded) for file, loaded in real.items()}, wheel.name
    return modelled


def assert_green_means_it_installs(release, some_wheels):
    results = trials_in(release, [{"wheel": wheel} for wheel in some_wheels])
    for wheel, result in zip(some_wheels, results, strict=True):
        assert check(wheel).exit_code == bool(result["error"]), (wheel.name, result["error"])
    return Counter("failed" if result["error"] else "installed" for result in results)


@pytest.mark.parametrize("release", [FIRST_WITH_RPATHS, NEWEST], ids=str)
def test_model_and_repair_agree_with_pyodide(request, tmp_path, release):
    originals = random_wheels(request, release, tmp_path / "before")
    before = agreed_loads(release, originals)
    tally = assert_green_means_it_installs(release, originals)

    shutil.copytree(tmp_path / "before", tmp_path / "after")
    mended = {}
    for original, loads in zip(originals, before, strict=True):
        tally.update("files that load" if each else "files that fail" for each in loads.values())
        wheel = tmp_path / "after" / original.name
        report = repair(wheel)
        tally[report.outcome] += 1
        if report.outcome == "refused":
            reasons = {"ambiguous-library", "missing-library", "route-conflict"}
            assert codes(report, "error") & reasons, wheel.name
            assert "repair-failed" not in codes(report), wheel.name
        else:
            mended[wheel] = loads

    for (wheel, old), new in zip(mended.items(), agreed_loads(release, list(mended)), strict=True):
        assert all(new.values()), wheel.name
        assert all(loaded in (None, new[file]) for file, loaded in old.items()), wheel.name
    assert assert_green_means_it_installs(release, list(mended)) == {"installed": len(mended)}
    print(dict(tally))
    assert all(tally[case] for case in ("repaired", "files that load", "files that fail"))


def test_model_agrees_with_a_pyodide_that_has_no_rpaths(request, tmp_path):
    some_wheels = random_wheels(request, WITHOUT_RPATHS, tmp_path)
    tally = assert_green_means_it_installs(WITHOUT_RPATHS, some_wheels)
    for wheel in some_wheels:
        left_alone(wheel, check(wheel).exit_code)
    print(dict(tally))
    assert tally.keys() == {"installed", "failed"}

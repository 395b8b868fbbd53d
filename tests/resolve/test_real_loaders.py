"""Random ELF dependency graphs, judged by the real glibc and musl loaders."""

import json
import random
import shutil
from collections import Counter

import pytest
from support import wheels
from support.commands import codes, linux_only, repair
from support.toolchain import LINUX, MUSL
from support.workshop import NAMES, Workshop

from wheelfix import Options
from wheelfix.report import data
from wheelfix.run import session

pytestmark = linux_only

ONCE_FAILED = (195, 212, 482, 523)  # seeds that found a fault, and so are always run
FOLDERS = ["pkg", "pkg/x", "pkg/y", "pkg/x/deep"]


def random_files(workshop, rng):
    places = [
        (folder, name) for name in NAMES for folder in rng.sample(FOLDERS, rng.choice([1, 1, 2]))
    ]
    places += [(rng.choice(FOLDERS), f"m{index}.abi3.so") for index in range(2)]
    files = {}
    for number, (folder, name) in enumerate(places):
        # Mostly towards later names, so that graphs are deep; now and then a cycle.
        candidates = [
            n for n in NAMES if n != name and (n > name or "abi3" in name or rng.random() < 0.1)
        ]
        arguments = rng.sample(candidates, min(len(candidates), rng.choice([1, 1, 2, 3])))
        arguments += [
            f"--defsym=file{number}=0",
            rng.choice(["--enable-new-dtags", "--disable-new-dtags"]),
        ]
        if name in NAMES and rng.random() < 0.85:
            arguments += ["-soname", name if rng.random() < 0.9 else rng.choice(NAMES)]
        up = "/.." * folder.count("/")
        rpaths = [
            f"$ORIGIN{up}{each[3:]}" for each in rng.sample(FOLDERS, rng.choice([0, 1, 2, 3, 4, 4]))
        ]
        if rng.random() < 0.2:
            odd = ["/home/ci/out", "", "${ORIGIN}", "$ORIGIN/missing/..", "$ORIGIN/$LIB"]
            rpaths.insert(rng.randint(0, len(rpaths)), rng.choice(odd))
        arguments += ["-rpath", ":".join(rpaths)] if any(rpaths) else []
        files[f"{folder}/{name}"] = workshop.link(*arguments)
    return files


def modelled_loads(wheel):
    results = session.run([wheel], Options(), write=False)
    return json.loads(data.render("show", results))["packages"][0]["entry_points"]


def assert_model_agrees(workshop, site, load):
    complaint, loaded, bound = workshop.load(site, load["file"])
    misses = [need["name"] for need in load["needs"] if need["state"] == "missing"]
    if misses:
        assert f"{misses[0]}: " in complaint
        return None
    assert loaded == list(dict.fromkeys([load["file"], *(need["path"] for need in load["needs"])]))
    assert all(bound[need["name"]] == need["path"] for need in load["needs"])
    return loaded


@pytest.mark.parametrize(
    ("target", "compiler"), [(LINUX, "gcc"), (MUSL, "musl-gcc")], ids=["glibc", "musl"]
)
def test_model_and_repair_agree_with_the_loader(request, tmp_path, target, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    workshop = Workshop(tmp_path, compiler)
    tally = Counter()
    for seed in sorted({*range(request.config.getoption("--graphs")), *ONCE_FAILED}):
        scratch = tmp_path / f"seed{seed}"
        files = random_files(workshop, random.Random(seed))
        wheel = wheels.build(scratch, files, target)
        site = wheels.unpack(wheel, scratch / "before")
        before = {
            load["file"]: assert_model_agrees(workshop, site, load)
            for load in modelled_loads(wheel)
        }
        tally.update(
            "roots that loaded" if each else "roots that failed" for each in before.values()
        )

        report = repair(wheel)
        tally[f"graphs {report.outcome}"] += 1
        if report.outcome == "refused":
            reasons = codes(report) & {"ambiguous-library", "route-conflict", "repair-failed"}
            assert reasons, seed
            assert "repair-failed" not in reasons, (seed, report.findings[-1])
            tally.update(reasons)
        elif "system-path" not in codes(report):  # $LIB leaves a need to the user's machine
            site = wheels.unpack(wheel, scratch / "after")
            after = {
                load["file"]: assert_model_agrees(workshop, site, load)
                for load in modelled_loads(wheel)
            }
            # These are only warnings if they are in an optional library.
            if codes(report, "warning") & {"ambiguous-library", "route-conflict"}:
                assert all(after[path] for path in after if "abi3" in path), seed
                tally["graphs left with a tie or a conflict"] += 1
            else:
                assert all(after.values()), seed
                assert {path for loaded in after.values() for path in loaded} == files.keys(), seed
            for path, loaded in before.items():
                assert not loaded or workshop.load(site, path)[1] == loaded, seed
            tally["roots that load afterwards"] += sum(map(bool, after.values()))
        shutil.rmtree(scratch)
    print(dict(tally))
    for case in ("graphs repaired", "roots that loaded", "roots that failed"):
        assert tally[case]

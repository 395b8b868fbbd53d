"""Random ELF dependency graphs, judged by the real glibc and musl loaders."""

import json
import random
import shutil
import subprocess
from collections import Counter

import pytest
from support import wheels
from support.commands import codes, linux_only, repair, run
from support.toolchain import LINUX, MUSL

from wheelfix import Options
from wheelfix.report import data
from wheelfix.run import session

pytestmark = linux_only

NAMES = [f"lib{letter}.so" for letter in "abdef"]
ONCE_FAILED = (212, 523)  # seeds that found a fault, and so are always run
FOLDERS = ["pkg", "pkg/x", "pkg/y", "pkg/x/deep"]

# Prints the loader's error, or the files in load order and the file that each name now stands for.
PROBE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    struct link_map *map;
    void *handle = dlopen(words[1], RTLD_NOW);
    if (!handle) return puts(dlerror()), 1;
    for (dlinfo(handle, RTLD_DI_LINKMAP, &map); map; map = map->l_next)
        printf("loaded %s\n", realpath(map->l_name, 0));
    for (int i = 2; i < count; i++)
        if ((handle = dlopen(words[i], RTLD_NOW | RTLD_NOLOAD))
                && !dlinfo(handle, RTLD_DI_LINKMAP, &map))
            printf("%s %s\n", words[i], realpath(map->l_name, 0));
}
"""


class Workshop:
    def __init__(self, folder, compiler):
        self.folder = folder
        (folder / "probe.c").write_text(PROBE)
        (folder / "empty.c").write_text("int present;")
        run(compiler, "probe.c", "-o", "probe", "-ldl", cwd=folder)
        run("gcc", "-c", "-fPIC", "empty.c", cwd=folder)
        for name in NAMES:
            (folder / name).write_bytes(self.link("-soname", name))

    def link(self, *arguments):
        command = ["ld", "-shared", "--no-as-needed", "-z", "noseparate-code", "empty.o"]
        subprocess.run([*command, *arguments, "-o", "output"], cwd=self.folder, check=True)
        return (self.folder / "output").read_bytes()

    def load(self, site, path):
        """The loader's complaint, or the files that it loaded and what it bound each name to."""
        result = run(self.folder / "probe", site / path, *NAMES, status=None, cwd="/")
        if result.returncode:
            return result.stdout, None, None
        pairs = [line.replace(f"{site}/", "").split() for line in result.stdout.splitlines()]
        return "", [path for key, path in pairs if key == "loaded"], dict(pairs)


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
            "entry points that loaded" if each else "entry points that failed"
            for each in before.values()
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
            assert all(after.values()), seed
            assert {path for loaded in after.values() for path in loaded} == files.keys(), seed
            for path, loaded in before.items():
                assert not loaded or workshop.load(site, path)[1] == loaded, seed
            tally["entry points that load afterwards"] += len(after)
        shutil.rmtree(scratch)
    print(dict(tally))
    for case in ("graphs repaired", "entry points that loaded", "entry points that failed"):
        assert tally[case]

"""Random ELF graphs with random symbols, judged by the real glibc and musl loaders."""

import functools
import io
import random
import re
import shutil
from collections import Counter

import pytest
from elftools.elf.elffile import ELFFile
from support import wheels
from support.commands import codes, linux_only, repair, run
from support.readers import links
from support.toolchain import LINUX, MUSL
from support.workshop import NAMES, Workshop

from wheelfix import Options
from wheelfix.run import session

pytestmark = linux_only

SYMBOLS = ["s0", "s1", "s2", "s3"]
MODULE = "m.abi3.so"
# How a library defines a symbol. One @ makes a version that only those who name it get.
DEFINITIONS = [[""], [""], ["@@V1"], ["@@V2"], ["@V1", "@@V2"], ["@V1"], ["@V2"]]


class Pool:
    """Builds of each library, linked once and then combined into many graphs."""

    def __init__(self, workshop):
        self.workshop = workshop
        self.build = functools.cache(self._build)
        self._stub = functools.cache(self._stub)

    def _link(self, name, defined, body="", dependencies=()):
        lines = [".data", body]
        for symbol, spellings in defined:
            for number, spelling in enumerate(spellings):
                label = f"{symbol}_{number}" if spelling else symbol
                lines += [f".globl {label}", f".type {label}, %object", f"{label}: .quad 1"]
                lines += [f".symver {label}, {symbol}{spelling}"] if spelling else []
        lines.append('.section .note.GNU-stack, "", %progbits')
        versions = sorted(set(re.findall(r"@(V\d)", str(defined))))
        folder = self.workshop.folder
        (folder / "unit.s").write_text("\n".join(lines) + "\n")
        (folder / "versions").write_text("".join(f"{each} {{}};" for each in versions) or "{};")
        run("as", "unit.s", "-o", "unit.o", cwd=folder)
        arguments = ["unit.o", *dependencies, "-soname", name, "-rpath", "$ORIGIN", "-z", "undefs"]
        return self.workshop.link(*arguments, *(["--version-script=versions"] if versions else []))

    def _stub(self, name, symbol, version):
        """What a library was like when another was linked against it."""
        path = self.workshop.folder / f"{name}-{symbol}-{version}"
        path.write_bytes(self._link(name, [(symbol, [version])]))
        return path

    def _build(self, name, seed):
        rng = random.Random(f"{name} {seed}")
        own = rng.sample(SYMBOLS, 0 if name == MODULE else rng.choice([1, 2, 3]))
        others = [each for each in SYMBOLS if each not in own]
        later = [each for each in NAMES if each > name or name == MODULE]
        dependencies = [
            self._stub(each, rng.choice(others), rng.choice(["", "", "", "@@V1", "@@V2"]))
            for each in rng.sample(later, min(len(later), rng.choice([1, 2, 3])))
        ]
        body = ""
        for symbol in rng.sample(others, rng.choice([1, 2] if name == MODULE else [0, 0, 1])):
            body += f".weak {symbol}\n" * (rng.random() < 0.25) + f".quad {symbol}\n"
        defined = [(each, rng.choice(DEFINITIONS)) for each in own]
        return self._link(name, defined, body, dependencies)


def complaints(workshop, wheel, folder):
    """The report, and what the real loader says of each top-level binary that it refuses."""
    ((report, loads, *_),) = session.run([wheel], Options(), write=False).results
    site = wheels.unpack(wheel, folder)
    said = {}
    for load in loads:
        if complaint := workshop.load(site, load.root.name)[0]:
            said[load.root.name] = complaint
    return report, said


def loaded_with(root, dependencies):
    """The root, and every file that it brings in."""
    loaded, pending = set(), [root]
    while pending:
        name = pending.pop()
        if name not in loaded:
            loaded.add(name)
            pending += dependencies[name]
    return loaded


def brought_in(root, files, faults):
    """The libraries that are loaded with the root only because the repair adds a dependency."""
    dependencies = {}
    for name, data in files.items():
        dependencies[name] = [f"pkg/{each}" for each in links(data).needs]
    before = loaded_with(root, dependencies)

    for fault in faults:
        if fault.code == "underlinked" and fault.fix:
            dependencies[fault.file].append(f"pkg/{fault.subjects[0]}")
    # The root may itself be the added dependency, and then joins the loads of other files.
    after = set()
    for name in files:
        loaded = loaded_with(name, dependencies)
        if root in loaded:
            after |= loaded
    return after - before


def defines(data, symbol):
    table = ELFFile(io.BytesIO(data)).get_section_by_name(".dynsym")
    return any(each["st_shndx"] != "SHN_UNDEF" for each in table.get_symbol_by_name(symbol) or ())


@pytest.mark.parametrize(
    ("target", "compiler"), [(LINUX, "gcc"), (MUSL, "musl-gcc")], ids=["glibc", "musl"]
)
def test_verdict_agrees_with_the_loader(request, tmp_path, target, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    workshop = Workshop(tmp_path, compiler)
    pool = Pool(workshop)
    count = request.config.getoption("--symbol-graphs")
    tally = Counter()
    for seed in range(count):
        rng = random.Random(seed)
        builds = 10 + count // 50
        files = {
            f"pkg/{name}": pool.build(name, rng.randrange(builds)) for name in [MODULE, *NAMES]
        }
        scratch = tmp_path / f"seed{seed}"
        wheel = wheels.build(scratch, files, target)

        report, said = complaints(workshop, wheel, scratch / "before")
        faults = [
            each for each in report.findings if each.code in ("undefined-symbol", "underlinked")
        ]
        assert bool(faults) == bool(said), (seed, said, report.findings)
        blamed = {subject for each in faults for subject in each.subjects}
        for root, complaint in said.items():
            for symbol in re.findall(r"(?:undefined symbol: |so: )(s\d)", complaint):
                if symbol in blamed:
                    tally["symbols named"] += 1
                    continue
                # A package is judged as it will be once repaired, with these libraries loaded too.
                newcomers = brought_in(root, files, faults)
                is_supplied = any(defines(files[name], symbol) for name in newcomers)
                assert is_supplied, (seed, root, symbol, faults)
                tally["symbols that an added dependency brings in"] += 1
        tally["graphs that failed" if said else "graphs that loaded"] += 1
        tally.update(codes(report))

        if faults and all(each.fix for each in faults):
            assert repair(wheel).outcome == "repaired", seed
            assert complaints(workshop, wheel, scratch / "after")[1] == {}, seed
            tally["graphs that load once repaired"] += 1
        shutil.rmtree(scratch)
    print(dict(tally))
    cases = ["graphs that loaded", "undefined-symbol", "graphs that load once repaired"]
    for case in [*cases, "symbols named"]:
        assert tally[case]

"""Seeded mutations of our own fixtures: no traceback, no hang, no runaway allocation."""

import ast
import random
import re
import signal
import traceback
import tracemalloc
import warnings
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import pyodide, signatures, wheels, windows
from support.archives import FILENAME, RECORD, sample, streamed, with_zip64_headers, zipped
from support.commands import messages, repair
from support.handlers import INIT, LEFT_ALONE, NAME, SWALLOWING
from support.toolchain import ARM_MAC, HOST, INTEL_MAC, LINUX, S390X, fat, library

from wheelfix.blob import CHUNK_SIZE, MemoryBlob
from wheelfix.package.zip.read import ZipReader

MOST_MEMORY = 32 << 20
EXTREMES = [
    b"\0",
    b"\xff",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    bytes(4),
    b"\0\0\0\x80",
    b"\x08",
]
TOKENS = [
    *b'\n \t : ; , " \\ # ( ) \r \x0c \xc3\xa9 \xff = / pass try: except: \\\n'.split(b" "),
    b" ",
]


def mutated(rng, data, hot=None, pieces=EXTREMES, resize=0.1):
    """`hot` is the range that matters most."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(*(hot or (0, len(data) + 1)))
        piece = rng.choice([rng.choice(pieces), rng.randbytes(1)])
        if rng.random() < resize:
            data[at : at + rng.choice([0, 0, 1, 8, len(data)])] = piece
        else:
            data[at : at + len(piece)] = piece
    return bytes(data)


def failures_of(attempt, seeds):
    """Call a function once for each seed, under limits on time and memory."""

    def hung(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, hung)
    failures = {}
    # The process's own peak never falls, so one large allocation would hide all later ones.
    tracemalloc.start()
    try:
        for seed in seeds:
            signal.alarm(30)
            tracemalloc.reset_peak()
            before, _ = tracemalloc.get_traced_memory()
            try:
                attempt(random.Random(seed))
                assert tracemalloc.get_traced_memory()[1] - before < MOST_MEMORY
            except Exception:
                failures[seed] = traceback.format_exc(limit=-3)
    finally:
        tracemalloc.stop()
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)
    return failures


@pytest.fixture
def fuzz(request):
    def drive(attempt):
        failures = failures_of(attempt, range(request.config.getoption("--mutations")))
        assert not failures, "\n".join(f"seed {seed}: {text}" for seed, text in failures.items())

    return drive


def test_earlier_peak_hides_no_later_one():
    sizes = iter([4 * MOST_MEMORY, 1, 2 * MOST_MEMORY])
    assert list(failures_of(lambda rng: bytes(next(sizes)), range(3))) == [0, 2]


def survives(wheel):
    before = wheel.read_bytes()
    report = repair(wheel)
    if report.outcome == "repaired":
        with zipfile.ZipFile(wheel) as archive:
            assert archive.testzip() is None
    else:
        assert wheel.read_bytes() == before
    return report


def test_zip(fuzz, tmp_path):
    seeds = [zipped(sample()), streamed(), with_zip64_headers()]

    def attempt(rng):
        data = rng.choice(seeds)
        hot = rng.choice([None, (data.index(b"PK\1\2"), len(data)), (0, 60)])
        (tmp_path / FILENAME).write_bytes(mutated(rng, data, hot))
        survives(tmp_path / FILENAME)

    fuzz(attempt)


def test_record(fuzz, tmp_path):
    members = sample()

    def attempt(rng):
        record = mutated(rng, members[RECORD], pieces=TOKENS, resize=0.5)
        report = survives(wheels.write_zip(tmp_path / FILENAME, members | {RECORD: record}))
        assert "verification" not in messages(report)

    fuzz(attempt)


def library_of(target):
    return wheels.broken_files(target)[f"pkg/ops/{target.file('ops')}"]


def with_library(build, target, data):
    return build(wheels.broken_files(target) | {f"pkg/ops/{target.file('ops')}": data}, target)


def test_macho_commands(fuzz, build):
    arm = library_of(ARM_MAC)
    end = 32 + int.from_bytes(arm[20:24], "little")
    seeds = [
        (arm, (0, end)),
        (signatures.unsigned(arm), (0, end)),
        (fat(library_of(INTEL_MAC), arm), (0, 48)),
    ]
    fuzz(lambda rng: survives(with_library(build, ARM_MAC, mutated(rng, *rng.choice(seeds)))))


def test_signatures(fuzz, build):
    arm = library_of(ARM_MAC)
    seeds = [arm, signatures.signed(arm, (1, 2), signatures.ENTITLEMENTS)]

    def attempt(rng):
        data = rng.choice(seeds)
        start = data.index(b"\xfa\xde\x0c\xc0")
        report = survives(
            with_library(build, ARM_MAC, mutated(rng, data, (start, start + 160), resize=0))
        )
        assert "verification" not in messages(report)

    fuzz(attempt)


def test_elf(fuzz, build):
    def attempt(rng):
        target = rng.choice([LINUX, S390X])
        survives(with_library(build, target, mutated(rng, library_of(target))))

    fuzz(attempt)


def test_pe(fuzz, build):
    data = windows.extension(
        windows.AMD64, "m", ["a.dll", ("a.dll", 1)], delayed=["b.dll"], exports=["f=a.f_a"]
    )
    files = {f"pkg/lib/{name}": windows.library(windows.AMD64, name) for name in ("a.dll", "b.dll")}

    def attempt(rng):
        hot = rng.choice([(0, 0x300), (0x600, len(data))])
        survives(build(files | {"pkg/m.pyd": mutated(rng, data, hot)}, windows.AMD64))

    fuzz(attempt)


def test_webassembly(fuzz, build):
    code = "extern int a __attribute__((weak)), b; int f(void) { return &a - &b; }"
    data = pyodide.extension("m", ["liba.so"], ["${ORIGIN}/x:$ORIGIN", "/build"], code)
    files = {"pkg/__init__.py": "from . import m", "pkg/lib/liba.so": pyodide.library("liba.so")}

    def attempt(rng):
        module = mutated(rng, data, rng.choice([(0, 100), None]))
        release = rng.choice([pyodide.NEWEST, pyodide.NEWEST, pyodide.WITHOUT_RPATHS])
        report = survives(build(files | {"pkg/m.abi3.so": module}, release))
        assert "verification" not in messages(report)

    fuzz(attempt)


@pytest.mark.parametrize("target", [LINUX, ARM_MAC], ids=str)
def test_symbol_tables(fuzz, build, target):
    """Two libraries that reach each other, so that their symbols are judged."""
    names = [f"pkg/{target.file(stem)}" for stem in "ab"]
    files = {
        names[0]: library(target, target.name("a"), [target.name("b")], [target.origin]),
        names[1]: library(target, target.name("b")),
    }

    def attempt(rng):
        name = rng.choice(names)
        middle = rng.choice([match.start() for match in re.finditer(b"f_", files[name])])
        hot = max(middle - 200, 0), min(middle + 100, len(files[name]))
        survives(build(files | {name: mutated(rng, files[name], hot, resize=0)}, target))

    fuzz(attempt)


def test_source_patcher(fuzz, build):
    seeds = [s if isinstance(s, bytes) else s.encode() for s in (SWALLOWING | LEFT_ALONE).values()]

    def attempt(rng):
        source = rng.choice(seeds)
        source = mutated(rng, source, (source.index(b"try") - 2, len(source)), TOKENS, resize=0.8)
        wheel = build({INIT: source, f"pkg/{NAME}": "library"}, HOST)
        report = survives(wheel)
        assert report.exit_code == 0
        if report.outcome == "repaired":
            patched = wheels.members(wheel)[INIT]
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    before = ast.parse(source)
                except SyntaxError:  # it may be for a later Python, so all of it has to stay
                    rest = iter(patched)
                    assert all(byte in rest for byte in re.sub(rb"[\s\\]", b"", source))
                    return
                compile(patched, INIT, "exec")
                assert len(ast.parse(patched).body) == len(before.body)

    fuzz(attempt)


@pytest.fixture(scope="module")
def large_member():
    rng = random.Random(0)
    data = b"".join(rng.randbytes(1000) + bytes(rng.randrange(60_000)) for _ in range(1400))
    return data, zipped({"member": data})


@given(
    reads=st.lists(st.tuples(st.integers(0, 45 << 20), st.integers(0, 2 * CHUNK_SIZE)), max_size=6)
)
def test_reads_at_any_offset_equal_slices(large_member, reads):
    data, archive = large_member
    reader = ZipReader(MemoryBlob(archive))
    blob = reader.open(reader.members["member"])
    for offset, size in reads:
        assert zlib.crc32(blob.read(offset, size)) == zlib.crc32(data[offset : offset + size])

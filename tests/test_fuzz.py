"""Seeded mutations of our own fixtures: no traceback, no hang, no runaway allocation."""

import ast
import random
import resource
import signal
import sys
import traceback
import warnings
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import signatures, wheels
from support.archives import FILENAME, RECORD, sample, streamed, with_zip64_headers, zipped
from support.commands import messages, repair
from support.handlers import INIT, LEFT_ALONE, NAME, SWALLOWING
from support.toolchain import ARM_MAC, HOST, INTEL_MAC, LINUX, S390X, fat

from wheelfix.blob import CHUNK_SIZE, MemoryBlob
from wheelfix.package.zip.read import ZipReader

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


def peak_memory():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak << 10


@pytest.fixture
def fuzz(request):
    """Call a function once for each seed, under limits on time and memory."""

    def hung(*_):
        raise TimeoutError

    def drive(attempt):
        previous = signal.signal(signal.SIGALRM, hung)
        failures = {}
        peak_before = peak_memory()
        try:
            for seed in range(request.config.getoption("--mutations")):
                signal.alarm(30)
                try:
                    attempt(random.Random(seed))
                except Exception:
                    failures[seed] = traceback.format_exc(limit=-3)
        finally:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, previous)
        assert not failures, "\n".join(f"seed {seed}: {text}" for seed, text in failures.items())
        assert peak_memory() - peak_before < 100 << 20

    return drive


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


def test_source_patcher(fuzz, build):
    seeds = [s if isinstance(s, bytes) else s.encode() for s in (SWALLOWING | LEFT_ALONE).values()]

    def attempt(rng):
        source = rng.choice(seeds)
        source = mutated(rng, source, (source.index(b"try") - 2, len(source)), TOKENS, resize=0.8)
        wheel = build({INIT: source, f"pkg/{NAME}": "library"}, HOST)
        report = survives(wheel)
        assert report.exit_code == 0
        if report.outcome == "repaired":
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                patched = wheels.members(wheel)[INIT]
                compile(patched, INIT, "exec")
                assert len(ast.parse(patched).body) == len(ast.parse(source).body)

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

"""A file reads like its bytes, whatever was read of it before."""

import random

from wheelfix.blob import FileBlob


def test_reads_in_any_order(tmp_path):
    rng = random.Random(0)
    data = rng.randbytes(500_000)
    (tmp_path / "file").write_bytes(data)
    blob = FileBlob(tmp_path / "file")
    for _ in range(5000):
        offset = rng.randrange(len(data) + 50_000)
        size = rng.choice([0, 1, 64, 4096, 1 << 14, 100_000])
        assert blob.read(offset, size) == data[offset : offset + size]

"""One broken wheel, zipped in several ways."""

import io
import zipfile

from support import wheels
from support.toolchain import HOST

TAG = f"py3-none-{HOST.platform}"
FILENAME = f"pkg-1.0-{TAG}.whl"
RECORD = "pkg-1.0.dist-info/RECORD"


def sample(extra=None, **options):
    return wheels.with_metadata(wheels.broken_files() | (extra or {}), tag=TAG, **options)


def zipped(members, **options):
    return wheels.write_zip(io.BytesIO(), members, **options).getvalue()


def with_record(edit):
    members = sample()
    return zipped(members | {RECORD: edit(members[RECORD])})


def streamed():
    class Pipe(io.BytesIO):
        def seek(self, *arguments):
            raise OSError

    return wheels.write_zip(Pipe(), sample()).getvalue()


def with_zip64_headers():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in sample().items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(data)
    return buffer.getvalue()

"""ELF files that an edit would harm."""

import pytest
from support.commands import left_alone, repaired
from support.readers import links
from support.toolchain import LINUX, library, program


@pytest.mark.parametrize("padding", [0, 5000, 3 << 20])
@pytest.mark.parametrize("make", [library, program])
def test_file_with_appended_data_is_left_alone(build, make, padding):
    data = make(LINUX, needs=["libb.so"]) + bytes(padding) + b"payload"
    files = {"pkg/file": data, "pkg/lib/libb.so": library(LINUX, "libb.so")}
    (finding,) = left_alone(build(files, LINUX), 1).findings
    assert (finding.code, finding.fix) == ("unreachable-library", ())


def test_padding_alone_is_no_reason(build):
    data = library(LINUX, rpath=["/home/ci"]) + bytes(5000)
    assert links(repaired(build({"pkg/liba.so": data}, LINUX))["pkg/liba.so"]).rpaths == []

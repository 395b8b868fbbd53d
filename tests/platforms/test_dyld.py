"""The corners of dyld's search. These follow its source: no Mac has judged them."""

import struct

import pytest
from support.commands import check, codes, left_alone, repaired, subjects
from support.readers import all_links
from support.signatures import commands, signed, with_sdk
from support.toolchain import ARM_MAC, INTEL_MAC, fat, library

MODULE = "pkg/_ext.abi3.so"


@pytest.mark.parametrize(
    ("need", "rpath"),
    [
        ("/usr/lib/libsqlite3.dylib", None),
        ("/usr/lib/swift/libswiftCore.dylib", None),
        ("@rpath/libsqlite3.dylib", "/usr/lib"),
        ("@rpath/Metal.framework/Versions/A/Metal", "/System/Library/Frameworks"),
    ],
)
def test_library_in_the_shared_cache(build, need, rpath):
    data = library(ARM_MAC, "", [need], filter(None, [rpath]))
    assert not left_alone(build({MODULE: data}, ARM_MAC)).findings


@pytest.mark.parametrize(
    ("need", "rpath"),
    [
        ("/usr/lib/libomp.dylib", None),
        ("/usr/lib/libssl.1.1.dylib", None),
        ("@rpath/libEngine.dylib", "/usr/lib"),
        ("@rpath/QtCore.framework/Versions/A/QtCore", "/System/Library/Frameworks"),
    ],
)
def test_library_that_only_seems_to_be_apples(build, need, rpath):
    data = library(ARM_MAC, "", [need], filter(None, [rpath]))
    report = left_alone(build({MODULE: data}, ARM_MAC), 1)
    assert subjects(report, "missing-library") == {need.rpartition("/")[2]}


def test_old_sdk_falls_back_to_usr_lib_but_not_past_a_shipped_library(build):
    files = {MODULE: with_sdk(library(ARM_MAC, "", ["@rpath/libz.1.dylib"]), 13)}
    assert not left_alone(build(files, ARM_MAC)).findings
    files["pkg/libz.1.dylib"] = library(ARM_MAC, "@rpath/libz.1.dylib")
    assert codes(check(build(files, ARM_MAC))) == {"unreachable-library"}


def test_haswell_slice_gets_the_same_route(build):
    plain = library(INTEL_MAC, "", ["@rpath/libb.dylib"])
    haswell = plain[:8] + struct.pack("<I", 8) + plain[12:]
    files = {MODULE: fat(plain, haswell), "pkg/libb.dylib": library(INTEL_MAC, "@rpath/libb.dylib")}
    after = all_links(repaired(build(files, INTEL_MAC))[MODULE])
    assert [each.rpaths for each in after] == [["@loader_path"]] * 2


def test_missing_uuid_is_fatal_from_sdk_12(build):
    data = bytearray(library(ARM_MAC))
    command = next(at for kind, at in commands(data) if kind == 0x1B)
    struct.pack_into("<I", data, command, 0x2A)  # LC_SOURCE_VERSION, which means nothing to dyld
    assert codes(left_alone(build({MODULE: signed(bytes(data))}, ARM_MAC), 1)) == {"not-loadable"}
    assert not left_alone(build({MODULE: with_sdk(data, 11)}, ARM_MAC)).findings

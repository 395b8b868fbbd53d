"""Libraries that a wheel ships, and the routes to them."""

import io

import pytest
from elftools.elf.elffile import ELFFile
from support import signatures, wheels
from support.commands import (
    check,
    codes,
    left_alone,
    linux_only,
    messages,
    repair,
    repaired,
    subjects,
)
from support.readers import dlopen, links
from support.toolchain import (
    ARM_MAC,
    HOST,
    I686,
    INTEL_MAC,
    LINUX,
    MUSL,
    S390X,
    gcc,
    library,
    program,
)

MODULE = "pkg/_ext.abi3.so"


def lib(target, stem, *needs, rpath=(), **options):
    rpaths = [each.replace("$ORIGIN", target.origin) for each in rpath]
    return library(target, target.name(stem), map(target.name, needs), rpaths, **options)


@pytest.mark.parametrize("target", [LINUX, MUSL, S390X, I686, ARM_MAC, INTEL_MAC], ids=str)
def test_misspelt_rpath_is_replaced(build, target):
    wheel = build(wheels.broken_files(target), target)
    report = check(wheel)
    assert report.exit_code == 1
    assert subjects(report, "unreachable-library") == {target.file("core")}
    cause = "pkg/extensions/core does not exist; the library is in pkg/extension/core"
    assert cause in messages(report)
    data = repaired(wheel)[f"pkg/ops/{target.file('ops')}"]
    assert links(data).rpaths == [f"{target.origin}/../extension/core"]
    assert not target.is_mac or signatures.faults(data) == []


def test_library_too_large_to_hold_in_memory(build, target):
    data = library(target, rpath=["/home/ci"], code="const char big[17 << 20] = {1};")
    after = repaired(build({"pkg/libbig.so": data}, target))["pkg/libbig.so"]
    assert (links(after).rpaths, len(after)) == ([], len(data))


def test_real_loader_fails_before_and_succeeds_after(broken, tmp_path):
    def load(folder):
        site = wheels.unpack(broken, tmp_path / folder)
        return dlopen(site / "pkg/ops" / HOST.file("ops"), call="f_ops")

    assert HOST.file("core") in load("before").stderr
    repaired(broken)
    assert load("after").stdout == "42\n"


@pytest.mark.parametrize(
    ("requester", "provider", "rpath"),
    [
        ("pkg", "pkg", ""),
        ("pkg", "", "/.."),
        ("", "pkg/lib", "/pkg/lib"),
        ("pkg", "pkg.libs", "/../pkg.libs"),
        ("pkg-1.0.data/platlib/pkg", "pkg/lib", "/lib"),
        ("pkg/sub", "pkg-1.0.data/purelib/pkg/lib", "/../lib"),
        ("pkg-1.0.data/data/bin", "pkg-1.0.data/data/lib", "/../lib"),
        ("pkg-1.0.data/data", "pkg-1.0.data/data/lib", "/lib"),
        ("pkg-1.0.data/scripts", "pkg-1.0.data/scripts", ""),
        ("pkg-1.0.data/headers/a", "pkg-1.0.data/headers/b", "/../b"),
        ("pkg", "pkg/my libs/é", "/my libs/é"),
    ],
)
def test_route_follows_install_paths(build, target, requester, provider, rpath):
    user = f"{requester}/{target.file('a')}".lstrip("/")
    files = {
        user: lib(target, "a", "b"),
        f"{provider}/{target.file('b')}".lstrip("/"): lib(target, "b"),
    }
    assert links(repaired(build(files, target))[user]).rpaths == [target.origin + rpath]


@pytest.mark.parametrize("scheme", ["scripts", "data/bin", "headers"])
def test_route_across_schemes_is_reported_not_guessed(build, scheme):
    files = {
        f"pkg-1.0.data/{scheme}/tool": program(LINUX, ["libb.so"]),
        "pkg/libb.so": lib(LINUX, "b"),
    }
    assert codes(left_alone(build(files, LINUX), 1)) == {"cross-scheme"}


def test_existing_route_across_schemes_is_accepted(build):
    tool = program(LINUX, ["libb.so"], ["$ORIGIN/../lib/python3.12/site-packages/pkg"])
    files = {"pkg-1.0.data/scripts/tool": tool, "pkg/libb.so": lib(LINUX, "b")}
    assert not left_alone(build(files, LINUX)).findings


@pytest.mark.parametrize(
    ("target", "old_dtags", "is_inherited"),
    [(LINUX, True, True), (LINUX, False, False), (MUSL, False, True), (ARM_MAC, False, True)],
    ids=str,
)
def test_inherited_rpaths(build, target, old_dtags, is_inherited):
    middle = f"pkg/lib/{target.file('a')}"
    files = {
        MODULE: lib(target, "ext", "a", rpath=["$ORIGIN/lib"], old_dtags=old_dtags),
        middle: lib(target, "a", "b"),
        f"pkg/lib/{target.file('b')}": lib(target, "b"),
    }
    wheel = build(files, target)
    if is_inherited:
        assert not left_alone(wheel).findings
    else:
        assert links(repaired(wheel)[middle]).rpaths == ["$ORIGIN"]


@pytest.mark.parametrize("name", ["_inner.abi3.so", "_inner.so"])
def test_extension_module_must_load_alone_even_when_another_needs_it(build, name):
    inner = library(LINUX, name, ["libb.so"], code="void PyInit__inner(void) {}")
    outer = library(LINUX, "", [name], ["$ORIGIN", "$ORIGIN/lib"], old_dtags=True)
    files = {MODULE: outer, f"pkg/{name}": inner, "pkg/lib/libb.so": lib(LINUX, "b")}
    assert links(repaired(build(files, LINUX))[f"pkg/{name}"]).rpaths == ["$ORIGIN/lib"]


def test_libraries_that_need_each_other(build, target):
    files = {
        f"pkg/x/{target.file('a')}": lib(target, "a", "b"),
        f"pkg/y/{target.file('b')}": lib(target, "b", "a"),
    }
    after = repaired(build(files, target))
    assert links(after[f"pkg/x/{target.file('a')}"]).rpaths == [f"{target.origin}/../y"]


@pytest.mark.parametrize("old_dtags", [True, False])
def test_tag_and_unused_relative_rpaths_are_kept(build, old_dtags):
    user = lib(LINUX, "a", "b", rpath=["$ORIGIN/plugins"], old_dtags=old_dtags)
    after = repaired(build({"pkg/liba.so": user, "pkg/lib/libb.so": lib(LINUX, "b")}, LINUX))
    assert links(after["pkg/liba.so"]).rpaths == ["$ORIGIN/plugins", "$ORIGIN/lib"]
    assert links(after["pkg/liba.so"]).tag == ("DT_RPATH" if old_dtags else "DT_RUNPATH")


def test_rpath_through_a_missing_folder_does_not_count(build, target):
    user = lib(target, "a", "b", rpath=["$ORIGIN/missing/../lib"])
    files = {MODULE: user, f"pkg/lib/{target.file('b')}": lib(target, "b")}
    assert links(repaired(build(files, target))[MODULE]).rpaths[-1] == f"{target.origin}/lib"


def test_need_is_rewritten_to_the_file_that_has_that_soname(build, tmp_path):
    files = {MODULE: lib(HOST, "a", "b"), "pkg/lib/renamed.so": lib(HOST, "b", value=6)}
    wheel = build(files)
    after = repaired(wheel)
    assert after.keys() == wheels.with_metadata(files).keys()
    assert links(after[MODULE]).needs[0].endswith("renamed.so")
    assert dlopen(wheels.unpack(wheel, tmp_path / "site") / MODULE, call="f_a").stdout == "7\n"


@pytest.mark.parametrize(
    ("target", "need", "path", "rewritten"),
    [
        (LINUX, "/home/ci/out/libb.so", "lib/libb.so", "libb.so"),
        (MUSL, "$ORIGIN/lib/libb.so", "lib/libb.so", "libb.so"),
        (LINUX, "out/libb.so", "lib/libb.so", "libb.so"),
        (ARM_MAC, "/opt/homebrew/opt/b/lib/libb.dylib", "libb.dylib", "@loader_path/libb.dylib"),
        (ARM_MAC, "libb.dylib", "libb.dylib", "@loader_path/libb.dylib"),
        (ARM_MAC, "@loader_path/old/libb.dylib", "lib/libb.dylib", "@loader_path/lib/libb.dylib"),
        (
            ARM_MAC,
            "/Library/Frameworks/B.framework/B",
            "B.framework/B",
            "@loader_path/B.framework/B",
        ),
        (ARM_MAC, "@rpath/B.framework/Versions/A/B", "f/B.framework/Versions/A/B", None),
    ],
    ids=str,
)
def test_need_that_is_a_path(build, target, need, path, rewritten):
    files = {MODULE: library(target, "", [need]), f"pkg/{path}": library(target, need)}
    after = links(repaired(build(files, target))[MODULE])
    assert after.needs == [rewritten or need]
    assert rewritten or after.rpaths == ["@loader_path/f"]


def test_two_needs_of_one_file_never_become_duplicate_commands(build):
    user = library(ARM_MAC, "", ["/Users/ci/libb.dylib", "/Users/other/libb.dylib"])
    files = {MODULE: user, "pkg/libb.dylib": lib(ARM_MAC, "b")}
    needs = links(repaired(build(files, ARM_MAC))[MODULE]).needs
    assert len(set(needs)) == 2
    assert {need.replace("/./", "/") for need in needs} == {"@loader_path/libb.dylib"}


def test_system_library_outranks_a_private_copy(build):
    files = {
        MODULE: library(LINUX, "", ["libz.so.1"]),
        "pkg.libs/libz-1a2b.so.1": library(LINUX, "libz.so.1"),
    }
    assert not left_alone(build(files, LINUX)).findings


def test_parallel_trees_resolve_within_themselves(build, target):
    files = {}
    for value, tree in enumerate(["release", "debug"]):
        files[f"pkg/{tree}/bin/tool"] = program(target, [target.name("b")])
        files[f"pkg/{tree}/lib/{target.file('b')}"] = lib(target, "b", value=value)
    wheel = build(files, target)
    after = repaired(wheel)
    rpaths = {links(after[name]).rpaths[0] for name in files if "tool" in name}
    assert rpaths == {f"{target.origin}/../lib"}
    assert not check(wheel).findings


def test_different_files_that_tie_are_not_guessed(build, target):
    files = {f"pkg/{n}/{target.file('b')}": lib(target, "b", value=n) for n in (1, 2)}
    wheel = build({MODULE: lib(target, "a", "b"), **files}, target)
    assert codes(left_alone(wheel, 1)) == {"ambiguous-library"}
    after = repaired(wheel, add_rpath=["_ext.*=$ORIGIN/2"])
    assert links(after[MODULE]).rpaths == [f"{target.origin}/2"]


def test_flattened_symlinks_are_one_library(build):
    copy = library(LINUX, "libb.so.1")
    files = {
        MODULE: library(LINUX, "", ["libb.so.1"]),
        "pkg/libb.so": copy,
        "pkg/libb.so.1.2": copy,
    }
    assert links(repaired(build(files, LINUX))[MODULE]).needs == ["libb.so.1.2"]


def test_symlink_stored_as_text_is_passed_over(build):
    files = {
        MODULE: library(LINUX, "", ["libb.so.1"], ["$ORIGIN"]),
        "pkg/libb.so.1": "libb.so.1.2",
        "pkg/libb.so.1.2": library(LINUX, "libb.so.1"),
    }
    assert links(repaired(build(files, LINUX))[MODULE]).needs == ["libb.so.1.2"]


def test_route_behind_a_file_that_stops_the_loader_is_not_offered(build):
    files = {
        MODULE: lib(LINUX, "a", "b", rpath=["$ORIGIN"]),
        "pkg/libb.so": "INPUT(libb.so.1)",
        "pkg/lib/libb.so": lib(LINUX, "b"),
    }
    assert not any(each.fix for each in left_alone(build(files, LINUX), 1).findings)


def test_two_copies_in_one_process_are_a_warning(build):
    copy = library(LINUX, "libb.so.1")
    files = {"pkg/libb.so": copy, "pkg/libb.so.1": copy}
    for index, name in enumerate(["libb.so", "libb.so.1"]):
        files[f"pkg/m{index}.abi3.so"] = library(LINUX, "", [name], ["$ORIGIN"])
    assert codes(left_alone(build(files, LINUX)), "warning") == {"two-copies"}


def test_new_route_does_not_capture_an_inherited_need(build, tmp_path):
    files = {
        MODULE: lib(HOST, "ext", "mid", rpath=["$ORIGIN/a"], old_dtags=True),
        f"pkg/a/{HOST.file('mid')}": lib(HOST, "mid", "x", "y"),
        f"pkg/a/{HOST.file('x')}": lib(HOST, "x", value=100),
        f"pkg/b/{HOST.file('x')}": lib(HOST, "x", value=200),
        f"pkg/b/{HOST.file('y')}": lib(HOST, "y"),
    }
    wheel = build(files)
    repaired(wheel)
    assert dlopen(wheels.unpack(wheel, tmp_path / "site") / MODULE, call="f_ext").stdout == "103\n"


def test_emptied_runpath_still_shuts_out_inherited_rpaths(build):
    files = {
        MODULE: lib(LINUX, "ext", "mid", rpath=["$ORIGIN/a"], old_dtags=True),
        "pkg/a/libmid.so": library(LINUX, "libmid.so", ["libz.so.1"], ["/home/ci"]),
        "pkg/a/libz.so.1": library(LINUX, "libz.so.1"),
    }
    after = links(repaired(build(files, LINUX))["pkg/a/libmid.so"])
    assert (after.tag, after.rpaths) == ("DT_RUNPATH", [])


def test_file_that_is_loaded_anyway_outranks_a_nearer_one(build):
    files = {
        MODULE: lib(LINUX, "ext", "x", "mid", rpath=["$ORIGIN/deep/a"]),
        "pkg/deep/a/libmid.so": lib(LINUX, "mid", "x", rpath=["$ORIGIN/../b"]),
        "pkg/deep/b/libx.so": lib(LINUX, "x", value=1),
        "pkg/c/libx.so": lib(LINUX, "x", value=2),
    }
    assert links(repaired(build(files, LINUX))[MODULE]).rpaths[-1] == "$ORIGIN/deep/b"


def test_repair_that_would_move_a_resolved_need_is_refused(build):
    files = {"pkg/libshared.so": lib(LINUX, "shared", "x")}
    for value, side in enumerate(["a", "a/b"]):
        files |= {
            f"pkg/m{value}.abi3.so": lib(
                LINUX, "m", "shared", "mid", rpath=["$ORIGIN", f"$ORIGIN/{value}"]
            ),
            f"pkg/{value}/libmid.so": lib(LINUX, "mid", "x", rpath=[f"$ORIGIN/../{side}"]),
            f"pkg/{side}/libx.so": lib(LINUX, "x", value=value),
        }
    report = left_alone(build(files, LINUX), 1)
    assert "route-conflict" in codes(report, "error")
    assert subjects(report, "route-conflict") == {"libx.so"}


def without_section_headers(data):
    return data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (lambda: without_section_headers(library(LINUX, rpath=["/home/ci"])), "section headers"),
        (lambda: program(LINUX, ["libm.so.6"], ["/home/ci"]) + b"payload" * 100, "appended"),
    ],
    ids=["no sections", "self-extracting program"],
)
def test_elf_file_that_patchelf_would_harm_is_left_alone(build, data, words):
    assert words in messages(left_alone(build({"pkg/file": data()}, LINUX)))


def test_only_the_same_architecture_matches(build):
    files = {MODULE: lib(LINUX, "a", "b"), "pkg/libb.so": lib(S390X, "b")}
    assert "missing-library" in codes(left_alone(build(files, LINUX), 1))
    files["pkg/far/away/libb.so"] = lib(LINUX, "b")
    assert links(repaired(build(files, LINUX))[MODULE]).rpaths == ["$ORIGIN/far/away"]


def test_match_that_needs_a_case_insensitive_volume(build):
    files = {MODULE: lib(ARM_MAC, "a", "b", rpath=["$ORIGIN"]), "pkg/libB.dylib": lib(ARM_MAC, "b")}
    assert codes(left_alone(build(files, ARM_MAC))) == {"case-mismatch"}


def test_folder_that_no_search_path_can_spell(build):
    files = {MODULE: lib(LINUX, "a", "b"), "pkg/a:b/libb.so": lib(LINUX, "b")}
    assert subjects(left_alone(build(files, LINUX), 1), "unreachable-library") == {"libb.so"}


@linux_only
def test_symbols_that_share_the_bytes_of_an_rpath_survive(build):
    data = gcc(
        "int lib(void) { return 1; } int b(void) { return 2; }", flags=["-Wl,-rpath,/home/ci/lib"]
    )
    assert data.count(b"lib\0") <= 2  # GNU ld pointed the symbols into the rpath
    after = repaired(build({"pkg/liba.so": data}, LINUX))["pkg/liba.so"]
    symbols = ELFFile(io.BytesIO(after)).get_section_by_name(".dynsym").iter_symbols()
    assert {"lib", "b"} <= {each.name for each in symbols}


def test_error_elsewhere_keeps_the_whole_wheel_unwritten(build, tmp_path):
    wheel = build({**wheels.broken_files(), MODULE: lib(HOST, "a", "gone")})
    assert left_alone(wheel, 1).outcome == "refused"
    assert repair(wheel, wheel_dir=tmp_path / "out").output is None
    assert not (tmp_path / "out").exists()

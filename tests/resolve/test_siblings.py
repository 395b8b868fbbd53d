"""Libraries that another wheel provides."""

import pytest
from support import wheels
from support.commands import check, codes, left_alone, repaired, subjects
from support.readers import dlopen, links
from support.siblings import MODULE, sibling, user
from support.toolchain import ARM_MAC, HOST, LINUX, MUSL, S390X, library

import wheelfix


@pytest.mark.parametrize(
    ("folder", "code"), [("My_Pkg.libs", "missing-library"), ("other.libs", "assumed-sibling")]
)
def test_own_libs_folder_is_no_siblings(build, target, folder, code):
    module = library(target, "", [target.name("engine")], [f"{target.origin}/../{folder}"])
    assert codes(check(build({MODULE: module}, target, name="my_pkg"))) == {code}


@pytest.mark.parametrize("given", ["wheel", "folder", "glob", "site-packages"])
def test_sibling_that_is_given(build, tmp_path, given):
    wheel, friend = build(user()), sibling(tmp_path / "others")
    site = wheels.unpack(friend, tmp_path / "site")
    archives = {"wheel": friend, "folder": friend.parent, "glob": friend.parent / "*.whl"}
    path = archives.get(given, site)
    assert codes(check(wheel), "error") == {"missing-library"}
    report = check(wheel, siblings=[path])
    assert codes(report, "warning") == {"sibling-without-route"}
    assert subjects(report, "sibling-without-route") == {HOST.file("engine")}
    repaired(wheel, siblings=[path])
    assert dlopen(wheels.unpack(wheel, site) / MODULE, call="f_main").stdout == "5\n"


def test_wheels_on_one_command_line_are_siblings(build, tmp_path):
    wheel, friend = build(user()), sibling(tmp_path / "dist")
    outcomes = [report.outcome for report in wheelfix.repair(wheel, friend)]
    assert outcomes == ["repaired", "unchanged"]
    assert links(wheels.members(wheel)[MODULE]).rpaths == [f"{HOST.origin}/../friend/lib"]


@pytest.mark.parametrize(
    "other",
    [
        {"target": MUSL},
        {"target": S390X},
        {"python": "cp312-cp312"},
        {"python": "cp312-abi3"},
        {"name": "pkg"},
    ],
    ids=str,
)
def test_wheel_whose_tags_do_not_fit_is_no_sibling(build, tmp_path, other):
    wheel = build(user(LINUX), LINUX, python="cp311-cp311")
    friend = sibling(tmp_path / "others", **{"target": LINUX} | other)
    assert codes(left_alone(wheel, 1, siblings=[friend])) == {"missing-library"}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("cp315-abi3.abi3t", "cp315-cp315t"),
        ("cp315-abi3t", "cp315-cp315t"),
        ("cp315-cp315t", "cp315-abi3t"),
        ("cp39-abi3", "cp312-cp312"),
        ("cp311-cp311", "py2.py3-none"),
        ("pp310-pypy310_pp73", "pp310-pypy310_pp73"),
    ],
)
def test_wheel_that_one_python_could_install_too_is_a_sibling(build, tmp_path, ours, theirs):
    friend = sibling(tmp_path / "others", python=theirs)
    assert codes(check(build(user(), python=ours), siblings=[friend])) == {"sibling-without-route"}


def test_sibling_that_installs_into_the_same_folder(build, tmp_path):
    friend = sibling(tmp_path / "others", place="pkg")
    assert links(repaired(build(user()), siblings=[friend])[MODULE]).rpaths == [HOST.origin]


def test_older_installed_copy_of_the_same_project_is_no_sibling(build, tmp_path):
    site = wheels.unpack(sibling(tmp_path / "old", place="pkg", name="pkg"), tmp_path / "site")
    assert codes(left_alone(build(user()), 1, siblings=[site])) == {"missing-library"}


def test_undeclared_siblings_private_copy_is_not_borrowed(build, tmp_path):
    friend = sibling(tmp_path / "others", place="friend.libs")
    assert codes(left_alone(build(user()), 1, siblings=[friend])) == {"missing-library"}


def test_common_library_is_not_borrowed_from_whatever_is_installed(build, tmp_path):
    files = {"toolkit/lib/libavutil.so.59": library(LINUX, "libavutil.so.59")}
    toolkit = wheels.build(tmp_path / "others", files, LINUX, "toolkit")
    site = wheels.unpack(toolkit, tmp_path / "site")
    module = {MODULE: library(LINUX, "", ["libavutil.so.59"])}
    assert codes(left_alone(build(module, LINUX), 1, siblings=[site])) == {"missing-library"}
    repaired(build(module, LINUX), siblings=[toolkit])
    repaired(build(module, LINUX, requires=["toolkit"]), siblings=[site])


def test_declared_sibling_wins_a_tie(build, tmp_path):
    others = [sibling(tmp_path / "others", place=f"{n}/lib", name=n) for n in ("alpha", "beta")]
    after = repaired(build(user(), requires=["Beta>=1"]), siblings=others)
    assert links(after[MODULE]).rpaths == [f"{HOST.origin}/../beta/lib"]


@pytest.mark.parametrize(
    ("target", "needs", "folders"),
    [
        (LINUX, ["libtorch_cpu.so", "libc10.so"], ["torch/lib"]),
        (ARM_MAC, ["@rpath/libc10.dylib"], ["torch/lib"]),
        (LINUX, ["libcudart.so.13", "libcurand.so.10"], ["nvidia/cu13/lib"]),
        (
            LINUX,
            ["libcudart.so.12", "libcurand.so.10"],
            ["nvidia/cuda_runtime/lib", "nvidia/curand/lib"],
        ),
    ],
    ids=str,
)
def test_well_known_layouts(build, target, needs, folders):
    wheel = build({MODULE: library(target, "", needs)}, target)
    filenames = {need.removeprefix("@rpath/") for need in needs}
    assert subjects(check(wheel), "sibling-without-route") == filenames
    assert links(repaired(wheel)[MODULE]).rpaths == [
        f"{target.origin}/../{each}" for each in folders
    ]
    assert not check(wheel).findings


def test_build_path_that_ends_in_a_package(build, target):
    rpath = "/home/ci/venv/lib/python3.11/site-packages/friend/lib"
    wheel = build(user(target, [rpath]), target)
    assert links(repaired(wheel)[MODULE]).rpaths == [rpath, f"{target.origin}/../friend/lib"]
    assert codes(check(wheel), "warning") == {"assumed-sibling", "build-path"}


def test_rpath_of_another_file_is_evidence(build):
    files = {**user(LINUX, ["$ORIGIN/../engine/lib"]), "pkg/sub/b.abi3.so": user(LINUX)[MODULE]}
    wheel = build(files, LINUX, requires=["engine"])
    assert links(repaired(wheel)["pkg/sub/b.abi3.so"]).rpaths == ["$ORIGIN/../../engine/lib"]
    assert not check(wheel).findings


@pytest.mark.parametrize(
    ("old_dtags", "code"), [(True, "assumed-sibling"), (False, "missing-library")]
)
def test_rpath_is_evidence_for_the_files_that_inherit_it(build, old_dtags, code):
    rpaths = ["$ORIGIN", "$ORIGIN/../friend/lib"]
    files = {
        MODULE: library(LINUX, "", ["libmiddle.so"], rpaths, old_dtags=old_dtags),
        "pkg/libmiddle.so": library(LINUX, "libmiddle.so", ["libengine.so"]),
    }
    assert codes(check(build(files, LINUX))) == {code}


def test_need_that_is_a_path_into_a_sibling(build):
    need = "/Users/ci/venv/lib/python3.11/site-packages/engine/libengine.dylib"
    after = links(repaired(build({MODULE: library(ARM_MAC, "", [need])}, ARM_MAC))[MODULE])
    assert (after.needs, after.rpaths) == (["@rpath/libengine.dylib"], ["@loader_path/../engine"])
    files = {MODULE: library(ARM_MAC, "", ["@loader_path/../engine/libengine.dylib"])}
    assert not left_alone(build(files, ARM_MAC, requires=["engine"])).findings


def test_need_that_names_a_system_path_is_not_drawn_to_a_sibling(build, tmp_path):
    need = "/opt/homebrew/opt/x/lib/libengine.dylib"
    wheel = build({MODULE: library(ARM_MAC, "", [need], ["@loader_path/../friend/lib"])}, ARM_MAC)
    for siblings in ([], [sibling(tmp_path / "others", ARM_MAC)]):
        assert codes(left_alone(wheel, siblings=siblings)) == {"system-path"}


@pytest.mark.parametrize(("folder", "requirement"), [("Qt/lib", "pkg-qt"), ("lib", "pkg-metal")])
def test_requirement_that_fills_a_folder_of_ours(build, folder, requirement):
    wheel = build(user(LINUX, [f"$ORIGIN/{folder}"]), LINUX, requires=[requirement])
    assert codes(left_alone(wheel)) == {"assumed-sibling"}


def test_optional_requirement_does_not_fill_a_folder_of_ours(build):
    wheel = build(user(LINUX, ["$ORIGIN/lib"]), LINUX, requires=["pkg-npu; extra == 'npu'"])
    assert codes(left_alone(wheel, 1)) == {"missing-library"}


def test_prefix_that_many_wheels_share(build):
    files = {"cmeel.prefix/lib/libuser.so": user(LINUX, ["$ORIGIN"])[MODULE]}
    assert codes(left_alone(build(files, LINUX))) == {"assumed-sibling"}


FRAMEWORK = "Engine.framework/Versions/A/Engine"


def test_framework_in_an_unseen_sibling_keeps_its_name(build, tmp_path):
    need = f"@rpath/{FRAMEWORK}"
    wheel = build({MODULE: library(ARM_MAC, "", [need], ["@loader_path/../friend/lib"])}, ARM_MAC)
    assert subjects(left_alone(wheel), "assumed-sibling") == {"Engine"}
    files = {f"friend/lib/{FRAMEWORK}": library(ARM_MAC, need)}
    friend = wheels.build(tmp_path / "others", files, ARM_MAC, "friend")
    assert not left_alone(wheel, siblings=[friend]).findings


def test_route_to_a_framework_ends_above_it(build):
    need = f"@rpath/{FRAMEWORK}"
    files = {MODULE: library(ARM_MAC, "", [need], ["/Users/ci/site-packages/friend/lib"])}
    after = links(repaired(build(files, ARM_MAC))[MODULE])
    assert (after.needs, after.rpaths[1:]) == ([need], ["@loader_path/../friend/lib"])


@pytest.mark.parametrize("folder", ["torch/lib", "friend"])
def test_path_into_a_sibling_is_not_drawn_to_our_namesake(build, folder):
    files = {
        MODULE: library(ARM_MAC, "", [f"@loader_path/../{folder}/libomp.dylib"]),
        "pkg/.dylibs/libomp.dylib": library(ARM_MAC, "@rpath/libomp.dylib"),
    }
    assert codes(left_alone(build(files, ARM_MAC, requires=["friend"]))) == {"assumed-sibling"}


def test_rpath_into_a_requirement_outranks_a_renamed_private_copy(build):
    files = {
        **user(LINUX, ["$ORIGIN/../engine/lib"]),
        "pkg.libs/libengine-1a2b.so": library(LINUX, "libengine.so"),
    }
    assert not left_alone(build(files, LINUX, requires=["engine"])).findings


@pytest.mark.parametrize(
    "rpath", ["../torch/lib", "../build/lib", "../python", "lib", "../../x/lib"]
)
def test_rpath_that_is_no_evidence(build, rpath):
    wheel = build(user(LINUX, [f"$ORIGIN/{rpath}"]), LINUX, requires=["torch"])
    assert codes(left_alone(wheel, 1)) == {"missing-library"}


@pytest.mark.parametrize("other", ["libcups.so.2", "libgtk-3.so.0", "libvendor.so.23"])
def test_rpath_to_a_sibling_does_not_stand_for_every_missing_library(build, other):
    module = library(LINUX, "", ["libengine.so.6", other], ["$ORIGIN/../engine"])
    report = check(build({MODULE: module}, LINUX, requires=["engine"]))
    assert subjects(report, "missing-library") == {other}


def test_library_of_the_same_release_is_expected_beside_its_namesake(build):
    module = library(LINUX, "", ["libengine.so.6", "libwheels.so.6"], ["$ORIGIN/../engine"])
    report = check(build({MODULE: module}, LINUX, requires=["engine"]))
    assert (report.exit_code, subjects(report, "assumed-sibling")) == (0, {"libwheels.so.6"})


@pytest.mark.parametrize(
    "rpath",
    ["$ORIGIN/../friend/lib", "/ci/site-packages/friend/lib", "/ci/site-packages/torch/lib"],
)
def test_common_library_gets_a_route_only_if_it_was_seen(build, tmp_path, rpath):
    files = {MODULE: library(LINUX, "", ["libgomp.so.1"], [rpath])}
    wheel = build(files, LINUX, requires=["friend"])
    assert subjects(left_alone(wheel, 1), "missing-library") == {"libgomp.so.1"}
    files = {"friend/lib/libgomp.so.1": library(LINUX, "libgomp.so.1")}
    assert check(wheel, siblings=[wheels.build(tmp_path, files, LINUX, "friend")]).exit_code == 0


def test_what_was_seen_overrules_the_table(build, tmp_path):
    torch = sibling(tmp_path / "others", LINUX, "torch/lib", "torch")
    wheel = build(user(LINUX, stem="torch_cuda"), LINUX)
    assert codes(left_alone(wheel, 1, siblings=[torch])) == {"missing-library"}


def test_siblings_library_outranks_a_renamed_private_copy(build):
    files = {
        MODULE: library(LINUX, "", ["libcudart.so.13"]),
        "pkg.libs/libcudart.1a2b.so.13": library(LINUX, "libcudart.so.13"),
    }
    after = links(repaired(build(files, LINUX))[MODULE])
    assert (after.needs, after.rpaths) == (["libcudart.so.13"], ["$ORIGIN/../nvidia/cu13/lib"])


def test_excluded_sibling_gets_no_route(build):
    assert not left_alone(build(user(LINUX, stem="c10"), LINUX), exclude=["libc10*"]).findings


def test_unreadable_sibling_is_bad_usage(build, tmp_path):
    friend = sibling(tmp_path / "others")
    friend.write_bytes(b"not a zip")
    with pytest.raises(wheelfix.WheelfixError, match="not a zip"):
        check(build(user()), siblings=[friend])

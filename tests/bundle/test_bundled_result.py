"""What loaded before --bundle still loads, and exactly what was to be copied is."""

import json
import shutil

import pytest
from support import wheels
from support.commands import cli, linux_only, run
from support.readers import links
from support.siblings import sibling
from support.toolchain import ARM_MAC, EXT, HOST, LINUX, PLAIN_LINUX, extension, library, program

pytestmark = pytest.mark.slow

MODULE = f"pkg/_ext{EXT}"
MAC = HOST if HOST.is_mac else ARM_MAC
MAC_MODULE = "pkg/_ext.abi3.so"
VALUE = "import pkg._ext; print(pkg._ext.value())"


def put(folder, name, dependencies=(), rpath=(), target=LINUX, **options):
    """Put a library on the build machine, and return its folder."""
    folder.mkdir(parents=True, exist_ok=True)
    rpath = map(str, rpath)
    (folder / name).write_bytes(library(target, name, dependencies, rpath, **options))
    return folder


def bundle(wheel, *arguments, copies, **options):
    """The new wheel, which must have these copies, and which a second run must leave as it is."""
    wheelhouse = wheel.parent.with_name("wheelhouse")
    cli("repair", "--bundle", "-w", wheelhouse, *arguments, wheel, **options)
    (output,) = wheelhouse.iterdir()
    assert copied(output) == copies
    assert "unchanged" in cli("repair", "--bundle", *arguments, output, **options).stdout
    return output


def refusal(wheel, *arguments):
    """The errors that have no fix, in a run that must write nothing."""
    before = wheel.read_bytes()
    result = cli("repair", "--bundle", "--format", "json", *arguments, wheel, status=1)
    assert [each.read_bytes() for each in wheel.parent.iterdir()] == [before]
    (report,) = json.loads(result.stdout)["packages"]
    return [each for each in report["findings"] if each["severity"] == "error" and not each["fix"]]


def copied(wheel):
    """The stem of each library that a bundler has put in."""
    stems = set()
    for name in wheels.members(wheel):
        folder, _, filename = name.rpartition("/")
        if filename and folder.endswith((".libs", ".dylibs")):
            stems.add(filename.partition(".")[0].partition("-")[0])
    return stems


@linux_only
@pytest.mark.parametrize("is_direct", [True, False], ids=["direct", "indirect"])
def test_kept_rpath_still_leads_to_an_excluded_library(build, venv, tmp_path, is_direct):
    kept = put(tmp_path / "kept", "libfriend.so", value=10)
    if is_direct:
        out = put(tmp_path / "out", "libext.so")
        module = extension("_ext", ["libfriend.so", "libext.so"], [kept, out])
    else:
        out = put(tmp_path / "out", "libext.so", ["libfriend.so"], [kept])
        module = extension("_ext", ["libext.so"], [out])
    wheel = build({MODULE: module}, PLAIN_LINUX)
    output = bundle(wheel, "--exclude", "libfriend.so", "--keep-rpath", kept, copies={"libext"})
    shutil.rmtree(out)
    venv.install(output)
    assert venv.execute(VALUE).stdout == "11\n"


@linux_only
@pytest.mark.parametrize("is_direct", [True, False], ids=["direct", "indirect"])
def test_build_path_to_an_excluded_library_stays_and_hides_no_shipped_one(
    build, venv, tmp_path, is_direct
):
    out = put(tmp_path / "out", "libfriend.so", value=10)
    put(out, "libcore.so", value=5000)
    put(out, "libext.so", [] if is_direct else ["libfriend.so"], [out])
    dependencies = ["libcore.so", "libext.so", *(["libfriend.so"] if is_direct else [])]
    files = {
        MODULE: extension("_ext", dependencies, [out]),
        "pkg/lib/libcore.so": library(LINUX, "libcore.so", value=100),
    }
    output = bundle(build(files, PLAIN_LINUX), "--exclude", "libfriend.so", copies={"libext"})
    venv.install(output)
    assert venv.execute(VALUE).stdout == "111\n"


@linux_only
def test_rpath_to_an_excluded_siblings_library_survives(build, venv, tmp_path):
    out = put(tmp_path / "out", "libext.so")
    rpaths = ["$ORIGIN/../friend/lib", "/opt/engine/lib", out]
    wheel = build({MODULE: extension("_ext", ["libengine.so", "libext.so"], rpaths)}, PLAIN_LINUX)
    output = bundle(wheel, "--exclude", "libengine.so", copies={"libext"})
    assert links(wheels.members(output)[MODULE]).rpaths == [
        *map(str, rpaths),
        "$ORIGIN/../pkg.libs",
    ]
    venv.install(output, sibling(tmp_path / "others", LINUX))
    assert venv.execute(VALUE).stdout == "5\n"


@linux_only
@pytest.mark.parametrize("is_shown", [True, False], ids=["seen", "well-known"])
def test_indirect_dependencies_are_excluded_too(build, venv, tmp_path, is_shown):
    out = tmp_path / "out"
    dependencies = ["libcuda.so.1", "libc10.so", "libdeep.so"]
    for name in dependencies:
        put(out, name, value=100)
    put(out, "libext.so", dependencies, [out])
    wheel = build({MODULE: extension("_ext", ["libext.so"], [out])}, PLAIN_LINUX)
    files = {"torch/lib/libc10.so": library(LINUX, "libc10.so", value=20)}
    torch = wheels.build(tmp_path / "others", files, LINUX, "torch")
    output = bundle(wheel, *(["--with", torch] if is_shown else []), copies={"libext", "libdeep"})

    shutil.rmtree(out)
    driver = put(tmp_path / "driver", "libcuda.so.1", value=3000)
    venv.install(output, torch)
    assert venv.execute(VALUE, env={"LD_LIBRARY_PATH": str(driver)}).stdout == "3121\n"


@linux_only
def test_indirect_dependency_in_the_build_environment_is_a_siblings(build, venv, tmp_path):
    friends = put(tmp_path / "env/site-packages/friend/lib", "libengine.so", value=100)
    out = put(tmp_path / "out", "libext.so", ["libengine.so"], [friends])
    wheel = build({MODULE: extension("_ext", ["libext.so"], [out])}, PLAIN_LINUX)
    cli("repair", "--bundle", wheel)
    (output,) = wheel.parent.iterdir()
    assert copied(output) == {"libext"}
    venv.install(output, sibling(tmp_path / "others", LINUX))
    assert venv.execute(VALUE).stdout == "5\n"


@linux_only
def test_wheel_that_is_retagged_in_place_stays_a_sibling(build, venv, tmp_path):
    out = put(tmp_path / "out", "libengine.so", value=100)
    engine = library(LINUX, "libengine.so", value=4)
    build({f"aaa/_ext{EXT}": extension("_ext"), "aaa/libengine.so": engine}, PLAIN_LINUX, "aaa")
    build({MODULE: extension("_ext", ["libengine.so"], [out])}, PLAIN_LINUX, "bbb")
    cli("repair", "--bundle", "--jobs", "1", tmp_path / "dist")
    aaa, bbb = sorted((tmp_path / "dist").iterdir())
    assert "manylinux" in aaa.name
    assert copied(bbb) == set()
    venv.install(aaa, bbb)
    assert venv.execute(VALUE).stdout == "4\n"


@linux_only
@pytest.mark.parametrize("evidence", ["declared", "on the machine"])
def test_rpath_into_a_sibling_does_not_hide_the_machines_library(build, venv, tmp_path, evidence):
    host = put(tmp_path / "host", "libyaml-9.so", value=30)
    module = extension("_ext", ["libarrow.so", "libyaml-9.so"], ["$ORIGIN/../pyarrow"])
    if evidence == "declared":
        wheel = build({MODULE: module}, PLAIN_LINUX, requires=["pyarrow"])
        search = str(host)
    else:
        wheel = build({MODULE: module}, PLAIN_LINUX)
        search = f"{host}:{put(tmp_path / 'env/site-packages/pyarrow', 'libarrow.so')}"
    output = bundle(wheel, env={"LD_LIBRARY_PATH": search}, copies={"libyaml"})
    files = {"pyarrow/libarrow.so": library(LINUX, "libarrow.so", value=4)}
    venv.install(output, wheels.build(tmp_path / "others", files, LINUX, "pyarrow"))
    assert venv.execute(VALUE).stdout == "34\n"


@linux_only
def test_guess_that_the_machine_cannot_settle_gets_no_tag(build):
    module = extension("_ext", ["libgone.so"], ["$ORIGIN/../pyarrow"])
    (error,) = refusal(build({MODULE: module}, PLAIN_LINUX))
    assert (error["code"], error["subjects"]) == ("missing-library", ["libgone.so"])


@pytest.mark.parametrize("flags", [[], ["--dry-run"]], ids=["repair", "dry-run"])
def test_absent_library_at_a_users_path_is_not_promised(build, apple_tools, flags):
    module = library(MAC, "", ["/opt/homebrew/opt/gone/lib/libgone.1.dylib"])
    (error,) = refusal(build({MAC_MODULE: module}, MAC), *flags)
    assert (error["code"], error["subjects"]) == ("system-path", ["libgone.1.dylib"])


def test_absent_indirect_library_at_a_users_path_is_refused(build, apple_tools, tmp_path):
    dependencies = ["/opt/homebrew/opt/gone/lib/libgone.1.dylib"]
    out = put(tmp_path / "out", "libext.dylib", dependencies, target=MAC)
    module = library(MAC, "", [f"{out}/libext.dylib"])
    (error,) = refusal(build({MAC_MODULE: module}, MAC))
    assert error["subjects"] == ["libgone.1.dylib"]


@pytest.mark.parametrize("glob", ["libavcodec*", "libavcodec.60.dylib"])
@pytest.mark.parametrize("is_direct", [True, False], ids=["direct", "indirect"])
def test_delocate_excludes_a_dependency_that_is_a_link(
    build, apple_tools, tmp_path, glob, is_direct
):
    out = put(tmp_path / "out", "libavcodec.60.3.100.dylib", target=MAC)
    link = out / "libavcodec.60.dylib"
    link.symlink_to("libavcodec.60.3.100.dylib")
    put(out, "libext.dylib", [] if is_direct else [str(link)], target=MAC)
    dependencies = [f"{out}/libext.dylib", *([str(link)] if is_direct else [])]
    wheel = build({MAC_MODULE: library(MAC, "", dependencies)}, MAC)
    bundle(wheel, "--exclude", glob, copies={"libext"})


def test_dependency_that_spells_the_way_into_a_requirement_is_no_guess(build, apple_tools):
    module = library(MAC, "", ["@loader_path/../friend/libengine.dylib"])
    cli("repair", "--bundle", build({MAC_MODULE: module}, MAC, requires=["friend"]))


TOOL = """
    #include <signal.h>
    #include <stdio.h>
    int f_own(void);
    int main(int count, char **words) {
        printf("%d %s %d", f_own(), words[1], signal(SIGPIPE, SIG_DFL) == SIG_DFL);
        return 7;
    }
"""


@linux_only
@pytest.mark.parametrize("has_external", [True, False], ids=["external", "no-external"])
def test_program_that_links_the_wheels_library(build, venv, tmp_path, has_external):
    out = put(tmp_path / "out", "libext.so", value=10)
    put(out, "libown.so", ["libext.so"] if has_external else [], [out], value=20)
    files = {MODULE: extension("_ext"), "pkg/lib/libown.so": (out / "libown.so").read_bytes()}
    link = ["-lown", f"-L{out}", f"-Wl,-rpath,{out}"]
    run("gcc", "-xc", "-", *link, "-o", tmp_path / "tool", input=TOOL)
    files["pkg-1.0.data/scripts/tool"] = (tmp_path / "tool").read_bytes()
    wheel = build(files, PLAIN_LINUX)
    output = bundle(wheel, copies={"libext"} if has_external else set())
    shutil.rmtree(out)
    venv.install(output)
    result = run(venv.path / "bin/tool", "two words", status=7)
    assert result.stdout == f"{30 if has_external else 20} two words 1"
    assert "--bundle moves" in cli("check", wheel, status=1).stdout


def test_program_is_moved_on_macos_too(build, apple_tools):
    files = {
        "pkg/libown.dylib": library(MAC, MAC.name("own")),
        "pkg-1.0.data/scripts/tool": program(MAC, [MAC.name("own")]),
    }
    members = wheels.members(bundle(build(files, MAC), copies=set()))
    assert members["pkg-1.0.data/scripts/tool"].startswith(b"#!python\n")
    assert links(members["pkg.scripts/tool"]).needs == ["@loader_path/../pkg/libown.dylib"]


@linux_only
def test_run_that_only_retags_says_so(build):
    wheel = build({MODULE: extension("_ext")}, PLAIN_LINUX)
    assert "may retag" in cli("repair", "--bundle", "--dry-run", wheel).stdout
    assert ": retagged" in cli("repair", "--bundle", wheel).stdout

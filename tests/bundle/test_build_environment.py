"""With --bundle, an installed distribution that the wheel requires is a sibling."""

import pytest
from support import wheels
from support.commands import Venv, cli, linux_only, messages, repair
from support.readers import links
from support.siblings import sibling
from support.toolchain import ARM_MAC, EXT, LINUX, PLAIN_LINUX, extension, library

pytestmark = [pytest.mark.slow, linux_only]

MODULE = f"pkg/_ext{EXT}"
VALUE = "import pkg._ext; print(pkg._ext.value())"


@pytest.fixture
def engine(tmp_path):
    """Its import name is not its project's, and it has a copy of a common library."""
    files = {
        "motor/lib/libengine.so": library(LINUX, "libengine.so", value=4),
        "motor/lib/libsnappy.so": library(LINUX, "libsnappy.so", value=10),
    }
    return wheels.build(tmp_path / "index", files, PLAIN_LINUX, "engine")


@pytest.fixture
def addon(build):
    def make(dependencies=("libengine.so",), requires=("engine",)):
        return build({MODULE: extension("_ext", dependencies)}, PLAIN_LINUX, requires=requires)

    return make


def bundled(wheel, *flags, **variables):
    cli("repair", "--bundle", *flags, wheel, env=variables)
    (output,) = wheel.parent.iterdir()
    return output


def copies(wheel):
    return [name for name in wheels.members(wheel) if name.startswith("pkg.libs/lib")]


@pytest.mark.parametrize("way", ["--python", "VIRTUAL_ENV", "PATH", "LD_LIBRARY_PATH"])
def test_required_distribution_is_reached_and_not_copied(addon, engine, venv, tmp_path, way):
    venv.install(engine)
    values = {
        "VIRTUAL_ENV": str(venv.path),
        "PATH": f"{venv.path}/bin:/usr/bin:/bin",
        "LD_LIBRARY_PATH": f"{venv.site}/motor/lib",
    }
    if way in values:
        output = bundled(addon(), **{way: values[way]})
    else:
        output = bundled(addon(), way, venv.path)
    assert not copies(output)
    users = Venv.create(tmp_path / "users")
    users.install(output, engine)
    assert users.execute(VALUE).stdout == "4\n"


def test_requirement_of_a_requirement(addon, engine, venv, tmp_path):
    venv.install(engine, wheels.build(tmp_path / "index", {}, "any", "front", ["engine"]))
    output = bundled(addon(requires=["front"]), "--python", venv.path)
    assert links(wheels.members(output)[MODULE]).rpaths == ["$ORIGIN/../motor/lib"]


def test_library_of_a_distribution_that_is_not_required_is_copied(addon, engine, venv):
    wheels.unpack(engine, venv.site)
    output = bundled(addon(requires=[]), LD_LIBRARY_PATH=f"{venv.site}/motor/lib")
    assert len(copies(output)) == 1


@pytest.mark.parametrize(
    ("dependencies", "requirement", "is_shared"),
    [
        (["libengine.so", "libsnappy.so"], "engine", True),
        (["libsnappy.so"], "engine", False),
        (["libengine.so", "libsnappy.so"], "engine; extra == 'fast'", False),
        (["libengine.so", "libsnappy.so"], "engine; sys_platform == 'win32'", False),
    ],
)
def test_vendored_library_is_shared_only_with_a_certain_and_linked_requirement(
    build, engine, venv, tmp_path, dependencies, requirement, is_shared
):
    wheels.unpack(engine, venv.site)
    host = tmp_path / "host"
    host.mkdir()
    (host / "libsnappy.so").write_bytes(library(LINUX, "libsnappy.so", value=20))
    files = {
        MODULE: extension("_ext", dependencies),
        f"pkg/_plain{EXT}": extension("_plain", ["libsnappy.so"]),
    }
    wheel = build(files, PLAIN_LINUX, requires=[requirement])
    output = bundled(wheel, "--python", venv.path, LD_LIBRARY_PATH=str(host))
    assert len(copies(output)) == (0 if is_shared else 1)


def test_torch_that_is_linked_and_not_declared_gives_its_openmp(addon, venv, tmp_path):
    names = ["libc10.so", "libgomp.so.1"]
    files = {f"torch/lib/{name}": library(LINUX, name) for name in names}
    wheels.unpack(wheels.build(tmp_path / "index", files, PLAIN_LINUX, "torch"), venv.site)
    output = bundled(addon(names, requires=[]), "--python", venv.path)
    assert not copies(output)
    assert links(wheels.members(output)[MODULE]).rpaths == ["$ORIGIN/../torch/lib"]


def test_with_wins_over_what_is_installed(addon, engine, venv, tmp_path):
    wheels.unpack(engine, venv.site)
    given = sibling(tmp_path / "others", LINUX, "newer/deep/lib", "engine")
    output = bundled(addon(), "--python", venv.path, "--with", given)
    assert links(wheels.members(output)[MODULE]).rpaths == ["$ORIGIN/../newer/deep/lib"]


def test_install_for_another_platform_does_not_hide_a_well_known_layout(addon, venv, tmp_path):
    wheels.unpack(sibling(tmp_path / "others", ARM_MAC, "torch/lib", "torch"), venv.site)
    output = bundled(addon(["libc10.so"], ["torch"]), "--python", venv.path)
    assert links(wheels.members(output)[MODULE]).rpaths == ["$ORIGIN/../torch/lib"]


def test_tip_after_an_isolated_build_works(addon, engine, tmp_path):
    venv = Venv.create(tmp_path / "venv", "--clear")
    wheel = addon(requires=["engine>=1", "unrelated"])
    report = repair(wheel, bundle=True)
    wanted = messages(report).rpartition("repair again: ")[2].splitlines()[0]
    assert (report.exit_code, wanted) == (1, "engine>=1")

    venv.pip("install", "--no-index", "--find-links", engine.parent, wanted)
    assert not copies(bundled(wheel, PATH=f"{venv.path}/bin:/usr/bin:/bin"))


def test_requirement_in_that_tip_is_safe_to_paste(addon):
    report = repair(addon(requires=["engine===`>ran`"]), bundle=True)
    assert messages(report).rpartition("repair again: ")[2].splitlines()[0] == "engine"


def test_openmp_of_a_torch_that_is_gone_is_not_guessed_at(addon, tmp_path, monkeypatch):
    (tmp_path / "libgomp.so.1").write_bytes(library(LINUX, "libgomp.so.1"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    report = repair(addon(["libc10.so", "libgomp.so.1"], ["torch==2.13.0", "numpy"]), bundle=True)
    assert report.exit_code == 1
    assert "This machine's libgomp.so.1 was not copied" in messages(report)
    assert "repair again: torch==2.13.0" in messages(report)

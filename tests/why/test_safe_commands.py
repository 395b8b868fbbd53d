"""A printed command breaks nothing. Each is run with the real installer, on wheels made here."""

import functools
import http.server
import json
import os
import shutil
import sys
import threading

import pytest
from support import wheels
from support.commands import SCRIPTS, Venv, cli, linux_only, run
from support.places import Place
from support.toolchain import ARM_MAC, EXT, LINUX, extension, gcc, library

pytestmark = linux_only

MODULE = f"pkg/_ext{EXT}"
STRANGER = {"pkg/__init__.py": "stranger = True", "engine/stranger.py": ""}


@pytest.fixture(params=[pytest.param("pip", marks=pytest.mark.slow), "uv"])
def place(request, tmp_path):
    return Place(tmp_path, installer=request.param)


@pytest.fixture
def with_uv(tmp_path):
    return Place(tmp_path)


@pytest.fixture
def with_pip(tmp_path):
    return Place(tmp_path, installer="pip")


def package():
    return {"pkg/__init__.py": "from . import _ext", MODULE: extension("_ext")}


def engine(works, folder="engine"):
    """A library that has the function which `user` calls, or only a similar one."""
    code = f"int f_engine{'' if works else '_2'}(void) {{ return 1; }}"
    return {f"{folder}/libengine.so": gcc(code, flags=["-Wl,-soname,libengine.so"])}


def user(folder="engine"):
    return package() | {MODULE: extension("_ext", ["libengine.so"], [f"$ORIGIN/../{folder}"])}


def paste(place, code="import pkg", *flags, status=0):
    """Ask about the real error, and run whatever is printed. Return the answer."""
    answer = place.ask(place.error_of(code), *flags)
    place.shell(answer["next_command"], status=status)
    return answer


def cure(place, code="import pkg", *flags):
    answer = paste(place, code, *flags)
    place.venv.execute(code, env=place.variables)
    return answer


def refusal(place, code="import pkg", *flags):
    """Assert that what is printed changes nothing, and return the reason for that."""
    before = place.versions()
    answer = paste(place, code, *flags)
    assert place.versions() == before
    assert answer["next_command"].startswith("wheelfix explain ")
    return " ".join(answer["command_notes"])


def install_from(place, source):
    """Install with the real tool, which records where the package came from."""
    run(SCRIPTS / "uv", "pip", "install", "--no-deps", "--python", place.venv.python, source,
        env=place.variables)  # fmt: skip


def private(place, *arguments, **options):
    """A wheel that is on no index."""
    folder = place.links.parent / "my wheels"
    folder.mkdir(exist_ok=True)
    return shutil.move(place.publish(*arguments, **options), folder)


# Removing a package.


@pytest.mark.parametrize("folder", ["space", "tests"])
def test_package_that_shares_a_folder_is_not_removed(place, folder):
    place.install("pkg", package() | {f"{folder}/__init__.py": "name = 'the first'"})
    place.install("wanted", {f"{folder}/__init__.py": "other = 2", f"{folder}/wanted.py": ""})
    assert "wanted has files that pkg lacks" in refusal(place, f"from {folder} import name")
    place.venv.execute(f"from {folder} import wanted, other")


def test_module_that_an_empty_one_overwrote_comes_back(place):
    place.install("pkg", package() | {"pkg/__init__.py": "name = 'the first'"})
    place.install("plugin", {"pkg/__init__.py": "", "pkg/plugin.py": ""})
    cure(place, "from pkg import name, plugin")
    assert "plugin" in place.versions()


def two_builds(place):
    wheel = place.install("pkg", package() | {"pkg/__init__.py": "extra = 1"})
    place.install("pkg_lite", package() | {MODULE: extension("_ext") + b"\0"})
    return wheel


def test_other_build_of_the_same_files_is_removed(place):
    two_builds(place)
    cure(place, "from pkg import extra")
    assert place.versions() == {"pkg": "1.0"}
    place.venv.assert_record_is_true("pkg")


def test_nothing_is_removed_if_the_replacement_cannot_be_had(place):
    two_builds(place).unlink()
    paste(place, "from pkg import extra", status=None)
    assert place.versions() == {"pkg": "1.0", "pkg_lite": "1.0"}
    place.venv.execute("import pkg._ext")


def test_required_package_is_not_removed(place):
    two_builds(place)
    place.install("app", {"app.py": ""}, requires=["pkg-lite"])
    answer = cure(place, "from pkg import extra")
    assert "pkg_lite" in place.versions()
    assert "app requires pkg-lite" in answer["command_notes"][0]


# Where a package came from.


def test_local_wheel_is_installed_again(place):
    install_from(place, private(place, "pkg", package()))
    place.publish("pkg", STRANGER)
    (place.site / MODULE).unlink()
    cure(place)
    place.venv.execute("import pkg; pkg._ext")


def test_local_wheel_that_has_gone_is_not_replaced(with_uv):
    wheel = private(with_uv, "pkg", package())
    install_from(with_uv, wheel)
    os.remove(wheel)
    with_uv.publish("pkg", STRANGER)
    (with_uv.site / MODULE).unlink()
    assert f"{wheel}, which is gone" in refusal(with_uv)


def test_local_wheel_is_not_upgraded_from_an_index(with_uv):
    install_from(with_uv, private(with_uv, "engine", engine(False)))
    install_from(with_uv, private(with_uv, "pkg", user(), requires=["engine>=2"]))
    with_uv.publish("engine", STRANGER, "2.0")
    assert "may be somebody else's" in refusal(with_uv)


def test_local_wheel_is_not_upgraded_as_a_requirement(place):
    install_from(place, private(place, "helper", {"helper.py": "mine = True"}))
    place.publish("helper", {"helper.py": ""}, "2.0")
    place.install("engine", engine(False))
    place.install("pkg", user(), requires=["engine>=2"])
    place.publish("engine", engine(True), "2.0", ["helper"])
    place.publish("engine", engine(True), "3.0", ["helper>=2"])
    cure(place)
    place.venv.execute("from helper import mine")


@pytest.mark.slow
def test_repository_is_installed_again_at_its_commit(place, tmp_path):
    wheel = private(place, "pkg", package())
    source = tmp_path / "repository/python"
    source.mkdir(parents=True)
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    (source / "backend.py").write_text(
        "import os, shutil\n"
        f"def build_wheel(to, *_, **__): return os.path.basename(shutil.copy({wheel!r}, to))"
    )
    git = ["git", "-C", source.parent, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        run(*git, *arguments)
    place.variables |= {"UV_OFFLINE": "0", "UV_NO_INDEX": "1"}
    install_from(place, f"pkg @ git+{source.parent.as_uri()}#subdirectory=python")
    (source / "backend.py").write_text("broken")
    run(*git, "commit", "-am", "Second")
    place.publish("pkg", STRANGER)
    (place.site / MODULE).unlink()
    cure(place)
    place.venv.execute("import pkg; pkg._ext")


@pytest.mark.parametrize(
    "record",
    [
        '{"url": "https://me:secret@localhost/pkg.whl", "archive_info": {}}',
        '{"url": "https://localhost/pkg.whl?token=secret", "archive_info": {}}',
        '{"url": "https://localhost/a ; secret", "archive_info": {}}',
        '{"url": "--secret", "archive_info": {}}',
        '{"url": 1, "vcs_info": []}',
        "[" * 100_000,
        "\xff",
    ],
    ids=["password", "token", "marker", "option", "types", "deep", "no JSON"],
)
def test_origin_that_cannot_be_printed(with_uv, record):
    with_uv.install("pkg", package())
    (with_uv.site / "pkg-1.0.dist-info/direct_url.json").write_text(record)
    (with_uv.site / MODULE).unlink()
    assert "secret" not in refusal(with_uv)


def test_requirement_from_a_url_is_not_installed_by_name(with_uv):
    with_uv.install("pkg", user(), requires=["engine @ file:///private/engine"])
    with_uv.publish("engine", STRANGER)
    assert "requires engine from a URL" in refusal(with_uv)


def test_version_with_a_label_is_not_asked_of_the_default_index(with_uv):
    with_uv.install("pkg", package(), "2.1.5+cpu").unlink()
    (with_uv.site / MODULE).unlink()
    assert "only on the index that it came from" in refusal(with_uv)


def test_torch_with_a_label_comes_from_its_own_index(with_pip):
    with_pip.install("torch", package(), "2.5.1+cpu")
    (with_pip.site / MODULE).unlink()
    # With PIP_NO_INDEX, pip takes the folder of wheels in place of that index.
    answer = cure(with_pip)
    assert "--index-url https://download.pytorch.org/whl/cpu " in answer["next_command"]


def test_cuda_build_of_torch_is_announced(with_uv):
    with_uv.publish("torch", engine(True, "torch/lib"), "2.11.0")
    with_uv.install("torch", engine(False, "torch/lib"), "2.13.0+cpu")
    with_uv.install("pkg", user("torch/lib"), requires=["torch==2.11.0"])
    text = cli("why", "pkg", "--python", with_uv.venv.python, status=1).stdout
    assert "fetches the CUDA build of torch, a download of several GB" in text
    cure(with_uv)


def test_large_package_is_announced(with_uv):
    with_uv.install("pkg", package())
    with (with_uv.site / "pkg-1.0.dist-info/RECORD").open("a") as record:
        record.write("pkg/weights.bin,,1500000000\n")
    (with_uv.site / MODULE).unlink()
    assert "pkg takes 1.5 GB" in cure(with_uv)["command_notes"][0]


# The requirements of other packages.


def for_another_python():
    name = "pkg/_ext.cpython-39-" + EXT.split("-", 2)[2]
    return {"pkg/__init__.py": "import pkg._ext", name: extension("_ext")}


def test_package_for_another_python_keeps_its_version(place):
    place.install("pkg", for_another_python(), tag=f"cp39-cp39-{LINUX.platform}")
    place.install("pydantic", {"pydantic.py": ""}, requires=["pkg==1.0"])
    place.publish("pkg", package())
    place.publish("pkg", package(), "2.0")
    cure(place)
    assert place.versions()["pkg"] == "1.0"


def test_local_wheel_for_another_machine_is_not_installed_again(with_uv):
    files = {"pkg/__init__.py": "import pkg._ext"}
    files["pkg/_ext.cpython-311-darwin.so"] = library(ARM_MAC, code="void PyInit__ext(void) {}")
    wheel = with_uv.install("pkg", files, tag=f"py3-none-{ARM_MAC.platform}")
    origin = json.dumps({"url": wheel.as_uri(), "archive_info": {}})
    (with_uv.site / "pkg-1.0.dist-info/direct_url.json").write_text(origin)
    with_uv.publish("pkg", STRANGER)
    assert "Get the right wheel" in refusal(with_uv)


def needs_a_newer_engine(place):
    """engine 2 and 3 both cure it, and the newest needs base 2."""
    place.install("base", {"base.py": ""})
    place.publish("base", {"base.py": ""}, "2.0")
    place.install("engine", engine(False))
    place.publish("engine", engine(True), "2.0", ["base"])
    place.publish("engine", engine(True), "3.0", ["base>=2"])
    place.install("pkg", user(), requires=["engine>=2"])


@pytest.mark.parametrize(
    ("third", "top"),
    [
        (["base<2"], []),
        (["base<2", "absent"], []),
        (["base<2; extra == 'fast'"], ["third[fast]"]),
        (["base<2; extra == 'fast'"], ["third[fast]", "absent"]),
        (["base<2", "top"], ["third"]),
    ],
    ids=["plain", "broken already", "extra", "extra of a broken one", "circle"],
)
def test_pin_on_a_requirement_of_the_new_version(place, third, top):
    needs_a_newer_engine(place)
    place.install("third", {"third.py": ""}, requires=third).unlink()
    with (place.site / "third-1.0.dist-info/METADATA").open("a") as metadata:
        metadata.write("Provides-Extra: fast\n")
    place.install("top", {"top.py": ""}, requires=top).unlink()
    before = place.versions()
    cure(place)
    assert place.versions() == before | {"engine": "2.0"}


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1 does not support this Python")
def test_numpy_is_held_within_what_others_allow(place):
    place.install("numpy", {"numpy/__init__.py": ""}, "2.0.1")
    for version in ("1.25.2", "1.26.4"):
        place.publish("numpy", {"numpy/__init__.py": "old = True"}, version)
    strings = 'char a[] = "numpy.core._multiarray_umath", b[] = "_ARRAY_API";'
    code = f"{strings} void PyCapsule_GetPointer(void), *c = PyCapsule_GetPointer;"
    files = {"pkg/__init__.py": "", MODULE: gcc(f"{code} void PyInit__ext(void) {{}}")}
    place.install("pkg", files)
    place.install("third", {"third.py": ""}, requires=["numpy!=1.26.*,>=1.20", "numpy>=1.21"])
    line = place.ask("pkg")["next_command"]
    place.shell(line)
    assert place.versions()["numpy"] == "1.25.2"
    assert line.endswith("'numpy!=1.26.*,<2,>=1.21'")


def test_no_version_suits_everyone(with_uv):
    needs_a_newer_engine(with_uv)
    with_uv.install("third", {"third.py": ""}, requires=["engine<2", "pkg==1.0"])
    assert "third requires engine<2, which rules out engine>=2" in refusal(with_uv)


def test_text_of_a_requirement_is_no_file(with_uv):
    with_uv.install("pkg", user(), requires=["engine===../evil.whl"])
    assert "not valid" in refusal(with_uv)


# A folder that `pip install --target` has filled.


def into_layer(place, *requirements):
    layer = place.links.parent / "layer"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", layer]
    run(*pip, *requirements, env=place.variables)
    place.variables["PYTHONPATH"] = str(layer)
    return layer


def with_script(name, files):
    return files | {f"{name}-1.0.data/scripts/{name}": "#!/bin/sh\n"}


def test_folder_is_not_upgraded_past_a_pin(with_pip):
    place = with_pip
    place.publish("base", {"base.py": "version = 1"})
    place.publish("base", {"base.py": "version = 2"}, "2.0")
    place.publish("engine", engine(False), "1.0", ["base"])
    script = {"engine-2.0.data/scripts/engine": "#!/bin/sh\n"}
    place.publish("engine", engine(True) | script, "2.0", ["base"])
    place.publish("pkg", user(), requires=["engine>=2"])
    place.publish("third", with_script("third", {"third.py": ""}), requires=["base<2"])
    layer = into_layer(place, "base==1.0", "engine==1.0", "pkg", "third")
    cure(place, "import pkg", "--path", layer)
    assert (layer / "base.py").read_text() == "version = 1"
    assert (layer / "bin/third").exists()


def test_folder_keeps_the_scripts_of_other_packages(with_pip):
    place = with_pip
    place.publish("pkg", with_script("pkg", package()))
    place.publish("third", with_script("third", {"third.py": ""}))
    place.publish("apart", {"apart.py": ""})
    layer = into_layer(place, "pkg", "third", "apart")
    (layer / MODULE).unlink()
    assert "apart" not in cure(place, "import pkg", "--path", layer)["next_command"]
    assert (layer / "bin/third").exists()


def test_folder_that_uv_has_filled(with_uv, tmp_path):
    needs_a_newer_engine(with_uv)
    with_uv.publish("third", with_script("third", {"third.py": ""}), requires=["base<2"])
    shutil.rmtree(with_uv.site)
    with_uv.site.mkdir()
    layer = tmp_path / "layer"
    with_uv.shell(f"uv pip install --no-deps --target {layer} base==1.0 engine==1.0 pkg third")
    with_uv.variables["PYTHONPATH"] = str(layer)
    cure(with_uv, "import pkg", "--path", layer)
    (layer / MODULE).unlink()
    cure(with_uv, "import pkg", "--path", layer)
    assert (layer / "base-1.0.dist-info").exists()
    assert (layer / "bin/third").exists()


def test_folder_that_only_pythonpath_names(with_uv):
    layer = wheels.unpack(with_uv.publish("pkg", package()), with_uv.links.parent / "tools")
    (layer / MODULE).unlink()
    assert f"--path {layer}" in refusal(with_uv)


def test_externally_managed_python(with_uv, tmp_path):
    # A Python of its own: a copy of this one's program, and links to its standard library.
    prefix = tmp_path / "system"
    stdlib = prefix / "lib/python{}.{}".format(*sys.version_info)
    (stdlib / "site-packages").mkdir(parents=True)
    real = os.path.dirname(os.__file__)
    for name in set(os.listdir(real)) - {"site-packages", "EXTERNALLY-MANAGED"}:
        (stdlib / name).symlink_to(os.path.join(real, name))
    (stdlib / "EXTERNALLY-MANAGED").write_text("[externally-managed]\n")
    (prefix / "bin").mkdir()
    shutil.copy(os.path.realpath(sys.executable), prefix / "bin/python")
    with_uv.venv, with_uv.site = Venv(prefix), stdlib / "site-packages"
    with_uv.install("pkg", package())
    (with_uv.site / MODULE).unlink()
    assert "externally managed" in refusal(with_uv)


# A project with a lock file.


@pytest.fixture
def index(tmp_path):
    """The address of an index, which serves the wheels in the folder `links`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            # Each project's page lists every wheel, and installers pick their own.
            return str(tmp_path / "links" / path.rpartition("/")[2].replace("%2B", "+"))

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        serve = functools.partial(server.serve_forever, poll_interval=0.01)
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/simple"
        server.shutdown()


class Project(Place):
    """A project of uv or Poetry, whose own index has all its packages."""

    def __init__(self, folder, tool, index):
        if not shutil.which(tool, path=f"{SCRIPTS}:{os.environ['PATH']}"):
            pytest.skip(f"needs {tool}")
        super().__init__(folder, "app/.venv")
        self.folder, self.tool, self.index = folder / "app", tool, index
        (folder / "strangers").mkdir()
        self.variables |= {
            "UV_OFFLINE": "0",
            "UV_DEFAULT_INDEX": index,
            "POETRY_CACHE_DIR": str(folder / "poetry"),
            "POETRY_KEYRING_ENABLED": "false",
        }
        del self.variables["UV_FIND_LINKS"]

    def lock(self, *requirements):
        (self.folder / "pyproject.toml").write_text(f"""
            [project]
            name = "app"
            version = "1"
            requires-python = "=={sys.version_info[0]}.{sys.version_info[1]}.*"
            dependencies = {list(requirements)}
            [tool.poetry]
            package-mode = false
            source = [{{name = "own", url = "{self.index}"}}]
        """)
        self.sync()

    def sync(self):
        line = "uv run python -V" if self.tool == "uv" else "poetry install"
        self.shell(line, cwd=self.folder)


@pytest.fixture(params=["uv", pytest.param("poetry", marks=pytest.mark.slow)])
def project(request, tmp_path, index):
    return Project(tmp_path, request.param, index)


def locked_with_the_wrong_engine(project):
    project.publish("engine", engine(True), "1.0")
    project.publish("engine", engine(False), "2.0")
    project.publish("pkg", user(), requires=["engine>=1.0"])
    project.lock("pkg", "engine>=2")


def test_cure_outlasts_the_next_sync(project):
    locked_with_the_wrong_engine(project)
    cure(project)
    project.sync()
    project.venv.execute("import pkg")


def test_locked_release_comes_again_from_its_index(project):
    project.publish("pkg", package(), "1.0+cpu")
    project.lock("pkg")
    (project.site / MODULE).unlink()
    strangers = project.links.with_name("strangers")
    project.variables.pop("UV_DEFAULT_INDEX")
    (strangers / "uv.toml").write_text(f'index-url = "{strangers.as_uri()}"')
    project.variables["UV_CONFIG_FILE"] = str(strangers / "uv.toml")
    cure(project)


@pytest.mark.slow
def test_environment_in_the_cache_of_poetry(tmp_path, index, monkeypatch):
    project = Project(tmp_path, "poetry", index)
    shutil.rmtree(project.venv.path)
    locked_with_the_wrong_engine(project)
    (path,) = tmp_path.glob("poetry/virtualenvs/app-*")
    project.venv = Venv(path)
    monkeypatch.chdir(project.folder)
    assert cure(project)["next_command"] == "poetry add engine==1.0"
    project.sync()
    project.venv.execute("import pkg")


def test_poetry_is_not_let_loose_on_another_environment(with_uv, tmp_path):
    needs_a_newer_engine(with_uv)
    (tmp_path / ".venv").symlink_to(with_uv.venv.path)
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "app"')
    (tmp_path / "poetry.lock").write_text('package = [{name = "engine"}, {name = "pkg"}]')
    with_uv.variables["VIRTUAL_ENV"] = str(tmp_path / "another")
    assert "Poetry would change the active environment" in refusal(with_uv)


@pytest.mark.parametrize("name", ["uv.lock", "pyproject.toml"])
@pytest.mark.parametrize("text", ["[[", "package = 1\nproject = 2"], ids=["syntax", "types"])
def test_damaged_project(tmp_path, name, text):
    place = Place(tmp_path, ".venv")
    needs_a_newer_engine(place)
    for each in ("uv.lock", "pyproject.toml"):
        (tmp_path / each).write_text(text if each == name else "")
    assert "cannot be read" in refusal(place)

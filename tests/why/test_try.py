"""`why --try`: real installers, in a copy. The user's files are the same afterwards."""

import json
import os
import pty
import shlex
import signal
import socket
import subprocess
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import jsonschema
import pytest
from support import wheels
from support.commands import ROOT, WHEELFIX, cli, linux_only, run, snapshot
from support.places import Place
from support.readers import clean_environment
from support.toolchain import EXT, LINUX, extension, library

pytestmark = [linux_only, pytest.mark.slow]  # each test runs an installer several times

PURE = "py3-none-any"
SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())
USES_GEAR = "from engine import gear"


def release(place, name, version, source="", requires=(), is_installed=False):
    put = place.install if is_installed else place.publish
    return put(name, {f"{name}/__init__.py": source}, version, requires, tag=PURE)


def out_of_step(folder, installer="uv", source=USES_GEAR, name="project/.venv"):
    place = Place(folder, name, installer)
    release(place, "engine", "3.1", is_installed=True)
    release(place, "pkg", "1.0", source, ["engine>=1"], is_installed=True)
    (folder / "tmp").mkdir()
    place.variables["TMPDIR"] = str(folder / "tmp")
    return place


def tried(place, question="pkg", *flags, status=1):
    """The answer, once it is known that nothing has changed and nothing is left behind."""
    project = place.venv.path.parent
    before = snapshot(project)
    arguments = ["why", question, "--try", "--python", place.venv.python, "--format=json", *flags]
    result = cli(*arguments, env=place.variables, cwd=project, status=status)
    assert snapshot(project) == before
    assert not list((project.parent / "tmp").glob("wheelfix*"))
    document = json.loads(result.stdout)
    jsonschema.validate(document, SCHEMA)
    for each in document["answer"]["tries"]:
        assert f"trying {each['remedy']}" in result.stderr
    return document["answer"]


def assert_cures(place, answer, code="import pkg"):
    assert answer["verified"]
    place.error_of(code)
    place.shell(f"{answer['next_command']} && {place.venv.python} -c {shlex.quote(code)}")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_goes_on_until_a_remedy_works(tmp_path, installer):
    place = out_of_step(tmp_path, installer)
    release(place, "pkg", "2.0", USES_GEAR, ["engine>=1"])
    release(place, "engine", "4.0", "gear = 1")
    answer = tried(place)
    assert [each["worked"] for each in answer["tries"]] == [False, True]
    assert_cures(place, answer)
    assert place.versions() == {"pkg": "2.0", "engine": "4.0"}


def test_offer_is_a_command_that_works(tmp_path):
    place = out_of_step(tmp_path)
    release(place, "pkg", "2.0")
    answer = place.ask(place.error_of("import pkg"))
    assert not answer["verified"]
    text = place.shell(answer["try_command"], status=1).stdout
    assert "This was tried" in text
    place.shell(text.splitlines()[-1])
    place.venv.execute("import pkg")


def test_older_provider_where_the_dependent_is_abandoned(tmp_path):
    place = out_of_step(tmp_path)
    for version, source in (("1.0", "gear = 1"), ("2.7", "gear = 1"), ("3.0", "")):
        release(place, "engine", version, source)
    assert_cures(place, tried(place))
    assert place.versions()["engine"] == "2.7"


def test_fault_behind_a_fault(tmp_path):
    place = out_of_step(tmp_path, source=f"{USES_GEAR}\nimport second")
    release(place, "engine", "3.0", "gear = 1")
    release(place, "second", "1.0", "from collections import Mapping", is_installed=True)
    release(place, "second", "2.0")
    assert_cures(place, tried(place))
    assert place.versions() == {"pkg": "1.0", "engine": "3.0", "second": "2.0"}


@pytest.mark.parametrize("name", ["gear", "gaer"])
def test_users_own_import_gets_a_command_only_if_some_release_has_the_name(tmp_path, name):
    place = out_of_step(tmp_path)
    release(place, "engine", "2.0", "gear = 1")
    answer = tried(place, f"from engine import {name}")
    assert answer["next_command"] or name == "gaer"
    assert answer["verified"] == bool(answer["next_command"]) == (name == "gear")


def test_index_that_cannot_be_reached_ends_the_trial(tmp_path):
    place = out_of_step(tmp_path)
    with socket.socket() as silent:  # which is bound, and so refuses
        silent.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        place.variables |= {"UV_OFFLINE": "0", "UV_DEFAULT_INDEX": index, "UV_HTTP_RETRIES": "0"}
        answer = tried(place)
    (only,) = answer["tries"]
    assert "could not reach" in only["outcome"]
    assert ("pkg>1.0" in answer["next_command"], answer["verified"]) == (True, False)


def test_outer_package(tmp_path):
    place = out_of_step(tmp_path)
    release(place, "outer", "1.0", "import pkg", ["pkg"], is_installed=True)
    release(place, "outer", "2.0")
    assert_cures(place, tried(place, "outer"), "import outer")


def test_reinstall_for_an_error_that_nothing_explains(tmp_path):
    place = out_of_step(tmp_path, source="")
    (place.site / "pkg/__init__.py").write_text("1 / 0")
    answer = tried(place)
    assert not answer["explained"]
    assert_cures(place, answer)


def test_repair(tmp_path):
    place = Place(tmp_path, "project/.venv")
    files = {f"pkg/_ext{EXT}": extension("_ext", ["libcore.so"])}
    place.install("pkg", files | {"pkg/lib/libcore.so": library(LINUX, "libcore.so")})
    answer = tried(place, "pkg._ext")
    assert answer["next_command"].startswith("wheelfix repair")
    assert_cures(place, answer, "import pkg._ext")


def test_says_what_it_tried_and_prints_no_command_that_failed(tmp_path):
    place = out_of_step(tmp_path)
    release(place, "pkg", "2.0", USES_GEAR)
    answer = tried(place)
    assert "pkg 2.0, the import fails as before" in answer["tries"][0]["outcome"]
    assert (answer["verified"], answer["next_command"]) == (False, "wheelfix explain out-of-step")


def test_import_that_works_needs_no_remedy(tmp_path):
    answer = tried(out_of_step(tmp_path), "engine", status=0)
    assert (answer["tries"], answer["verified"]) == ([], False)


def test_builds_nothing(tmp_path):
    place = out_of_step(tmp_path, "pip")
    mark = tmp_path / "built"
    setup = {"pkg-2.0/setup.py": f"open({str(mark)!r}, 'w')".encode()}
    wheels.write_zip(place.links / "pkg-2.0.zip", setup)
    release(place, "pkg", "1.5")
    assert_cures(place, tried(place))
    assert (mark.exists(), place.versions()["pkg"]) == (False, "1.5")


def test_installs_no_system_package(tmp_path):
    source = "import ctypes; ctypes.CDLL('libopenslide.so.0')"
    answer = tried(out_of_step(tmp_path, source=source))
    assert (answer["tries"], answer["verified"]) == ([], False)
    assert "libopenslide" in answer["next_command"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_nothing_leads_back_to_the_users_files(tmp_path, installer):
    writes = "open(__file__ + '.cache', 'a').write('x'); open('log.txt', 'w')"
    place = out_of_step(tmp_path, installer, f"{writes}\n{USES_GEAR}")
    project = place.venv.path.parent
    (project / "notes.txt").write_text("mine")
    (place.site / "pkg/__init__.py.cache").touch()
    with open(place.site / "pkg-1.0.dist-info/RECORD", "a") as record:
        record.write(f"{project}/notes.txt,,\n{'../' * 40}{project}/notes.txt,,\n")
    (place.site / "pkg").rename(project / "linked")
    (place.site / "pkg").symlink_to(project / "linked")
    (project / "linked/loop").symlink_to(project / "linked")
    release(place, "pkg", "2.0")
    assert tried(place)["verified"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installer_that_is_set_to_write_elsewhere_is_not_run(tmp_path, installer):
    place = out_of_step(tmp_path, installer)
    project = place.venv.path.parent
    release(place, "pkg", "2.0")
    (place.venv.path / "pip.conf").write_text(f"[install]\ntarget = {project}/vendor")
    (project / "uv.toml").write_text(f"[pip]\ntarget = '{project}/vendor'")
    arguments = ["why", "pkg", "--try", "--python", place.venv.python]
    assert "`target`" in cli(*arguments, env=place.variables, cwd=project, status=2).stderr
    assert not (project / "vendor").exists()


def test_folder_of_path(tmp_path):
    place = out_of_step(tmp_path)
    layer = place.venv.path.parent / "layer"
    place.site.rename(layer)
    place.site.mkdir()
    release(place, "pkg", "2.0")
    answer = tried(place, "pkg", "--path", layer)
    place.variables["PYTHONPATH"] = str(layer)
    assert_cures(place, answer)


@pytest.mark.parametrize("index", ["https://pypi.org/simple", "https://example.org/simple"])
def test_locked_project(tmp_path, index):
    place = out_of_step(tmp_path)
    project = place.venv.path.parent
    release(place, "pkg", "2.0")
    (project / "pyproject.toml").write_text("[project]\nname = 'app'\nversion = '1'")
    lock = f"[[package]]\nname = 'pkg'\nversion = '1.0'\nsource = {{registry = '{index}'}}"
    (project / "uv.lock").write_text(lock)
    answer = tried(place)
    assert answer["next_command"] == "uv add 'pkg>1.0'"
    assert answer["verified"] == bool(answer["tries"]) == ("pypi" in index)


def test_kill_changes_nothing(tmp_path):
    place = out_of_step(tmp_path)
    mark = tmp_path / "reached"
    release(place, "pkg", "2.0", f"import time; open({str(mark)!r}, 'w'); time.sleep(3)")
    before = snapshot(place.venv.path.parent)
    command = [*WHEELFIX, "why", "pkg", "--try", "--python", place.venv.python]
    with subprocess.Popen(command, env=clean_environment() | place.variables) as process:
        while not mark.exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert snapshot(place.venv.path.parent) == before


class ClaimsToBeLarge(SimpleHTTPRequestHandler):
    """Announces 900 MB for a wheel and then stalls, as a slow mirror would."""

    def do_GET(self):
        if not self.path.endswith("pkg-2.0-py3-none-any.whl") or self.server.is_honest:
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", "900000000")
        self.end_headers()
        self.server.is_honest = True
        return self.rfile.read(1)  # until the installer has gone

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize("reply", [None, "n", "y"], ids=["no terminal", "no", "yes"])
def test_asks_before_a_large_download(tmp_path, reply):
    place = out_of_step(tmp_path, "pip")
    release(place, "pkg", "2.0")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(ClaimsToBeLarge, directory=place.links))
    server.is_honest = False
    threading.Thread(target=server.serve_forever, daemon=True).start()
    place.variables["PIP_FIND_LINKS"] = f"http://127.0.0.1:{server.server_port}/"
    place.variables["PIP_NO_CACHE_DIR"] = "1"
    command = [*WHEELFIX, "why", "pkg", "--try", "--python", place.venv.python, "--format=json"]
    if reply is None:
        output = run(*command, env=place.variables, status=1).stdout
    else:
        terminal, device = pty.openpty()
        os.write(terminal, f"{reply}\n".encode())
        script = f'exec 2<>{os.ttyname(device)}; exec "$@"'  # which makes it the session's terminal
        options = {"env": place.variables, "start_new_session": True, "status": 1}
        output = run("sh", "-c", script, "sh", *command, **options).stdout
        assert b"Go on? [y/N]" in os.read(terminal, 10_000)
        os.close(terminal)
        os.close(device)
    server.shutdown()
    server.server_close()
    first = json.loads(output)["answer"]["tries"][0]
    assert first["worked"] == (reply == "y") == ("--yes" not in first["outcome"])

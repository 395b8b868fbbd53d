"""PYTHONPATH, --path, editable installs and files with no metadata. Each import really fails."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support import wheels
from support.commands import cli, linux_only, run, snapshot
from support.toolchain import EXT, LINUX, extension, gcc, library

from wheelfix.environment.installed import Environment
from wheelfix.package.interpreter import inspect

pytestmark = linux_only

INIT = "from . import _ext"
EDITABLE = '{"dir_info": {"editable": true}}'


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def install(folder, files, name="shiny"):
    return write(folder, wheels.with_metadata(files, name, f"py3-none-{LINUX.platform}"))


def install_editable(venv, files):
    install(venv.site, files | {"my_project-1.0.dist-info/direct_url.json": EDITABLE}, "my_project")


def shiny(*needs):
    return {"shiny/__init__.py": INIT, f"shiny/_ext{EXT}": extension("_ext", needs)}


def repairable():
    return shiny("libcore.so") | {"shiny/lib/libcore.so": library(LINUX, "libcore.so")}


def ask(venv, *arguments, status=1, **options):
    options.setdefault("cwd", venv.path)
    command = [*arguments, "--python", venv.python, "--format=json"]
    return json.loads(cli(*command, status=status, **options).stdout)


def first_fault(document):
    fault = document["answer"]["faults"][0]
    return fault["distribution"], fault["finding"]["code"], *fault["finding"]["subjects"]


def explain(venv, module, **options):
    """Make the import fail, and pipe its traceback into `why`."""
    options.setdefault("cwd", venv.path)
    traceback = run(venv.python, "-Bc", f"import {module}", status=1, **options).stderr
    return ask(venv, "why", "-", input=traceback, **options)


def audit(venv, *arguments, **options):
    packages = ask(venv, "check", "--installed", *arguments, status=None, **options)["packages"]
    return {each["source"]: each["exit_code"] for each in packages}


def suggested(report):
    return shlex.split(re.findall(r"^ +wheelfix (.*)", report, re.MULTILINE)[-1])


def test_pythonpath_comes_first_and_in_order(venv, tmp_path):
    install(venv.site, shiny("libthird.so"))
    first = install(tmp_path / "first", shiny("libfirst.so"))
    second = install(tmp_path / "second", shiny())
    env = {"PYTHONPATH": f"{tmp_path / 'absent'}:{first}:{second}"}
    answer = explain(venv, "shiny", env=env)
    assert first_fault(answer) == ("shiny", "missing-library", "libfirst.so")
    assert audit(venv, env=env) == {"shiny": 1}
    assert audit(venv, env={"PYTHONPATH": f"{second}:{first}"}) == {"shiny": 0}


def test_build_that_hides_a_sound_distribution(venv, tmp_path):
    install(venv.site, shiny())
    build = write(tmp_path / "build", shiny("libgone.so"))
    env, project = {"PYTHONPATH": str(build)}, str(build / "shiny")
    answer = explain(venv, "shiny", env=env)
    assert first_fault(answer) == (project, "missing-library", "libgone.so")
    assert audit(venv, env=env) == audit(venv, "shiny", env=env) == {"shiny": 0, project: 1}
    assert first_fault(ask(venv, "why", build / f"shiny/_ext{EXT}"))[0] == project
    assert audit(venv, cwd=build) == audit(venv, "shiny", cwd=build) == {"shiny": 0}


@pytest.mark.parametrize("place", ["working directory", "PYTHONPATH", "site-packages", ".pth"])
def test_lone_module(venv, tmp_path, place):
    folder = venv.site if place == "site-packages" else tmp_path / "out"
    write(folder, {f"lone{EXT}": extension("lone", ["libgone.so"])})
    options = {"working directory": {"cwd": folder}, "PYTHONPATH": {"env": {place: str(folder)}}}
    options = options.get(place, {})
    if place == ".pth":
        write(venv.site, {"mine.pth": str(folder)})
    fault = str(folder / f"lone{EXT}"), "missing-library", "libgone.so"
    assert first_fault(explain(venv, "lone", **options)) == fault
    assert first_fault(ask(venv, "why", "lone", **options)) == fault
    assert audit(venv, "lone", **options) == {"lone": 1}


def test_build_tree_is_followed_along_its_rpaths(venv, tmp_path):
    files = {
        f"python/lone{EXT}": extension("lone", ["libmid.so"], ["$ORIGIN/../lib"]),
        "lib/libmid.so": library(LINUX, "libmid.so", ["libdeep.so"], ["$ORIGIN"]),
    }
    build = write(tmp_path / "build", files)
    fault = "missing-library", "libdeep.so"
    assert first_fault(explain(venv, "lone", cwd=build / "python"))[1:] == fault
    assert first_fault(ask(venv, "why", build))[1:] == fault

    write(build, {"lib/libdeep.so": library(LINUX, "libdeep.so")})
    run(venv.python, "-c", "import lone", cwd=build / "python")
    assert set(audit(venv, build, build / f"python/lone{EXT}").values()) == {0}


def test_files_in_a_traceback_become_projects(venv, tmp_path):
    module = gcc("int gone(void); int PyInit__ext(void) { return gone(); }")
    files = {"main.py": "import shiny", "shiny/__init__.py": INIT, f"shiny/_ext{EXT}": module}
    app = write(tmp_path / "app", files)
    traceback = run(venv.python, app / "main.py", status=1).stderr
    environment = Environment(inspect(venv.python))
    places = list(map(Path, re.findall(rf'{app}[^":]+', traceback)))
    names = [environment.name_in_record(place) for place in places]
    assert names == [None, "shiny/__init__.py", f"shiny/_ext{EXT}"]
    assert environment.including(places).projects_with_file(names[-1]) == [str(app / "shiny")]
    assert environment.projects_with_file(names[-1]) == []  # no look-up has changed it


def test_files_with_no_record_are_never_written(venv, tmp_path):
    build = write(tmp_path / "build", repairable())
    before = snapshot(build)
    answer = explain(venv, "shiny", cwd=build)
    assert first_fault(answer)[1] == "unreachable-library"
    assert "repair" not in answer["answer"]["next_command"].split()
    for target in (["shiny", "--path", build], [build / "shiny"]):
        assert "no RECORD" in str(ask(venv, "repair", "--installed", *target, status=2))
    assert snapshot(build) == before


def by_pth_file(source):
    write(source, shiny("libgone.so"))
    return {"my_project.pth": str(source)}


def by_setuptools(source):
    write(source, shiny("libgone.so"))
    finder = f"""\
import sys, importlib.util
MAPPING: dict[str, str] = {{'shiny': '{source}/shiny'}}
class Finder:
    def find_spec(name, *rest):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder)
"""
    return {"finder.py": finder, "my_project.pth": "import finder"}


def by_scikit_build_core(source):
    write(source, {"shiny/__init__.py": INIT})
    finder = f"""\
import os, sys, importlib.util
def install(sources, built, *rest):
    class Finder:
        def find_spec(name, *rest):
            if path := (sources | built).get(name):
                path = os.path.join(os.path.dirname(__file__), path)
                return importlib.util.spec_from_file_location(name, path)
    sys.meta_path.insert(0, Finder)
install({{'shiny': '{source}/shiny/__init__.py'}}, {{'shiny._ext': 'shiny/_ext{EXT}'}}, None)
"""
    built = {f"shiny/_ext{EXT}": extension("_ext", ["libgone.so"])}
    return built | {"finder.py": finder, "my_project.pth": f"import finder\n{source}"}


def by_meson_python(source):
    plan = {"targets": {f"{source}/shiny{EXT}": {"destination": f"{{py_platlib}}/shiny{EXT}"}}}
    write(source, {"meson-info/intro-install_plan.json": json.dumps(plan)})
    write(source, {f"shiny{EXT}": extension("shiny", ["libgone.so"])})
    finder = f"""\
import sys
def MesonpyMetaFinder(project, modules, build, command):
    sys.path.append(build)
MesonpyMetaFinder('my-project', {{'shiny'}}, '{source}', ['ninja'])
"""
    return {"finder.py": finder, "my_project.pth": "import finder"}


@pytest.mark.parametrize("way", [by_pth_file, by_setuptools, by_scikit_build_core, by_meson_python])
def test_editable_install(venv, tmp_path, way):
    install_editable(venv, way(tmp_path / "source"))
    fault = "my-project", "missing-library", "libgone.so"
    assert first_fault(explain(venv, "shiny")) == fault
    assert first_fault(ask(venv, "why", "shiny")) == fault
    assert audit(venv) == {"my-project": 1}
    before = snapshot(tmp_path)
    ask(venv, "repair", "--installed", "my-project", status=2)
    assert snapshot(tmp_path) == before


def test_source_file_leads_to_an_editable_install_that_is_built_elsewhere(venv, tmp_path):
    install_editable(venv, by_scikit_build_core(tmp_path / "source"))
    source = tmp_path / "source/shiny/__init__.py"
    assert str(source) in venv.execute("import shiny", status=1).stderr
    assert first_fault(ask(venv, "why", source))[0] == "my-project"


def test_editable_install_is_not_replaced_by_a_release(venv, tmp_path):
    files = {"shiny/__init__.py": INIT, "shiny/_ext.cpython-38-x.so": extension("_ext")}
    install_editable(venv, {"my_project.pth": str(write(tmp_path / "source", files))})
    venv.execute("import shiny", status=1)
    answer = ask(venv, "why", "shiny")
    assert first_fault(answer)[1] == "wrong-suffix"
    assert "pip" not in answer["answer"]["next_command"]


def test_editable_install_whose_binaries_are_not_found(venv, tmp_path):
    source = write(tmp_path / "source", {"shiny/__init__.py": INIT})
    install_editable(venv, {"my_project.pth": str(source), "finder.py": "MAPPING = {1: f()}"})
    assert audit(venv) == {"my-project": 2}


def test_target_folder_is_repaired_only_when_it_is_named(venv, tmp_path):
    install(venv.site, {"other.py": ""}, "other")
    target = tmp_path / "layer"
    venv.pip(
        "install", "--no-index", "-t", target, wheels.build(tmp_path, repairable(), name="shiny")
    )
    env = {"PYTHONPATH": str(target)}
    traceback = venv.execute("import shiny", env=env, status=1).stderr
    answer = ask(venv, "why", "-", "--path", target, input=traceback)
    assert first_fault(answer)[:2] == ("shiny", "unreachable-library")
    assert audit(venv, "--path", target) == {"shiny": 1}

    before = snapshot(target)
    assert "only PYTHONPATH" in str(ask(venv, "repair", "--installed", "shiny", env=env))
    assert snapshot(target) == before

    where = ["--installed", "--python", venv.python, "--path", target]
    assert "not in a folder of --path" in cli("repair", "other", *where, status=2).stderr
    report = cli("check", *where, status=1).stdout
    assert report.count("To repair it:") == 1
    cli(*suggested(report))
    venv.execute("import shiny", env=env)


def test_layers_without_metadata(venv, tmp_path):
    first = write(tmp_path / "first", {f"space/_ext{EXT}": extension("_ext", ["libgone.so"])})
    second = install(tmp_path / "second", shiny())
    venv.execute("import space._ext", env={"PYTHONPATH": str(first)}, status=1)
    where = ["--path", first, "--path", second]
    assert audit(venv, *where) == {str(first / "space"): 1, "shiny": 0}
    report = cli("check", "--installed", "--python", venv.python, *where, status=1).stdout
    assert "libgone.so" in cli(*suggested(report), status=1).stdout
    assert f"--path {first} --path {second}" in report


def test_misuse_of_path(venv, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, words in [
        (["check", "a.whl", "--path", tmp_path], "only with --installed"),
        (["why", "shiny", "--path", tmp_path / "absent"], "no such folder"),
        (["check", "--installed", "--path", tmp_path / "empty"], "holds no distribution"),
        (["check", "--installed", "--path", venv.path], "Pass it as --python"),
    ]:
        assert words in cli(*arguments, "--python", venv.python, status=2).stderr

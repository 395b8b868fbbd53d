"""Every form that a log comes in gives the same answer as the traceback alone."""

import json
import os
import re
import sys
import textwrap
import time

import pytest
from support.commands import WHEELFIX, cli, linux_only, run
from support.places import Place

from wheelfix.why.tracebacks import read_traceback

pytestmark = linux_only

PURE = "py3-none-any"
MODULE = "outer.a_subpackage_with_a_long_name.and_a_module_in_it"
APP = f"import {MODULE}\n"


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place = Place(tmp_path_factory.mktemp("logs"))
    place.install("engine", {"engine/__init__.py": "", "engine/parts.py": ""}, "2.0", tag=PURE)
    middle = "try:\n    import fast\nexcept ImportError:\n    from engine.parts import old_gear\n"
    place.install("middle", {"middle.py": middle}, requires=["engine>=1"], tag=PURE)
    files = {"outer/__init__.py": "", f"{MODULE.replace('.', '/')}.py": "import middle"}
    place.install("outer", files, requires=["middle"], tag=PURE)
    (place.links / "app.py").write_text(APP)
    return place


@pytest.fixture(scope="module")
def clean(place):
    return run(place.venv.python, place.links / "app.py", status=1).stderr


def assert_same_answer(place, clean, log):
    answer = place.ask(log)
    assert answer == place.ask(clean)
    assert answer["faults"][0]["distribution"] == "middle"
    assert answer["try_command"].startswith(f"wheelfix why {MODULE} --try")


def prefixed(prefix):
    def dress(text):
        lines = enumerate(text.splitlines(), 8)
        return "".join(f"{prefix.format(number)}{line}\n" for number, line in lines)

    return dress


def in_github_actions(text):
    text = f"##[group]Run python app.py\n{text}##[error]Process completed with exit code 1.\n"
    return prefixed("2026-03-01T10:00:{:02}.1234567Z ")(text)


def in_docker_compose(text):
    other = "db-1   | OSError: libpq.so.5: cannot open shared object file\n"
    return other.join(prefixed("web-1  | ")(text).splitlines(True)) + "web-1 exited with code 1\n"


def in_lambda(text):
    *frames, error = text.rpartition("occurred:\n\n")[2].splitlines()
    frames = [line.replace("  ", "\xa0\xa0") for line in frames]
    record = "\r".join([f"[ERROR] {error}", *frames])
    return f"START RequestId: 1f Version: $LATEST\n{record}\nEND RequestId: 1f\n"


def as_lambdas_response(text):
    _, frames = text.rsplit("Traceback (most recent call last):\n", 1)
    frames, kind, message = re.fullmatch(r"(?s)(.*\n)(\w+): (.*)\n", frames).groups()
    stack = re.findall(r"  File .*\n(?:    .*\n)*", frames)
    return json.dumps({"errorMessage": message, "errorType": kind, "stackTrace": stack}, indent=2)


def folded(width):
    return lambda text: re.sub(f"(.{{{width}}})(?=.)", r"\1\n", text)


def filled(text):
    options = {"break_long_words": False, "break_on_hyphens": False}
    return "\n".join(textwrap.fill(line, 72, **options) for line in text.splitlines())


FORMS = {
    "GitHub Actions": in_github_actions,
    "GitHub Actions, copied": lambda text: f"{text}Error: Process completed with exit code 1.\n",
    "Docker Compose": in_docker_compose,
    "docker build": prefixed("#9 1.{} "),
    "journalctl": prefixed("Mar 01 10:00:{} host gunicorn[812]: "),
    "logging": lambda text: f"2026-03-01 10:00:00 ERROR root: {text}2026-03-01 10:00:01 INFO bye",
    "JSON": lambda text: json.dumps({"level": "error", "msg": 'No "engine"', "exc_info": text}),
    "JSON by the line": lambda text: "\n".join(
        json.dumps({"log": line, "stream": "stderr"}) for line in text.splitlines(True)
    ),
    "Lambda": in_lambda,
    "Lambda's response": as_lambdas_response,
    "folded at 80": folded(80),
    "folded at 61": folded(61),
    "filled": filled,
    "without indentation": lambda text: re.sub(r"(?m)^ +", "", text),
    "in Markdown": lambda text: f"I get this:\n\n```\n{textwrap.indent(text, '    ')}```\nWhy?",
    "on one line": lambda text: " ".join(text.split()),
    "then a server's own": lambda text: (
        f'{text}Traceback (most recent call last):\n  File "/srv/arbiter.py", line 5, in run\n'
        "    raise HaltServer(reason)\nserver.errors.HaltServer: Worker failed to boot.\n"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_form(place, clean, form):
    assert_same_answer(place, clean, FORMS[form](clean))


@pytest.mark.parametrize("dress", [str, in_github_actions], ids=["plain", "in CI"])
@pytest.mark.parametrize(
    ("source", "style"),
    [(APP, "auto"), (f"def test():\n    {APP}", "long"), (f"def test():\n    {APP}", "auto")],
    ids=["collecting", "long", "running"],
)
def test_from_pytest(place, clean, tmp_path, source, style, dress):
    (tmp_path / "test_app.py").write_text(source)
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(place.site)}, "status": None}
    log = run(sys.executable, "-m", "pytest", f"--tb={style}", **options).stdout
    assert_same_answer(place, clean, dress(log))


@pytest.mark.parametrize("columns", ["70", "200"])
def test_from_rich(place, clean, tmp_path, columns):
    (tmp_path / "app.py").write_text(f"import rich.traceback; rich.traceback.install()\n{APP}")
    variables = {"PYTHONPATH": str(place.site), "COLUMNS": columns, "FORCE_COLOR": "1"}
    log = run(sys.executable, tmp_path / "app.py", env=variables, status=1).stderr
    assert "❱" in log
    assert_same_answer(place, clean, log)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["7.34.0", "8.26.0"])
def test_from_ipython(place, clean, venv, tmp_path, version):
    venv.pip("install", "--no-compile", f"ipython=={version}")
    variables = {"PYTHONPATH": str(place.site), "IPYTHONDIR": str(tmp_path)}
    log = run(venv.python, "-m", "IPython", "-c", APP, env=variables, status=1).stdout
    assert "--> " in log
    assert_same_answer(place, clean, log)


def test_log_from_where_a_folder_was_deployed(place, clean, venv):
    log = clean.replace(str(place.site), "/var/task")
    arguments = ["why", "-", "--python", venv.python, "--path", place.site]
    assert "error[out-of-step]" in cli(*arguments, input=log, status=1).stdout


def test_import_that_was_survived_does_not_explain_a_later_error(place, clean):
    later = run(place.venv.python, "-c", "{}['key']", status=1).stderr
    assert not place.ask(clean + later, status=0)["faults"]


def test_lines_that_are_equally_long_by_chance_stay_apart():
    tried = [f"Could not load /{'folder/' * 10}libcore{number}.so" for number in range(4)]
    message = "\n".join(["No backend:", *tried])
    assert read_traceback(f"RuntimeError: {message}").chain[0].message == message


def test_structure(place, clean):
    first, second = read_traceback(clean).chain
    assert (first.kind, first.message) == ("ModuleNotFoundError", "No module named 'fast'")
    assert [(os.path.basename(frame.path), frame.source) for frame in second.frames] == [
        ("app.py", APP.strip()),
        ("and_a_module_in_it.py", "import middle"),
        ("middle.py", "from engine.parts import old_gear"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_log_of_100_mb_is_answered_from_its_end(place, clean, tmp_path, encoding):
    line = '2026-03-01 10:00:00 INFO "GET /site-packages/a.py" 200 import é\n'
    lines = 100_000_000 // len(line.encode(encoding))
    (tmp_path / "log").write_text(line * lines + clean, encoding=encoding)
    start = time.monotonic()
    with open(tmp_path / "log") as log:
        result = run(*WHEELFIX, "why", "-", "--python", place.venv.python, stdin=log, status=1)
    assert time.monotonic() - start < 15
    assert "error[out-of-step]" in result.stdout
    assert "Only the last" in result.stderr
    (tmp_path / "log").unlink()


@pytest.mark.parametrize(
    "piece",
    [
        *('"', '\\n"', '\\"\\n', 'File "', ' File "a", line 1', '  File "a", line 1\n', "a.py:1"),
        *(
            "[ERROR] a: b\n",
            "│ a\n",
            "E   A: b\n",
            '"errorType":"',
            "Traceback (most recent call last)\nAa\n",
        ),
        *("a" * 79 + "\n", "1 ", "a,", "import a\n", ";", "a> ", "Aa."),
    ],
)
@pytest.mark.slow
def test_time_is_linear_in_the_log(place, piece):
    start = time.monotonic()
    place.ask(piece * (500_000 // len(piece)) + " x y", status=0)
    assert time.monotonic() - start < 10

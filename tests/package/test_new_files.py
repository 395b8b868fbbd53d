"""New files and new modes, in a wheel and in an installed distribution."""

import zipfile

import pytest
from installer.sources import WheelFile
from support import wheels
from support.commands import repair

from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault, FileChange
from wheelfix.rules import swallowed

FILES = {"pkg/tool": "#!/bin/sh\n", "pkg/sub/a.py": ""}
NEW = "pkg/sub/__init__.py"


@pytest.fixture(autouse=True)
def rule_that_wants_both(monkeypatch):
    def fault(change):
        code, effect = Code.REQUESTED_PATH, Effect.BLOCKS_RUN
        return Fault(code, effect, change.name, "", fix=("do",), file_change=change)

    def check(contents, repaired):
        if NEW not in contents.by_name:
            yield fault(FileChange(NEW, b"x = 1\n"))
        if not contents.by_name["pkg/tool"].executable:
            yield fault(FileChange("pkg/tool", make_executable=True))

    monkeypatch.setattr(swallowed, "check", check)


def test_in_a_wheel(build):
    wheel = build(FILES)
    assert repair(wheel).outcome == "repaired"
    assert list(wheels.members(wheel))[:4] == [*FILES, NEW, "pkg-1.0.dist-info/METADATA"]
    with zipfile.ZipFile(wheel) as archive:
        modes = {name: archive.getinfo(name).external_attr >> 16 for name in ("pkg/tool", NEW)}
        assert (modes, archive.read(NEW)) == ({"pkg/tool": 0o100755, NEW: 0o100644}, b"x = 1\n")
    with WheelFile.open(wheel) as source:
        source.validate_record()


def test_in_an_installed_distribution(build, venv):
    empty = set(venv.site.iterdir())
    venv.install(build(FILES))
    assert repair("pkg", installed=True, python=venv.python).outcome == "repaired"
    assert (venv.site / "pkg/tool").stat().st_mode & 0o777 == 0o755
    assert venv.execute("import pkg.sub; print(pkg.sub.x)").stdout == "1\n"
    venv.assert_record_is_true("pkg")
    venv.pip("uninstall", "-y", "pkg")
    assert set(venv.site.iterdir()) == empty


def test_file_of_another_distribution_is_not_overwritten(build, venv):
    venv.install(build(FILES), build({NEW: "theirs = 1\n"}, name="other"))
    assert repair("pkg", installed=True, python=venv.python).exit_code == 1
    assert (venv.site / NEW).read_text() == "theirs = 1\n"

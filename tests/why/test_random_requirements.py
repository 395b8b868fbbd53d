"""Whatever an environment's requirements are, a command for another version breaks none."""

import random
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from support.commands import linux_only, run
from support.places import Place

from wheelfix.actions import Install, Wanted
from wheelfix.commands import NoSafeCommand, first_safe
from wheelfix.package.interpreter import inspect

pytestmark = [linux_only, pytest.mark.slow]

NAMES = "abcdefg"
ENVIRONMENTS = 60


def fill(place, rng):
    """Install version 2 of each project. Versions 1 and 3 may require anything."""
    for name in NAMES:
        for version in "123":
            bounds = ["", "==2", "<3", ">=2"] + ["==1", "==3", ">=3"] * (version != "2")
            others = rng.sample(NAMES.replace(name, ""), rng.choice([0, 0, 1, 1, 2]))
            requires = [other + rng.choice(bounds) for other in others]
            add = place.install if version == "2" else place.publish
            add(name, {f"{name}.py": ""}, version, requires)


def broken_requirements(place):
    versions = place.versions()
    for distribution in metadata.distributions(path=[str(place.site)]):
        for requirement in map(Requirement, distribution.requires or ()):
            if versions[requirement.name] not in requirement.specifier:
                yield f"{distribution.name} requires {requirement}"


def test_no_requirement_is_broken(tmp_path, monkeypatch):
    changed = 0
    for seed in range(ENVIRONMENTS):
        place = Place(tmp_path / str(seed))
        monkeypatch.setenv("PATH", place.variables["PATH"])
        fill(place, random.Random(seed))
        action = Install((Wanted("a", "!=2"),), beside="a")
        try:
            _, command = first_safe([action], inspect(place.venv.python))
        except NoSafeCommand:
            continue
        (step,) = command.steps
        run(*step, env=place.variables, status=None)
        assert list(broken_requirements(place)) == [], f"seed {seed}: {step}"
        changed += place.versions()["a"] != "2"
    assert changed > ENVIRONMENTS / 4

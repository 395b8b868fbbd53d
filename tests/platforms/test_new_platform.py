"""A platform that has only a loader can be checked and repaired, and refuses --bundle."""

import pytest
from support import wheels
from support.commands import check, codes, left_alone, linux_only, messages, repaired, subjects
from support.readers import dlopen
from support.toolchain import LINUX, library

from wheelfix import platforms
from wheelfix.platforms.base import Platform
from wheelfix.platforms.loader import Loader

MODULE = "pkg/_ext.abi3.so"
TAG = f"minimal_{LINUX.triple.partition('-')[0]}"


class MinimalLoader(Loader):
    name = "minimal"

    def is_system(self, dependency, binary, tried=()):
        return dependency.name == "libminimal.so"


class Minimal(Platform):
    binary_format = "ELF"

    @classmethod
    def from_tags(cls, platform_tags, shipped):
        if TAG not in platform_tags:
            return None
        return cls(frozenset([TAG.removeprefix("minimal_")]), MinimalLoader())

    def imports_from(self, module):
        return not module.machine


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(platforms, "_PLATFORMS", (*platforms._PLATFORMS, Minimal))


def test_loader_decides_what_the_system_has(build):
    wheel = build({MODULE: library(LINUX, "", ["libminimal.so", "libgone.so"])}, TAG)
    assert subjects(check(wheel), "missing-library") == {"libgone.so"}


@linux_only
def test_defaults_are_enough_for_a_repair(build, tmp_path):
    files = {MODULE: library(LINUX, "", ["libb.so"]), "pkg/lib/libb.so": library(LINUX, "libb.so")}
    wheel = build(files, TAG)
    assert codes(check(wheel), "error") == {"unreachable-library"}
    repaired(wheel)
    assert dlopen(wheels.unpack(wheel, tmp_path / "site") / MODULE).returncode == 0


@pytest.mark.parametrize("dry_run", [False, True], ids=["repair", "dry-run"])
@pytest.mark.parametrize("dependencies", [[], ["libgone.so"]], ids=["healthy", "external"])
def test_bundling_is_refused(build, dependencies, dry_run):
    wheel = build({MODULE: library(LINUX, "", dependencies, ["$ORIGIN/../friend"])}, TAG)
    report = left_alone(wheel, 1, bundle=True, dry_run=dry_run)
    assert "repair-failed" in codes(report, "error")
    assert f"no bundler for wheels tagged {TAG}" in messages(report)

import pytest
from hypothesis import settings
from support import wheels
from support.commands import Venv
from support.toolchain import ARM_MAC, HOST, LINUX

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also test on published wheels")
    parser.addoption("--graphs", type=int, default=40, help="random graphs for each loader")
    parser.addoption("--symbol-graphs", type=int, default=200, help="the same, with symbols")
    parser.addoption("--mutations", type=int, default=150, help="inputs for each fuzz target")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        items[:] = [item for item in items if not item.get_closest_marker("published")]


@pytest.fixture(params=[LINUX, ARM_MAC], ids=str)
def target(request):
    return request.param


@pytest.fixture
def build(tmp_path):
    """Build a wheel in the folder `dist`."""
    return lambda *arguments, **options: wheels.build(tmp_path / "dist", *arguments, **options)


@pytest.fixture
def broken(build):
    return build(wheels.broken_files(HOST))


@pytest.fixture
def venv(tmp_path):
    return Venv.create(tmp_path / "venv")

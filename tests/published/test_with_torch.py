"""ExecuTorch 1.4.0 beside the real torch."""

import platform
import sys
from pathlib import Path

import pytest
from published import CACHE, fetch
from support import wheels
from support.commands import Venv, check, cli, messages, repair, run
from support.readers import dlopen

HOST = {("linux", "x86_64"): "manylinux_2_28_x86_64", ("darwin", "arm64"): "macosx_14_0_arm64"}.get(
    (sys.platform, platform.machine())
)
pytestmark = [
    pytest.mark.published,
    pytest.mark.skipif(
        not HOST or sys.version_info[:2] != (3, 11), reason="no such wheel is pinned"
    ),
]
EXPORT = Path(__file__).with_name("export_quantized.py")


@pytest.fixture(scope="module")
def original():
    return fetch(f"executorch-1.4.0-cp311-cp311-{HOST}.whl")


@pytest.fixture(scope="module")
def fixed(original, tmp_path_factory):
    return repair(original, wheel_dir=tmp_path_factory.mktemp("fixed")).output


@pytest.fixture(scope="module")
def env(original):
    """Kept between runs, since it takes minutes to install."""
    venv = Venv.create(CACHE / "torch-env")
    venv.pip("install", "torch==2.13.0", original)
    return venv


def export(env, status):
    return run(env.python, EXPORT, status=status, cwd=env.path)


def libraries(env, wheel):
    return [env.site / name for name in wheels.members(wheel) if name.endswith((".so", ".dylib"))]


def failing_alone(env, wheel):
    return [path for path in libraries(env, wheel) if dlopen(path, python=env.python).returncode]


def test_installed_package_fails_is_repaired_and_uninstalls(env, original):
    env.pip("uninstall", "-y", "executorch")
    without = set(env.site.iterdir()), set(env.python.parent.iterdir())
    env.install(original)
    assert "Missing out variants" in export(env, status=1).stderr
    assert len(failing_alone(env, original)) >= 3

    cli("repair", "--installed", "executorch", "--python", env.python)
    env.assert_record_is_true("executorch")
    assert "exported and ran" in export(env, status=0).stdout
    env.pip("uninstall", "-y", "executorch")
    assert (set(env.site.iterdir()), set(env.python.parent.iterdir())) == without


def test_repaired_wheel_exports_loads_and_warns(env, fixed):
    env.install(fixed)
    assert "exported and ran" in export(env, status=0).stdout
    assert len(libraries(env, fixed)) == (11 if sys.platform == "linux" else 9)
    assert failing_alone(env, fixed) == []

    code = "import executorch.kernels.quantized"
    assert env.execute(code).stderr == ""
    next(env.site.glob("executorch/extension/pybindings/_portable_lib*.so")).unlink()
    warning = env.execute(code).stderr
    assert "RuntimeWarning: could not load libquantized_ops_aot_lib" in warning
    assert "_portable_lib" in warning


def test_load_test(env, original, tmp_path):
    assert check(original, load_test=True, python=env.python).load_test == "failed"
    is_registered = (
        "import executorch.kernels.quantized, torch;"
        "torch.ops.quantized_decomposed.quantize_per_tensor.out"
    )
    options = {"python": env.python, "test_command": f"python -c '{is_registered}'"}
    report = repair(original, wheel_dir=tmp_path, **options)
    assert (report.outcome, report.load_test) == ("repaired", "passed"), messages(report)

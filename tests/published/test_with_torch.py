"""ExecuTorch 1.4.0 beside the real torch."""

import platform
import re
import shlex
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from published import CACHE, fetch
from support import wheels
from support.commands import ROOT, Venv, check, cli, codes, linux_only, messages, repair, run
from support.readers import dlopen, links
from support.toolchain import PLAIN_LINUX, gcc

from wheelfix import Options
from wheelfix.run import session

HOST = {("linux", "x86_64"): "manylinux_2_28_x86_64", ("darwin", "arm64"): "macosx_14_0_arm64"}.get(
    (sys.platform, platform.machine())
)
pytestmark = [
    pytest.mark.slow,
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


def absolute_rpaths(env, wheel):
    rpaths = (rpath for path in libraries(env, wheel) for rpath in links(path.read_bytes()).rpaths)
    return [rpath for rpath in rpaths if rpath.startswith("/")]


def test_installed_package_fails_is_repaired_and_uninstalls(env, original):
    env.pip("uninstall", "-y", "executorch")
    without = set(env.site.iterdir()), set(env.python.parent.iterdir())
    env.install(original)
    assert "Missing out variants" in export(env, status=1).stderr
    assert len(failing_alone(env, original)) >= 3

    cli("repair", "--installed", "executorch", "--python", env.python)
    env.assert_record_is_true("executorch")
    assert "exported and ran" in export(env, status=0).stdout
    assert absolute_rpaths(env, original) == []
    env.pip("uninstall", "-y", "executorch")
    assert (set(env.site.iterdir()), set(env.python.parent.iterdir())) == without


def test_hook_repairs_it(env, original):
    cli("hook", "install", "--python", env.python)
    try:
        result = env.pip("install", "--no-deps", "--force-reinstall", original)
    finally:
        cli("hook", "uninstall", "--python", env.python)
    assert "wheelfix: repaired executorch" in result.stderr
    assert "exported and ran" in export(env, status=0).stdout
    assert absolute_rpaths(env, original) == []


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


@linux_only
@pytest.mark.parametrize("version", ["0.4.0", "0.6.0", "1.0.1", "1.4.0", "1.5.1", "1.6.0"])
def test_static_verdict_on_each_file_is_the_real_loaders(env, version, tmp_path):
    wheel = fetch(f"executorch-{version}-cp311-*linux*x86_64.whl")
    # With torch unseen it is repaired, so that only symbols can still be wrong.
    wheel = repair(wheel, wheel_dir=tmp_path / "out").output
    ((report, loads, *_),) = session.run([wheel], Options(siblings=[env.site]), write=False).results
    accused = {each.file for each in report.findings if each.code == "undefined-symbol"}
    assert (report.exit_code, bool(accused)) == ((0, False) if version > "1.1" else (1, True))

    site = wheels.unpack(wheel, tmp_path / "site")
    (site / "torch").symlink_to(env.site / "torch")
    for load in loads:
        is_seen = all(node.origin.value != "assumed" for node in load.nodes)
        if load.binary.kind.value == "library" and load.succeeds and is_seen:
            result = dlopen(site / load.root.name, python=env.python)
            is_accused = not accused.isdisjoint(node.name for node in load.nodes)
            assert bool(result.returncode) == is_accused, result.stderr
            assert ("undefined symbol" in result.stderr) == is_accused, result.stderr


@linux_only
@pytest.mark.parametrize("abi", [0, 1])
def test_extension_built_for_each_string_abi(env, build, abi):
    code = f"""
        #define _GLIBCXX_USE_CXX11_ABI {abi}
        #include <torch/library.h>
        TORCH_LIBRARY(example, library) {{ library.def("twice(Tensor x) -> Tensor"); }}
    """
    torch = env.site / "torch"
    flags = [
        "-std=c++20",
        f"-I{torch}/include",
        f"-L{torch}/lib",
        "-ltorch_cpu",
        "-lc10",
        "-lstdc++",
    ]
    data = gcc(code, flags=[*flags, "-Wl,-rpath,$ORIGIN/../torch/lib"], language="c++")
    report = check(build({"pkg/_ops.abi3.so": data}, PLAIN_LINUX), siblings=[env.site])
    assert report.exit_code == 1 - abi
    assert codes(report, "note") == {"plain-linux-tag", "unpinned-abi"}
    faults = [each for each in report.findings if each.severity != "note"]
    told = [each.message.partition(" and ")[0] for each in faults]
    assert told == ["It was built with _GLIBCXX_USE_CXX11_ABI=0"] * (1 - abi)


def advised(env, traceback):
    output = cli("why", "-", input=traceback, env={"VIRTUAL_ENV": str(env.path)}, status=1).stdout
    return shlex.split(output.splitlines()[-1])


def test_why_the_export_fails(env, original):
    env.install(original)
    traceback = export(env, status=1).stderr
    for question in (traceback, "Missing out variants"):
        assert advised(env, question) == ["wheelfix", "repair", "--installed", "executorch"]


@linux_only
def test_answer_in_the_guide_is_real_output(env, original):
    env.install(original)
    guide = (ROOT / "docs/guides/diagnosing.md").read_text()
    ((question, sample),) = re.findall(
        r'```console\n\$ wheelfix why "(.*?)"\n(.*?)```', guide, re.S
    )
    variables = {"VIRTUAL_ENV": str(env.path), "COLUMNS": "100"}
    expected = sample.replace("/app/.venv", str(env.path))
    assert cli("why", question, env=variables, status=1).stdout == expected


@linux_only
def test_why_an_old_executorch_fails_beside_this_torch(env):
    env.install(fetch(f"executorch-1.0.1-cp311-cp311-{HOST}.whl"))
    code = "import torch; from executorch.extension.pybindings import portable_lib"
    words = advised(env, env.execute(code, status=1).stderr)
    allowed = Requirement(words[5]).specifier
    assert words[:5] == ["uv", "pip", "install", "--python", str(env.python)]
    assert ("2.9.0" in allowed, "2.13.0" in allowed) == (True, False)


@linux_only
def test_why_torchvision_has_no_operators(env, original):
    if (env.site / "torch/lib/libtorch_cuda.so").exists():
        pytest.skip("needs the CPU build of torch")
    env.install(original)  # an older one rules this torch out
    env.pip("install", fetch("torchvision-0.28.0-*"))
    try:
        traceback = env.execute("import torchvision", status=1).stderr
        assert "torchvision::nms does not exist" in traceback
        installer = ["uv", "pip", "install", "--python", str(env.python)]
        assert advised(env, traceback)[:6] == [*installer, "torch===2.13.0"]
    finally:
        env.pip("uninstall", "-y", "torchvision")

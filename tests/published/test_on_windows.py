"""Published Windows wheels, and wheelfix itself on Windows as Wine has it."""

import json
import re
import shutil

import pytest
from published import fetch
from support import wheels, wine
from support.commands import check, codes, left_alone, repair, repaired, subjects
from support.windows import AMD64, extension, library

pytestmark = pytest.mark.slow

HANDLER = "executorch/kernels/quantized/__init__.py"
PYBINDINGS = "executorch/extension/pybindings/__init__.py"


@pytest.fixture
def copy_of(tmp_path):
    return lambda glob: tmp_path / shutil.copy(fetch(glob), tmp_path)


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("numpy-2*win*", set()),
        ("MarkupSafe-*win*", set()),
        ("dwave_pre*", set()),
        ("shapely-*win*", set()),
        ("scikit_learn-*win*", {"shadowed-library"}),
        ("pyarrow-*win*", {"shadowed-library"}),
        ("pywin32-308*", {"shadowed-library", "unreachable-library"}),
        ("torch-*win*", {"missing-runtime"}),
        ("kiwisolver-*win*", {"missing-runtime"}),
        ("numba-*win*", {"missing-runtime", "missing-library"}),
    ],
)
def test_wheel_that_stays_byte_identical(copy_of, glob, expected):
    assert codes(left_alone(copy_of(glob))) == expected


def test_executorch_1_4(copy_of):
    wheel = copy_of("executorch-1.4.0-*win*")
    assert check(wheel).exit_code == 0
    after = repaired(wheel)
    assert wheels.changed(fetch("executorch-1.4.0-*win*"), wheel) == {HANDLER, PYBINDINGS}
    assert after[HANDLER].count(b"\n") == after[HANDLER].count(b"\r\n")
    assert b"../../../torch/lib" in after[PYBINDINGS]


def test_executorch_1_6_imports_once_repaired(copy_of, tmp_path):
    wheel = copy_of("executorch-1.6.0-*win*")
    arguments = ["-c", "import executorch.extension.pybindings._C"]
    venv = wine.Venv.create(tmp_path / "venv", wheel)
    assert "DLL load failed" in venv.python(*arguments, redist=True).stderr
    assert codes(check(wheel), "error") == {"unreachable-library"}
    assert repair(wheel).exit_code == 0
    venv.install(wheel)
    venv.output(arguments[1], redist=True)


def test_shapely_without_its_delvewheel_block_imports_once_repaired(tmp_path):
    published = fetch("shapely-*win*")
    code = "import shapely; print(shapely.box(0, 0, 6, 7).area)"
    venv = wine.Venv.create(tmp_path / "venv", published, fetch("numpy-1.26*win*"))
    assert venv.output(code) == "42.0"

    members = wheels.members(published)
    block = rb"(?s)# start delvewheel patch.*# end delvewheel patch"
    source = re.sub(block, b"", members["shapely/__init__.py"])
    # This call is left, and adds nothing on a user's machine.
    assert b'os.add_dll_directory(os.environ["GEOS_LIBDIR"])' in source
    record = "shapely-2.2.0.dist-info/RECORD"
    row = f"shapely/__init__.py,{wheels.record_hash(source)},{len(source)}".encode()
    members[record] = re.sub(rb"shapely/__init__\.py,[^,]+,\d+", row, members[record])
    wheel = wheels.write_zip(tmp_path / published.name, members | {"shapely/__init__.py": source})
    venv.install(wheel)
    assert "DLL load failed" in venv.python("-c", code).stderr

    report = check(wheel)
    assert (report.exit_code, codes(report, "error")) == (1, {"unreachable-library"})
    repaired(wheel)
    venv.install(wheel)
    assert venv.output(code) == "42.0"


def test_numba_gets_a_route_to_tbb_in_the_prefix(copy_of):
    after = repaired(copy_of("numba-*win*"), siblings=[fetch("tbb-*win*")])
    assert b"prefix_folders = ['Library/bin']" in after["numba/np/ufunc/__init__.py"]


def test_kiwisolver_imports_on_a_new_machine_once_bundled(copy_of, tmp_path, monkeypatch):
    wheel = copy_of("kiwisolver-*win*")
    venv = wine.Venv.create(tmp_path / "venv", wheel)
    assert "DLL load failed" in venv.python("-c", "import kiwisolver").stderr
    monkeypatch.setenv("PATH", str(wine.home() / "conda"), prepend=":")
    repaired(wheel, bundle=True, strict=True)
    venv.install(wheel)
    assert venv.output("import kiwisolver; print(kiwisolver.Variable('x').name())") == "x"


def test_meshpy_lacks_the_dlls_of_mingw():
    lacking = subjects(check(fetch("meshpy-*")), "missing-library")
    assert lacking == {"libgcc_s_seh-1.dll", "libstdc++-6.dll"}


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    return wine.Venv.with_wheelfix(tmp_path_factory.mktemp("tool") / "venv")


@pytest.fixture
def broken(build):
    files = {
        "pkg/__init__.py": "",
        "pkg/_ext.pyd": extension(AMD64, "_ext", ["core.dll"]),
        "pkg/lib/core.dll": library(AMD64, "core.dll", value=42),
    }
    return build(files, AMD64)


def report_of(result):
    (package,) = json.loads(result.stdout or result.stderr)["packages"]
    return package


def test_dwave_loses_its_route_to_a_sibling_and_gets_another(tool, tmp_path):
    names = ["dwave_pre*", "dwave_system-*", "dimod-*", "numpy-1.26*"]
    venv = wine.Venv.create(tmp_path / "venv", *map(fetch, names))
    code = "import dwave.preprocessing"
    traceback = venv.python("-c", code).stderr
    assert "DLL load failed" in traceback
    answer = tool.wheelfix("why", traceback, "--python", venv.prefix).stdout
    assert "wheelfix repair --installed dwave-preprocessing --python" in answer
    arguments = ["--installed", "dwave-preprocessing", "--python", venv.prefix, "--format=json"]
    assert report_of(tool.wheelfix("check", *arguments))["exit_code"] == 1
    shared = (venv.site / "dwave/__init__.py").read_bytes()
    assert report_of(tool.wheelfix("repair", *arguments))["outcome"] == "repaired"
    assert (venv.site / "dwave/__init__.py").read_bytes() == shared
    venv.output(code)


def test_repair_with_a_load_test_on_windows(tool, broken):
    assert (
        report_of(tool.wheelfix("check", "--load-test", "--format=json", broken))["load_test"]
        == "failed"
    )
    command = 'python -c "import pkg._ext, packaging, sys; sys.exit(pkg._ext.value() - {})"'
    arguments = ["repair", broken, "--format=json", "--test-command"]
    assert report_of(tool.wheelfix(*arguments, command.format(41)))["outcome"] == "refused"
    report = report_of(tool.wheelfix(*arguments, command.format(42)))
    assert (report["outcome"], report["load_test"]) == ("repaired", "passed")


def test_wheel_that_is_open_elsewhere(tool, broken):
    code = (
        "import subprocess, sys\n"
        "with open(sys.argv[1]):\n"
        "    subprocess.run([sys.executable, '-m', 'wheelfix', 'repair', sys.argv[1]])"
    )
    before = broken.read_bytes()
    assert "have the file open" in tool.python("-c", code, broken).stdout
    assert (broken.read_bytes(), list(broken.parent.iterdir())) == (before, [broken])


def test_held_lock_is_waited_for(tool, broken, tmp_path):
    venv = wine.Venv.create(tmp_path / "venv", broken)
    # The system's own wait gives up after ten seconds.
    code = """if True:
        import pathlib, subprocess, sys, time
        from wheelfix.package.dist_info import locked
        with locked(pathlib.Path(sys.argv[1])):
            process = subprocess.Popen([sys.executable, "-m", "wheelfix", *sys.argv[2:]])
            time.sleep(14)
            assert process.poll() is None
        sys.exit(process.wait())
    """
    arguments = ["repair", "--installed", "pkg", "--python", venv.prefix]
    result = tool.python("-c", code, venv.site / "pkg-1.0.dist-info", *arguments)
    assert result.returncode == 0, result.stderr
    assert venv.output("import pkg._ext; print(pkg._ext.value())") == "42"


def test_hook_on_windows(tool, broken, tmp_path):
    venv = wine.Venv.create(tmp_path / "venv")
    assert venv.python("-m", "ensurepip").returncode == 0
    assert tool.wheelfix("hook", "install", "pkg", "--python", venv.prefix).returncode == 0
    result = venv.python("-m", "pip", "install", "--no-index", broken)
    assert "wheelfix: repaired pkg" in result.stderr
    assert venv.output("import pkg._ext; print(pkg._ext.value())") == "42"


@pytest.mark.parametrize("redist", [False, True])
def test_machine_is_the_judge_of_the_redistributable(tool, tmp_path, redist):
    venv = wine.Venv.create(tmp_path / "venv", fetch("kiwisolver-*win*"))
    status = venv.python("-c", "import kiwisolver", redist=redist).returncode
    result = tool.wheelfix("why", "kiwisolver", "--python", venv.prefix, redist=redist)
    assert result.returncode == status == (not redist)
    assert ("VCRedist" in result.stdout) != redist


def test_pywin32_225_is_repaired_through_its_pth_file(copy_of):
    after = repaired(copy_of("pywin32-225*"))
    assert after["pywin32.pth"].endswith(b"\r\nimport _wheelfix_dlls_of_pywin32\r\n")
    assert b"['pywin32_system32']" in after["_wheelfix_dlls_of_pywin32.py"]


def test_module_in_a_folder_of_a_pth_file_imports_once_repaired(build, tmp_path):
    files = {
        "pkg.pth": "flat",
        "flat/_ext.pyd": extension(AMD64, "_ext", ["core.dll"]),
        "dlls/core.dll": library(AMD64, "core.dll"),
    }
    wheel = build(files, AMD64)
    venv = wine.Venv.create(tmp_path / "venv", wheel)
    assert "DLL load failed" in venv.python("-c", "import _ext").stderr
    repaired(wheel)
    venv.install(wheel)
    venv.output("import _ext")

"""Generated packages for Linux whose binaries also depend on what lies outside the wheel.

The Python comes from `support.packages`. Here each binary gets another state:

    healthy      It has no dependency.
    relic        It has an rpath to the outside folder, and needs nothing from there.
    unreachable  It depends on the shipped `core`, and has no rpath to it.
    vendor       It gets a library from the outside folder, which the user may exclude.
    inherited    The same, through a shipped library that inherits its rpath.
    runtime      It gets a newer libstdc++ from the outside folder.
    driver       It gets a GPU's driver from the outside folder.
    stale        It is unreachable and uses the system's libgcc_s. An old one lies beside `core`.
    no driver    It needs a driver that the machine lacks, and so is expected to fail.
    no vendor    It needs an excluded library that the machine lacks, and so is expected to fail.
"""

import functools
import json
import random
import sys
from dataclasses import dataclass
from pathlib import Path

from support import packages, wheels, windows
from support.commands import run
from support.toolchain import LINUX, PLAIN_LINUX, gcc, library, versioned

STATES = [
    "healthy", "relic", "relic", "unreachable", "vendor", "vendor", "inherited", "runtime",
    "driver", "stale", "stale", "no driver", "no vendor",
]  # fmt: skip
EXPECTED_TO_BE_ABSENT = ("libnvidia-ml.so.1", "libextra.so")
CXX, GCC = "libstdc++.so.6", "libgcc_s.so.1"
UNWINDS = "void _Unwind_Resume(void *); void resume(void) { _Unwind_Resume(0); }"

# It imports the package, and then prints every load that failed and every library that is mapped.
OBSERVER = """
import ctypes, importlib.machinery, json, sys
failures = []
def watched(load):
    def attempt(*arguments):
        try:
            return load(*arguments)
        except (OSError, ImportError) as error:
            failures.append(str(error))
            raise
    return attempt
loader = importlib.machinery.ExtensionFileLoader
ctypes._dlopen, loader.create_module = watched(ctypes._dlopen), watched(loader.create_module)
sys.path.insert(0, sys.argv[1])
try:
    import pkg
    ending = "imported"
except BaseException as error:
    ending = repr(error)
with open("/proc/self/maps") as maps:
    mapped = sorted({line.split()[-1] for line in maps if ".so" in line})
print(json.dumps({"ending": ending, "failures": failures, "mapped": mapped}))
"""


@dataclass(frozen=True)
class Scene:
    """A package, and how it is repaired."""

    package: packages.Package
    outside: Path
    tag: object
    exclude: list
    is_installed: bool
    is_mounted: bool  # the outside folder is there during the repair

    def build(self, folder):
        """Write the wheel into the folder, and return its path."""
        files = dict(self.package.texts)
        for path, state in self.package.states.items():
            files[path] = _binary(path, state, self.outside)
        if "inherited" in self.package.states.values():
            files["pkg/more/libmiddle.so"] = library(LINUX, "libmiddle.so", ["libvendor.so"])
        if "stale" in self.package.states.values():
            files[f"pkg/deps/{GCC}"] = _old_libgcc()
        return wheels.build(folder, files, self.tag)

    def __str__(self):
        settings = f"tag {self.tag}, exclude {self.exclude}"
        settings += f", installed {self.is_installed}, mounted {self.is_mounted}"
        return f"{settings}\n{self.package}"


def fill(outside):
    """Put the libraries that lie outside every wheel into a folder."""
    for name in ("libvendor.so", "libcuda.so.1"):
        (outside / name).write_bytes(library(LINUX, name))
    (outside / CXX).write_bytes(versioned(CXX, "GLIBCXX_3.4.33"))


def generate(seed, outside):
    """Make the scene of this seed."""
    package = packages.generate(seed, LINUX)
    rng = random.Random(f"surroundings {seed}")
    states = {path: rng.choice(STATES) for path in package.states}
    states["pkg/deps/libcore.so"] = "healthy"
    return Scene(
        packages.Package(LINUX, package.texts, states),
        outside,
        tag=rng.choice([LINUX, LINUX, PLAIN_LINUX]),
        exclude=rng.choice([["libextra.so"], ["libextra.so", "libvendor.so"]]),
        is_installed=rng.random() < 0.5,
        is_mounted=rng.random() < 0.3,
    )


def observe(site):
    """Import `pkg` under `-W error`, and return all that shows of it."""
    result = run(sys.executable, "-B", "-S", "-W", "error", "-c", OBSERVER, site, cwd=site.parent)
    return json.loads(result.stdout) | {"stderr": result.stderr}


@functools.cache
def _old_libgcc():
    return versioned(GCC, "GCC_2.0")


@functools.cache
def _binary(path, state, outside):
    if state in ("healthy", "unreachable"):
        return packages.binary(LINUX, path, state)
    more = "$ORIGIN/" + "../" * (path.count("/") - 1) + "more"
    needs, flags = {
        "relic": ([], [f"-Wl,-rpath,{outside}"]),
        "vendor": (["libvendor.so"], [f"-Wl,-rpath,{outside}"]),
        "inherited": (["libmiddle.so"], [f"-Wl,--disable-new-dtags,-rpath,{outside}:{more}"]),
        "runtime": ([], [outside / CXX, f"-Wl,-rpath,{outside}"]),
        "driver": (["libcuda.so.1"], [f"-Wl,-rpath,{outside}"]),
        "stale": (["libcore.so"], ["-lgcc_s"]),
        "no driver": (["libnvidia-ml.so.1"], []),
        "no vendor": (["libextra.so"], []),
    }[state]
    code = "int f_main(void) { return 1; }"
    if state == "runtime":
        code += "int f_stdc__(void); int call(void) { return f_stdc__(); }"
    if state == "stale":
        code += UNWINDS
    if path.endswith("_ext.abi3.so"):
        code += "\n#define __declspec(kind)\n"
        code += windows.MODULE.replace("FUNCTION", "f_main").replace("NAME", "_ext")
    return gcc(code, needs, flags)

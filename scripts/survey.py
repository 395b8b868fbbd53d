"""Compare wheelfix's verdicts on some wheels with the real loader.

Every binary wheel is checked. Those that are red, or have an error that was lowered to a warning,
are installed with their requirements into a throwaway environment and tried there. That runs
their code, so give it only wheels that you trust.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

from wheelfix.faults import Effect
from wheelfix.options import Options
from wheelfix.run import session

MODULE = re.compile(r"([\w/]+)(\.\w+)?\.(abi3|cpython-[\w-]+)\.so")
TOP_LEVEL = re.compile(r"(\w+)/__init__\.py|(\w+)\.(abi3|cpython-[\w-]+)\.so")
COMMAND = re.compile(r"[^/]+\.data/scripts/([^/]+)")
LOADER_ERROR = re.compile(
    r".*(cannot open shared object|undefined symbol|cannot load|Library not loaded).*"
)


def verdict(wheel: Path) -> str:
    """Check a wheel, and return `red`, `lowered`, `green` or `unreadable`."""
    (result,) = session.run([wheel], Options(), write=False).results
    if result.report.error:
        return "unreadable"
    if result.report.exit_code:
        return "red"
    for fault in result.faults:
        if fault.mitigation and fault.effect is Effect.FAILS:
            return "lowered"
    return "green"


def loader_error(command: list, folder: str, seconds: int) -> str:
    """Return the loader's error for a command. One that is still running at the end has loaded."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **streams) as process:
        try:
            _, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return ""
    # A launcher may not pass its program's exit status on.
    match = LOADER_ERROR.search(errors.decode(errors="replace"))
    if match and (process.returncode or "error while loading" in match[0]):
        return match[0][-160:]
    return ""


def trial(wheel: Path, folders: list[Path]) -> dict[str, dict[str, str]]:
    """Find the packages, commands and extension modules that fail for want of a library."""
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(scratch)
        python = Path(scratch, "bin", "python")
        install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
        install += ["--quiet", "--only-binary=:all:", *(f"--find-links={each}" for each in folders)]
        if subprocess.run([*install, wheel]).returncode:
            return {"install": {wheel.name: "pip failed"}}

        commands = {}
        for name in names:
            if match := TOP_LEVEL.fullmatch(name):
                package = match[1] or match[2]
                commands["package", package] = [python, "-c", f"import {package}"]
            elif match := COMMAND.fullmatch(name):
                commands["command", match[1]] = [python.with_name(match[1]), "--help"]
            elif match := MODULE.fullmatch(name):
                module = match[1].replace("/", ".")
                commands["module", module] = [python, "-c", f"import {module}"]
        failures = {}
        for (kind, name), command in commands.items():
            if error := loader_error(command, scratch, 10 if kind == "command" else 300):
                failures.setdefault(kind, {})[name] = error
        return failures


def summarise(results: dict[str, dict]) -> None:
    """Print each wheel that was tried, and then the figures."""
    red_but_works = green_but_fails = 0
    for name, result in sorted(results.items()):
        failures = result.get("failures")
        if failures is None:
            continue
        print(f"{result['verdict']:9} {'fails' if failures else 'works':6} {name}")
        for kind, errors in failures.items():
            first, error = min(errors.items())
            print(f"{'':17}{len(errors)} {kind}(s), such as {first}: {error}")
        if result["verdict"] == "red":
            red_but_works += not failures
        else:
            green_but_fails += "package" in failures or "command" in failures
    verdicts = [result["verdict"] for result in results.values()]
    print(", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts))))
    print(f"Red, though it works: {red_but_works} of {len(results)}")
    print(f"Lowered, though a package or a command fails: {green_but_fails}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="folders of wheels")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps results between runs")
    parser.add_argument("--recheck", action="store_true", help="reuse trials, but not verdicts")
    arguments = parser.parse_args()
    folders = [folder.resolve() for folder in arguments.folders]

    cached = {}
    if arguments.cache and arguments.cache.exists():
        cached = json.loads(arguments.cache.read_text())
    results = {}
    for folder in folders:
        for wheel in sorted(folder.rglob("*.whl")):
            if wheel.name.endswith("-any.whl") or wheel.name in results:
                continue
            result = results[wheel.name] = cached.setdefault(wheel.name, {})
            if arguments.recheck or "verdict" not in result:
                result["verdict"] = verdict(wheel)
            if result["verdict"] not in ("red", "lowered"):
                result.pop("failures", None)
            elif "failures" not in result:
                result["failures"] = trial(wheel, folders)
            if arguments.cache:
                arguments.cache.write_text(json.dumps(cached, indent=1))
    summarise(results)


if __name__ == "__main__":
    main()

"""The pip hook. `wheelfix hook install` copied this here; `wheelfix hook uninstall` removes it.

It outlives the wheelfix that wrote it, in an environment that may not have one. So it uses only the
standard library and wheelfix's public command line, and no failure of its own may reach pip.
"""

import os
import sys

_SITE = os.path.dirname(os.path.abspath(__file__))
_started = False


def start() -> None:
    global _started
    if _started or os.environ.get("WHEELFIX_HOOK") == "0" or not _is_pip_install():
        return
    _started = True  # `site` reads a virtual environment's .pth files twice
    try:  # noqa: SIM105 (contextlib would be one more import)
        _watch()
    except Exception:
        pass


def _is_pip_install() -> bool:
    arguments = getattr(sys, "argv", [])
    if "install" not in arguments:
        return False
    program = os.path.basename(arguments[0])
    if program == "-m":
        # While `site` runs, only the interpreter's own arguments name the module.
        program = getattr(sys, "orig_argv", ["pip"] * len(arguments))[-len(arguments)]
        program = program.partition("m")[2] if program.startswith("-") else program
    return program.split(".")[0].split("-")[0].rstrip("0123456789") in ("pip", "__pip")


def _watch() -> None:
    # pip refuses new imports once it has started to install, so all of them happen now.
    import atexit
    import json
    import re
    import subprocess
    import tempfile

    with open(os.path.join(_SITE, "_wheelfix_hook.json"), "rb") as file:
        settings = json.load(file)

    def installed() -> "dict[str, tuple[str, int, int]]":
        found = {}
        for folder in os.listdir(_SITE):
            name = re.sub(r"[-_.]+", "-", folder[: -len(".dist-info")].rpartition("-")[0]).lower()
            record = os.path.join(_SITE, folder, "RECORD")
            if name in settings["names"] and os.path.isfile(record):
                status = os.stat(record)
                found[name] = (folder, status.st_ino, status.st_ctime_ns)
        return found

    def repair(names: "list[str]") -> None:
        command = [settings["python"], "-m", "wheelfix", "repair", "--format=json", "--installed"]
        # An empty folder has no pyproject.toml to configure the repair, and no modules to import.
        with tempfile.TemporaryDirectory() as folder:
            result = subprocess.run(
                [*command, "--python", sys.executable, *names],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
        for package in json.loads(result.stdout)["packages"]:
            name = package["source"]
            if package["exit_code"]:
                line = f"{name} still has errors; see `wheelfix check --installed {name}`"
            elif package["outcome"] == "repaired":
                files = len({each["file"] for each in package["findings"] if each["fixed"]})
                line = f"repaired {name} ({files} file{'' if files == 1 else 's'})"
            else:
                continue
            print(f"wheelfix: {line}", file=sys.stderr)

    def finish() -> None:
        try:
            if changed := [name for name, now in installed().items() if before.get(name) != now]:
                repair(changed)
        except (Exception, KeyboardInterrupt):
            pass

    before = installed()
    atexit.register(finish)

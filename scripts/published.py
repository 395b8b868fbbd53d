"""Download the wheels in published.tsv by pinned hash. Usage: published.py GLOB..."""

import csv
import hashlib
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

CACHE = Path(__file__).parents[1] / ".cache"
with Path(__file__).with_suffix(".tsv").open() as table:
    ROWS = {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}


def download(requirement: str, python: str, platform: str, folder: Path) -> Path:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", str(folder)]
    command += ["--no-deps", "--only-binary=:all:", "--python-version", python]
    command += ["--platform", platform]
    result = subprocess.run([*command, requirement], capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"pip could not download {requirement}:\n{result.stderr}")
    return next(folder.iterdir())


def fetch(glob: str) -> Path:
    (row,) = (row for name, row in ROWS.items() if fnmatch(name, glob))
    path = CACHE / "wheels" / row["file"]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fetched = download(row["requirement"], row["python"], row["platform"], Path(scratch))
            fetched.replace(path)
    if hashlib.sha256(path.read_bytes()).hexdigest() != row["sha256"]:
        raise SystemExit(f"{path} does not have its pinned hash. Delete it and try again.")
    return path


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(fetch(argument))

"""`--baseline`: the findings of an earlier JSON report, matched across builds and versions."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.codes import Code, Topic
from wheelfix.errors import UsageError
from wheelfix.findings import Finding, listing
from wheelfix.options import StrPath
from wheelfix.package.metadata import Metadata, parse_filename
from wheelfix.platforms import share_machine
from wheelfix.report.data import SCHEMA_VERSION

_RANKS = {"note": 0, "warning": 1, "error": 2}
# Their subjects are not compared, since temporary folders have another name in every build.
_CODES_OF_RPATHS = {str(code) for code in Code if code.value.topic is Topic.RPATHS}
# As the bundlers and Rust add one, as mypyc does, and as numpy.distutils did.
_HASH = re.compile(r"-[0-9a-f]{8,}(?=[.-])|[0-9a-f]{20}(?=__mypyc)|\.[A-Z2-7]{32}(?=\.)")
_LIBRARY_VERSION = re.compile(r"(?<=\.so)(\.\d\w*)+$|[.-]\d[\d.]*(dev)?(?=\.(dylib|so|dll)$)")
_PYTHON_TAG = re.compile(r"\.(cpython-|cp\d|pypy\d|graalpy|abi3)[\w-]*(?=\.(so|pyd)$)")
_PYTHON_VERSION = re.compile(r"(?<=python3)\.?\d+[a-z]?")
_DATA_FOLDER = re.compile(r"^[^/]+(?=\.(data|dist-info)/)")


@dataclass(frozen=True, eq=False)
class _Entry:
    """A finding of the baseline."""

    finding: Finding
    # The first release wrote no subjects, but each of them is a word of its text.
    words: frozenset[str] | None

    def lacks(self, finding: Finding) -> list[str]:
        """Return the subjects of a finding that this one does not have."""
        known = self.finding.subjects if self.words is None else self.words
        return _subjects_beyond(finding, known)

    def is_milder_than(self, finding: Finding) -> bool:
        """Say whether the finding has become worse, as when users have begun to hit it."""
        return _RANKS[self.finding.severity] < _RANKS[finding.severity]

    def distance(self, finding: Finding) -> tuple[int, ...]:
        """Return how much a finding with the same key differs, the weightiest difference first."""
        old = self.finding
        return (
            old.file != finding.file,
            _without_build(old.file) != _without_build(finding.file),
            len(self.lacks(finding)),
            self.is_milder_than(finding),
            old.subjects != finding.subjects,
            old.severity != finding.severity,
            old.message != finding.message,
        )


class PackageBaseline:
    """What the baseline says of one package, which now has these `files`.

    It may have reports on several builds. Each is compared with the package on its own.
    """

    def __init__(self, reports: Sequence[Sequence[_Entry]], files: Collection[str]) -> None:
        self._reports = reports
        self._files = files

    def judge(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings, each known one as accepted or with a sentence on what is new."""
        news: defaultdict[Finding, list[list[str]]] = defaultdict(list)
        for entries in self._reports:
            for entry, finding in self._pair(entries, findings).items():
                if not entry.is_milder_than(finding) and finding.code != str(Code.REPAIR_FAILED):
                    news[finding].append(entry.lacks(finding))
        judged = []
        for finding in findings:
            if finding not in news:
                judged.append(finding)
            elif new := min(news[finding], key=len):
                remark = f"New since the baseline: {listing(new, most=10)}."
                judged.append(replace(finding, message=f"{finding.message} {remark}"))
            else:
                judged.append(replace(finding, accepted="baseline"))
        return judged

    def gone(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the baseline's errors and warnings that these findings lack, wholly or in part."""
        gone = {}
        for entries in self._reports:
            pairs = self._pair(entries, findings)
            for entry in entries:
                old, new = entry.finding, pairs.get(entry)
                lost = _subjects_beyond(old, new.subjects if new else ())
                if old.severity != "note" and (lost or new is None):
                    lost_keys = frozenset(_subject_key(old.code, name) for name in lost)
                    gone[_key(old), lost_keys] = replace(old, subjects=tuple(lost))
        return list(gone.values())

    def _pair(
        self, entries: Iterable[_Entry], findings: Iterable[Finding]
    ) -> dict[_Entry, Finding]:
        """Give each entry at most one finding of its own. The closest matches are made first."""
        by_key = defaultdict(list)
        for finding in findings:
            by_key[_key(finding)].append(finding)
        candidates = []
        for entry in entries:
            file = entry.finding.file
            for finding in by_key[_key(entry.finding)]:
                # A file that is still there has not been renamed.
                if finding.file == file or file not in self._files:
                    candidates.append((entry, finding))
        candidates.sort(key=lambda pair: _Entry.distance(*pair))

        pairs = {}
        taken = set()
        for entry, finding in candidates:
            if entry not in pairs and finding not in taken:
                pairs[entry] = finding
                taken.add(finding)
        return pairs


class Baseline:
    """An earlier report. Making one raises `UsageError` if the file is not such a report."""

    def __init__(self, path: StrPath) -> None:
        self._packages: list[tuple[Metadata, list[_Entry]]] = []
        try:
            # Given bytes, this also reads the UTF-16 that PowerShell's `>` writes.
            document = json.loads(Path(path).read_bytes())
            if document["schema_version"] != SCHEMA_VERSION:
                raise UsageError(
                    f"the baseline {path} is from a newer wheelfix", "Upgrade wheelfix."
                )
            for package in document["packages"]:
                if package["outcome"] != "unreadable":
                    left = [_read_entry(each) for each in package["findings"] if not each["fixed"]]
                    self._packages.append((_identity(package["source"]), left))
        except OSError as error:
            raise UsageError(f"the baseline {path} cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise UsageError(
                f"the baseline {path} is not a JSON report of wheelfix",
                "Make one with: wheelfix check --format json WHEEL > baseline.json. The shell "
                "empties that file first, so leave --baseline out of that run.",
            ) from None

    def about(self, package: Metadata, files: Collection[str]) -> PackageBaseline | None:
        """What it has on the project: on this platform, or else on any. None if nothing."""
        same_project, same_platform = [], []
        for identity, entries in self._packages:
            if identity.name == package.name:
                same_project.append(entries)
                if share_machine(identity, package):
                    same_platform.append(entries)
        if not same_project:
            return None
        return PackageBaseline(same_platform or same_project, files)


def _identity(source: str) -> Metadata:
    """The package that a report's `source` names, on whichever system it was written."""
    if source.endswith(".whl"):
        return parse_filename(PureWindowsPath(source).name)
    return Metadata(canonicalize_name(source), frozenset())


def _read_entry(entry: dict[str, Any]) -> _Entry:
    finding = Finding(
        code=entry["code"],
        severity=entry["severity"],
        file=entry["file"],
        message=entry["message"],
        subjects=tuple(entry.get("subjects", ())),
    )
    texts = [finding.code, finding.file, finding.message, *finding.subjects]
    if finding.severity not in _RANKS or not all(isinstance(text, str) for text in texts):
        raise TypeError(entry)
    if "subjects" in entry:
        return _Entry(finding, None)
    words = re.split(r"[.,:;)]*(?:\s+\(?|$)", finding.message)
    return _Entry(finding, frozenset(words))


def _key(finding: Finding) -> tuple[str, str]:
    """The code, and the file without all that changes from one build to the next."""
    file = _DATA_FOLDER.sub("", finding.file)
    return finding.code, _LIBRARY_VERSION.sub("", _without_build(file))


def _without_build(name: str) -> str:
    return _PYTHON_VERSION.sub("", _PYTHON_TAG.sub("", _HASH.sub("", name)))


def _subject_key(code: str, subject: str) -> str:
    """The subject without all that changes from one build to the next."""
    name = paths.basename(subject)
    key = _without_build(name)
    # Another version of the system's library is another thing for users to install.
    if code != str(Code.MISSING_LIBRARY) or _HASH.search(name):
        key = _LIBRARY_VERSION.sub("", key)
    return key.casefold()


def _subjects_beyond(finding: Finding, others: Collection[str]) -> list[str]:
    """Return the subjects that are left once each of the others has matched at most one."""
    if finding.code in _CODES_OF_RPATHS:
        return []
    exact = set(finding.subjects).intersection(others)
    spare = Counter(_subject_key(finding.code, name) for name in others if name not in exact)
    left = []
    for name in finding.subjects:
        if name in exact:
            continue
        key = _subject_key(finding.code, name)
        if spare[key]:
            spare[key] -= 1
        else:
            left.append(name)
    return left

"""`--baseline`: the findings of an earlier JSON report, matched across builds and versions."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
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
from wheelfix.platforms.tags import share_machine
from wheelfix.report.data import SCHEMA_VERSION

_RANKS = {"note": 0, "warning": 1, "error": 2}
# Temporary folders have another name in every build.
_WITH_PASSING_SUBJECTS = {str(code) for code in Code if code.value.topic is Topic.RPATHS}
_HASH = re.compile(r"-[0-9a-f]{8,}(?=[.-])")
_LIBRARY_VERSION = re.compile(r"(?<=\.so)(\.\d\w*)+$|[.-]\d[\d.]*(?=\.(dylib|so|dll)$)")
_PYTHON_TAG = re.compile(r"\.(cpython-|cp\d|pypy\d|graalpy|abi3)[\w-]*(?=\.(so|pyd)$)")
_PYTHON_VERSION = re.compile(r"(?<=python3)\.?\d+[a-z]?")
_DATA_FOLDER = re.compile(r"^[^/]+(?=\.(data|dist-info)/)")


@dataclass(frozen=True)
class _Earlier:
    """A finding of the baseline."""

    finding: Finding
    # The first release wrote no subjects, but each of them is a word of its text.
    words: frozenset[str] | None

    def subject_keys(self) -> set[str]:
        names = self.finding.subjects if self.words is None else self.words
        return _subject_keys(self.finding.code, names)


class Known:
    """What the baseline says of one package."""

    def __init__(self, earlier: Iterable[_Earlier]) -> None:
        self._by_place: defaultdict[tuple[str, str], list[_Earlier]] = defaultdict(list)
        for each in earlier:
            self._by_place[_place(each.finding)].append(each)

    def judge(self, finding: Finding) -> Finding:
        """The finding as accepted, or with a sentence on what is new in it."""
        known: set[str] = set()
        is_listed = False
        for earlier in self._by_place.get(_place(finding), ()):
            # A warning that has become an error is one that users have begun to hit.
            if _RANKS[earlier.finding.severity] >= _RANKS[finding.severity]:
                is_listed = True
                known |= earlier.subject_keys()
        if not is_listed or finding.code == str(Code.REPAIR_FAILED):
            return finding
        if new := _subjects_beyond(finding, known):
            remark = f"New since the baseline: {listing(new, most=10)}."
            return replace(finding, message=f"{finding.message} {remark}")
        return replace(finding, accepted="baseline")

    def gone(self, findings: Iterable[Finding]) -> list[Finding]:
        """The baseline's errors and warnings that these findings lack, wholly or in part."""
        present: dict[tuple[str, str], set[str]] = {}
        for finding in findings:
            keys = present.setdefault(_place(finding), set())
            keys |= _subject_keys(finding.code, finding.subjects)
        gone = {}
        for place, earlier in self._by_place.items():
            for old in (each.finding for each in earlier if each.finding.severity != "note"):
                lost = _subjects_beyond(old, present.get(place, set()))
                if lost or place not in present:
                    key = place, frozenset(_subject_keys(old.code, lost))
                    gone[key] = replace(old, subjects=tuple(lost))
        return list(gone.values())


class Baseline:
    """An earlier report. Making one raises `UsageError` if the file is not such a report."""

    def __init__(self, path: StrPath) -> None:
        self._packages: list[tuple[Metadata, list[_Earlier]]] = []
        try:
            # Given bytes, this also reads the UTF-16 that PowerShell's `>` writes.
            document = json.loads(Path(path).read_bytes())
            if document["schema_version"] != SCHEMA_VERSION:
                raise UsageError(f"the baseline {path} is from a later wheelfix", "Upgrade.")
            for package in document["packages"]:
                if package["outcome"] != "unreadable":
                    left = [_earlier(each) for each in package["findings"] if not each["fixed"]]
                    self._packages.append((_identity(package["source"]), left))
        except OSError as error:
            raise UsageError(f"the baseline {path} cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise UsageError(
                f"the baseline {path} is not a JSON report of wheelfix",
                "Make one with: wheelfix check --format json WHEEL > baseline.json. The shell "
                "empties that file first, so leave --baseline out of that run.",
            ) from None

    def about(self, package: Metadata) -> Known | None:
        """What it has on the project: on this platform, or else on any. None if nothing."""
        namesakes = [each for each in self._packages if each[0].name == package.name]
        if not namesakes:
            return None
        nearest = [each for each in namesakes if share_machine(each[0], package)]
        earlier: list[_Earlier] = []
        for _, findings in nearest or namesakes:
            earlier += findings
        return Known(earlier)


def _identity(source: str) -> Metadata:
    """The package that a report's `source` names, on whichever system it was written."""
    if source.endswith(".whl"):
        return parse_filename(PureWindowsPath(source).name)
    return Metadata(canonicalize_name(source), frozenset())


def _earlier(entry: dict[str, Any]) -> _Earlier:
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
        return _Earlier(finding, None)
    words = re.split(r"[.,:;)]*(?:\s+\(?|$)", finding.message)
    return _Earlier(finding, frozenset(words))


def _place(finding: Finding) -> tuple[str, str]:
    """The code, and the file without all that changes from one build to the next."""
    file = _DATA_FOLDER.sub("", finding.file)
    return finding.code, _LIBRARY_VERSION.sub("", _without_build(file))


def _without_build(name: str) -> str:
    return _PYTHON_VERSION.sub("", _PYTHON_TAG.sub("", _HASH.sub("", name)))


def _subject_keys(code: str, subjects: Iterable[str]) -> set[str]:
    if code in _WITH_PASSING_SUBJECTS:
        return set()
    keys = set()
    for name in map(paths.basename, subjects):
        key = _without_build(name)
        # Another version of the system's library is another thing for users to install.
        if code != str(Code.MISSING_LIBRARY) or _HASH.search(name):
            key = _LIBRARY_VERSION.sub("", key)
        keys.add(key.casefold())
    return keys


def _subjects_beyond(finding: Finding, keys: set[str]) -> Sequence[str]:
    return [name for name in finding.subjects if _subject_keys(finding.code, [name]) - keys]

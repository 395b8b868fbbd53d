"""The report as JSON. docs/report.schema.json describes it; within a version it only grows."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from wheelfix import paths
from wheelfix.loader.graph import Binding, Entry, Load, State
from wheelfix.report.model import Report

SCHEMA_VERSION = 1


def render(command: str, reports: Sequence[Report]) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "command": command,
        "exit_code": max((report.exit_code for report in reports), default=0),
        "packages": [_package(report, with_graph=command == "show") for report in reports],
    }
    return json.dumps(document, indent=2)


def _package(report: Report, with_graph: bool) -> dict[str, Any]:
    package = {
        "source": report.source,
        "outcome": report.outcome,
        "exit_code": report.exit_code,
        "output": report.output and str(report.output),
        "load_test": report.load_test,
        "error": report.error,
        "tip": report.tip,
        "findings": [asdict(finding) for finding in report.findings],
    }
    return package | ({"entry_points": list(map(_load, report._loads))} if with_graph else {})


def _load(load: Load) -> dict[str, Any]:
    needs = list(map(_binding, load.bindings))
    return {"file": paths.display(load.root.path), "arch": load.binary.arch, "needs": needs}


def _binding(binding: Binding) -> dict[str, Any]:
    target = binding.target
    return {
        "requester": paths.display(binding.requester.path),
        "name": binding.need.name,
        "weak": binding.need.weak,
        "state": binding.state.value,
        "path": target and paths.display(target.path),
        "provider": target and target.origin.value,
        "via": _entry(binding.entry),
        "tried": [
            {"path": attempt.place, "via": _entry(attempt.entry), "reason": attempt.failure}
            for attempt in binding.attempts
            if binding.state is State.MISSING
        ],
    }


def _entry(entry: Entry | None) -> dict[str, str] | None:
    return {"entry": entry.text, "of": paths.display(entry.owner.path)} if entry else None

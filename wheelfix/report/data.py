"""The report as JSON. docs/report.schema.json describes it; within a version it only grows."""

import json
from dataclasses import asdict
from typing import Any

from wheelfix import paths
from wheelfix.report.model import Result, Run
from wheelfix.resolve.graph import Binding, Load, Rpath, State
from wheelfix.resolve.tree import Node

SCHEMA_VERSION = 1


def render(command: str, run: Run) -> str:
    """Return the whole document as text."""
    return json.dumps(document(command, run), indent=2)


def document(command: str, run: Run) -> dict[str, Any]:
    """Build the document for a run."""
    results = run.results
    return {
        "schema_version": SCHEMA_VERSION,
        "command": command,
        "exit_code": max((result.report.exit_code for result in results), default=0),
        "environment": run.environment or None,
        "packages": [_package(result, with_loads=command == "show") for result in results],
    }


def _package(result: Result, *, with_loads: bool) -> dict[str, Any]:
    report = result.report
    package: dict[str, Any] = {
        "source": report.source,
        "outcome": report.outcome,
        "exit_code": report.exit_code,
        "output": report.output and str(report.output),
        "load_test": report.load_test,
        "has_binaries": report.has_binaries,
        "oldest_glibc": report.oldest_glibc,
        "error": report.error,
        "tip": report.tip,
        "unjudged": list(report.unjudged),
        "findings": list(map(asdict, report.findings)),
        "gone": list(map(asdict, report.gone)),
        "assumptions": list(map(asdict, report.assumptions)),
    }
    if with_loads:
        package["entry_points"] = list(map(_load, result.loads))
    return package


def _load(load: Load) -> dict[str, Any]:
    dependencies = [_binding(binding, load.root) for binding in load.bindings]
    return {"file": paths.display(load.root.path), "arch": load.arch, "needs": dependencies}


def _binding(binding: Binding, root: Node) -> dict[str, Any]:
    provider = binding.system_file.node if binding.system_file else binding.provider
    return {
        "requester": paths.display(binding.requester.path),
        "name": binding.dependency.name,
        "weak": binding.dependency.weak,
        "state": binding.state.value,
        "path": provider and paths.display(provider.path),
        "provider": provider and provider.origin.value,
        "via": _via(binding.rpath, root),
        "tried": [
            {"path": attempt.place, "via": _via(attempt.rpath, root), "reason": attempt.failure}
            for attempt in binding.attempts
            if binding.state is State.MISSING
        ],
    }


def _via(rpath: Rpath | None, root: Node) -> dict[str, str] | None:
    if rpath is None:
        return None
    return {"entry": rpath.text, "of": paths.display((rpath.owner or root).path)}

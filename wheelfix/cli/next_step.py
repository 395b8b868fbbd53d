"""Choosing the one command that a report ends with."""

import glob
from collections.abc import Iterator, Sequence

from wheelfix.cli.grammar import Flags
from wheelfix.codes import Code
from wheelfix.findings import Finding
from wheelfix.options import Options
from wheelfix.report.model import Report, remaining
from wheelfix.report.output import NextStep
from wheelfix.report.shell import command_line

_MOST_EXCLUDES = 4
_NOT_REPEATED = ("targets", "format", "verbosity", "dry_run")
_KEPT_FOR_A_BASELINE = ("installed", "python", "config", "exclude", "siblings", "ignore")


def choose(
    command: str, flags: Flags, options: Options, reports: Sequence[Report]
) -> NextStep | None:
    """The command that gets the user furthest, with the options of this run."""
    left: list[Finding] = []
    mendable = []
    for report in reports:
        findings = remaining(report.findings, "checked")
        left += findings
        if any(finding.fix for finding in findings):
            mendable.append(report.source)
    stuck = [finding for finding in left if finding.severity == "error" and not finding.fix]

    # What is installed gets every fix, whatever else is wrong with it.
    can_mend_an_error = any(finding.severity == "error" and finding.fix for finding in left)
    if mendable and (not stuck or (options.installed and can_mend_an_error)):
        names = mendable if options.installed else flags["targets"]
        return NextStep("To mend it:", _again("repair", names, flags))
    if not stuck:
        return None
    if options.installed:
        failing = next(report.source for report in reports if stuck[0] in report.findings)
        line = _again("why", [failing], {"python": flags.get("python")})
        return NextStep("For the cause and the way out:", line)
    if any(each.code != str(Code.MISSING_LIBRARY) for each in stuck):
        return NextStep("For the cause and the way out:", f"wheelfix explain {stuck[0].code}")
    return _accepting("repair" if mendable else command, flags, options, stuck)


def _accepting(command: str, flags: Flags, options: Options, stuck: Sequence[Finding]) -> NextStep:
    """The way past libraries that nobody provides."""
    libraries = list(dict.fromkeys(name for finding in stuck for name in finding.subjects))
    if len(libraries) <= _MOST_EXCLUDES or options.baseline:
        # A flag replaces the configuration's list, so that is repeated.
        exclude = [*options.exclude, *map(glob.escape, libraries)]
        line = _again(command, flags["targets"], flags | {"exclude": exclude})
        return NextStep("If users install what is missing themselves:", line)
    kept = {name: flags[name] for name in _KEPT_FOR_A_BASELINE if name in flags}
    return NextStep(
        "If users install these themselves, save this report and pass it as --baseline:",
        f"{_again('check', flags['targets'], kept)} --format json > baseline.json",
    )


def _again(command: str, targets: Sequence[str], flags: Flags) -> str:
    if any(target.startswith("-") for target in targets):
        return command_line(["wheelfix", command, *_words(flags), "--", *targets])
    return command_line(["wheelfix", command, *targets, *_words(flags)])


def _words(flags: Flags) -> Iterator[str]:
    for name, value in flags.items():
        flag = "--with" if name == "siblings" else f"--{name.replace('_', '-')}"
        if name in _NOT_REPEATED or value is None:
            continue
        if value is True:
            yield flag
        elif value is False:
            yield flag.replace("--", "--no-")
        else:
            for text in map(str, value if isinstance(value, list) else [value]):
                yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]

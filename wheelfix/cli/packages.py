"""`wheelfix check`, `repair` and `show`: run over the packages, report, and suggest a command."""

import glob
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing

from wheelfix import paths
from wheelfix.actions import Action, all_system_packages
from wheelfix.cli import config
from wheelfix.cli.grammar import Flags
from wheelfix.codes import Code
from wheelfix.errors import UsageError
from wheelfix.findings import Finding
from wheelfix.options import Options
from wheelfix.report import output
from wheelfix.report.model import Report, Result, remaining
from wheelfix.report.output import NextStep
from wheelfix.report.terminal import Progress
from wheelfix.run import session
from wheelfix.severity import finding_of
from wheelfix.shell import as_glob, command_line

_BUNDLER_OPTIONS = ("plat", "only_plat", "strip", "require_archs", "bundler_arg")
_NOT_IN_OPTIONS = ("targets", "format", "verbosity", "config")
_NOT_REPEATED = ("targets", "format", "verbosity", "dry_run")
_OF_A_TARGET = ("plat", "python_version")
_KEPT_FOR_A_BASELINE = ("installed", "python", "config", "exclude", "siblings", "ignore")
_MOST_EXCLUDES = 4


def run(command: str, flags: Flags) -> int:
    """Run one of the three commands, print its reports, and return the worst exit status."""
    for name in _BUNDLER_OPTIONS:
        if command == "repair" and flags.get(name) and not flags.get("bundle"):
            raise UsageError(f"--{name.replace('_', '-')} works only with --bundle")
    uses_an_environment = any(map(flags.get, ("installed", "load_test", "test_command")))
    if command != "repair" and uses_an_environment and "python" not in flags:
        from wheelfix.package.interpreter import default_for_reading

        # As a flag, it also leads a suggested repair to the same environment.
        flags = flags | {"python": default_for_reading()}
    settings = config.load(flags["config"])
    if command != "repair":
        settings.pop("plat", None)  # there it is the bundler's tag, and names no target
    given = {name: value for name, value in flags.items() if name not in _NOT_IN_OPTIONS}
    options = Options(**settings | given)
    log = output.emit_step if flags["verbosity"] == "verbose" else None
    with closing(Progress(sys.stderr, log)) as progress:
        ran = session.run(
            flags["targets"],
            options,
            write=command == "repair",
            rates_fixable=flags["format"] != "text",
            progress=progress,
        )

    reports = [result.report for result in ran.results]
    is_quiet = flags["verbosity"] == "quiet"
    view = output.View(
        command=command,
        format=flags["format"],
        verbosity=flags["verbosity"],
        is_audit=not flags["targets"],
        next_step=None if is_quiet else _next_step(command, flags, options, reports),
        system_step=None if is_quiet else _system_step(ran.results),
    )
    output.emit(view, ran)
    return max((report.exit_code for report in reports), default=0)


def _system_step(results: Sequence[Result]) -> NextStep | None:
    """Return one command for all the system packages that installed distributions lack."""
    actions: list[Action] = []
    for result in results:
        left = set(remaining(result.report.findings, "checked"))
        for fault in result.faults:
            if finding_of(fault) in left:
                actions += fault.actions
    install = all_system_packages(actions)
    if install is None:
        return None
    from wheelfix.commands import NoSafeCommand, system_command

    try:
        steps, notes = system_command(install)
    except NoSafeCommand:
        return None
    return NextStep("To install the missing system packages:", command_line(*steps), notes)


def _next_step(
    command: str, flags: Flags, options: Options, reports: Sequence[Report]
) -> NextStep | None:
    """Choose the command that gets the user furthest, with the options of this run."""
    left: list[Finding] = []
    repairable = []
    for report in reports:
        findings = remaining(report.findings, "checked")
        left += findings
        if any(finding.fix for finding in findings):
            repairable.append(report.source)
    unfixable = [finding for finding in left if finding.severity == "error" and not finding.fix]

    has_target = command == "check" and any(name in flags for name in _OF_A_TARGET)
    repair_flags = flags
    if has_target:
        repair_flags = {name: flags[name] for name in flags if name not in _OF_A_TARGET}

    # What is installed gets every fix, whatever else is wrong with it.
    can_repair_an_error = any(finding.severity == "error" and finding.fix for finding in left)
    if repairable and (not unfixable or (options.installed and can_repair_an_error)):
        names = repairable if options.installed else flags["targets"]
        return NextStep("To repair it:", _wheelfix_command("repair", names, repair_flags))
    if not unfixable:
        return None
    explain = NextStep("For the cause and the remedy:", f"wheelfix explain {unfixable[0].code}")
    if has_target:
        return explain  # the other commands know only this machine, or only the tags
    if options.installed:
        failing = next(report.source for report in reports if unfixable[0] in report.findings)
        where = {"python": flags.get("python"), "path": flags.get("path")}
        line = _wheelfix_command("why", [failing], where)
        return NextStep("For the cause and the remedy:", line)
    # No user can install the DLL of another Python, so excluding that would only hide the error.
    missing = [name for finding in unfixable for name in finding.subjects]
    lacks_python = any(paths.matches_any(name, ["python3*.dll"]) for name in missing)
    if lacks_python or any(each.code != str(Code.MISSING_LIBRARY) for each in unfixable):
        return explain
    if not options.bundle and all(_is_a_fresh_build(each) for each in reports if each.exit_code):
        # With --exclude it would keep a tag that PyPI refuses.
        line = _wheelfix_command("repair", flags["targets"], flags | {"bundle": True})
        return NextStep("To copy what is missing in from this machine:", line)
    if options.strict and (rpaths := _rpaths_that_stay(left)):
        # They stay for the missing libraries, and their warnings would still fail the run.
        flags = flags | {"keep_rpath": [*options.keep_rpath, *map(_as_pattern, rpaths)]}
    return _accept_missing("repair" if repairable else command, flags, options, unfixable)


def _is_a_fresh_build(report: Report) -> bool:
    return any(finding.code == str(Code.PLAIN_LINUX_TAG) for finding in report.findings)


def _rpaths_that_stay(findings: Sequence[Finding]) -> list[str]:
    """Return the bad rpaths that a repair keeps, because a missing library may need them."""
    codes = (str(Code.BUILD_PATH), str(Code.WORKING_DIRECTORY_PATH))
    staying = (finding for finding in findings if finding.code in codes and not finding.fix)
    return list(dict.fromkeys(rpath for finding in staying for rpath in finding.subjects))


def _as_pattern(text: str) -> str:
    return as_glob(glob.escape(text))


def _accept_missing(
    command: str, flags: Flags, options: Options, unfixable: Sequence[Finding]
) -> NextStep:
    """Suggest how to accept the libraries that nothing provides."""
    libraries = list(dict.fromkeys(name for finding in unfixable for name in finding.subjects))
    if len(libraries) <= _MOST_EXCLUDES or options.baseline:
        # A flag replaces the configuration's list, so that is repeated.
        exclude = [*options.exclude, *map(_as_pattern, libraries)]
        line = _wheelfix_command(command, flags["targets"], flags | {"exclude": exclude})
        return NextStep("If users install what is missing themselves:", line)
    kept = {name: flags[name] for name in _KEPT_FOR_A_BASELINE if name in flags}
    return NextStep(
        "If users install these themselves, save this report and pass it as --baseline:",
        f"{_wheelfix_command('check', flags['targets'], kept)} --format json > baseline.json",
    )


def _wheelfix_command(command: str, targets: Sequence[str], flags: Flags) -> str:
    """Write a command line with these flags, for the user to run next."""
    if any(target.startswith("-") for target in targets):
        return command_line(["wheelfix", command, *_flag_words(flags), "--", *targets])
    return command_line(["wheelfix", command, *targets, *_flag_words(flags)])


def _flag_words(flags: Flags) -> Iterator[str]:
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

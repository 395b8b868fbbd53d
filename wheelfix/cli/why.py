"""`wheelfix why`."""

import json
import sys
from dataclasses import replace

from wheelfix import commands
from wheelfix.actions import Repair, SetVariable
from wheelfix.cli.grammar import Flags
from wheelfix.errors import UsageError
from wheelfix.report import output
from wheelfix.report.output import NextStep
from wheelfix.report.terminal import Terminal
from wheelfix.shell import command_line
from wheelfix.why import load_test
from wheelfix.why.causes import Match
from wheelfix.why.load_test import ImportTest
from wheelfix.why.output import as_json, as_text, exit_code
from wheelfix.why.search import Answer, find_answer

_PURPOSES: dict[type, str] = {Repair: "To repair it:", SetVariable: "To work around it:"}


def run(flags: Flags) -> int:
    """Answer one question about an environment."""
    question = " ".join(flags["targets"])
    if question == "-":
        question = _read_standard_input()
    python, path = flags.get("python"), flags.get("path", ())
    answer = find_answer(question, python, path)

    test = None
    if flags.get("load_test"):
        test, real_error = load_test.run(answer, path)
        if test.failure:
            answer = find_answer(real_error, python, path)
        if test.crashed_in and answer.causes and answer.causes[0].match >= Match.HIDDEN:
            answer = replace(answer, causes=(), actions=())  # a guess, where the place is known

    next_step = _next_step(answer, test, flags)
    if flags["format"] == "json":
        print(as_json(answer, test, next_step))
    else:
        output.write(as_text(answer, test, next_step, Terminal.of(sys.stdout)))
    output.emit_unreadable(answer.results)
    return exit_code(answer, test)


def _read_standard_input() -> str:
    if sys.stdin is None:
        raise UsageError("standard input is closed", "Pipe the error in, or pass it in quotes.")
    data = sys.stdin.buffer.read()
    # This also tells the UTF-16 that PowerShell's `>` writes.
    return data.decode(json.detect_encoding(data), errors="replace")


def _next_step(answer: Answer, test: ImportTest | None, flags: Flags) -> NextStep | None:
    """Return the command to run next, for the same environment as the question."""
    there = ["--python", flags["python"]] if flags.get("python") else []
    for folder in flags.get("path", ()):
        there += ["--path", folder]
    if answer.causes:
        return _cure(answer)
    if test or answer.exit_code:
        return None
    if answer.is_about_a_message and (modules := load_test.modules_to_import(answer)):
        words = ["wheelfix", "why", modules[0], "--load-test", *there]
        return NextStep("To try the import, which runs the package's code:", command_line(words))
    if answer.results:
        project = answer.results[0].report.source
        words = ["wheelfix", "check", "--installed", project, "--load-test", *there]
        return NextStep("To load it for real, which runs its code:", command_line(words))
    return None


def _cure(answer: Answer) -> NextStep:
    """Return the command that cures the first cause, or else say why there is none."""
    explain = f"wheelfix explain {answer.causes[0].finding.code}"
    if not answer.actions:
        return NextStep("No command is known to fix it. To learn more:", explain)
    try:
        action, command = commands.first_safe(answer.actions, answer.environment.interpreter)
    except commands.NoSafeCommand as refusal:
        return NextStep("No command can fix it safely. To learn more:", explain, [str(refusal)])
    purpose = _PURPOSES.get(type(action), "To install what it needs:")
    return NextStep(purpose, command_line(*command.steps), command.notes)

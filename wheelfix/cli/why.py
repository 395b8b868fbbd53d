"""`wheelfix why`."""

import sys
from dataclasses import replace
from functools import partial

from wheelfix import commands
from wheelfix.actions import Repair, SetVariable
from wheelfix.cli.grammar import Flags
from wheelfix.codes import Code
from wheelfix.errors import UsageError
from wheelfix.package.interpreter import default_for_reading
from wheelfix.report import output
from wheelfix.report.output import NextStep
from wheelfix.report.terminal import Terminal
from wheelfix.shell import command_line
from wheelfix.why import load_test, log
from wheelfix.why.causes import Match
from wheelfix.why.load_test import Replay
from wheelfix.why.output import Outcome, as_json, as_text
from wheelfix.why.search import Answer, find_answer

_PURPOSES: dict[type, str] = {Repair: "To repair it:", SetVariable: "To work around it:"}


def run(flags: Flags) -> int:
    """Answer one question about an environment."""
    # As a flag, it also leads a suggested repair to the same environment.
    flags = flags | {"python": flags.get("python") or default_for_reading()}
    question = " ".join(flags["targets"])
    if question == "-":
        question = _read_standard_input()
    answer = find_answer(question, flags.get("python"), flags.get("path", ()))
    outcome = Outcome(answer)
    if flags.get("try") and (answer.causes or not answer.failure.is_misspelt):
        outcome = _try(answer, flags)
    elif flags.get("load_test"):
        replay = load_test.replay(answer.environment.interpreter, load_test.modules_for(answer))
        outcome = _with_replay(answer, replay, flags)
    outcome.next_step = _next_step(outcome, flags)
    outcome.try_step = _offer_to_try(outcome, flags)

    if flags["format"] == "json":
        print(as_json(outcome))
    else:
        output.write(as_text(outcome, Terminal.of(sys.stdout)))
    output.emit_unreadable(outcome.answer.results)
    return outcome.exit_code


def _read_standard_input() -> str:
    if sys.stdin is None:
        raise UsageError("standard input is closed", "Pipe the error in, or pass it in quotes.")
    text, is_whole = log.read_end(sys.stdin.buffer)
    if not is_whole:
        output.emit_warning(f"Only the last {log.MOST_BYTES:,} bytes of the log were read.")
    return text


def _with_replay(asked: Answer, replay: Replay, flags: Flags) -> Outcome:
    """Answer the error that the import really gave, if it failed."""
    answer = asked
    if replay.test.failure:
        python, path = flags.get("python"), flags.get("path", ())
        answer = find_answer(replay.error, python, path, replay.test.not_found)
    if replay.test.crashed_in and answer.causes and answer.causes[0].match >= Match.HIDDEN:
        answer = replace(answer, causes=(), actions=())  # a guess, where the place is known
    kinds = [each.clues.traceback.chain[-1].kind for each in (asked, answer)]
    is_another_error = all(kinds) and len({kind.rpartition(".")[2] for kind in kinds}) > 1
    return Outcome(answer, load_test.report(replay, answer), is_another_error)


def _try(asked: Answer, flags: Flags) -> Outcome:
    """Replay the import in a copy of the environment, and try remedies for as long as it fails."""
    from wheelfix.loadtest.copy import copy_of
    from wheelfix.why.trial import Trier

    modules = load_test.modules_for(asked)
    output.emit_step("the import in a copy of the environment", "replaying")
    with copy_of(asked.environment.interpreter) as copy:
        replay = load_test.replay_in(copy, modules, {})
    outcome = _with_replay(asked, replay, flags)
    confirm = (lambda _: True) if flags.get("yes") else output.ask
    show = partial(output.emit_step, step="trying")
    outcome.trial = Trier(outcome.answer, replay.test, show, confirm).run()
    return outcome


def _next_step(outcome: Outcome, flags: Flags) -> NextStep | None:
    """Return the command to run next, for the same environment as the question."""
    answer, trial = outcome.answer, outcome.trial
    if trial and trial.cure:
        purpose = "This was tried in a copy of the environment, and the import then worked:"
        return NextStep(purpose, command_line(*trial.cure.steps), trial.cure.notes)
    if answer.causes:
        return _cure(outcome)
    if outcome.test or answer.exit_code or answer.failure.is_own_mistake:
        return None
    modules = load_test.failed_import(answer)
    if modules and (answer.is_about_a_message or not answer.results):
        command = _command(["why", _question_for(modules), "--load-test"], flags)
        return NextStep("To try the import, which runs the package's code:", command)
    if answer.results:
        project = answer.results[0].report.source
        command = _command(["check", "--installed", project, "--load-test"], flags)
        return NextStep("To load it for real, which runs its code:", command)
    return None


def _cure(outcome: Outcome) -> NextStep:
    """Return the command that cures the first cause, or else say why there is none."""
    answer = outcome.answer
    explain = f"wheelfix explain {answer.causes[0].finding.code}"
    failed = outcome.trial.failed if outcome.trial else []
    actions = [action for action in answer.actions if action not in failed]
    if not actions:
        return NextStep("No command is known to fix it. To learn more:", explain)
    try:
        action, command = commands.first_safe(actions, answer.environment.interpreter)
    except commands.NoSafeCommand as refusal:
        return NextStep("No command can fix it safely. To learn more:", explain, [str(refusal)])
    purpose = _PURPOSES.get(type(action), "To install what it needs:")
    return NextStep(purpose, command_line(*command.steps), command.notes)


def _offer_to_try(outcome: Outcome, flags: Flags) -> NextStep | None:
    """Offer `--try` where the answer is an inference, or there is no cure yet."""
    answer, test = outcome.answer, outcome.test
    has_worked = test is not None and not test.failure
    is_certain = bool(answer.actions) and not answer.is_inferred
    # An import that is replayed alone meets no other package's copy of a library.
    is_a_clash = any(cause.fault.code is Code.WRONG_COPY for cause in answer.causes[:1])
    is_in_vain = answer.needs_no_package or answer.failure.is_own_mistake or is_a_clash
    if flags.get("try") or has_worked or is_certain or is_in_vain:
        return None
    modules = test.modules if test else load_test.failed_import(answer)
    if not modules:
        return None
    purpose = "To find a cure by trying some in a copy of the environment, which runs its code:"
    return NextStep(purpose, _command(["why", _question_for(modules), "--try"], flags))


def _question_for(modules: list[str]) -> str:
    return modules[0] if len(modules) == 1 else f"import {', '.join(modules)}"


def _command(words: list[str], flags: Flags) -> str:
    there = ["--python", flags["python"]] if flags.get("python") else []
    for folder in flags.get("path", ()):
        there += ["--path", folder]
    return command_line(["wheelfix", *words, *there])

"""`wheelfix why`."""

import sys

from wheelfix.cli.grammar import Flags
from wheelfix.report import output
from wheelfix.report.output import NextStep
from wheelfix.report.shell import command_line
from wheelfix.report.terminal import Terminal
from wheelfix.why import inquiry, telling
from wheelfix.why.inquiry import Answer


def run(flags: Flags) -> int:
    """Answer one question about an environment."""
    question = " ".join(flags["targets"])
    if question == "-":
        question = sys.stdin.buffer.read().decode(errors="replace")
    answer = inquiry.answer(question, flags.get("python"))
    next_step = _next_step(answer, flags.get("python"))
    if flags["format"] == "json":
        print(telling.as_json(answer, next_step))
    else:
        output.write(telling.as_text(answer, next_step, Terminal.of(sys.stdout)), sys.stdout)
    output.emit_unreadable(answer.results)
    return answer.exit_code


def _next_step(answer: Answer, python: str | None) -> NextStep | None:
    """The command, for the same environment as the question."""
    there = ["--python", python] if python else []
    words = list(answer.command)
    if words[:1] == ["wheelfix"]:
        return NextStep("To mend it:", command_line([*words, *there]))
    if words[:1] == ["pip"]:
        return NextStep("To install what it needs:", command_line(["pip", *there, *words[1:]]))
    if words:
        return NextStep("To install what it needs:", command_line(words))
    if answer.suspects:
        code = answer.suspects[0].finding.code
        return NextStep("No command is known to mend it. For more:", f"wheelfix explain {code}")
    if answer.exit_code == 0 and answer.results:
        project = answer.results[0].report.source
        words = ["wheelfix", "check", "--installed", project, "--load-test", *there]
        return NextStep("To try the real loader, which runs its code:", command_line(words))
    return None

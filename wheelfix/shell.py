"""Writing commands for the user's shell. Until here, a command is a list of arguments."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Literal

from wheelfix.actions import SetVariable

Shell = Literal["sh", "fish", "powershell", "cmd"]
Step = Sequence[str] | SetVariable

# Neither cmd.exe nor PowerShell acts on any of these. Within double quotes, each acts on a few.
_PLAIN_ON_WINDOWS = re.compile(r"[\w.:=+*/\\-]+")
_ACTIVE_IN_POWERSHELL = re.compile('["$`\u201c-\u201e]')
_ACTIVE_IN_CMD = re.compile('["%!]')
_SINGLE_QUOTE_IN_POWERSHELL = re.compile("['\u2018-\u201b]")


def users_shell() -> Shell:
    """Tell from the environment which shell a command will be pasted into."""
    name = os.path.basename(os.environ.get("SHELL", "")).removesuffix(".exe")
    if name == "pwsh":
        return "powershell"
    if name == "fish":
        return "fish"
    if name or sys.platform != "win32":  # Git Bash sets SHELL too
        return "sh"
    return "cmd" if "PROMPT" in os.environ else "powershell"


def command_line(*steps: Step) -> str:
    """Write steps as one line, in which each runs only if the one before it has succeeded.

    Every argument stays mere text: `["pip", "install", "numpy<2"]` gives `pip install 'numpy<2'`.
    """
    shell = users_shell()
    texts = []
    for step in steps:
        if isinstance(step, SetVariable):
            texts.append(_assignment(step, shell))
        else:
            texts.append(_call(step, shell))
    if shell != "powershell":
        return " && ".join(texts)
    # The PowerShell that comes with Windows has no `&&`.
    return "; if ($?) { ".join(texts) + " }" * (len(texts) - 1)


def as_glob(pattern: str) -> str:
    """Put `?` for the characters of a glob that no quoting hides from both shells of Windows.

    The shell is only a guess there, and a name from a wheel has to be harmless in either.
    """
    if sys.platform != "win32":
        return pattern
    return _ACTIVE_IN_CMD.sub("?", _ACTIVE_IN_POWERSHELL.sub("?", pattern))


def _call(arguments: Iterable[str], shell: Shell) -> str:
    text = " ".join(_quote(argument, shell) for argument in arguments)
    if shell == "powershell" and text.startswith(("'", '"')):
        return f"& {text}"  # or the program's path would be a mere string
    return text


def _assignment(variable: SetVariable, shell: Shell) -> str:
    name, value = variable.name, variable.value
    if shell == "powershell":
        return f"$env:{name} = {_single_quoted(value) if value else '$null'}"
    if shell == "cmd":
        return f'set "{name}={value}"'
    if value:
        return f"export {_quote(f'{name}={value}', shell)}"
    return f"set --erase {name}" if shell == "fish" else f"unset {name}"


def _quote(word: str, shell: Shell) -> str:
    if shell == "sh":
        return shlex.quote(word)
    if shell == "fish":
        return shlex.quote(word.replace("\\", "\\\\"))
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if shell == "powershell" and _ACTIVE_IN_POWERSHELL.search(word):
        return _single_quoted(word)
    # Double quotes work in both shells. A backslash before one would escape it.
    word = re.sub(r'(\\+)(?="|$)', r"\1\1", word)
    if shell == "cmd":
        word = word.replace('"', '""').replace("%", '"^%"')
    return f'"{word}"'


def _single_quoted(word: str) -> str:
    return "'" + _SINGLE_QUOTE_IN_POWERSHELL.sub(r"\g<0>\g<0>", word) + "'"

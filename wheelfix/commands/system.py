"""The command that installs packages of the operating system."""

import os
import sys

from wheelfix.actions import SystemInstall
from wheelfix.commands.model import Command
from wheelfix.shell import Step

# Each manager's arguments for installing without a question, which no script could answer.
_INSTALL = {
    "apt-get": ["install", "-y", "--no-remove"],
    "dnf": ["install", "-y"],
    "apk": ["add"],
    "brew": ["install"],
    "winget": ["install"],
}
_NEED_ROOT = ("apt-get", "dnf", "apk")


def system_command(action: SystemInstall) -> Command:
    """Install all of an action's packages in one call of the system's package manager."""
    program = [action.manager]
    if action.manager in _NEED_ROOT and sys.platform != "win32" and os.geteuid() != 0:
        program.insert(0, "sudo")
    verb, *options = _INSTALL[action.manager]
    packages = [" | ".join(names) for names in action.packages]

    steps: list[Step] = []
    if action.manager == "apt-get":
        steps.append([*program, "update"])  # a container's lists are absent or out of date
        if any(len(names) > 1 for names in action.packages):
            verb = "satisfy"  # which takes alternatives
    steps.append([*program, verb, *options, *packages])
    if action.then:
        steps.append(action.then)
    return Command(steps)

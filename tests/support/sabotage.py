"""Running wheelfix so that a signal arrives at a chosen moment."""

import sys

from support.commands import run

# Sends itself a signal at the Nth thing that it does to the file system.
SABOTEUR = """
import os, signal, sys
from wheelfix.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
signal.signal(signal.SIGHUP, signal.SIG_IGN if "NOHUP" in os.environ else signal.SIG_DFL)
number, countdown = int(sys.argv[1]), int(sys.argv[2])
def hook(event, arguments):
    global countdown
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if is_write or event in ("os.rename", "os.remove", "os.mkdir", "os.chmod", "os.rmdir"):
        countdown -= 1
        if countdown == 0:
            os.kill(os.getpid(), number)
sys.addaudithook(hook)
sys.exit(main(sys.argv[3:]))
"""


def sabotaged(number, step, *arguments, scratch, cwd=None, nohup=False):
    command = [sys.executable, "-B", "-c", SABOTEUR, int(number), step, *arguments]
    variables = {"TMPDIR": str(scratch)}
    if nohup:
        variables["NOHUP"] = "1"
    return run(*command, status=None, env=variables, cwd=cwd)

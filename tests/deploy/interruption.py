"""Run the real afleet command, and kill it at a chosen atomic write."""

import sys

_SCRIPT = """
import os, signal, sys
from afleet.cli.main import main

condition = sys.argv.pop(1)
count = 0

def kill_before_rename(event, arguments):
    global count
    if event == "os.rename":
        count += 1
        if eval(condition, {"count": count, "destination": str(arguments[1])}):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_before_rename)
sys.exit(main())
"""


def run_until_rename(machine, condition, *arguments, expected_exit_code=-9):
    """Run `afleet ARGUMENTS`, and kill it before the first rename for which `condition` is true.

    `condition` is a Python expression over the rename's 1-based `count` and its `destination` path.
    """
    machine.run(sys.executable, "-c", _SCRIPT, condition, *arguments, expected_exit_code=expected_exit_code)

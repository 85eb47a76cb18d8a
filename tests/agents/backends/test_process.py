"""A backend's subprocess never outlives the process that started it."""

import subprocess
import sys

# Dies as soon as the program is started. The program inherits stdout, so that pipe shows when it ends.
DYING_RUNNER = """
import os, subprocess
from afleet.agents.backends.process import WatchedProcess
start_process = subprocess.Popen
def start_and_die(argv, **options):
    if argv[0] != "sleep":
        return start_process(argv, **options)
    start_process(argv, **options | {"stdout": None})
    os._exit(0)
subprocess.Popen = start_and_die
WatchedProcess(["sleep", "40"], "/", subprocess.DEVNULL)
raise SystemExit("the program was not started")
"""


def test_program_ends_if_the_runner_dies_immediately_after_starting_it():
    result = subprocess.run([sys.executable, "-c", DYING_RUNNER], stdout=subprocess.PIPE, timeout=20)
    assert result.returncode == 0

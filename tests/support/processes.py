"""Kill what a test left running: agents and exchange processes detach, and restart one another."""

import contextlib
import os
import signal
from pathlib import Path


def list_processes_in(homes):
    """Return the id of each other process whose HOME is one of `homes`."""
    home_variables = {os.fsencode(f"HOME={home}") for home in homes}
    pids = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if home_variables.intersection(environment.read_bytes().split(b"\0")):
                pids.append(int(environment.parent.name))
    return [pid for pid in pids if pid != os.getpid()]


def kill_processes_in(homes):
    """Kill each process whose HOME is one of these scratch homes, which only the test can have started."""
    for _ in range(10):
        pids = list_processes_in(homes)
        if not pids:
            return
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)

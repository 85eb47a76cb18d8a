"""Find and kill the processes that a test's machine started for its agents."""

import contextlib
import os
import signal

from afleet.agents import daemons, local_state, supervisor_process, terminal


def get_supervisor_pid(machine):
    return supervisor_process.get_supervisor_pid(str(machine.state))


def kill_agent_processes(machine):
    runner_locks = machine.state.glob(f"agents/*/{local_state.RUNNER_LOCK}")
    pids = [get_supervisor_pid(machine), *(daemons.get_lock_holder(str(lock)) for lock in runner_locks)]
    for pid in filter(None, pids):
        # A supervisor that a hook or a received event started does not lead its process group.
        for send_signal in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError):
                send_signal(pid, signal.SIGKILL)
    machine.run(*terminal.build_tmux_command(str(machine.state), "kill-server"), expected_exit_code=None)

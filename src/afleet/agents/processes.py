"""Start, find and signal an agent's process, in a terminal or headless."""

import os
import signal
from contextlib import suppress

from afleet.agents import daemons, local_state, placement, terminal, worktrees
from afleet.agents.backends.command_line import build_command_line
from afleet.agents.records import ValidatedFields
from afleet.pack.status.records import AgentRecord
from afleet.repo.model import Fleet

BACKENDS_WITH_HOOKS = ("claude", "codex")  # their hooks report status, and mail wakes them without typing
FIRST_PROMPT = "afleet: you have mail. If none is shown here, read it with `afleet inbox`."


def start_process(
    fleet: Fleet, state_directory: str, agent: AgentRecord, validated: ValidatedFields, *, resume: bool
) -> None:
    """Start the agent's terminal or runner. With `resume`, a terminal continues the agent's last session."""
    if agent["worktree"]:
        project_directory = placement.get_project_directory(
            fleet, placement.get_project_name(fleet, agent), agent["machine"]
        )
        worktrees.create_worktree(agent, project_directory)
        os.makedirs(validated["workdir"], exist_ok=True)  # a checkout lacks empty and ignored directories
    bypass = placement.get_settings(fleet).bypass
    local_state.save_validated_fields(state_directory, agent["id"], validated, bypass=bypass)
    if agent["interactive"]:
        _start_in_terminal(state_directory, {**agent, **validated}, resume=resume, bypass=bypass)
    else:
        _start_runner(state_directory, agent["id"], validated["workdir"])


def _start_in_terminal(state_directory: str, agent: AgentRecord, *, resume: bool, bypass: bool) -> None:
    session_id = agent["session"] if resume and agent["session"] else agent["resume"]
    argv = build_command_line(agent, session_id, bypass=bypass)
    if agent["waiting"] and agent["backend"] in BACKENDS_WITH_HOOKS:
        argv += ["--", FIRST_PROMPT]  # mail that the SessionStart hook delivers does not start a turn
    terminal.start_session(state_directory, agent["id"], argv, agent["workdir"])


def _start_runner(state_directory: str, agent_id: str, working_directory: str) -> None:
    """Start the agent's runner, unless one already holds the lock."""
    daemons.start_lock_holder(
        local_state.get_agent_path(state_directory, agent_id, local_state.RUNNER_LOCK),
        ["afleet.agents.runner_main", agent_id],
        local_state.get_agent_path(state_directory, agent_id, local_state.RUNNER_OUTPUT),
        working_directory,
        agent_id,
    )


def find_pid(state_directory: str, agent: AgentRecord, pane: terminal.Pane | None) -> int | None:
    """Return the pid of the agent's running program or runner, or None."""
    if agent["interactive"]:
        return pane.pid if pane and not pane.exit_status else None
    lock_path = local_state.get_agent_path(state_directory, agent["id"], local_state.RUNNER_LOCK)
    return daemons.get_lock_holder(lock_path)


def signal_group(pid: int, signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal_number)


def interrupt_turn(state_directory: str, agent: AgentRecord, pid: int) -> None:
    if agent["interactive"]:
        key = "Escape" if agent["backend"] in BACKENDS_WITH_HOOKS else "C-c"
        terminal.send_key(state_directory, agent["id"], key)
    else:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGINT)

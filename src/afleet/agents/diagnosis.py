"""Explain from its output why an agent's process ended, or why it has not finished starting."""

import os
import re

from afleet.agents import daemons, local_state, terminal
from afleet.pack import files
from afleet.pack.credentials import mask_credentials
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents
from afleet.pack.status.records import AgentRecord

MAX_OUTPUT_LINES = 3
MAX_OUTPUT_LENGTH = 250
STARTUP_TIMEOUT_SECONDS = 60
STARTUP_NOTE_PREFIX = "It waits at start-up"
TRUST_PROMPT = re.compile(r"trust (?:this folder|the (?:files|contents))", re.IGNORECASE)
DIALOG_FOOTER = re.compile(r"\benter (?:to )?(?:confirm|continue)\b", re.IGNORECASE)


def describe_exit(state_directory: str, agent: AgentRecord, pane: terminal.Pane | None) -> str:
    """Return the words that complete "It ..." for the agent's last process."""
    if agent["interactive"]:
        exit_status = pane.exit_status if pane else ""
    else:
        lock_path = local_state.get_agent_path(state_directory, agent["id"], local_state.RUNNER_LOCK)
        exit_status = daemons.pop_exit_status(lock_path)
    if exit_status == "signal":
        return "was killed by a signal"
    return f"exited with status {exit_status}" if exit_status else "ended"


def get_runner_output_size(state_directory: str, agent_id: str) -> int:
    path = local_state.get_agent_path(state_directory, agent_id, local_state.RUNNER_OUTPUT)
    return os.path.getsize(path) if os.path.exists(path) else 0


def read_last_output(state_directory: str, agent: AgentRecord, runner_output_offset: int) -> str:
    """Return the end of the last process's output on one line, with credentials masked."""
    if agent["interactive"]:
        text = terminal.read_screen(state_directory, agent["id"])
    else:
        path = local_state.get_agent_path(state_directory, agent["id"], local_state.RUNNER_OUTPUT)
        text = (files.read_file(path) or b"")[runner_output_offset:].decode(errors="replace")
    # Masked first, because a truncated credential is not recognized.
    lines = [
        line.strip()
        for line in mask_credentials(text).splitlines()
        if line.strip() and not line.startswith("Pane is dead")  # tmux's own line
    ]
    output = " | ".join(lines[-MAX_OUTPUT_LINES:])
    return "".join(filter(str.isprintable, output))[-MAX_OUTPUT_LENGTH:]


def is_starting(agent: AgentRecord) -> bool:
    """Return whether no hook has reported since the agent's process started."""
    is_blocked_at_startup = agent["state"] == "blocked" and agent["note"].startswith(STARTUP_NOTE_PREFIX)
    return agent["state"] == "starting" or is_blocked_at_startup


def report_startup_prompt(ledger: Ledger, agent: AgentRecord, elapsed_seconds: float) -> None:
    """Report a starting agent as blocked while its client shows a dialog, for which no hook runs."""
    screen = terminal.read_visible_screen(ledger.state, agent["id"])
    note = _describe_startup_prompt(screen, agent["backend"], elapsed_seconds)
    with ledger:  # a hook's report since `agent` was read must not be overwritten
        current = agents.get_agent(ledger, agent["id"])
        if is_starting(current) and note != current["note"]:
            agents.report_status(ledger, agent["id"], "blocked" if note else "starting", note)


def _describe_startup_prompt(screen: str, backend: str, elapsed_seconds: float) -> str:
    """Return why a client that shows `screen` needs the operator, or an empty string."""
    if DIALOG_FOOTER.search(screen):
        prompt = "asks whether you trust its directory" if TRUST_PROMPT.search(screen) else "shows a dialog"
        return f"{STARTUP_NOTE_PREFIX}: {backend} {prompt}."
    # Codex runs no hook before its first turn, so its silence is not a fault.
    if backend == "claude" and elapsed_seconds > STARTUP_TIMEOUT_SECONDS:
        return f"{STARTUP_NOTE_PREFIX}: no hook has reported. Look for a dialog, or run `afleet doctor`."
    return ""

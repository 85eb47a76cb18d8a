"""The interface between the runner and a backend."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypedDict

from afleet.agents.settings import AgentSettings
from afleet.pack.paths import get_local_paths
from afleet.pack.status.records import AgentRecord


class McpServerCommand(TypedDict):
    command: str
    args: list[str]


@dataclass
class Conversation:
    """What the runner gives a backend."""

    agent: AgentRecord
    settings: AgentSettings
    working_directory: str
    private_directory: str  # for the backend's own files
    instructions: str
    mcp_server: McpServerCommand  # afleet's own, for a lead or a manager
    session_id: str  # the client's id for the conversation; empty before the first turn
    store_session_id: Callable[[str], None]
    append_transcript: Callable[[str, str], None]  # takes the entry's kind and text

    @property
    def is_taken_over(self) -> bool:
        """Whether the session is another app's, which may still have it open. It must then be forked."""
        return bool(self.session_id) and self.session_id == self.agent["resume"]

    def begin_session(self, session_id: str) -> None:
        self.session_id = session_id
        self.store_session_id(session_id)

    def discard_session(self) -> None:
        notice = f"Conversation {self.session_id} is no longer saved, so a new one begins."
        self.append_transcript("notice", notice)
        self.session_id = ""


class Backend(Protocol):
    def run_turn(self, prompt: str) -> str:
        """Return the answer to `prompt`. Raise AfleetError if there is none, also after an interrupt."""

    def interrupt(self) -> None:
        """Ask the current turn to end. A signal handler calls this, so it must not block."""

    def close(self) -> None:
        """Terminate every process that the backend started."""


def ensure_exchange_directory() -> str:
    """Create and return the only directory, besides its working directory, that an agent may write to."""
    directory = get_local_paths().exchange
    os.makedirs(directory, 0o700, exist_ok=True)
    return directory

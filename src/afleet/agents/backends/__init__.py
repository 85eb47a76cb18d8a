"""The programs that can run an agent's turns. Each has a module with an implementation of `Backend`."""

import shutil

from afleet.pack.errors import AfleetError
lazy from afleet.agents.backends.agy import AgyBackend
lazy from afleet.agents.backends.claude import ClaudeBackend
lazy from afleet.agents.backends.codex import CodexBackend
lazy from afleet.agents.backends.command import CommandBackend
lazy from afleet.agents.backends.openai import OpenAIBackend
lazy from afleet.agents.backends.protocol import Backend, Conversation

CLIENT_NAMES = ("claude", "codex", "agy")  # each is also the name of an executable
NAMES = (*CLIENT_NAMES, "openai", "command")


def get_unavailable_reason(name: str) -> str | None:
    """Return why this machine cannot run the backend `name`, or None if it can."""
    if name not in NAMES:
        return f'there is no backend "{name}"; the backends are {", ".join(NAMES)}'
    if name in CLIENT_NAMES and not shutil.which(name):
        return f"there is no `{name}` on PATH"
    return None


def create_backend(conversation: Conversation) -> Backend:
    name = conversation.agent["backend"]
    if reason := get_unavailable_reason(name):
        raise AfleetError(f"The agent cannot run: {reason}.")
    match name:  # a table of classes would import every backend
        case "claude":
            return ClaudeBackend(conversation)
        case "codex":
            return CodexBackend(conversation)
        case "agy":
            return AgyBackend(conversation)
        case "openai":
            return OpenAIBackend(conversation)
        case _:
            return CommandBackend(conversation)
